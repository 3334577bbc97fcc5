//! How far the writer is ahead of the flusher, the flusher of the judge, and the judge of the publisher.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use coroner_lifecycle::{SignedDuration, Time};

use coroner_model::{Clock, NOTABLE_LAG, lock};

/// After this long with nothing received, there is nothing to gain by waiting.
const QUIET: Duration = Duration::from_millis(50);

/// In records. The store compresses so many at once, and skips its own log, which makes them two fifths cheaper.
pub const FULL_FLUSH: u64 = 123_000;

#[derive(Default)]
pub struct Backlog {
    pub(super) clock: Clock,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default)]
pub struct State {
    /// Records in the write-ahead log.
    pub unflushed: u64,
    received_at: Option<Instant>,
    /// The newest batch in the database.
    pub committed: i64,
    /// Records in the database that no verdict reflects yet.
    pub unjudged: u64,
    /// The judge still owes work on what it has read.
    is_inconclusive: bool,
    /// When the oldest record that no verdict reflects was received, or later.
    waiting_since: Option<Time>,
    /// While verdicts are made afresh from the stored history.
    pub rebuild: Option<Rebuild>,
    /// How often the judge has been at work.
    pub changes: u64,
    /// None unless the folder publishes.
    published_changes: Option<u64>,
    unpublished_since: Option<Time>,
    has_published: bool,
    pub stopping: bool,
}

#[derive(Clone, Copy)]
pub struct Rebuild {
    /// The last batch of that history, how many records it has, and how many of them are judged.
    pub through: i64,
    pub records: u64,
    pub judged: u64,
}

impl State {
    pub fn has_a_full_flush(&self) -> bool {
        self.unflushed >= FULL_FLUSH
    }

    /// The records that senders are asked to wait for. Nobody waits for a rebuild.
    pub fn pressure(&self) -> u64 {
        self.unflushed + if self.rebuild.is_some() { 0 } else { self.unjudged }
    }

    /// By more than one full flush being judged, one being stored and one being gathered.
    pub fn is_outrun(&self) -> bool {
        self.pressure() > 3 * FULL_FLUSH
    }

    /// Work that is owed waits for what is about to be flushed.
    pub fn has_work(&self) -> bool {
        self.unjudged > 0 || (self.is_inconclusive && self.unflushed == 0)
    }
}

impl Backlog {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            ..Self::default()
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn set_rebuild(&self, rebuild: Option<Rebuild>) {
        self.lock().rebuild = rebuild;
    }

    pub fn rebuild_progress(&self) -> Option<f64> {
        self.state()
            .rebuild
            .map(|rebuild| (rebuild.judged as f64 / rebuild.records.max(1) as f64).min(1.0))
    }

    pub fn state(&self) -> State {
        *self.lock()
    }

    pub fn unjudged(&self) -> u64 {
        let state = self.state();
        state.unflushed + state.unjudged
    }

    pub fn pending(&self) -> u64 {
        let state = self.state();
        let is_unpublished = state
            .published_changes
            .is_some_and(|published| published != state.changes);
        (state.unflushed + state.unjudged).max((state.is_inconclusive || is_unpublished).into())
    }

    /// From now on, nothing is done with until it has been published.
    pub fn expect_publishing(&self) {
        let mut state = self.lock();
        state.published_changes = Some(state.changes);
        self.change(&mut state);
    }

    fn change(&self, state: &mut State) {
        state.changes += 1;
        if state.published_changes.is_some() {
            state.unpublished_since.get_or_insert_with(|| self.clock.now());
        }
        self.changed.notify_all();
    }

    /// By a round that `began` after so many changes. Only one that `is_done` has left nothing of them.
    pub fn published(&self, changes: u64, began: Time, is_done: bool) {
        let mut state = self.lock();
        state.has_published = true;
        state.published_changes = Some(if is_done { changes } else { changes.wrapping_sub(1) });
        state.unpublished_since = (state.published_changes != Some(state.changes)).then_some(began);
    }

    /// After a start, the folder may hold any amount that has not been published.
    pub fn is_behind(&self) -> bool {
        !self.state().has_published || self.lag() > NOTABLE_LAG * 2
    }

    pub fn wait_for_change(&self, since: u64, at_most: Duration) {
        let is_idle = |state: &mut State| state.changes == since && !state.stopping;
        drop(self.changed.wait_timeout_while(self.lock(), at_most, is_idle));
    }

