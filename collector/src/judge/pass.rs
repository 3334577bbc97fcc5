//! One pass: fold what is new, judge what it touches, then let the fleet's figures have their say.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use coroner_lifecycle::fleet::Fleet;
use coroner_lifecycle::{Circumstances, Facts, Id, Judged, Lapse, Text, Time, judge};
use duckdb::{Connection, Transaction, params};
use foldhash::{HashMap, HashSet};

use super::fleet::{self, Digests};
use super::ledgers::Ledgers;
use super::neighbourhood::{self, Entry, Extent};
use super::row::{Row, Stored};
use crate::store::{BacklogState, Columns, IDS, Result, id_list, observations, runs};

/// A pass takes whole batches, up to about this many records, so that its memory is bounded.
pub const CHUNK: u64 = 100_000;
const MOST_REVIEWS: usize = 20_000;

pub struct Bench {
    silence: Lapse,
    gaps: Vec<(Time, Time)>,
    pub next_review: Option<Time>,
    has_failed: bool,
    ledgers: Ledgers,
    /// Only a first guess: a verdict that leaned on an outdated profile is judged again.
    fleet: Fleet,
}

/// What to judge again: stored rows, and new facts that take the place of stored rows.
#[derive(Default)]
struct Change {
    seeds: Vec<Entry>,
    facts: Vec<(Facts, i64)>,
    replaced_strands: HashSet<Id>,
}

impl Bench {
    pub fn new(silence: Lapse, gaps: Vec<(Time, Time)>) -> Self {
        Self {
            has_failed: false,
            silence,
            gaps,
            next_review: Some(Time(0)),
            ledgers: Ledgers::default(),
            fleet: Fleet::new(),
        }
    }

    /// Returns the batch that it got to, and how many new records it judged.
    pub fn pass(&mut self, connection: &mut Connection, backlog: BacklogState, now: Time) -> Result<(i64, u64)> {
        let transaction = connection.transaction()?;
        self.stay_alive(&transaction, now)?;
        let judged = position(&transaction)?;
        let through = chunk_end(&transaction, judged, backlog)?.max(judged);
        let (records, mut change) = self.fold(&transaction, judged, through)?;
        if self.next_review.is_some_and(|review| review <= now) {
            let most = if backlog.pending > 0 { usize::MAX >> 1 } else { MOST_REVIEWS };
            change.seeds.extend(neighbourhood::entries(&transaction, "review_at <= ? LIMIT ?", params![now.0, most])?);
        }
        transaction.execute("UPDATE progress SET batch = ?, judged_at = ?", [through, now.0])?;
        self.conclude(transaction, change, now)?;
        Ok((through, records))
    }

    /// Judges some strands again from what is left of them, after the rest has been deleted in `transaction`.
    pub fn refold(&mut self, transaction: Transaction, strands: Vec<Id>, now: Time) -> Result<()> {
        let (ids, judged) = (id_list(strands.iter().copied()), position(&transaction)?);
        let seeds = neighbourhood::entries(&transaction, &format!("strand IN {IDS}"), [&ids])?;
        let remains =
            observations::load(&transaction, &format!("batch <= ? AND strand IN {IDS}"), params![judged, ids])?;
        self.ledgers.remove(&strands);
        let facts = self.ledgers.fold(&transaction, remains, &[], judged)?.facts;
        self.conclude(transaction, Change { seeds, facts, replaced_strands: strands.into_iter().collect() }, now)
    }

    fn conclude(&mut self, transaction: Transaction, change: Change, now: Time) -> Result<()> {
        let mut services = self.settle(&transaction, change, now)?;
        loop {
            let seeds = fleet::outdated(&transaction, &services, &mut self.fleet)?;
            if seeds.is_empty() {
                break;
            }
            services = self.settle(&transaction, Change { seeds, ..Change::default() }, now)?;
        }
        let next_review: Option<i64> =
            transaction.query_row("SELECT min(review_at) FROM verdicts", [], |row| row.get(0))?;
        transaction.commit()?;
        self.next_review = next_review.map(Time);
        Ok(())
    }

