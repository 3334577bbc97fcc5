//! Moves streams into and out of a folder that publishes, between the judge's passes.

use std::time::Duration;

use coroner_lifecycle::fleet::ServiceProfile;
use coroner_lifecycle::{Id, SignedDuration, Text, Time};
use coroner_model::store::{Cut, DeleteScope, Publication, StoredRows, Transaction};
use coroner_model::{Result, lock};
use foldhash::HashSet;

use super::pass::JudgeState;
use super::{Judge, MOST_AT_ONCE, attempt};

const MOST_EVICTED: usize = 50_000;

impl Judge {
    fn change<T>(&self, work: impl FnOnce(&mut JudgeState, &dyn Transaction) -> Result<T>) -> Result<T> {
        attempt(&self.state, |state| {
            let transaction = self.pipeline.store.begin()?;
            let outcome = work(state, &*transaction)?;
            transaction.commit().map(|()| outcome)
        })
    }

    /// Gives the mark.
    pub fn mark(&self, streams: &[Id]) -> Result<i64> {
        self.change(|_, transaction| transaction.mark(streams).and_then(|()| transaction.last_mark()))
    }

    pub fn mark_all(&self) -> Result<()> {
        self.change(|_, transaction| transaction.mark_all())
    }

    pub fn unmark(&self, streams: &[Id], through: i64) -> Result<()> {
        self.change(|_, transaction| transaction.unmark(streams, through))
    }

    pub fn inherit_gaps(&self, service: &str, gaps: &[(Time, Time)]) -> Result<()> {
        self.change(|state, transaction| {
            transaction.inherit_gaps(service, gaps)?;
            state.gaps = transaction.gaps()?;
            Ok(())
        })?;
        // The service's records that led to the takeover were judged without these gaps, and are not published yet.
        let unpublished = self.pipeline.store.begin()?.marked(i64::MAX, u32::MAX as usize)?;
        for streams in unpublished.chunks(MOST_AT_ONCE) {
            attempt(&self.state, |state| {
                state.judge_again(self.pipeline.store.begin()?, streams, self.pipeline.clock.now())
            })?;
        }
        self.pipeline.backlog.owe_work();
        Ok(())
    }

    /// It returns once the verdicts that used another profile have been judged again.
    pub fn adopt(&self, service: &Text, profile: ServiceProfile) -> Result<()> {
        lock(&self.state).adopt(service, profile);
        let step = |state: &mut JudgeState| {
            state.conclude(self.pipeline.store.begin()?, true, self.pipeline.clock.now())?;
            Ok(state.has_learned(service))
        };
        let backlog = &self.pipeline.backlog;
        while !attempt(&self.state, step)? && !backlog.state().stopping {
            // What it has deferred is for the judge's own passes.
            backlog.owe_work();
            backlog.pause(Duration::from_millis(5));
        }
        backlog.owe_work();
        Ok(())
    }

    /// Deletes its copy of what some streams have `published`, since the history has lost a part of that.
    pub fn drop_copies(&self, streams: &[Id], published: i64) -> Result<()> {
        attempt(&self.state, |state| {
            let transaction = self.pipeline.store.begin()?;
            let held = Vec::from_iter(
                transaction
                    .first_batches(streams)?
                    .into_iter()
                    .map(|(stream, _)| stream),
            );
            if held.is_empty() {
                return Ok(());
            }
            let all = DeleteScope::ReceivedBefore(Cut {
                at: Time(published + 1),
                grace: SignedDuration::ZERO,
            });
            let now = self.pipeline.clock.now();
            state.delete(transaction, &all, published, held, now).map(drop)
        })
    }

    /// Judges their streams afresh. Those that are `only_read` and new to the folder get no mark.
    pub fn restore(&self, mut rows: StoredRows, published: i64, only_read: &HashSet<Id>) -> Result<()> {
        let streams: HashSet<Id> = rows.observations.iter().map(|row| row.stream).collect();
        attempt(&self.state, |state| {
            let transaction = self.pipeline.store.begin()?;
            // Another collector may have received them later, and they must not be taken for new ones.
            rows.observations
                .iter_mut()
                .for_each(|row| row.batch = row.batch.min(published));
            transaction.restore(&rows)?;
            let streams = Vec::from_iter(streams);
            let seeds = state.stored(&*transaction, &streams)?;
            let known: HashSet<Id> = seeds.iter().map(|entry| entry.stream).collect();
            let is_unmarked = |stream: &Id| only_read.contains(stream) && !known.contains(stream);
            let unmarked = Vec::from_iter(streams.iter().copied().filter(is_unmarked));
            let now = self.pipeline.clock.now();
            state.judge_afresh(&*transaction, streams, seeds, now)?;
            transaction.unmark(&unmarked, i64::MAX)?;
            state.conclude(transaction, false, now)
        })?;
        self.pipeline.backlog.owe_work();
        Ok(())
    }

    /// Some of what can go. Gives how many observations that was, or None if there is nothing.
    pub fn evict(&self, before: Time, publication: &mut Publication) -> Result<Option<u64>> {
        self.change(|state, transaction| {
            let streams = transaction.evictable(before, MOST_EVICTED)?;
            if streams.is_empty() {
                return Ok(None);
            }
            let (records, last_seen_at) = transaction.evict(&streams)?;
            state.drop_aggregators(&streams);
            publication.horizon = publication.horizon.max(last_seen_at);
            self.pipeline.store.set_publication(publication)?;
            Ok(Some(records))
        })
    }
}
