//! The database file: made, checked and opened without ever harming one that exists.

use std::fs;
use std::path::{Path, PathBuf};

use coroner_model::records::WAL_FILES;
use coroner_model::{Result, StoreError};
use duckdb::{AccessMode, Config, Connection};

use crate::lease::failed;
use crate::migrations;

pub const DATABASE_FILE: &str = "coroner.duckdb";
/// DuckDB's own log.
pub const LOG_FILE: &str = "coroner.duckdb.wal";
const LARGEST_SPILL: u64 = 4 << 30;
/// In the data folder, and a data folder itself.
pub const BEFORE_UPGRADE: &str = "before-upgrade";
const DEFAULT_ROW_GROUP: u64 = 122_880;
const VECTOR: u64 = 2048;

/// Makes the database if there is none. Before a migration it sets a copy aside.
pub fn prepare(folder: &Path, may_migrate: bool) -> Result<()> {
    let path = folder.join(DATABASE_FILE);
    if !path.exists() {
        return create(folder, &path);
    }
    if inspect(&path)? == migrations::LATEST {
        return Ok(());
    }
    if !may_migrate {
        return Err(StoreError::Older(folder.into()));
    }
    // One that is there already is from before an attempt that failed.
    let kept = folder.join(BEFORE_UPGRADE);
    let set_aside = || {
        let draft = tempfile::tempdir_in(folder)?;
        copy_folder(folder, draft.path())?;
        fs::rename(draft.path(), &kept)?;
        sync_folder(folder)
    };
    if kept.exists() {
        Ok(())
    } else {
        set_aside().map_err(|cause| StoreError::Folder {
            path: kept.clone(),
            cause,
        })
    }
}

/// Byte for byte, of a folder that no process holds.
pub fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    for name in WAL_FILES.into_iter().chain([LOG_FILE, DATABASE_FILE]) {
        if from.join(name).exists() {
            let mut copy = fs::File::create(to.join(name))?;
            std::io::copy(&mut fs::File::open(from.join(name))?, &mut copy)?;
            copy.sync_all()?;
        }
    }
    sync_folder(to)
}

/// With files outside `scratch`, extensions and settings out of any query's reach. Only this program starts a checkpoint.
pub fn open(folder: &Path, mode: AccessMode, cap: Option<u64>, scratch: &[PathBuf; 2]) -> Result<Connection> {
    let connection = connect(&folder.join(DATABASE_FILE), mode, row_group(cap))?;
    connection
        .execute_batch(&format!(
            "SET checkpoint_threshold = '1000TB'; SET temp_directory = {}; SET max_temp_directory_size = '{}B';
         SET allowed_directories = [{}, {}]; SET max_vacuum_tasks = 0; SET allowed_configs = ['max_vacuum_tasks', 'threads', 'preserve_insertion_order'];
         SET enable_external_access = false; SET lock_configuration = true",
            literal(&folder.join(format!("{DATABASE_FILE}.tmp"))),
            within(cap, LARGEST_SPILL),
            literal(&scratch[0]),
            literal(&scratch[1]),
        ))
        .map_err(failed)?;
    Ok(connection)
}

/// A vacuum holds a row group twice, so under a cap they are small.
pub fn row_group(cap: Option<u64>) -> u64 {
    cap.map_or(DEFAULT_ROW_GROUP, |cap| {
        (cap >> 14).clamp(VECTOR, DEFAULT_ROW_GROUP) / VECTOR * VECTOR
    })
}

/// For a user's query, in a process of its own.
pub fn open_to_read(folder: &Path, memory: u64) -> Result<Connection> {
    let connection = connect(&folder.join(DATABASE_FILE), AccessMode::ReadOnly, DEFAULT_ROW_GROUP)?;
    connection.execute_batch(&format!(
        "SET memory_limit = '{memory}B'; SET temp_directory = ''; SET enable_external_access = false; SET lock_configuration = true")).map_err(failed)?;
    Ok(connection)
}

/// A limit on a file beside the database, lowered so that it leaves room under the cap.
pub fn within(cap: Option<u64>, bytes: u64) -> u64 {
    cap.map_or(bytes, |cap| bytes.min(cap / 16))
}

/// Makes the names in it durable.
pub fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) {
        fs::File::open(folder)?.sync_all()
    } else {
        Ok(())
    }
}

