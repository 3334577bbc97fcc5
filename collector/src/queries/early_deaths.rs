//! After how many calls, and at what age, sessions end.

use std::collections::BTreeMap;

use coroner_lifecycle::Text;
use coroner_lifecycle::stats::{
    CallCount, EarlyDeaths, Exits, LastShare, Rate, SurvivalPoint, kaplan_meier, last_shares,
};
use coroner_lifecycle::{Bytes, REPLY_BANDS};
use duckdb::Connection;
use serde::Serialize;

use super::{Filter, RATED, Snapshot};
use crate::store::{Result, rows, text};

#[derive(Serialize)]
pub struct EarlyDeathReport {
    #[serde(flatten)]
    pub distribution: EarlyDeaths,
    /// By seconds since the start.
    pub survival_by_age: Vec<SurvivalPoint>,
    /// What came last in the endings that are not known to be healthy.
    pub last_tools: Vec<LastTool>,
    pub last_sizes: Vec<LastSize>,
}

#[derive(Serialize)]
pub struct LastTool {
    pub tool: Option<Text>,
    pub calls: u64,
    pub last: LastShare,
}

#[derive(Serialize)]
pub struct LastSize {
    pub from_bytes: Bytes,
    pub calls: u64,
    pub last: LastShare,
}

/// `group` is an SQL expression.
pub fn counts_by(
    connection: &Connection,
    filter: &Filter,
    group: &str,
) -> Result<BTreeMap<Option<Text>, Vec<CallCount>>> {
    let condition = filter.on_sessions();
    let sql = format!(
        "SELECT {group}, calls, count(*) FILTER (reason IS NULL), count(reason), count(*) FILTER (healthy),
                count(machine) FILTER (restarted), count(machine) FILTER (reason IS NOT NULL),
                coalesce(sum(last_call_at - first_call_at) FILTER (reason IS NOT NULL), 0) / 1e6
         FROM sessions WHERE {} AND {RATED} GROUP BY 1, 2 ORDER BY calls",
        condition.sql
    );
    let counts = rows(connection, &sql, condition.params(), |row| {
        let count = CallCount {
            calls: row.get(1)?,
            open: row.get(2)?,
            ended: row.get(3)?,
            healthy: row.get(4)?,
            restarted: row.get(5)?,
            placed: row.get(6)?,
            span_s: row.get(7)?,
        };
        Ok((text(row, 0)?, count))
    })?;
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (group, count) in counts {
        groups.entry(group).or_default().push(count);
    }
    Ok(groups)
}

impl Snapshot {
    pub fn early_deaths(&self, filter: &Filter) -> Result<EarlyDeathReport> {
        let counts = counts_by(&self.connection, filter, "NULL::VARCHAR")?.remove(&None).unwrap_or_default();
        let last_tools = self
            .tool_use(filter)?
            .into_iter()
            .map(|tool| LastTool { tool: tool.tool, calls: tool.calls, last: tool.last_before_ending })
            .collect();
        Ok(EarlyDeathReport {
            distribution: EarlyDeaths::of(&counts),
            survival_by_age: self.survival_by_age(filter)?,
            last_tools,
            last_sizes: self.last_sizes(filter)?,
        })
    }

    /// Ages are rounded to two digits, which bounds the number of points.
    fn survival_by_age(&self, filter: &Filter) -> Result<Vec<SurvivalPoint>> {
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT round(seconds, 1 - floor(log10(seconds))::INTEGER) AS rounded, count(*) FILTER (is_event), count(*) FILTER (NOT is_event)
             FROM (SELECT greatest((coalesce(ended_at, last_seen_at) - started_at) / 1e6, 0.1) AS seconds, reason IS NOT NULL AND NOT healthy AS is_event
                   FROM sessions WHERE {} AND {RATED})
             GROUP BY 1 ORDER BY 1",
            condition.sql
        );
        Ok(kaplan_meier(&rows(&self.connection, &sql, condition.params(), |row| {
            Ok(Exits { at: row.get(0)?, events: row.get(1)?, censored: row.get(2)? })
        })?))
    }

    fn last_sizes(&self, filter: &Filter) -> Result<Vec<LastSize>> {
        let by_host = super::stalls::reply_endings(&self.connection, filter, "reason IS NOT NULL AND NOT healthy")?;
        let bands: Vec<Rate> =
            (0..REPLY_BANDS.len()).map(|band| by_host.iter().map(|group| group.bands[band]).sum()).collect();
        let sizes = REPLY_BANDS.into_iter().zip(&bands).zip(last_shares(&bands));
        Ok(sizes
            .map(|((from_bytes, rate), last)| LastSize { from_bytes, calls: rate.total, last })
            .filter(|size| size.calls > 0)
            .collect())
    }
}
