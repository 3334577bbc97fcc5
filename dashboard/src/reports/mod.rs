//! Reports and alerts: what they say, when they are due, and how they are delivered.

mod alerts;
mod config;
mod content;
mod delivery;
mod postmaster;
mod routes;
mod schedule;
mod text;

pub use config::{Alert, Destination, Reporting, Schedule};
pub use content::Report;
pub use postmaster::Postmaster;
pub(crate) use routes::{PARAMETERS, current, stored};