    /// How far the verdicts are behind.
    pub fn lag(&self) -> SignedDuration {
        let state = self.state();
        state
            .waiting_since
            .into_iter()
            .chain(state.unpublished_since)
            .min()
            .map_or(SignedDuration::ZERO, |since| {
                (self.clock.now() - since).max(SignedDuration::ZERO)
            })
    }

    pub fn received(&self, records: u64) {
        let mut state = self.lock();
        state.waiting_since.get_or_insert_with(|| self.clock.now());
        let had_a_full_flush = state.has_a_full_flush();
        state.unflushed += records;
        if state.unflushed == records || state.has_a_full_flush() != had_a_full_flush {
            self.changed.notify_all();
        }
        state.received_at = Some(Instant::now());
    }

    /// After they are `committed`, so that they are never in neither count.
    pub fn flushed(&self, records: u64) {
        self.lock().unflushed -= records;
        self.changed.notify_all();
    }

    /// The judge has a look even with no records, since an earlier commit that reported a failure may have landed.
    pub fn committed(&self, batch: i64, records: u64) {
        let mut state = self.lock();
        state.committed = batch;
        state.unjudged += records.max(1);
        self.changed.notify_all();
    }

    /// Only the position can say that all is judged.
    pub fn judged(&self, through: i64, records: u64, is_inconclusive: bool) {
        let mut state = self.lock();
        state.is_inconclusive = is_inconclusive;
        self.change(&mut state);
        state.rebuild.iter_mut().for_each(|rebuild| rebuild.judged += records);
        state.unjudged = if through >= state.committed {
            0
        } else {
            state.unjudged.saturating_sub(records).max(1)
        };
        // Work that is owed with nothing more coming in is as old as the last record.
        let is_behind = state.unjudged > 0 || state.unflushed > 0 || is_inconclusive;
        state.waiting_since = state.waiting_since.max(Some(Time(through))).filter(|_| is_behind);
    }

    /// After a deletion, which may have left verdicts for review.
    pub fn owe_work(&self) {
        let mut state = self.lock();
        state.is_inconclusive = true;
        self.change(&mut state);
    }

    pub fn stop(&self) {
        self.lock().stopping = true;
        self.changed.notify_all();
    }

    /// False if it is time to stop instead.
    pub fn wait_for_unflushed(&self) -> bool {
        self.changed
            .wait_while(self.lock(), |state| state.unflushed == 0 && !state.stopping)
            .is_ok_and(|state| !state.stopping)
    }

    pub fn wait_for_work(&self, at_most: Duration) {
        drop(
            self.changed
                .wait_timeout_while(self.lock(), at_most, |state| !state.has_work() && !state.stopping),
        );
    }

    /// Waits for as long as more keeps coming, or until there `is_enough`.
    pub fn gather(&self, at_most: Duration, is_enough: fn(&State) -> bool) {
        let deadline = Instant::now() + at_most;
        let is_waiting = |state: &mut State| !state.stopping && !is_enough(state);
        while let mut state = self.lock()
            && is_waiting(&mut state)
            && let Some(last) = state.received_at
            && let Some(wait) = deadline.min(last + QUIET).checked_duration_since(Instant::now())
        {
            drop(self.changed.wait_timeout_while(state, wait, is_waiting));
        }
    }

    pub fn pause(&self, at_most: Duration) {
        drop(
            self.changed
                .wait_timeout_while(self.lock(), at_most, |state| !state.stopping),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_pending_from_receipt_to_verdict_and_the_lag_is_its_age() {
        let clock = Clock::default();
        let backlog = Backlog::new(clock.clone());
        backlog.received(7);
        clock.advance(SignedDuration::secs(60));
        backlog.committed(1, 7);
        backlog.flushed(7);
        assert_eq!((backlog.pending(), backlog.lag().0 / 10_000_000), (7, 6));
        backlog.judged(1, 7, true);
        assert_eq!(backlog.pending(), 1);
        backlog.judged(1, 0, false);
        assert_eq!((backlog.pending(), backlog.lag()), (0, SignedDuration::ZERO));
    }

    #[test]
    fn history_holds_no_sender_back() {
        let backlog = Backlog::default();
        backlog.committed(9, 3_000_000);
        assert_eq!(backlog.state().pressure(), 3_000_000);
        backlog.set_rebuild(Some(Rebuild {
            through: 9,
            records: 4_000_000,
            judged: 1_000_000,
        }));
        backlog.received(5);
        backlog.judged(4, 1_000_000, false);
        assert_eq!((backlog.state().pressure(), backlog.rebuild_progress()), (5, Some(0.5)));
    }
}
