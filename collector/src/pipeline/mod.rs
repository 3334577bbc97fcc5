//! The way from an export to the store: the writer, the write-ahead log and the flusher, with the state that they share.

mod backlog;
mod encoded;
mod flusher;
mod fresh;
mod health;
mod space;
mod wal;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use backlog::Backlog;
pub use backlog::Rebuild;
use bytesize::ByteSize;
use coroner_model::store::Store;
use coroner_model::{Clock, Result, StoreError};
pub use encoded::EncodedBatch;
pub use fresh::Batches;
pub use health::{Health, StorageFault};
pub use space::Room;
use wal::Wal;
pub use writer::{NotStored, Queue};

pub struct Pipeline {
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    /// In bytes, for the whole folder.
    pub cap: Option<u64>,
    min_free: Option<u64>,
    wal: Wal,
    pub fresh: Mutex<fresh::Fresh>,
    pub backlog: Backlog,
    pub health: Health,
}

impl Pipeline {
    pub fn open(
        store: Arc<dyn Store>,
        cap: Option<ByteSize>,
        min_free: Option<ByteSize>,
        clock: Clock,
    ) -> Result<Self> {
        let backlog = Backlog::new(clock.clone());
        let pipeline = Self {
            wal: Wal::open(store.folder(), store.flushed_through()?, &backlog)?,
            store,
            clock,
            cap: cap.map(|size| size.0),
            min_free: min_free.map(|size| size.0),
            fresh: Mutex::default(),
            backlog,
            health: Health::default(),
        };
        // A server on a full disk must still start, and the flusher will try again.
        _ = pipeline.flush();
        Ok(pipeline)
    }

    pub fn close(&self) -> Result<()> {
        self.flush()?;
        self.wal.remove_empty_files()?;
        self.store.close()
    }

    pub fn unusable(&self, cause: std::io::Error) -> StoreError {
        StoreError::Folder {
            path: self.store.folder().into(),
            cause,
        }
    }

    pub fn remove_damaged_files(&self, is_due: impl Fn(&Path) -> bool) -> Result<()> {
        for path in self.damaged_files().iter().filter(|path| is_due(path)) {
            std::fs::remove_file(path)?;
            tracing::warn!(path = %path.display(), "A damaged file of the write-ahead log was deleted with the records that it held.");
        }
        Ok(())
    }

    /// Files of the write-ahead log that were kept because a part of them could not be read.
    pub fn damaged_files(&self) -> Vec<PathBuf> {
        let paths = std::fs::read_dir(self.store.folder())
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        paths
            .filter(|path| path.extension().is_some_and(|extension| extension == wal::DAMAGED))
            .collect()
    }
}
