//! How much room the folder has, under its cap and on its disk.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use coroner_model::Result;
use coroner_model::records::WAL_FILES;

use super::{Pipeline, StorageFault};

/// As shares of the cap that are in use: where only light senders are let in, and where none is.
const TIGHT: f64 = 0.74;
const FULL: f64 = 0.82;
/// What judging a record may add, in bytes. It is most where each is a session of its own.
const VERDICT: u64 = 500;
/// What is left free by default, unless that is more than a part in `DISK_PARTS` of the disk.
const DEFAULT_FLOOR: u64 = 512 << 20;
const DISK_PARTS: u64 = 20;
const LARGEST_WAL_FILE: u64 = 40 << 20;
const WAL_FILES_IN_A_CAP: u64 = 64;
const WAL_FILES_IN_FREE_SPACE: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Enough,
    Tight,
    None(StorageFault),
}

impl Pipeline {
    /// Of the store and the write-ahead log.
    pub fn size(&self) -> u64 {
        self.store.size() + self.wal_size()
    }

    /// Without the free space inside the store.
    pub fn used(&self) -> u64 {
        self.store.used() + self.wal_size()
    }

    fn wal_size(&self) -> u64 {
        WAL_FILES
            .iter()
            .flat_map(|name| fs::metadata(self.store.folder().join(name)))
            .map(|file| file.len())
            .sum()
    }

    /// It is emptied only once the store has its rows too, so there must always be room for both.
    pub fn largest_wal_file(&self) -> u64 {
        let (free, _) = self.disk(self.store.folder());
        let under_the_cap = self.cap.unwrap_or(u64::MAX) / WAL_FILES_IN_A_CAP;
        LARGEST_WAL_FILE.min(under_the_cap).min(free / WAL_FILES_IN_FREE_SPACE)
    }

    /// Whether a second set of verdicts would fit, without any record being deleted to make room for it.
    pub fn has_room_for_a_rebuild(&self) -> bool {
        self.cap.is_none_or(|cap| self.used() < cap / 3) && self.has_room_for(self.used(), self.store.folder())
    }

    /// What is free on a folder's disk, and what must stay so.
    fn disk(&self, folder: &Path) -> (u64, u64) {
        // Some network file systems give no size.
        let Some(disk) = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0) else {
            return (u64::MAX, 0);
        };
        let by_default = DEFAULT_FLOOR.min(disk.f_blocks * disk.f_frsize / DISK_PARTS);
        (disk.f_bavail * disk.f_frsize, self.min_free.unwrap_or(by_default))
    }

    pub fn room(&self) -> Room {
        let (free, floor) = self.disk(self.store.folder());
        let share = |bytes: u64| self.cap.map_or(0.0, |cap| bytes as f64 / cap as f64);
        let used = self.used();
        let once_judged = used + VERDICT * self.backlog.state().pressure();
        if free < floor {
            Room::None(StorageFault::DiskFull)
        } else if share(used) >= FULL {
            Room::None(StorageFault::AtTheCap)
        } else if share(once_judged) >= TIGHT || free - floor < floor.min(DEFAULT_FLOOR) {
            Room::Tight
        } else {
            Room::Enough
        }
    }

    /// A folder that the store may write about `bytes` to, and that goes when it is dropped. It is in the data folder if
    /// that has the room, and otherwise among the system's temporary files.
    pub fn scratch(&self, bytes: u64) -> Result<tempfile::TempDir> {
        let is_under_the_cap = self
            .cap
            .is_none_or(|cap| self.size() + bytes < (cap as f64 * FULL) as u64);
        if is_under_the_cap && self.has_room_for(bytes, self.store.folder()) {
            return self.scratch_in(&self.store.scratch_folders()[0]);
        }
        if !self.has_room_for(bytes, &std::env::temp_dir()) {
            return Err(self.unusable(std::io::ErrorKind::StorageFull.into()));
        }
        self.scratch_in(&self.store.scratch_folders()[1])
    }

    fn has_room_for(&self, bytes: u64, folder: &Path) -> bool {
        let (free, floor) = self.disk(folder);
        free > bytes + floor
    }

    pub fn compact(&self) -> Result<()> {
        self.store
            .compact(self.scratch_in(&self.store.scratch_folders()[0])?.path())
    }

    fn scratch_in(&self, parent: &Path) -> Result<tempfile::TempDir> {
        let made = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(parent)
            .and_then(|()| tempfile::tempdir_in(parent));
        made.map_err(|cause| self.unusable(cause))
    }
}
