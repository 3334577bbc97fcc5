//! End-to-end tests against the real binaries.

mod api;
mod browser;
mod cases;
mod emitters;
mod fleet;
mod host_logs;
mod import;
mod receiver;
mod sdks;
mod store;
mod support;
mod witness_delivery;
mod witness_endings;
mod witness_findings;
