//! Deletes observations, and leaves the verdicts as a rebuild from the rest would.

use std::time::Duration;

use coroner_model::store::DeleteScope;
use coroner_model::{Result, StoreError};

use super::pass::{CHUNK, JudgeState};
use super::{Judge, MOST_AT_ONCE, attempt};
use crate::pipeline::Pipeline;

fn why(scope: &DeleteScope) -> &'static str {
    match scope {
        DeleteScope::ReceivedBefore(_) => "they are older than [retention] keep",
        DeleteScope::Oldest(_) => "the folder is near [retention] max_size",
        DeleteScope::Service(_) => "a service was deleted",
        DeleteScope::Machine(_) => "a machine was deleted",
        DeleteScope::Customer(..) => "a customer was deleted",
        DeleteScope::Imports(_) => "an import was undone or replaced",
    }
}

impl Judge {
    /// In steps, between which the judge has its turn. Returns how many observations it deleted.
    pub fn erase(&self, scope: &DeleteScope) -> Result<u64> {
        self.erase_through(scope, i64::MAX)
    }

    /// Later batches stay.
    pub fn erase_through(&self, scope: &DeleteScope, through: i64) -> Result<u64> {
        let mut deleted = 0;
        let outcome = self.in_steps(scope, through, &mut deleted);
        if deleted > 0 {
            self.pipeline.backlog.owe_work();
            tracing::warn!(records = deleted, "Records were deleted, since {}.", why(scope));
        }
        outcome.map(|()| deleted)
    }

    fn in_steps(&self, scope: &DeleteScope, through: i64, deleted: &mut u64) -> Result<()> {
        let Pipeline {
            store, backlog, health, ..
        } = &*self.pipeline;
        // The others must also reach what is still to be judged and the verdicts that a rebuild keeps, and may be the
        // second try of one that was cut short.
        let is_routine = matches!(scope, DeleteScope::ReceivedBefore(_) | DeleteScope::Oldest(_));
        let newest = backlog.state().committed;
        while !backlog.state().stopping {
            let is_rebuilding = backlog.state().rebuild.is_some();
            let (records, judged) = if is_rebuilding && !is_routine {
                (0, i64::MIN)
            } else {
                attempt(&self.state, |state| self.step(state, scope, through))?
            };
            *deleted += records;
            if records == 0 && (judged >= newest || is_routine) {
                if *deleted > 0 || !is_routine {
                    attempt(&self.state, |_| store.merge_rollups())?;
                    store.forget_senders()?;
                }
                if let messages @ 1.. = store.forget(scope)? {
                    tracing::warn!(messages, "Reports and alerts were deleted, since {}.", why(scope));
                }
                return Ok(());
            } else if records == 0 && health.fault().is_some() {
                break;
            }
            backlog.pause(Duration::from_millis(5));
        }
        Err(StoreError::Unavailable)
    }

    /// Only what has been judged is deleted, so that the count of pending records stays true.
    fn step(&self, state: &mut JudgeState, scope: &DeleteScope, through: i64) -> Result<(u64, i64)> {
        let transaction = self.pipeline.store.begin()?;
        let judged = transaction.progress()?.batch;
        let through = through.min(judged);
        let streams = transaction.streams_in(scope, through, MOST_AT_ONCE, CHUNK)?;
        if streams.is_empty() {
            return Ok((0, judged));
        }
        Ok((
            state.delete(transaction, scope, through, streams, self.pipeline.clock.now())?,
            judged,
        ))
    }
}
