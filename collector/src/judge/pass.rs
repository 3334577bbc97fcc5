//! One pass: fold what is new, judge what it touches, then let the fleet's figures have their say.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coroner_lifecycle::fleet::{Fleet, ServiceProfile};
use coroner_lifecycle::{Gaps, Id, RuleContext, SignedDuration, Text, Time};
use coroner_model::records::Streams;
use coroner_model::store::{DeleteScope, Entry, ToJudge, Transaction};
use coroner_model::{Result, lock};
use foldhash::HashSet;

use super::aggregators::{Aggregators, Folded, first_batches, has_no_news, preview};
use super::change::{Change, judge_around};
use super::facts_cache::FactsCache;
use super::heartbeats::Heartbeats;
use super::{MOST_AT_ONCE, fleet};
use crate::pipeline::{Batches, Pipeline};

/// A pass takes whole batches, up to about this many records, so that its memory is bounded.
pub const CHUNK: u64 = 100_000;
/// Queries count the rest one by one.
const MOST_NOT_ROLLED_UP: u64 = 300_000;
const LEARNING_RESTS: u32 = 12;

/// What the stored verdicts were made with, for each service that has been learned since the start.
pub type SharedFleet = Arc<Mutex<Arc<Fleet>>>;

pub struct JudgeState {
    silence: SignedDuration,
    pub gaps: Gaps,
    /// It gets each profile from the history.
    pub is_told_the_fleet: bool,
    pub next_review: Option<Time>,
    /// It slept or could not write, and so heard nobody, just as if it had been down.
    pub was_away: bool,
    /// The services that have changed since the fleet was last learned. After a start or a failure, any may have.
    unlearned: Option<BTreeSet<Text>>,
    /// When that was, and how long it took.
    learned: (Instant, Duration),
    aggregators: Aggregators,
    pub cache: FactsCache,
    heartbeats: Heartbeats,
    /// What was read and did not fit into the last pass.
    put_off: Option<Batches>,
    /// Streams that were judged ahead of their turn, each with its last batch.
    ahead: foldhash::HashMap<Id, i64>,
    /// How many judged records the rollups lack. After a start, some may.
    not_rolled_up: u64,
    /// Only a first guess: a verdict that used an outdated profile is judged again.
    fleet: Fleet,
    pub shared_fleet: SharedFleet,
}

pub struct Passed {
    /// The batch that it got to.
    pub through: i64,
    pub records: u64,
    /// It left some of what it had read for the next.
    pub was_full: bool,
    /// No verdict is still due for review, and the fleet has had its say.
    pub is_conclusive: bool,
}

impl JudgeState {
    pub fn new(silence: SignedDuration, gaps: Gaps) -> Self {
        Self {
            is_told_the_fleet: false,
            was_away: false,
            unlearned: None,
            learned: (Instant::now(), Duration::ZERO),
            silence,
            gaps,
            next_review: Some(Time(0)),
            aggregators: Aggregators::default(),
            cache: FactsCache::default(),
            heartbeats: Heartbeats::default(),
            put_off: None,
            ahead: Default::default(),
            not_rolled_up: 1,
            shared_fleet: SharedFleet::default(),
            fleet: Fleet::new(),
        }
    }

    pub fn pass(&mut self, pipeline: &Pipeline) -> Result<Passed> {
        let now = pipeline.clock.now();
        let backlog = pipeline.backlog.state();
        // Before the transaction begins, so that it sees all of them.
        let batches = self.next_batches(pipeline)?;
        let through = batches.through;
        let records = batches.records();
        let light = std::mem::take(&mut lock(&pipeline.fresh).light);
        let transaction = pipeline.store.begin()?;
        self.stay_alive(&*transaction, now)?;
        let unchanged = batches
            .streams
            .values()
            .flatten()
            .filter(|observation| has_no_news(observation));
        self.heartbeats.count(unchanged.count());
        let mut change = self.fold(&*transaction, batches.streams, batches.after)?;
        self.judge_ahead(&*transaction, &mut change, light, batches.after, through)?;
        self.heartbeats.merge_if_due(&*transaction, through)?;
        transaction.set_progress(through, records > 0, now)?;
        self.not_rolled_up += records;
        // Learning costs the same for one record as for many, so while data keeps coming it gets only a share of the time.
        let may_learn =
            (records == 0 && backlog.unflushed == 0) || self.learned.0.elapsed() >= self.learned.1 * LEARNING_RESTS;
        self.settle(&*transaction, change, now)?;
        let mut deferred = Vec::new();
        if self.next_review.is_some_and(|review| review <= now) {
            let seeds = transaction.entries_to_judge(ToJudge::DueForReview(now, MOST_AT_ONCE / 2))?;
            self.settle(
                &*transaction,
                Change {
                    seeds,
                    ..Change::default()
                },
                now,
            )?;
            // While a flood comes in, what it has deferred waits for its end.
            if self.put_off.is_none() {
                deferred = transaction.entries_to_judge(ToJudge::Deferred(MOST_AT_ONCE / 2))?;
            }
        }
        let review = Change {
            seeds: deferred,
            is_review: true,
            ..Change::default()
        };
        self.settle(&*transaction, review, now)?;
        self.conclude(transaction, may_learn, now)?;
        let has_learned = self.unlearned.as_ref().is_some_and(BTreeSet::is_empty);
        let has_reviewed = self.next_review.is_none_or(|review| review > now);
        Ok(Passed {
            through,
            records,
            was_full: self.put_off.is_some(),
            is_conclusive: may_learn && has_learned && has_reviewed,
        })
    }

