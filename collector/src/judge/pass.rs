//! One pass: fold what is new, judge what it touches, then let the fleet's figures have their say.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use coroner_lifecycle::fleet::Fleet;
use coroner_lifecycle::{Circumstances, Id, Lapse, Text, Time};
use duckdb::{Connection, Transaction, params};
use foldhash::HashSet;

use super::ledgers::Ledgers;
use super::ruling::{Change, judge_around};
use super::{fleet, neighbourhood};
use crate::store::{BacklogState, IDS, Result, id_list, observations, runs};

/// A pass takes whole batches, up to about this many records, so that its memory is bounded.
pub const CHUNK: u64 = 100_000;
const MOST_REVIEWS: usize = 20_000;
const LEARNING_RESTS: u32 = 12;

pub struct Bench {
    silence: Lapse,
    gaps: Vec<(Time, Time)>,
    pub next_review: Option<Time>,
    has_failed: bool,
    /// The services that have changed since the fleet was last learned. After a start or a failure, any may have.
    unlearned: Option<BTreeSet<Text>>,
    /// When that was, and how long it took.
    learned: (Instant, Duration),
    ledgers: Ledgers,
    /// Only a first guess: a verdict that leaned on an outdated profile is judged again.
    fleet: Fleet,
}

pub struct Passed {
    /// The batch that it got to.
    pub through: i64,
    pub records: u64,
    pub has_learned: bool,
}

impl Bench {
    pub fn new(silence: Lapse, gaps: Vec<(Time, Time)>) -> Self {
        Self {
            has_failed: false,
            unlearned: None,
            learned: (Instant::now(), Duration::ZERO),
            silence,
            gaps,
            next_review: Some(Time(0)),
            ledgers: Ledgers::default(),
            fleet: Fleet::new(),
        }
    }

    pub fn pass(&mut self, connection: &mut Connection, backlog: BacklogState, now: Time) -> Result<Passed> {
        let transaction = connection.transaction()?;
        self.stay_alive(&transaction, now)?;
        let judged = position(&transaction)?;
        let through = chunk_end(&transaction, judged, backlog)?.max(judged);
        let (records, mut change) = self.fold(&transaction, judged, through)?;
        if self.next_review.is_some_and(|review| review <= now) {
            let most = if backlog.unjudged > 0 { usize::MAX >> 1 } else { MOST_REVIEWS };
            change.seeds.extend(neighbourhood::entries(&transaction, "review_at <= ? LIMIT ?", params![now.0, most])?);
        }
        let sql = "UPDATE progress SET batch = $1, last_export = if($2 > 0, $1, last_export), judged_at = $3";
        transaction.execute(sql, params![through, records, now.0])?;
        // Learning scans a service's history, so while data keeps coming it gets only a share of the time.
        let may_learn =
            (records == 0 && backlog.unfiled == 0) || self.learned.0.elapsed() >= self.learned.1 * LEARNING_RESTS;
        self.conclude(transaction, change, may_learn, now)?;
        Ok(Passed { through, records, has_learned: may_learn })
    }

    /// Judges some strands again from what is left of them, after the rest has been deleted in `transaction`.
    pub fn refold(&mut self, transaction: Transaction, strands: Vec<Id>, now: Time) -> Result<()> {
        let (ids, judged) = (id_list(strands.iter().copied()), position(&transaction)?);
        let seeds = neighbourhood::entries(&transaction, &format!("strand IN {IDS}"), [&ids])?;
        let remains =
            observations::load(&transaction, &format!("batch <= ? AND strand IN {IDS}"), params![judged, ids])?;
        self.ledgers.remove(&strands);
        let facts = self.ledgers.fold(&transaction, remains, &[], judged)?.facts;
        self.conclude(transaction, Change { seeds, facts, replaced_strands: strands.into_iter().collect() }, true, now)
    }

