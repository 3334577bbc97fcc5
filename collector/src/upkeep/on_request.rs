//! Copies and deletions that someone asks for.

use std::fs::File;

use super::Upkeep;
use crate::judge::Doomed;
use crate::store::{Result, file};

impl Upkeep {
    /// A whole database, in a file that has no name any more.
    pub fn backup(&self) -> Result<File> {
        self.store.file()?;
        let scratch = self.store.scratch()?;
        let copy = scratch.path().join("backup.duckdb");
        file::copy(&*self.store.connection()?, &copy)?;
        File::open(copy).map_err(|cause| self.store.unusable(cause))
    }

    pub fn delete_service(&self, service: &str) -> Result<u64> {
        self.delete(&Doomed::Service(service.into()))
    }

    /// By its `host.id` or `host.name`, or by the hash that the dashboard shows.
    pub fn delete_machine(&self, machine: &str) -> Result<u64> {
        self.delete(&Doomed::Machine(self.rules.machine(machine).into_iter().chain(machine.parse().ok()).collect()))
    }

    /// The file is rewritten, since deleted rows would linger in its free space.
    fn delete(&self, doomed: &Doomed) -> Result<u64> {
        self.store.file()?;
        let deleted = self.eraser.erase(doomed)?;
        self.store.compact()?;
        Ok(deleted)
    }
}
