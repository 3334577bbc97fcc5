//! The database as files: its size, its upkeep and its copies.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use coroner_model::store::{Export, Files, SqlResult};
use coroner_model::{Result, StoreError};

use crate::database::DuckDb;
use crate::file::{self, DATABASE_FILE, LOG_FILE};
use crate::lease::failed;

impl DuckDb {
    fn length(&self, name: &str) -> u64 {
        fs::metadata(self.folder.join(name)).map_or(0, |file| file.len())
    }
}

impl Files for DuckDb {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn scratch_folders(&self) -> &[PathBuf; 2] {
        &self.scratch
    }

    fn size(&self) -> u64 {
        self.length(DATABASE_FILE) + self.length(LOG_FILE)
    }

    fn used(&self) -> u64 {
        self.used_in_file.load(Relaxed) + self.length(LOG_FILE)
    }

    fn tidy(&self, is_flooded: bool) -> Result<()> {
        // A query's caller spins while DuckDB's own threads work, which wastes a fifth of the time when no core is free.
        if self.is_flooded.swap(is_flooded, Relaxed) != is_flooded {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let threads = (cores - usize::from(is_flooded)).max(1);
            self.lease()?.run(&format!("SET threads = {threads}"))?;
        }
        self.checkpoint_if_due()
    }

    fn vacuum_step(&self) -> Result<()> {
        self.vacuum()
    }

    fn has_deleted_rows(&self) -> Result<bool> {
        let sql = "SELECT estimated_size * 0.9 > (SELECT count(*) FROM observations) FROM duckdb_tables()
                   WHERE table_name = 'observations' AND database_name = current_database()";
        self.lease()?.value(sql, [])
    }

    fn compact(&self, scratch: &Path) -> Result<()> {
        self.alone(|connection| {
            let connection = connection.ok_or(StoreError::Unavailable)?;
            let copy = scratch.join("compact.duckdb");
            // The old file's log must be empty before the new file takes its place.
            connection
                .execute_batch("CHECKPOINT")
                .and_then(|()| file::copy(connection, &copy))
                .map_err(failed)?;
            Ok(Some(copy))
        })?;
        self.measure()
    }

    fn try_a_write(&self) -> Result<()> {
        self.write_something()
    }

    fn recover_from(&self, error: &StoreError) -> Result<()> {
        // A plain failure to write leaves the database usable, and reopening it would only make it read-only.
        let is_usable = error.is_disk_full() && !error.to_string().contains("invalidated");
        if is_usable { Ok(()) } else { self.alone(|_| Ok(None)) }
    }

    fn backup(&self, to: &Path) -> Result<()> {
        file::copy(&self.lease()?.connection, to).map_err(failed)
    }

    fn export(&self, export: &Export, to: &Path) -> Result<()> {
        self.snapshot()?.export(export, to)
    }

    fn sql(&self, query: &str, is_stopping: &dyn Fn() -> bool) -> Result<SqlResult> {
        self.user_query(query, is_stopping)
    }

    fn close(&self) -> Result<()> {
        _ = fs::remove_dir_all(&self.scratch[1]);
        self.last_checkpoint()
    }
}
