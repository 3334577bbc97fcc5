//! The open database. DuckDB refuses all work after a failed checkpoint, and gives space back only by copying. Both
//! need the file reopened, which is done once no lease is out.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coroner_lifecycle::Id;
use coroner_model::records::ClockOffset;
use coroner_model::{Result, StoreError, lock};
use duckdb::{AccessMode, Connection};

use crate::file::{self, DATABASE_FILE};
use crate::lease::{Instance, Lease, MAIN, failed};
use crate::migrations;

/// New work waits this long at most for a reopening that a long query holds up.
const LONGEST_LEASE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Settings {
    /// In bytes, for the whole folder.
    pub cap: Option<u64>,
    pub may_migrate: bool,
}

pub struct DuckDb {
    pub(crate) folder: PathBuf,
    pub(crate) scratch: [PathBuf; 2],
    pub(crate) cap: Option<u64>,
    /// When it was last measured.
    pub(crate) used_in_file: AtomicU64,
    pub(crate) is_flooded: AtomicBool,
    /// Whoever holds this is making one.
    pub(crate) has_checkpointed: Mutex<bool>,
    /// Whoever holds this holds back all new leases but snapshots.
    pub(crate) writers: Mutex<()>,
    pub(crate) schemas: Mutex<Schemas>,
    /// Whoever holds this holds appends back.
    pub(crate) appended: Mutex<Appended>,
    /// None between a failed reopening and the next try.
    instance: Mutex<Option<Arc<Instance>>>,
}

/// The set of verdicts that the judge writes, and the one that readers get.
pub(crate) struct Schemas {
    pub written: String,
    pub shown: String,
}

/// What earlier appends wrote. Forgetting it only means that some rows are written again.
#[derive(Default)]
pub(crate) struct Appended {
    pub origins: foldhash::HashSet<Option<Id>>,
    pub clock_offsets: foldhash::HashMap<Id, ClockOffset>,
    /// How many more rows `skipped` takes before it is merged.
    pub room_in_skipped: usize,
}

impl DuckDb {
    pub fn open(folder: &Path, Settings { cap, may_migrate }: Settings) -> Result<Self> {
        let folder = std::path::absolute(folder).map_err(|cause| StoreError::Folder {
            path: folder.into(),
            cause,
        })?;
        file::prepare(&folder, may_migrate)?;
        let name = getrandom::u64().expect("the system has a source of randomness");
        let database = Self {
            scratch: [
                folder.join("scratch"),
                std::env::temp_dir().join(format!("coroner-{name:x}")),
            ],
            folder,
            cap,
            used_in_file: AtomicU64::default(),
            is_flooded: AtomicBool::default(),
            has_checkpointed: Mutex::default(),
            writers: Mutex::default(),
            schemas: Mutex::new(Schemas {
                written: MAIN.into(),
                shown: MAIN.into(),
            }),
            appended: Mutex::default(),
            instance: Mutex::default(),
        };
        *lock(&database.instance) = Some(database.connect(AccessMode::ReadWrite)?);
        migrations::apply(&database.lease()?.connection).map_err(failed)?;
        // What a kill left behind is ours only now that the database is.
        _ = fs::remove_dir_all(&database.scratch[0]);
        database.measure()?;
        Ok(database)
    }

    /// Once everything has opened after a migration.
    pub fn discard_copy_from_before_upgrade(&self) {
        _ = fs::remove_dir_all(self.folder.join(file::BEFORE_UPGRADE));
    }

    pub(crate) fn lease(&self) -> Result<Lease> {
        drop(lock(&self.writers));
        let schema = lock(&self.schemas).written.clone();
        self.lease_on(schema)
    }

    pub(crate) fn lease_on(&self, schema: String) -> Result<Lease> {
        let instance = lock(&self.instance).clone().ok_or(StoreError::Unavailable)?;
        Lease::new(instance, schema)
    }

    pub(crate) fn transaction(&self) -> Result<Lease> {
        let lease = self.lease()?;
        lease.run("BEGIN")?;
        Ok(lease)
    }

    /// Its first query fixes what it sees, before those verdicts can be dropped.
    pub(crate) fn snapshot(&self) -> Result<Lease> {
        let schemas = lock(&self.schemas);
        let lease = self.lease_on(schemas.shown.clone())?;
        lease.run("BEGIN TRANSACTION READ ONLY; FROM progress")?;
        Ok(lease)
    }

    pub(crate) fn unusable(&self, cause: std::io::Error) -> StoreError {
        StoreError::Folder {
            path: self.folder.clone(),
            cause,
        }
    }

    fn connect(&self, mode: AccessMode) -> Result<Arc<Instance>> {
        let is_writable = matches!(mode, AccessMode::ReadWrite);
        let connection = Mutex::new(file::open(&self.folder, mode, self.cap, &self.scratch)?);
        let file = fs::File::options()
            .read(true)
            .write(is_writable)
            .open(self.folder.join(DATABASE_FILE));
        Ok(Arc::new(Instance {
            connection,
            row_group: file::row_group(self.cap),
            publishes: Mutex::default(),
            file: file.map_err(|cause| self.unusable(cause))?,
        }))
    }

    /// Waits for all leases to end, and reopens the database, or the file that `replacement` gives in its place.
    pub(crate) fn alone(&self, replacement: impl FnOnce(Option<&Connection>) -> Result<Option<PathBuf>>) -> Result<()> {
        let mut instance = lock(&self.instance);
        let began = Instant::now();
        while instance.as_ref().is_some_and(|shared| Arc::strong_count(shared) > 1) {
            if began.elapsed() > LONGEST_LEASE {
                return Err(StoreError::Unavailable);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let replacement = replacement(instance.as_ref().map(|instance| lock(&instance.connection)).as_deref())?;
        *instance = None;
        let replaced = replacement.map_or(Ok(()), |copy| {
            fs::rename(copy, self.folder.join(DATABASE_FILE))?;
            file::sync_folder(&self.folder)
        });
        *instance = Some(
            self.connect(AccessMode::ReadWrite)
                .or_else(|_| self.connect(AccessMode::ReadOnly))?,
        );
        replaced.map_err(|cause| self.unusable(cause))
    }
}
