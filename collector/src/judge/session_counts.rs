//! Sessions added up over all time, so that neither pages nor learning the fleet's habits read each of them again.
//!
//! The rows add up to `single_sessions`. They are only appended, with negative counts for sessions that were
//! replaced, and are merged along with the tallies of calls.

use duckdb::Connection;

use super::neighbourhood::{self, Entry};
use crate::store::Result;

const KEYS: &str = "cohort, calls, healthy, abrupt, last_band";
/// The columns in which a cohort has one value.
pub const LABELS: &str = "any_value(COLUMNS([
    'service', 'version', 'client', 'client_version', 'os', 'telemetry', 'shared', 'is_placed', 'has_host_pid', 'restarted',
    'reason', 'basis', 'confidence', 'death', 'signature', 'findings']))";

fn added_up(source: &str, sign: i8) -> String {
    format!(
        "SELECT {KEYS}, {LABELS}, {sign} * sum(COLUMNS('^(sessions|errors|span|replies_.)$'))
         FROM {source} GROUP BY {KEYS}"
    )
}

pub fn create(connection: &Connection) -> Result<()> {
    Ok(connection
        .execute_batch(&format!("CREATE OR REPLACE TABLE session_counts AS {}", added_up("single_sessions", 1)))?)
}

/// Adds some stored rows or, with a sign of -1, takes them back.
pub fn add<'a>(connection: &Connection, entries: impl Iterator<Item = &'a Entry> + Clone, sign: i8) -> Result<()> {
    if let Some((condition, ids)) = neighbourhood::exactly(entries) {
        let rows = added_up(&format!("single_sessions WHERE {condition}"), sign);
        connection.execute(&format!("INSERT INTO session_counts {rows}"), ids)?;
    }
    Ok(())
}

pub fn merge(connection: &Connection) -> Result<()> {
    let rows = added_up("session_counts", 1);
    Ok(connection
        .execute_batch(&format!("CREATE OR REPLACE TABLE session_counts AS FROM ({rows}) WHERE sessions > 0"))?)
}
