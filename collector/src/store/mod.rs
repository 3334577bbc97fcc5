//! The DuckDB file: opening it safely, writing observations and reading them back.

mod backlog;
mod cell;
mod checkpoint;
mod columns;
pub mod file;
mod filer;
mod fresh;
mod health;
mod inbox;
mod migrations;
pub mod observations;
pub mod outbox;
mod parcel;
mod query;
pub mod runs;
mod writer;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backlog::Backlog;

pub use cell::Cell;
pub use columns::{Columns, each_row};
use duckdb::{AccessMode, Connection};
pub use filer::Written;
pub use fresh::Batches;
pub use health::{Fault, Health};
use inbox::Inbox;
pub use parcel::Parcel;
pub use query::{IDS, few, id, id_list, rows, text};
pub use writer::{NotStored, Queue, Writer};

pub const DATABASE_FILE: &str = "coroner.duckdb";
const LOG_FILE: &str = "coroner.duckdb.wal";
const LARGEST_SPILL: u64 = 4 << 30;
/// New work waits this long at most for a reopening that a long query holds up.
const LONGEST_LEASE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is locked: another process has it open. Stop that one, or choose another --data folder", .0.display())]
    Locked(PathBuf),
    #[error("{} is damaged or is not a coroner database, and was left untouched. Restore a backup, or move it away to start afresh. The cause: {cause}", .path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} was written by a newer coroner ({cause}), and was left untouched. Upgrade coroner to open it", .path.display())]
    Newer { path: PathBuf, cause: String },
    #[error("cannot use {}: {cause}", .path.display())]
    Folder { path: PathBuf, cause: std::io::Error },
    #[error("the database is busy or is being reopened; try again shortly")]
    Unavailable,
    #[error("the database failed: {0}")]
    Database(#[from] duckdb::Error),
    #[error("the inbox failed: {0}")]
    Inbox(#[from] std::io::Error),
    #[error("stored data could not be read: {0}")]
    Encoding(#[from] postcard::Error),
}

pub type Result<T> = std::result::Result<T, StoreError>;

pub struct Store {
    folder: PathBuf,
    /// In bytes, for the whole folder.
    pub cap: Option<u64>,
    /// None between a failed reopening and the next try.
    instance: Mutex<Option<Arc<Mutex<Connection>>>>,
    inbox: Inbox,
    /// Whoever holds this holds the filer back.
    pub written: Mutex<Written>,
    pub fresh: Mutex<fresh::Fresh>,
    pub backlog: Backlog,
    pub health: Health,
    /// Whoever holds this is making one.
    has_checkpointed: Mutex<bool>,
}

/// A connection that keeps the database from being reopened, so it is held for one piece of work only.
pub struct Lease {
    connection: Connection,
    _instance: Arc<Mutex<Connection>>,
}

impl Deref for Lease {
    type Target = Connection;
    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

/// No lock here guards anything that a panic could leave half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Store {
    pub fn open(folder: &Path, cap: Option<u64>) -> Result<Self> {
        let folder = std::path::absolute(folder).map_err(|cause| StoreError::Folder { path: folder.into(), cause })?;
        file::prepare(&folder)?;
        let (connection, backlog) = (connect(&folder, cap, AccessMode::ReadWrite)?, Backlog::default());
        migrations::apply(&lock(&connection))?;
        // What a kill left behind is ours only now that the database is.
        _ = fs::remove_dir_all(folder.join(file::SCRATCH));
        let inbox = Inbox::open(&folder, filer::position(&lock(&connection))?, &backlog)?;
        let (instance, written, health) = (Mutex::new(Some(connection)), Mutex::default(), Health::default());
        let store = Self {
            folder,
            cap,
            instance,
            inbox,
            written,
            fresh: Mutex::default(),
            backlog,
            health,
            has_checkpointed: Mutex::default(),
        };
        // A server on a full disk must still start, and the filer will try again.
        _ = store.file();
        Ok(store)
    }

    /// Leaves the database as one file.
    pub fn close(&self) -> Result<()> {
        self.file()?;
        self.inbox.remove_empty_files()?;
        self.last_checkpoint()
    }

    pub fn connection(&self) -> Result<Lease> {
        let instance = lock(&self.instance).clone().ok_or(StoreError::Unavailable)?;
        let connection = lock(&instance).try_clone()?;
        Ok(Lease { connection, _instance: instance })
    }

    /// DuckDB refuses all work after a failed checkpoint. Where writing is still impossible, reading may not be.
    pub fn reopen(&self) -> Result<()> {
        self.alone(|_| Ok(None))
    }

    /// DuckDB reuses the space of deleted rows, but only a copy gives it back.
    pub fn compact(&self) -> Result<()> {
        let scratch = self.scratch()?;
        self.alone(|connection| {
            let (connection, copy) =
                (connection.ok_or(StoreError::Unavailable)?, scratch.path().join("compact.duckdb"));
            // The old file's log must be empty before the new file takes its place.
            connection.execute_batch("CHECKPOINT")?;
            file::copy(connection, &copy)?;
            Ok(Some(copy))
        })
    }

    /// Waits for all leases to end, and reopens the database, or the file that `replacement` gives in its place.
    fn alone(&self, replacement: impl FnOnce(Option<&Connection>) -> Result<Option<PathBuf>>) -> Result<()> {
        let (mut instance, began) = (lock(&self.instance), Instant::now());
        while instance.as_ref().is_some_and(|shared| Arc::strong_count(shared) > 1) {
            if began.elapsed() > LONGEST_LEASE {
                return Err(StoreError::Unavailable);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let replacement = replacement(instance.as_deref().map(lock).as_deref())?;
        *instance = None;
        let replaced = replacement.map_or(Ok(()), |copy| {
            fs::rename(copy, self.folder.join(DATABASE_FILE))?;
            file::sync_folder(&self.folder)
        });
        let connect = |mode| connect(&self.folder, self.cap, mode);
        *instance = Some(connect(AccessMode::ReadWrite).or_else(|_| connect(AccessMode::ReadOnly))?);
        replaced.map_err(|cause| self.unusable(cause))
    }

    /// A folder that SQL may write to, which goes when it is dropped.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        let parent = self.folder.join(file::SCRATCH);
        fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(parent)).map_err(|cause| self.unusable(cause))
    }

    pub fn unusable(&self, cause: std::io::Error) -> StoreError {
        StoreError::Folder { path: self.folder.clone(), cause }
    }

    /// Of the database, its log and the inbox.
    pub fn size(&self) -> u64 {
        let database = [DATABASE_FILE, LOG_FILE].map(|name| self.folder.join(name));
        database.iter().chain(&Inbox::paths(&self.folder)).flat_map(fs::metadata).map(|file| file.len()).sum()
    }

    /// Kept with the data, so that a machine has one hash for as long as the data lives.
    pub fn machine_key(&self) -> Result<[u8; 16]> {
        let connection = self.connection()?;
        let mut fresh = [0_u8; 16];
        getrandom::fill(&mut fresh).expect("the system has a source of randomness");
        connection.execute(
            "INSERT INTO secrets SELECT 'machine', ? WHERE NOT EXISTS (FROM secrets WHERE name = 'machine')",
            [&fresh[..]],
        )?;
        let stored: Vec<u8> =
            connection.query_row("SELECT value FROM secrets WHERE name = 'machine'", [], |row| row.get(0))?;
        Ok(stored.try_into().unwrap_or(fresh))
    }
}

fn connect(folder: &Path, cap: Option<u64>, mode: AccessMode) -> Result<Arc<Mutex<Connection>>> {
    let [log, spill] = [checkpoint::LARGEST_LOG, LARGEST_SPILL].map(|bytes| within(cap, bytes));
    Ok(Arc::new(Mutex::new(file::open(folder, mode, log, spill)?)))
}

/// A limit on a file beside the database, lowered so that it leaves room under the cap.
fn within(cap: Option<u64>, bytes: u64) -> u64 {
    cap.map_or(bytes, |cap| bytes.min(cap / 16))
}
