//! When DuckDB's log is written into the database file, and how much is vacuumed then.
//!
//! A vacuum frees deleted rows, but also rewrites every row group that is not full, and each checkpoint leaves some.
//! Left to itself, DuckDB would write each verdict a dozen times.

use std::fs;
use std::sync::TryLockError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coroner_model::{Result, lock};
use rustix::fs::{FlockOperation, fcntl_lock};

use crate::database::DuckDb;
use crate::file::{LOG_FILE, within};

/// What the log holds is in memory too, and not compressed.
const LARGEST_LOG: u64 = 48 << 20;
/// A table is worth a vacuum when deleted rows are this many, and this share of those that are left.
const FEWEST_DELETED: u64 = 50_000;
const DELETED_SHARE: f64 = 0.1;
/// A task of a vacuum merges one run of row groups, and holds it twice meanwhile.
const BYTES_FOR_A_TASK: u64 = 512 << 20;
/// Longer than a page takes.
const PATIENCE: Duration = Duration::from_secs(3);
const BETWEEN_TRIES: Duration = Duration::from_millis(2);

impl DuckDb {
    pub(crate) fn checkpoint_if_due(&self) -> Result<()> {
        let length = fs::metadata(self.folder.join(LOG_FILE)).map_or(0, |log| log.len());
        if length <= within(self.cap, LARGEST_LOG) / 2 {
            // A large append goes straight into the file.
            return self.cap.map_or(Ok(()), |_| self.measure());
        }
        let mut has_checkpointed = match self.has_checkpointed.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(()),
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Ok(guard) => guard,
        };
        self.checkpoint(&mut has_checkpointed, self.has_much_deleted()?.into())
    }

    /// A short run, such as an import, would leave a small row group each time.
    pub(crate) fn last_checkpoint(&self) -> Result<()> {
        let mut has_checkpointed = lock(&self.has_checkpointed);
        let tasks = u64::from(!*has_checkpointed);
        self.checkpoint(&mut has_checkpointed, tasks)
    }

    pub(crate) fn vacuum(&self) -> Result<()> {
        // DuckDB skips a checkpoint if its log is empty.
        self.write_something()?;
        self.checkpoint(
            &mut lock(&self.has_checkpointed),
            1 + self.cap.unwrap_or_default() / BYTES_FOR_A_TASK,
        )
    }

    pub(crate) fn write_something(&self) -> Result<()> {
        self.lease()?.run("UPDATE secrets SET name = name")
    }

    /// Lets another process read the database during `work`. Without a checkpoint, no block that it reads can change.
    pub(crate) fn shared<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let _no_checkpoint = lock(&self.has_checkpointed);
        let lease = self.lease()?;
        // The lock belongs to the process, so this changes the one that DuckDB took. Writers still stay out.
        let set_lock = |kind| fcntl_lock(&lease.instance.file, kind).map_err(|cause| self.unusable(cause.into()));
        set_lock(FlockOperation::NonBlockingLockShared)?;
        let outcome = work();
        _ = set_lock(FlockOperation::NonBlockingLockExclusive);
        Ok(outcome)
    }

    /// Notes how much of the file is not free space.
    pub(crate) fn measure(&self) -> Result<()> {
        let sql =
            "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = current_database()";
        self.used_in_file.store(self.lease()?.value(sql, [])?, Relaxed);
        Ok(())
    }

    fn has_much_deleted(&self) -> Result<bool> {
        let sql = format!(
            "SELECT bool_or(estimated_size - kept > greatest({FEWEST_DELETED}, kept * {DELETED_SHARE}))
             FROM duckdb_tables() JOIN (SELECT 'verdicts' AS table_name, count(*) AS kept FROM verdicts
                 UNION ALL SELECT 'observations', count(*) FROM observations) USING (table_name)
             WHERE database_name = current_database()"
        );
        self.lease()?.value(&sql, [])
    }

    /// It cannot begin while anyone writes, or reads from before the last write. A forced one would wait for those for
    /// ever, though they may be waiting for a new writer, which it holds back. So this gives up, and is tried again later.
    fn checkpoint(&self, has_checkpointed: &mut bool, vacuum_tasks: u64) -> Result<()> {
        *has_checkpointed = true;
        let lease = self.lease()?;
        lease.run(&format!("SET max_vacuum_tasks = {vacuum_tasks}"))?;
        let no_new_writer = lock(&self.writers);
        let began = Instant::now();
        while let Err(error) = lease.run("CHECKPOINT") {
            if !error.to_string().contains("other write transactions") {
                return Err(error);
            } else if began.elapsed() > PATIENCE {
                break;
            }
            std::thread::sleep(BETWEEN_TRIES);
        }
        drop(no_new_writer);
        lease.run("SET max_vacuum_tasks = 0")?;
        drop(lease);
        self.measure()
    }
}
