//! Why a store could not be opened, read or written.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is locked: another process has it open. Stop that one, or choose another --data folder", .0.display())]
    Locked(PathBuf),
    #[error("{} is damaged or is not a coroner database, and was left untouched. Restore a backup, or move it away to start afresh. The cause: {cause}", .path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} was written by a newer coroner ({cause}), and was left untouched. Upgrade coroner to open it", .path.display())]
    Newer { path: PathBuf, cause: String },
    #[error("{} is from an earlier release, and was left untouched. `coroner serve` upgrades it", .0.display())]
    Older(PathBuf),
    #[error("cannot use {}: {cause}", .path.display())]
    Folder { path: PathBuf, cause: std::io::Error },
    #[error("the database is busy or is being reopened; try again shortly")]
    Unavailable,
    #[error("the database failed: {0}")]
    Database(String),
    #[error("ClickHouse cannot be used: {0}")]
    History(String),
    #[error("{} holds only recent data, and the rest is in ClickHouse. Give `serve` --clickhouse URL, or set [clickhouse] url", .0.display())]
    NeedsHistory(PathBuf),
    /// A user's own query.
    #[error("{0}")]
    Query(String),
    #[error("the {0} hit a bug, and will try again. The log has the cause")]
    Panicked(&'static str),
    #[error("the write-ahead log failed: {0}")]
    Wal(#[from] std::io::Error),
    #[error("stored data could not be read: {0}")]
    Encoding(#[from] postcard::Error),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

impl StoreError {
    pub fn is_disk_full(&self) -> bool {
        let text = self.to_string();
        let signs = [
            "No space left",
            "quota exceeded",
            "File too large",
            "not enough space",
            "no storage space",
        ];
        signs.iter().any(|sign| text.contains(sign))
    }
}
