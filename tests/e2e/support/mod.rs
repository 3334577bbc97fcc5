//! The harness: a running `coroner`, made-up telemetry, and real peers.

mod coroner;
mod peers;
mod telemetry;

pub use coroner::*;
pub use peers::*;
pub use telemetry::*;
