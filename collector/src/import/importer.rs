//! Imports into the store, at the pace that the writer and the judge can take.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use super::{ImportError, ImportOptions, Imported, Result};
use crate::read::{Export, Rules};
use crate::store::{Parcel, Queue, Store};

/// Well under the backlog at which live senders are asked to wait.
const MOST_UNJUDGED: u64 = 200_000;

#[derive(Clone)]
pub struct Importer {
    pub(crate) rules: Arc<Rules>,
    pub(crate) queue: Queue,
    pub(crate) store: Arc<Store>,
}

impl Importer {
    /// Blocks until the whole input is on disk.
    pub fn import(&self, input: impl Read, options: &ImportOptions) -> Result<Imported> {
        super::read(input, options, &self.rules, &mut |export| self.store(export))
    }

    fn store(&self, export: Export) -> Result<()> {
        let backlog = &self.store.backlog;
        while backlog.pending() > MOST_UNJUDGED && !backlog.state().stopping {
            backlog.pause(Duration::from_millis(20));
        }
        self.queue.store_blocking(Parcel::of(export)).map_err(|_| ImportError::NotStored)
    }
}
