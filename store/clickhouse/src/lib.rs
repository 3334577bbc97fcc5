//! The history of any number of collectors, in ClickHouse. All of its SQL is in this crate and in `migrations/clickhouse/`.

mod archive;
mod calls;
mod condition;
mod connection;
mod deletion;
mod formats;
mod literal;
mod migrations;
mod outbox;
mod read;
mod sharing;
mod state;
mod views;

use std::fs::File;

pub use connection::{ClickHouse, Settings};
use coroner_lifecycle::Id;
use coroner_model::Result;
use coroner_model::store::{Export, History, Reader};

impl History for ClickHouse {
    fn prepare(&self) -> Result<()> {
        migrations::apply(self)
    }

    fn read(&self, collector: Id) -> Box<dyn Reader> {
        Box::new(read::Queries::new(self.clone(), collector))
    }

    fn export(&self, export: &Export, to: &mut File) -> Result<()> {
        views::export(self, export, to)
    }

    fn hang_up(&self) {
        self.stop_waiting();
    }
}