    /// Adds what `light` senders have sent after the batch `through`, so that no flood holds up their verdicts.
    fn judge_ahead(
        &mut self,
        transaction: &dyn Transaction,
        change: &mut Change,
        light: foldhash::HashMap<Id, i64>,
        judged: i64,
        through: i64,
    ) -> Result<()> {
        let is_new: HashSet<Id> = light.keys().copied().collect();
        self.ahead.extend(light);
        self.ahead.retain(|_, last| *last > through);
        let streams: HashSet<Id> = self
            .ahead
            .keys()
            .copied()
            .filter(|stream| is_new.contains(stream) || change.replaced_streams.contains(stream))
            .collect();
        if streams.is_empty() {
            return Ok(());
        }
        let untouched = streams
            .iter()
            .copied()
            .filter(|stream| !change.replaced_streams.contains(stream));
        change.seeds.extend(self.aggregators.stored(transaction, untouched)?);
        change.facts.retain(|(facts, _)| !streams.contains(&facts.stream));
        let stored: Vec<_> = change
            .seeds
            .iter()
            .filter(|entry| streams.contains(&entry.stream))
            .copied()
            .collect();
        change.facts.extend(preview(
            transaction,
            &Vec::from_iter(streams.iter().copied()),
            &stored,
            judged,
        )?);
        change.replaced_streams.extend(streams);
        Ok(())
    }

    fn next_batches(&mut self, pipeline: &Pipeline) -> Result<Batches> {
        let committed = pipeline.backlog.state().committed;
        let transaction = pipeline.store.begin()?;
        let judged = transaction.progress()?.batch;
        let at_hand = self.put_off.take().or_else(|| lock(&pipeline.fresh).take(judged));
        let mut batches = at_hand.map_or_else(|| read_back(&*transaction, judged, committed), Ok)?;
        self.put_off = batches.limit_streams(MOST_AT_ONCE);
        Ok(batches)
    }

    /// Deletes some streams' observations in a scope, and judges those again from what is left of them.
    pub fn delete(
        &mut self,
        transaction: Box<dyn Transaction>,
        scope: &DeleteScope,
        through: i64,
        streams: Vec<Id>,
        now: Time,
    ) -> Result<u64> {
        let seeds = self.stored(&*transaction, &streams)?;
        let deleted = transaction.delete(scope, through, &streams, &Vec::from_iter(first_batches(&seeds)))?;
        self.judge_afresh(&*transaction, streams, seeds, now)?;
        // Readers tell by this that the verdicts have changed.
        transaction.set_progress(transaction.progress()?.batch, false, now)?;
        self.conclude(transaction, true, now)?;
        Ok(deleted)
    }

    pub fn stored(&self, transaction: &dyn Transaction, streams: &[Id]) -> Result<Vec<Entry>> {
        self.aggregators.stored(transaction, streams.iter().copied())
    }

    /// From their stored facts.
    pub fn judge_again(&mut self, transaction: Box<dyn Transaction>, streams: &[Id], now: Time) -> Result<()> {
        let change = Change {
            seeds: self.stored(&*transaction, streams)?,
            ..Change::default()
        };
        self.settle(&*transaction, change, now)?;
        self.conclude(transaction, false, now)
    }

    /// From the observations that are stored now. `seeds` are the streams' rows.
    pub fn judge_afresh(
        &mut self,
        transaction: &dyn Transaction,
        streams: Vec<Id>,
        seeds: Vec<Entry>,
        now: Time,
    ) -> Result<()> {
        let judged = transaction.progress()?.batch;
        let all = transaction.observations(0..=judged, Some(&streams))?;
        self.drop_aggregators(&streams);
        let Folded { facts, repeats } = self.aggregators.fold(transaction, &self.cache, all, &[], judged)?;
        transaction.delete_repeats(&repeats)?;
        let change = Change {
            seeds,
            facts,
            replaced_streams: streams.into_iter().collect(),
            is_review: false,
        };
        self.settle(transaction, change, now)
    }

