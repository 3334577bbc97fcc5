//! The database file: made, checked and opened without ever harming one that exists.

use std::fs;
use std::path::Path;

use duckdb::{AccessMode, Config, Connection};

use super::{DATABASE_FILE, Result, StoreError, migrations};

/// In the data folder. It is the only place where SQL may touch a file.
pub const SCRATCH: &str = "scratch";

pub fn prepare(folder: &Path) -> Result<()> {
    let path = folder.join(DATABASE_FILE);
    if path.exists() { inspect(&path) } else { create(folder, &path) }
}

/// With files, extensions and settings out of any query's reach.
pub fn open(folder: &Path, mode: AccessMode, largest_log: u64, largest_spill: u64) -> Result<Connection> {
    let connection = connect(&folder.join(DATABASE_FILE), mode)?;
    // Only the build with ICU has this setting, and the other is always in UTC.
    _ = connection.execute_batch("SET GLOBAL TimeZone = 'UTC'");
    connection.execute_batch(&format!(
        "SET checkpoint_threshold = '{largest_log}B'; SET max_temp_directory_size = '{largest_spill}B'; SET allowed_directories = [{}];
         SET max_vacuum_tasks = 0; SET allowed_configs = ['max_vacuum_tasks'];
         SET enable_external_access = false; SET lock_configuration = true",
        literal(&folder.join(SCRATCH))
    ))?;
    Ok(connection)
}

/// Makes the names in it durable.
pub fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) { fs::File::open(folder)?.sync_all() } else { Ok(()) }
}

/// For the statements that take no parameters.
pub fn literal(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}

/// One consistent moment, with no free space and nothing that was deleted.
pub fn copy(connection: &Connection, target: &Path) -> Result<()> {
    let source: String = connection.query_row("SELECT current_database()", [], |row| row.get(0))?;
    connection.execute_batch(&format!("ATTACH {} AS duplicate (READ_WRITE)", literal(target)))?;
    let copied = connection.unchecked_transaction().and_then(|transaction| {
        transaction.execute_batch(&format!("COPY FROM DATABASE {source} TO duplicate"))?;
        transaction.commit()?;
        connection.execute_batch("CHECKPOINT duplicate")
    });
    Ok(copied.and(connection.execute_batch("DETACH duplicate"))?)
}

/// Read-only, because a writable open replays the log into the file.
fn inspect(path: &Path) -> Result<()> {
    let connection = connect(path, AccessMode::ReadOnly)?;
    let version = migrations::version(&connection)
        .map_err(|error| StoreError::Damaged { path: path.into(), cause: first_line(&error) })?;
    if version > migrations::LATEST {
        let cause = format!("schema version {version}; this one knows up to {}", migrations::LATEST);
        return Err(StoreError::Newer { path: path.into(), cause });
    }
    Ok(())
}

/// Built under another name, so that a kill at any moment leaves no half-made database.
fn create(folder: &Path, path: &Path) -> Result<()> {
    let unusable = |cause| StoreError::Folder { path: folder.into(), cause };
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(unusable)?;
    let workshop = tempfile::Builder::new().prefix("new-").tempdir_in(folder).map_err(unusable)?;
    let draft = workshop.path().join(DATABASE_FILE);
    let connection = connect(&draft, AccessMode::ReadWrite)?;
    migrations::initialise(&connection)?;
    connection.close().map_err(|(_, error)| error)?;
    match tempfile::TempPath::try_from_path(draft).map_err(unusable)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => Err(unusable(lost.error)),
        _ => Ok(()),
    }
}

fn connect(path: &Path, mode: AccessMode) -> Result<Connection> {
    let config = Config::default()
        .access_mode(mode)?
        .enable_autoload_extension(false)?
        .with("autoinstall_known_extensions", "false")?
        .max_memory("1GB")?;
    Connection::open_with_flags(path, config).map_err(|error| {
        let (path, cause) = (path.to_owned(), first_line(&error));
        if cause.contains("set lock") || cause.contains("used by another process") {
            StoreError::Locked(path)
        } else if cause.contains("newer version") || cause.contains("version number") {
            StoreError::Newer { path, cause }
        } else if cause.contains("Permission denied") {
            StoreError::Folder { path, cause: std::io::ErrorKind::PermissionDenied.into() }
        } else {
            StoreError::Damaged { path, cause }
        }
    })
}

fn first_line(error: &duckdb::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
