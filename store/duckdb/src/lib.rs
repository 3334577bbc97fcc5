//! The store as one DuckDB file. All SQL is in this crate.

mod arrow;
mod checkpoint;
mod condition;
mod database;
mod export;
mod file;
mod lease;
mod migrations;
mod outbox;
mod read {
    mod calls;
    mod counts;
    mod processes;
    mod sessions;
    mod verdicts;
}
mod rollups;
mod session_tables;
mod sql;
mod sql_guard;
mod views;
mod write {
    mod deletion;
    mod files;
    mod publishing;
    mod records;
    mod transaction;
    mod verdict_sets;
}

pub use database::{DuckDb, Settings};
pub use file::{DATABASE_FILE, copy_folder, private_folder};
pub use sql::{SQL_WORKER, answer_sql};

impl coroner_model::store::Store for DuckDb {}