    pub fn drop_aggregators(&mut self, streams: &[Id]) {
        self.aggregators.remove(streams);
    }

    pub fn adopt(&mut self, service: &Text, profile: ServiceProfile) {
        self.is_told_the_fleet = true;
        self.fleet.insert(service.clone(), profile);
        self.unlearned
            .iter_mut()
            .for_each(|owed| _ = owed.insert(service.clone()));
    }

    pub fn has_learned(&self, service: &Text) -> bool {
        self.unlearned.as_ref().is_some_and(|owed| !owed.contains(service))
    }

    pub fn conclude(&mut self, transaction: Box<dyn Transaction>, may_learn: bool, now: Time) -> Result<()> {
        if may_learn {
            self.learn(&*transaction, now)?;
        }
        self.roll_up(&*transaction, MOST_NOT_ROLLED_UP)?;
        let next_review = transaction.next_review()?;
        transaction.commit()?;
        self.next_review = next_review;
        if may_learn {
            *lock(&self.shared_fleet) = Arc::new(self.fleet.clone());
        }
        Ok(())
    }

    fn learn(&mut self, transaction: &dyn Transaction, now: Time) -> Result<()> {
        let began = Instant::now();
        loop {
            let seeds = fleet::outdated(
                transaction,
                &mut self.unlearned,
                &mut self.fleet,
                self.is_told_the_fleet,
            )?;
            let is_done = seeds.is_empty();
            self.settle(
                transaction,
                Change {
                    seeds,
                    ..Change::default()
                },
                now,
            )?;
            if is_done || began.elapsed() > fleet::LONGEST_LEARNING {
                self.learned = (Instant::now(), began.elapsed());
                return Ok(());
            }
        }
    }

    pub fn forget(&mut self) {
        self.unlearned = None;
        self.aggregators = Aggregators::default();
        self.put_off = None;
        self.was_away = true;
    }

    pub fn rest(&mut self, pipeline: &Pipeline) -> Result<()> {
        self.aggregators.evict();
        let mut tidy = || {
            let transaction = pipeline.store.begin()?;
            self.stay_alive(&*transaction, pipeline.clock.now())?;
            self.roll_up(&*transaction, 1)?;
            transaction.commit()
        };
        tidy().inspect_err(|_| self.was_away = true)
    }

    fn roll_up(&mut self, transaction: &dyn Transaction, at_least: u64) -> Result<()> {
        if self.not_rolled_up >= at_least {
            transaction.roll_up()?;
            self.not_rolled_up = 0;
        }
        Ok(())
    }

    fn stay_alive(&mut self, transaction: &dyn Transaction, now: Time) -> Result<()> {
        if self.was_away {
            transaction.begin_run(now)?;
            self.gaps = transaction.gaps()?;
        }
        transaction.extend_run(now)?;
        self.was_away = false;
        Ok(())
    }

    fn fold(&mut self, transaction: &dyn Transaction, fresh: Streams, judged: i64) -> Result<Change> {
        let replaced_streams: HashSet<Id> = fresh.keys().copied().collect();
        let seeds = self.aggregators.stored(transaction, fresh.keys().copied())?;
        let Folded { facts, repeats } = self.aggregators.fold(transaction, &self.cache, fresh, &seeds, judged)?;
        transaction.delete_repeats(&repeats)?;
        Ok(Change {
            seeds,
            facts,
            replaced_streams,
            is_review: false,
        })
    }

    /// Follows a change until no verdict changes any more.
    fn settle(&mut self, transaction: &dyn Transaction, mut change: Change, now: Time) -> Result<()> {
        let mut services = BTreeSet::new();
        let context = RuleContext {
            now,
            silence: self.silence,
            gaps: &self.gaps,
            fleet: &self.fleet,
            habits: coroner_hosts::habits,
        };
        while !(change.seeds.is_empty() && change.facts.is_empty()) {
            change = Change {
                seeds: judge_around(transaction, &mut self.cache, change, &context, &mut services)?,
                ..Change::default()
            };
        }
        self.unlearned.iter_mut().for_each(|owed| owed.append(&mut services));
        Ok(())
    }
}

fn read_back(transaction: &dyn Transaction, judged: i64, committed: i64) -> Result<Batches> {
    if committed <= judged {
        return Ok(Batches {
            after: judged,
            through: judged,
            streams: Streams::default(),
        });
    }
    let through = transaction.last_batch_of(judged + 1..=committed, CHUNK)?;
    let streams = transaction.observations(judged + 1..=through, None)?;
    Ok(Batches {
        after: judged,
        through,
        streams,
    })
}
