//! OTLP and files in, the write-ahead log, the judge, publishing and retention, over any store.

mod collector;
mod history;
pub mod import;
mod judge;
mod maintenance;
mod otlp;
mod pipeline;
mod read;
mod receiver;

pub use collector::{Collector, DEFAULT_SILENCE, Settings};
pub use history::HistorySettings;
pub use maintenance::Retention;
pub use read::{AttributeNames, Privacy};
pub use receiver::{IngestKey, Limits, Witnesses};
