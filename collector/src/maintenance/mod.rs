//! Keeps the store usable: within its retention and its cap, and open after a failed write.

mod cap;
mod on_request;
mod retention;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use coroner_lifecycle::SignedDuration;
use coroner_model::store::DeleteScope;
use coroner_model::{NOTABLE_LAG, Result};
pub use retention::{Expiry, Retention};

use crate::history::Publisher;
use crate::judge::Judge;
use crate::pipeline::{Pipeline, Room, StorageFault};
use crate::read::IngestConfig;

const ROUND: Duration = Duration::from_millis(500);
/// A small write can succeed where senders' would not, so alone it ends a fault only after this long.
const FAULT_LINGERS: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Maintenance {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) judge: Judge,
    pub(crate) config: Arc<IngestConfig>,
    /// Held while an import is stored. True if one has failed and is still to be undone.
    pub(crate) importing: Arc<Mutex<bool>>,
    pub(crate) publisher: Option<Arc<Publisher>>,
}

impl Maintenance {
    pub(crate) fn run(&self, expiry: &mut Expiry) {
        let backlog = &self.pipeline.backlog;
        let mut cap = self.pipeline.cap.map(cap::Cap::new);
        while !backlog.state().stopping {
            let mut round = || {
                self.heal()?;
                self.save_machine_aliases()?;
                if let Ok(mut has_failed) = self.importing.try_lock()
                    && *has_failed
                {
                    self.undo_unfinished_imports()?;
                    *has_failed = false;
                }
                expiry.sweep_if_due(self)?;
                cap.as_mut().map_or(Ok(()), |cap| cap.enforce(self))
            };
            // A fault has been logged already, and would fail each round.
            if let Err(error) = round()
                && self.pipeline.health.fault().is_none()
                && !backlog.state().stopping
            {
                tracing::warn!(%error, "maintenance will try again");
            }
            backlog.pause(ROUND);
        }
    }

    /// On a thread of its own, since maintenance waits for the judge.
    pub(crate) fn watch(&self) {
        let backlog = &self.pipeline.backlog;
        let mut was_behind = false;
        while !backlog.state().stopping {
            self.pipeline.health.set_tight(self.pipeline.room() != Room::Enough);
            let lag = backlog.lag();
            if lag >= NOTABLE_LAG && !was_behind {
                tracing::warn!(
                    pending = backlog.pending(),
                    "Verdicts lag {lag} behind what has been received."
                );
                was_behind = true;
            } else if lag < SignedDuration::secs(1) && was_behind {
                tracing::warn!("Verdicts have caught up.");
                was_behind = false;
            }
            backlog.pause(ROUND);
        }
    }

    /// None of their records has been published.
    pub(crate) fn undo_unfinished_imports(&self) -> Result<()> {
        let unfinished: Vec<_> = self
            .pipeline
            .store
            .imports(false)?
            .iter()
            .map(|import| import.id)
            .collect();
        if !unfinished.is_empty() {
            self.pipeline.flush()?;
            self.judge.erase(&DeleteScope::Imports(unfinished))?;
        }
        Ok(())
    }

    /// From the folder, and from what it has published.
    pub(crate) fn erase(&self, scope: &DeleteScope) -> Result<()> {
        match &self.publisher {
            Some(publisher) => publisher.erase(scope),
            None => self.judge.erase(scope).map(drop),
        }
    }

    pub(crate) fn save_machine_aliases(&self) -> Result<()> {
        self.pipeline
            .store
            .add_machine_aliases(&self.config.machines.take_new_aliases())
    }

    fn heal(&self) -> Result<()> {
        let Some((fault, since)) = self.pipeline.health.fault() else {
            return Ok(());
        };
        if let Err(error) = self.pipeline.store.try_a_write() {
            self.pipeline.health.failed(StorageFault::of(&error), &error);
            self.pipeline.store.recover_from(&error)?;
        } else if !matches!(self.pipeline.room(), Room::None(_))
            && (since > FAULT_LINGERS || fault == StorageFault::AtTheCap)
        {
            self.pipeline.health.recovered();
        }
        Ok(())
    }
}
