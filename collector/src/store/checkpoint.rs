//! When DuckDB's log is written into the database file.

use std::fs;

use super::{LOG_FILE, Result, Store, lock, within};

/// What the log holds is in memory too, and not compressed. At this size DuckDB tries a checkpoint by itself.
pub const LARGEST_LOG: u64 = 48 << 20;
/// A vacuum rewrites each table's last row group, which for verdicts takes a dozen checkpoints to fill.
const CHECKPOINTS_PER_VACUUM: u32 = 12;

impl Store {
    /// DuckDB puts its own off while anyone else is writing, which under load is always.
    pub fn checkpoint_if_due(&self) -> Result<()> {
        let length = fs::metadata(self.folder.join(LOG_FILE)).map_or(0, |log| log.len());
        if length > within(self.cap, LARGEST_LOG) / 2 { self.routine_checkpoint() } else { Ok(()) }
    }

    pub(super) fn routine_checkpoint(&self) -> Result<()> {
        let mut count = lock(&self.checkpoints);
        *count = (*count + 1) % CHECKPOINTS_PER_VACUUM;
        self.checkpoint(*count == 1)
    }

    /// A checkpoint that frees the space of deleted rows.
    pub fn vacuum(&self) -> Result<()> {
        let _turn = lock(&self.checkpoints);
        self.checkpoint(true)
    }

    /// A plain one fails while anyone is writing, and a forced one waits for them.
    fn checkpoint(&self, vacuums: bool) -> Result<()> {
        let setting = if vacuums { "RESET max_vacuum_tasks" } else { "SET max_vacuum_tasks = 0" };
        Ok(self.connection()?.execute_batch(&format!("{setting}; FORCE CHECKPOINT"))?)
    }
}
