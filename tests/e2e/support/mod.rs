//! The harness: a running `coroner`, made-up telemetry, and real peers.

pub mod bombs;
mod cli;
mod clickhouse;
mod coroner;
mod peers;
mod remote;
mod telemetry;

pub use cli::*;
pub use clickhouse::*;
pub use coroner::*;
pub use peers::*;
pub use remote::*;
pub use telemetry::*;
