//! When DuckDB's log is written into the database file, and how much is vacuumed then.
//!
//! A vacuum frees deleted rows, but also rewrites every row group that is not full, and each checkpoint leaves some.
//! Left to itself, DuckDB would write each verdict a dozen times.

use std::fs;

use super::{LOG_FILE, Result, Store, lock, within};

/// What the log holds is in memory too, and not compressed. At this size DuckDB tries a checkpoint by itself.
pub const LARGEST_LOG: u64 = 48 << 20;
/// A table is worth a vacuum when deleted rows are this many, and this share of those that are left.
const FEWEST_DELETED: u64 = 50_000;
const DELETED_SHARE: f64 = 0.1;

/// How many runs of row groups may be merged in each table.
#[derive(Clone, Copy)]
enum Vacuum {
    None = 0,
    Step = 1,
    Whole = 1_000_000,
}

impl Store {
    /// DuckDB puts its own off while anyone else is writing, which under load is always.
    pub fn checkpoint_if_due(&self) -> Result<()> {
        let length = fs::metadata(self.folder.join(LOG_FILE)).map_or(0, |log| log.len());
        if length <= within(self.cap, LARGEST_LOG) / 2 {
            return Ok(());
        }
        self.checkpoint(if self.has_much_deleted()? { Vacuum::Step } else { Vacuum::None })
    }

    /// A short run, such as an import, would leave a small row group each time.
    pub(super) fn last_checkpoint(&self) -> Result<()> {
        let is_first = !*lock(&self.has_checkpointed);
        self.checkpoint(if is_first { Vacuum::Step } else { Vacuum::None })
    }

    pub fn vacuum(&self) -> Result<()> {
        self.checkpoint(Vacuum::Whole)
    }

    fn has_much_deleted(&self) -> Result<bool> {
        let sql = format!(
            "SELECT bool_or(estimated_size - kept > greatest({FEWEST_DELETED}, kept * {DELETED_SHARE}))
             FROM duckdb_tables() JOIN (SELECT 'verdicts' AS table_name, count(*) AS kept FROM verdicts
                                        UNION ALL SELECT 'observations', count(*) FROM observations) USING (table_name)
             WHERE database_name = current_database()"
        );
        Ok(self.connection()?.query_row(&sql, [], |row| row.get(0))?)
    }

    /// A plain one fails while anyone is writing, and a forced one waits for them.
    fn checkpoint(&self, vacuum: Vacuum) -> Result<()> {
        let mut has_checkpointed = lock(&self.has_checkpointed);
        *has_checkpointed = true;
        let sql = format!("SET max_vacuum_tasks = {}; FORCE CHECKPOINT; SET max_vacuum_tasks = 0", vacuum as u32);
        Ok(self.connection()?.execute_batch(&sql)?)
    }
}
