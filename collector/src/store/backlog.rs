//! How far the writer is ahead of the judge.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default)]
pub struct State {
    /// The newest batch on disk.
    pub committed: i64,
    /// Records on disk that no verdict reflects yet.
    pub pending: u64,
    pub stopping: bool,
}

impl Backlog {
    fn lock(&self) -> MutexGuard<'_, State> {
        super::lock(&self.state)
    }

    pub fn state(&self) -> State {
        *self.lock()
    }

    pub fn pending(&self) -> u64 {
        self.lock().pending
    }

    pub fn committed(&self, batch: i64, records: u64) {
        let mut state = self.lock();
        state.committed = batch;
        state.pending += records;
        self.changed.notify_all();
    }

    /// A commit that reported a failure may have landed uncounted, so only the position can say that all is judged.
    /// There is none while the judge still owes work on what it has read.
    pub fn judged(&self, through: Option<i64>, records: u64) {
        let mut state = self.lock();
        state.pending = if through >= Some(state.committed) { 0 } else { state.pending.saturating_sub(records).max(1) };
    }

    pub fn stop(&self) {
        self.lock().stopping = true;
        self.changed.notify_all();
    }

    pub fn wait_for_work(&self, at_most: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), at_most, |state| state.pending == 0 && !state.stopping));
    }

    pub fn pause(&self, at_most: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), at_most, |state| !state.stopping));
    }
}
