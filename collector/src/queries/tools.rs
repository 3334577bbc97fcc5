//! Each tool's use, speed, reply size, and how often it comes last.

use coroner_lifecycle::Text;
use coroner_lifecycle::stats::{LastShare, Rate, last_shares};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, Snapshot};
use crate::store::{Result, rows, text};

const MOST_TOOLS: usize = 500;

#[derive(Serialize, JsonSchema)]
pub struct ToolStats {
    pub service: Text,
    pub tool: Option<Text>,
    pub calls: u64,
    pub errors: Rate,
    pub duration_ms: Option<Percentiles>,
    pub reply_bytes: Option<Percentiles>,
    pub last_before_death: LastShare,
    /// Any ending that is not known to be healthy.
    pub last_before_ending: LastShare,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Percentiles {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

struct Counts {
    service: Text,
    tool: Option<Text>,
    errors: Rate,
    percentiles: [Option<Percentiles>; 2],
    /// Before deaths, and before endings, out of its calls within sessions.
    last: [Rate; 2],
}

impl Snapshot {
    /// The most used come first.
    pub fn tools(&self, filter: &Filter) -> Result<Vec<ToolStats>> {
        self.tool_stats(
            filter,
            "quantile_disc(duration, [0.5, 0.95, 0.99])",
            "quantile_disc(reply_bytes, [0.5, 0.95, 0.99])",
        )
    }

    /// Without the percentiles, which cost the most.
    pub(super) fn tool_use(&self, filter: &Filter) -> Result<Vec<ToolStats>> {
        self.tool_stats(filter, "NULL::BIGINT[]", "NULL::BIGINT[]")
    }

    fn tool_stats(&self, filter: &Filter, durations: &str, sizes: &str) -> Result<Vec<ToolStats>> {
        // A session's last tool is a column of the session, so it is counted by distinct sessions.
        let last_of =
            |ending: &str| format!("count(DISTINCT id) FILTER ({ending} AND tool IS NOT DISTINCT FROM last_tool)");
        let condition = filter.on_calls();
        let sql = format!(
            "SELECT service, tool, total, failures, d[1] / 1e3, d[2] / 1e3, d[3] / 1e3, r[1]::DOUBLE, r[2]::DOUBLE, r[3]::DOUBLE, deaths, endings, in_sessions
             FROM (SELECT service, tool, count(*) AS total, count(*) FILTER (failed) AS failures, {durations} AS d, {sizes} AS r,
                          {} AS deaths, {} AS endings, count(session) AS in_sessions
                   FROM counted_calls WHERE {} GROUP BY 1, 2)
             ORDER BY total DESC, 1, 2 LIMIT {MOST_TOOLS}",
            last_of("death"),
            last_of("reason IS NOT NULL AND NOT healthy"),
            condition.sql
        );
        let counts = rows(&self.connection, &sql, condition.params(), |row| {
            Ok(Counts {
                service: text(row, 0)?.unwrap_or_default(),
                tool: text(row, 1)?,
                errors: Rate::new(row.get(3)?, row.get(2)?),
                percentiles: [percentiles(row, 4)?, percentiles(row, 7)?],
                last: [Rate::new(row.get(10)?, row.get(12)?), Rate::new(row.get(11)?, row.get(12)?)],
            })
        })?;
        Ok(with_last_shares(counts))
    }
}

/// A tool is compared with the other tools of its own service.
fn with_last_shares(mut counts: Vec<Counts>) -> Vec<ToolStats> {
    counts.sort_by(|a, b| a.service.cmp(&b.service));
    let mut tools = Vec::new();
    for service in counts.chunk_by(|a, b| a.service == b.service) {
        let [deaths, endings] =
            [0, 1].map(|which| last_shares(&service.iter().map(|tool| tool.last[which]).collect::<Vec<_>>()));
        tools.extend(service.iter().enumerate().map(|(index, tool)| ToolStats {
            service: tool.service.clone(),
            tool: tool.tool.clone(),
            calls: tool.errors.total,
            errors: tool.errors,
            duration_ms: tool.percentiles[0],
            reply_bytes: tool.percentiles[1],
            last_before_death: deaths[index],
            last_before_ending: endings[index],
        }));
    }
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.calls));
    tools
}

fn percentiles(row: &duckdb::Row, first: usize) -> duckdb::Result<Option<Percentiles>> {
    row.get::<_, Option<f64>>(first)?
        .map(|p50| Ok(Percentiles { p50, p95: row.get(first + 1)?, p99: row.get(first + 2)? }))
        .transpose()
}