/// For the statements that take no parameters.
pub fn literal(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}

/// One consistent moment, with no free space and nothing that was deleted.
pub fn copy(connection: &Connection, target: &Path) -> duckdb::Result<()> {
    let source: String = connection.query_row("SELECT current_database()", [], |row| row.get(0))?;
    connection.execute_batch(&format!("ATTACH {} AS duplicate (READ_WRITE)", literal(target)))?;
    let copied = connection.unchecked_transaction().and_then(|transaction| {
        transaction.execute_batch(&format!("COPY FROM DATABASE {source} TO duplicate"))?;
        transaction.commit()?;
        connection.execute_batch("CHECKPOINT duplicate")
    });
    copied.and(connection.execute_batch("DETACH duplicate"))
}

/// Read-only, because a writable open replays the log into the file.
fn inspect(path: &Path) -> Result<usize> {
    let connection = connect(path, AccessMode::ReadOnly, DEFAULT_ROW_GROUP)?;
    let version = migrations::version(&connection).map_err(|error| StoreError::Damaged {
        path: path.into(),
        cause: first_line(&error),
    })?;
    if version > migrations::LATEST {
        let cause = format!("schema version {version}; this one knows up to {}", migrations::LATEST);
        return Err(StoreError::Newer {
            path: path.into(),
            cause,
        });
    }
    Ok(version)
}

/// Only its owner may read one that is new or empty.
pub fn private_folder(folder: &Path) -> std::io::Result<()> {
    fs::create_dir_all(folder)?;
    if fs::read_dir(folder)?.next().is_none() {
        // A volume's root may belong to someone else.
        _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
    }
    Ok(())
}

/// Built under another name, so that a kill at any moment leaves no half-made database.
fn create(folder: &Path, path: &Path) -> Result<()> {
    let unusable = |cause| StoreError::Folder {
        path: folder.into(),
        cause,
    };
    private_folder(folder).map_err(unusable)?;
    let scratch = tempfile::Builder::new()
        .prefix("new-")
        .tempdir_in(folder)
        .map_err(unusable)?;
    let draft = scratch.path().join(DATABASE_FILE);
    let connection = connect(&draft, AccessMode::ReadWrite, DEFAULT_ROW_GROUP)?;
    migrations::initialise(&connection)
        .and_then(|()| connection.execute_batch("CHECKPOINT"))
        .map_err(failed)?;
    connection.close().map_err(|(_, error)| failed(error))?;
    match tempfile::TempPath::try_from_path(draft)
        .map_err(unusable)?
        .persist_noclobber(path)
    {
        Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => Err(unusable(lost.error)),
        _ => Ok(()),
    }
}

/// The file is attached, since only that takes a size for row groups. Each further connection must `USE` it.
fn connect(path: &Path, mode: AccessMode, row_group: u64) -> Result<Connection> {
    let open = || {
        let config = Config::default()
            .enable_autoload_extension(false)?
            .with("autoinstall_known_extensions", "false")?;
        Connection::open_in_memory_with_flags(config.max_memory("1GB")?)
    };
    let connection = open().map_err(failed)?;
    // Only the build with ICU has this setting, and the other is always in UTC.
    _ = connection.execute_batch("SET GLOBAL TimeZone = 'UTC'");
    let mode = if matches!(mode, AccessMode::ReadOnly) {
        "READ_ONLY"
    } else {
        "READ_WRITE"
    };
    let attach = format!(
        "ATTACH {} AS coroner (TYPE duckdb, {mode}, ROW_GROUP_SIZE {row_group}); USE coroner",
        literal(path)
    );
    connection.execute_batch(&attach).map(|()| connection).map_err(|error| {
        let path = path.to_owned();
        let cause = first_line(&error);
        if cause.contains("set lock") || cause.contains("used by another process") {
            StoreError::Locked(path)
        } else if cause.contains("newer version") || cause.contains("version number") {
            StoreError::Newer { path, cause }
        } else if cause.contains("Permission denied") {
            StoreError::Folder {
                path,
                cause: std::io::ErrorKind::PermissionDenied.into(),
            }
        } else {
            StoreError::Damaged { path, cause }
        }
    })
}

fn first_line(error: &duckdb::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