    pub fn forget(&mut self) {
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
    if backlog.pending <= CHUNK {
        return Ok(backlog.committed);
    }
    let sql = "SELECT coalesce(max(batch), $2) FROM (SELECT batch FROM observations WHERE batch > $1 AND batch <= $2 LIMIT $3)";
    Ok(connection.query_row(sql, params![judged, backlog.committed, CHUNK], |row| row.get(0))?)
}

/// One input of the rules, and what is needed to store it again.
struct Input {
    strand: Id,
    first_batch: i64,
    encoded: Vec<u8>,
}

/// Judges a change and its direct neighbours. Returns those whose own neighbours must follow.
fn judge_around(
    connection: &Connection,
    change: Change,
    circumstances: &Circumstances,
    services: &mut BTreeSet<Text>,
) -> Result<Vec<Entry>> {
    let Change { seeds, mut facts, replaced_strands } = change;
    let stored = neighbourhood::around(connection, &seeds, facts.iter().map(|(facts, _)| Extent::of(facts)))?;
    let kept: Vec<Entry> = stored
        .values()
        .map(|neighbour| neighbour.entry)
        .filter(|entry| !replaced_strands.contains(&entry.strand))
        .collect();
    facts.extend(neighbourhood::facts_of(connection, &kept)?.into_iter().map(|facts| {
        let first_batch = stored[&facts.id].entry.first_batch;
        (facts, first_batch)
    }));
    let steps = |id: Id| stored.get(&id).map_or(0, |neighbour| neighbour.steps);
    let mut inputs = HashMap::default();
    for (facts, first_batch) in &facts {
        let encoded = postcard::to_stdvec(facts)?;
        inputs.insert(facts.id, Input { strand: facts.strand, first_batch: *first_batch, encoded });
    }

    let all = facts.into_iter().map(|(facts, _)| facts).collect();
    let judged = catch_unwind(AssertUnwindSafe(|| judge(all, circumstances)))
        .or_else(|_| judge_apart(&inputs, circumstances))?;
    let guests = guests(&judged, &inputs)?;
    let mut digests = Digests::new(circumstances.fleet);
    let homes = judged.iter().map(|judged| (judged, judged.verdict.as_ref().map(|_| judged.facts.id), true));
    let mut changed = Vec::new();
    for (judged, session, counts_calls) in homes.chain(guests.iter().map(|(guest, home)| (guest, *home, false))) {
        if steps(judged.facts.id) > 1 {
            continue;
        }
        let input = &inputs[&judged.facts.id];
        let call_strand = judged.facts.calls().filter(|_| counts_calls).map(|calls| inputs[&calls.source].strand);
        let (host_digest, outage_digest) = digests.of(judged);
        let row = Row::new(
            judged,
            &Stored {
                first_batch: input.first_batch,
                facts: &input.encoded,
                session,
                call_strand,
                host_digest,
                outage_digest,
            },
        );
        if stored.get(&row.entry.id).is_none_or(|known| known.entry.digest != row.entry.digest) {
            services.insert(judged.facts.origin.service.clone());
            changed.push(row);
        }
    }

    let vanished = seeds.iter().filter(|entry| !inputs.contains_key(&entry.id));
    if vanished.clone().next().is_some() {
        services.extend(circumstances.fleet.keys().cloned());
    }
    let outdated: Vec<&Entry> =
        changed.iter().filter_map(|row| Some(&stored.get(&row.entry.id)?.entry)).chain(vanished).collect();
    replace(connection, &outdated, &changed)?;
    let spreads = |row: &&Row| match stored.get(&row.entry.id) {
        Some(known) => known.steps == 1 && known.entry.outcome != row.entry.outcome,
        None => false,
    };
    Ok(changed.iter().filter(spreads).map(|row| row.entry).collect())
}

/// After a panic in a rule. Only the place that causes it goes without verdicts, and its calls still count.
fn judge_apart(inputs: &HashMap<Id, Input>, circumstances: &Circumstances) -> Result<Vec<Judged>> {
    let mut places: BTreeMap<Id, Vec<Facts>> = BTreeMap::new();
    for input in inputs.values() {
        let facts: Facts = postcard::from_bytes(&input.encoded)?;
        places.entry(facts.places().into_iter().flatten().next().unwrap_or(facts.id)).or_default().push(facts);
    }
    let one_place = |all: Vec<Facts>| {
        let unjudged = |_| all.iter().map(|facts| Judged { facts: facts.clone(), verdict: None }).collect();
        catch_unwind(AssertUnwindSafe(|| judge(all.clone(), circumstances))).unwrap_or_else(unjudged)
    };
    Ok(places.into_values().flat_map(one_place).collect())
}

/// The facts that were joined into others, each with the session that it now belongs to.
fn guests(judged: &[Judged], inputs: &HashMap<Id, Input>) -> Result<Vec<(Judged, Option<Id>)>> {
    let mut guests = Vec::new();
    for home in judged {
        for encoded in home.facts.joined.iter().map(|guest| &inputs[guest].encoded) {
            guests.push((
                Judged { facts: postcard::from_bytes(encoded)?, verdict: None },
                home.verdict.as_ref().map(|_| home.facts.id),
            ));
        }
    }
    Ok(guests)
}

fn replace(connection: &Connection, outdated: &[&Entry], rows: &[Row]) -> Result<()> {
    if let Some(earliest) = outdated.iter().map(|entry| entry.extent.to).min() {
        let sql = format!("DELETE FROM verdicts WHERE last_seen_at >= ? AND id IN {IDS}");
        connection.execute(&sql, params![earliest.0, id_list(outdated.iter().map(|entry| entry.id))])?;
    }
    let mut columns = Columns::new(rows.len());
    rows.iter().for_each(|row| columns.push(&row.cells()));
    columns.append_to(connection, "verdicts")
}