    fn conclude(&mut self, transaction: Transaction, change: Change, may_learn: bool, now: Time) -> Result<()> {
        let mut services = self.settle(&transaction, change, now)?;
        self.unlearned.iter_mut().for_each(|owed| owed.append(&mut services));
        if may_learn {
            self.learn(&transaction, now)?;
        }
        let next_review: Option<i64> =
            transaction.query_row("SELECT min(review_at) FROM verdicts", [], |row| row.get(0))?;
        transaction.commit()?;
        self.next_review = next_review.map(Time);
        Ok(())
    }

    fn learn(&mut self, connection: &Connection, now: Time) -> Result<()> {
        let began = Instant::now();
        loop {
            let seeds = fleet::outdated(connection, self.unlearned.as_ref(), &mut self.fleet)?;
            if seeds.is_empty() {
                (self.unlearned, self.learned) = (Some(BTreeSet::new()), (Instant::now(), began.elapsed()));
                return Ok(());
            }
            self.unlearned = Some(self.settle(connection, Change { seeds, ..Change::default() }, now)?);
        }
    }

    pub fn forget(&mut self) {
        self.unlearned = None;
        self.ledgers = Ledgers::default();
        self.has_failed = true;
    }

    pub fn rest(&mut self, connection: &Connection, now: Time) -> Result<()> {
        self.ledgers.evict();
        self.stay_alive(connection, now).inspect_err(|_| self.has_failed = true)
    }

    /// A collector that could not write heard nobody, just like one that was down.
    fn stay_alive(&mut self, connection: &Connection, now: Time) -> Result<()> {
        if self.has_failed {
            self.note_gap(connection, now)?;
        }
        runs::extend(connection, now)?;
        self.has_failed = false;
        Ok(())
    }

    pub fn note_gap(&mut self, connection: &Connection, now: Time) -> Result<()> {
        runs::begin(connection, now)?;
        self.gaps = runs::gaps(connection)?;
        Ok(())
    }

    fn fold(&mut self, connection: &Connection, judged: i64, through: i64) -> Result<(u64, Change)> {
        if through <= judged {
            return Ok((0, Change::default()));
        }
        let fresh = observations::load(connection, "batch > ? AND batch <= ?", [judged, through])?;
        let records = fresh.values().map(|observations| observations.len() as u64).sum();
        let replaced_strands: HashSet<Id> = fresh.keys().copied().collect();
        let seeds = neighbourhood::entries(connection, &format!("strand IN {IDS}"), [id_list(fresh.keys().copied())])?;
        let folded = self.ledgers.fold(connection, fresh, &seeds, judged)?;
        observations::delete(connection, &folded.repeats)?;
        Ok((records, Change { seeds, facts: folded.facts, replaced_strands }))
    }

    /// Follows a change until no verdict changes any more. Returns the services that it touched.
    fn settle(&self, connection: &Connection, mut change: Change, now: Time) -> Result<BTreeSet<Text>> {
        let mut services = BTreeSet::new();
        let circumstances = Circumstances { now, silence: self.silence, gaps: &self.gaps, fleet: &self.fleet };
        while !(change.seeds.is_empty() && change.facts.is_empty()) {
            change =
                Change { seeds: judge_around(connection, change, &circumstances, &mut services)?, ..Change::default() };
        }
        Ok(services)
    }
}

/// The last batch that the stored verdicts reflect.
pub fn position(connection: &Connection) -> Result<i64> {
    Ok(connection.query_row("SELECT batch FROM progress", [], |row| row.get(0))?)
}

fn chunk_end(connection: &Connection, judged: i64, backlog: BacklogState) -> Result<i64> {
    if backlog.unjudged <= CHUNK {
        return Ok(backlog.committed);
    }
    let sql = "SELECT coalesce(max(batch), $2) FROM (SELECT batch FROM observations WHERE batch > $1 AND batch <= $2 LIMIT $3)";
    Ok(connection.query_row(sql, params![judged, backlog.committed, CHUNK], |row| row.get(0))?)
}
