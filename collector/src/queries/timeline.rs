//! One session's requests and events, in order.

use coroner_lifecycle::{Id, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{SessionItem, Snapshot, Stamp};
use crate::judge::neighbourhood::Entry;
use crate::store::{Result, rows, text};

/// The end of a long session says the most about how it ended.
const FIRST_ENTRIES: u64 = 100;
const LAST_ENTRIES: u64 = 900;

#[derive(Serialize, JsonSchema)]
pub struct TimelineEntry {
    pub at: Stamp,
    /// Since the session's start.
    pub offset_ms: f64,
    /// A request's method, an event's name, or `life` for the last other sign of life.
    pub kind: Text,
    /// Which instrumentation described a request.
    pub source: Option<Text>,
    pub tool: Option<Text>,
    pub duration_ms: Option<f64>,
    pub reply_bytes: Option<u64>,
    pub failed: Option<bool>,
    pub error_type: Option<Text>,
    pub error: Option<Text>,
    pub attributes: serde_json::Map<String, serde_json::Value>,
}

/// SQL conditions for the rows that make up one session, and for their observations. DuckDB skips the rest of the history by them.
fn narrowed(parts: &[Entry]) -> (String, String) {
    let list = |id: fn(&Entry) -> Id| {
        parts.iter().map(|part| format!("{}::UBIGINT", id(part).0)).collect::<Vec<_>>().join(", ")
    };
    let first_batch = parts.iter().map(|part| part.first_batch).min().unwrap_or_default();
    let from = parts.iter().map(|part| part.extent.from.0).min().unwrap_or_default();
    let to = parts.iter().map(|part| part.extent.to.0).max().unwrap_or_default();
    (
        format!("first_batch >= {first_batch} AND started_at <= {to} AND id IN ({})", list(|part| part.id)),
        format!(
            "batch >= {first_batch} AND began_at BETWEEN {from} AND {to} AND strand IN ({})",
            list(|part| part.strand)
        ),
    )
}

impl Snapshot {
    pub(super) fn sources(&self, parts: &[Entry]) -> Result<Vec<Text>> {
        let (verdicts, observations) = narrowed(parts);
        let sql = format!(
            "SELECT DISTINCT CASE WHEN kind <> 'host.said' THEN dialect WHEN instance_id IS NULL THEN 'host_telemetry' ELSE 'host_log' END AS source
             FROM (FROM observations WHERE {observations}) JOIN (FROM verdicts WHERE {verdicts}) USING (strand)
             WHERE began_at BETWEEN started_at AND last_seen_at AND source IS NOT NULL ORDER BY 1"
        );
        rows(&self.connection, &sql, [], |row| Ok(text(row, 0)?.unwrap_or_default()))
    }

    /// Also gives how many entries are left out.
    pub(super) fn timeline(&self, session: &SessionItem, parts: &[Entry]) -> Result<(Vec<TimelineEntry>, u64)> {
        let (verdicts, observations) = narrowed(parts);
        let sql = format!(
            "SELECT began_at, (began_at - started_at) / 1000, kind, dialect, tool, duration / 1000, reply_bytes, failed,
                    error_type, error_text, attributes, count(*) OVER () AS entries
             FROM (SELECT o.*, s.started_at FROM (FROM observations WHERE {observations}) o, (FROM sessions WHERE {verdicts}) s
                   WHERE (kind <> 'life' OR began_at = s.last_seen_at)
                     AND (NOT s.shared OR origin IN (SELECT id FROM origins WHERE session_id = ?))
                     AND (kind <> 'tools/call' OR dialect = s.call_dialect OR failed AND dialect IN ('client', 'host_log', 'host_telemetry')))
             QUALIFY row_number() OVER (ORDER BY began_at, key) NOT BETWEEN {FIRST_ENTRIES} + 1 AND entries - {LAST_ENTRIES}
             ORDER BY began_at, key"
        );
        let mut total = 0;
        let entries = rows(&self.connection, &sql, [session.session_id.as_deref()], |row| {
            total = row.get(11)?;
            Ok(TimelineEntry {
                at: Stamp::read(row, 0)?,
                offset_ms: row.get(1)?,
                kind: text(row, 2)?.unwrap_or_default(),
                source: text(row, 3)?,
                tool: text(row, 4)?,
                duration_ms: row.get(5)?,
                reply_bytes: row.get(6)?,
                failed: row.get(7)?,
                error_type: text(row, 8)?,
                error: text(row, 9)?,
                attributes: text(row, 10)?.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
            })
        })?;
        let omitted = total - entries.len() as u64;
        Ok((entries, omitted))
    }
}
