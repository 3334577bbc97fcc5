//! The DuckDB file: opening it safely, writing observations and reading them back.

mod backlog;
mod migrations;
pub mod observations;
pub mod runs;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

pub use backlog::{Backlog, State as BacklogState};
use coroner_lifecycle::Id;
use duckdb::{AccessMode, Config, Connection};
pub use writer::{NotStored, Queue, Writer};

pub const DATABASE_FILE: &str = "coroner.duckdb";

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
    #[error("the database failed: {0}")]
    Database(#[from] duckdb::Error),
    #[error("stored facts could not be read: {0}")]
    Facts(#[from] postcard::Error),
}

pub type Result<T> = std::result::Result<T, StoreError>;

pub struct Store {
    root: Mutex<Connection>,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(DATABASE_FILE);
        if path.exists() {
            inspect(&path)?;
        } else {
            create(folder, &path)?;
        }
        let connection = connect(&path, AccessMode::ReadWrite)?;
        migrations::apply(&connection)?;
        Ok(Self { root: Mutex::new(connection) })
    }

    pub fn connection(&self) -> Result<Connection> {
        Ok(self.root.lock().unwrap_or_else(PoisonError::into_inner).try_clone()?)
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

    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.connection()?.execute_batch("CHECKPOINT")?)
    }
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

/// A subquery that gives the ids in one parameter made by [`id_list`].
pub const IDS: &str = "(SELECT unnest(string_split(nullif(?, ''), ','))::UBIGINT)";

/// One text parameter is much cheaper than thousands of literals or parameters.
pub fn id_list(ids: impl IntoIterator<Item = Id>) -> String {
    ids.into_iter().map(|id| id.0.to_string()).collect::<Vec<_>>().join(",")
}

pub fn rows<T>(
    connection: &Connection,
    sql: &str,
    params: impl duckdb::Params,
    read: impl FnMut(&duckdb::Row) -> duckdb::Result<T>,
) -> Result<Vec<T>> {
    Ok(connection.prepare(sql)?.query_map(params, read)?.collect::<duckdb::Result<_>>()?)
}

pub fn text(row: &duckdb::Row, index: usize) -> duckdb::Result<Option<coroner_lifecycle::Text>> {
    Ok(row.get_ref(index)?.as_str().ok().map(Into::into))
}

pub fn id(row: &duckdb::Row, index: usize) -> duckdb::Result<Option<Id>> {
    Ok(row.get::<_, Option<u64>>(index)?.map(Id))
}
