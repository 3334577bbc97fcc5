//! The list of sessions, newest first.

use std::fmt;
use std::str::FromStr;

use coroner_lifecycle::{Basis, Confidence, FindingCode, Id, Reason, Telemetry, Text, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Condition;
use super::{Filter, SessionSearch, Snapshot, Stamp, code};
use crate::judge::row::finding_codes;
use crate::judge::tallies::counted_among;
use crate::store::{Result, id, rows, text};

const LATEST_SESSIONS: usize = 10_000;

/// The last session of a page. Sessions that arrive meanwhile do not shift later pages.
#[derive(Clone, Copy)]
pub struct Cursor(Time, Id);

#[derive(Serialize, JsonSchema)]
pub struct SessionPage {
    pub items: Vec<SessionItem>,
    pub next: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct SessionItem {
    pub id: Id,
    pub service: Text,
    pub version: Option<Text>,
    pub client: Option<Text>,
    pub client_version: Option<Text>,
    pub instance_id: Option<Text>,
    pub session_id: Option<Text>,
    /// A keyed hash.
    pub machine: Option<Id>,
    pub pid: Option<u32>,
    pub host_pid: Option<u32>,
    pub telemetry: Option<Telemetry>,
    pub started_at: Stamp,
    pub last_seen_at: Stamp,
    pub calls: u64,
    pub errors: u64,
    /// `open` or `ended`.
    pub state: &'static str,
    pub reason: Option<Reason>,
    pub basis: Option<Basis>,
    pub confidence: Option<Confidence>,
    pub death: bool,
    pub findings: Vec<FindingCode>,
    pub last_tool: Option<Text>,
    pub last_reply_bytes: Option<u64>,
    pub os: Option<Text>,
}

impl Snapshot {
    pub fn sessions(&self, filter: &Filter, search: &SessionSearch) -> Result<SessionPage> {
        let mut condition = filter.on_sessions();
        search.narrow(&mut condition);
        if let Some(Cursor(started_at, id)) = search.cursor {
            condition.sql +=
                &format!(" AND started_at <= {0} AND (started_at < {0} OR id < {1}::UBIGINT)", started_at.0, id.0);
        }
        let mut items = match &search.tool {
            Some(tool) => self.items_that_called(tool, &condition, search.limit + 1)?,
            None => self.items(&condition, search.limit + 1)?,
        };
        let has_more = items.len() > search.limit;
        items.truncate(search.limit);
        let next = items.last().filter(|_| has_more).map(|last| Cursor(last.started_at.0, last.id).to_string());
        Ok(SessionPage { items, next })
    }

    /// A common tool has millions of calls, and the latest sessions are enough to fill a page. A rare one has few.
    fn items_that_called(&self, tool: &str, condition: &Condition, limit: usize) -> Result<Vec<SessionItem>> {
        let since = |earliest: i64| {
            let mut condition = condition.clone();
            let calls =
                counted_among(&format!("began_at >= {earliest} AND tool = {}", condition.bind(tool.to_owned())));
            condition.sql += &format!(" AND started_at >= {earliest} AND id IN (SELECT session FROM {calls})");
            self.items(&condition, limit)
        };
        let sql = format!(
            "SELECT started_at FROM sessions WHERE {} ORDER BY 1 DESC LIMIT 1 OFFSET {LATEST_SESSIONS}",
            condition.sql
        );
        let earliest = rows(&self.connection, &sql, condition.params(), |row| row.get(0))?.pop();
        earliest.map(since).transpose()?.filter(|items| items.len() == limit).map_or_else(|| since(i64::MIN + 1), Ok)
    }

    pub(super) fn items(&self, condition: &Condition, limit: usize) -> Result<Vec<SessionItem>> {
        let sql = format!(
            "SELECT id, service, version, client, client_version, instance_id, session_id, machine, pid, host_pid, telemetry,
                    started_at, last_seen_at, calls, errors, reason, basis, confidence, death, findings, last_tool, last_reply, os
             FROM sessions WHERE {} ORDER BY started_at DESC, id DESC LIMIT {limit}",
            condition.sql
        );
        rows(&self.connection, &sql, condition.params(), |row| {
            let reason = code(row, 15, Reason::from_code)?;
            Ok(SessionItem {
                id: Id(row.get(0)?),
                service: text(row, 1)?.unwrap_or_default(),
                version: text(row, 2)?,
                client: text(row, 3)?,
                client_version: text(row, 4)?,
                instance_id: text(row, 5)?,
                session_id: text(row, 6)?,
                machine: id(row, 7)?,
                pid: row.get(8)?,
                host_pid: row.get(9)?,
                telemetry: code(row, 10, Telemetry::from_code)?,
                started_at: Stamp::read(row, 11)?,
                last_seen_at: Stamp::read(row, 12)?,
                calls: row.get(13)?,
                errors: row.get(14)?,
                state: if reason.is_some() { "ended" } else { "open" },
                reason,
                basis: code(row, 16, Basis::from_code)?,
                confidence: code(row, 17, Confidence::from_code)?,
                death: row.get(18)?,
                findings: finding_codes(row.get(19)?).collect(),
                last_tool: text(row, 20)?,
                last_reply_bytes: row.get(21)?,
                os: text(row, 22)?,
            })
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.0, self.1)
    }
}

impl FromStr for Cursor {
    type Err = std::num::ParseIntError;
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (started_at, id) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self(Time(started_at.parse()?), id.parse()?))
    }
}
