//! End-to-end tests against the real binaries.

mod access;
mod api;
mod browser;
mod cases;
mod emitters;
mod evidence;
mod faults;
mod fleet;
mod host_logs;
mod import;
mod limits;
mod operation;
mod own_tools;
mod receiver;
mod reports;
mod sdks;
mod store;
mod support;
mod tallies;
mod witness_delivery;
mod witness_endings;
mod witness_findings;
