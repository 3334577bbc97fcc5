//! Each tool's use, speed, reply size, and how often it comes last.

use std::collections::BTreeMap;

use coroner_lifecycle::Text;
use coroner_lifecycle::stats::{LastShare, Rate, last_shares};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, Snapshot};
use crate::store::{Result, rows, text};

const MOST_TOOLS: usize = 500;
/// Above twice this many calls, percentiles come from a sample of about this size.
const SAMPLE: u64 = 200_000;
/// A tool that would have fewer calls in the sample is measured whole.
const FEWEST_SAMPLED: u64 = 1000;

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

/// A service and a tool.
type Name = (Text, Option<Text>);

fn name(row: &duckdb::Row) -> duckdb::Result<Name> {
    Ok((text(row, 0)?.unwrap_or_default(), text(row, 1)?))
}

impl Snapshot {
    /// The most used come first.
    pub fn tools(&self, filter: &Filter) -> Result<Vec<ToolStats>> {
        let (mut tools, mut condition) = (self.tool_use(filter)?, filter.on_calls());
        let stride = tools.iter().map(|tool| tool.calls).sum::<u64>() / SAMPLE;
        if stride > 1 {
            let rare: Vec<_> = tools
                .iter()
                .filter(|tool| tool.calls < FEWEST_SAMPLED * stride)
                .map(|tool| tool.tool.as_deref().unwrap_or_default())
                .collect();
            let rare: String = rare
                .into_iter()
                .map(|tool| format!(" OR coalesce(tool, '') = {}", condition.bind(tool.to_owned())))
                .collect();
            condition.sql += &format!(" AND (key % {stride} = 0{rare})");
        }
        let sql = format!(
            "SELECT service, tool, d[1] / 1e3, d[2] / 1e3, d[3] / 1e3, r[1]::DOUBLE, r[2]::DOUBLE, r[3]::DOUBLE
             FROM (SELECT service, tool, quantile_disc(duration, [0.5, 0.95, 0.99]) AS d, quantile_disc(reply_bytes, [0.5, 0.95, 0.99]) AS r
                   FROM counted_calls WHERE {} GROUP BY 1, 2)",
            condition.sql
        );
        let measured = rows(&self.connection, &sql, condition.params(), |row| {
            Ok((name(row)?, (percentiles(row, 2)?, percentiles(row, 5)?)))
        })?;
        let measured = BTreeMap::from_iter(measured);
        for tool in &mut tools {
            (tool.duration_ms, tool.reply_bytes) =
                measured.get(&(tool.service.clone(), tool.tool.clone())).copied().unwrap_or_default();
        }
        Ok(tools)
    }

    /// Without the percentiles. A tool is compared with the other tools of its own service.
    pub(super) fn tool_use(&self, filter: &Filter) -> Result<Vec<ToolStats>> {
        let (condition, last) = (filter.on_calls(), self.last_calls(filter)?);
        let sql = format!(
            "FROM (SELECT service, tool, count(*) AS total, count_if(failed)::BIGINT, count(session) FROM counted_calls WHERE {}
                   GROUP BY 1, 2 ORDER BY total DESC, 1, 2 LIMIT {MOST_TOOLS}) ORDER BY 1, 2",
            condition.sql
        );
        let counts = rows(&self.connection, &sql, condition.params(), |row| {
            Ok((
                name(row)?,
                Rate::new(row.get::<_, Option<u64>>(3)?.unwrap_or_default(), row.get(2)?),
                row.get::<_, u64>(4)?,
            ))
        })?;
        let mut tools = Vec::new();
        for service in counts.chunk_by(|a, b| a.0.0 == b.0.0) {
            let [deaths, endings] = [0, 1].map(|which| {
                let share = |(name, _, in_sessions): &(Name, _, u64)| {
                    Rate::new(last.get(name).map_or(0, |last| last[which]), *in_sessions)
                };
                last_shares(&service.iter().map(share).collect::<Vec<_>>())
            });
            tools.extend(service.iter().enumerate().map(|(index, ((service, tool), errors, _))| ToolStats {
                service: service.clone(),
                tool: tool.clone(),
                calls: errors.total,
                errors: *errors,
                duration_ms: None,
                reply_bytes: None,
                last_before_death: deaths[index],
                last_before_ending: endings[index],
            }));
        }
        tools.sort_by_key(|tool| std::cmp::Reverse(tool.calls));
        Ok(tools)
    }

    /// How often each came last before a death, and before any ending that is not known to be healthy.
    fn last_calls(&self, filter: &Filter) -> Result<BTreeMap<Name, [u64; 2]>> {
        let condition = filter.on_last_calls();
        let sql = format!(
            "SELECT service, last_tool, count(*) FILTER (death), count(*) FROM sessions
             WHERE {} AND calls > 0 AND reason IS NOT NULL AND NOT healthy GROUP BY 1, 2",
            condition.sql
        );
        Ok(BTreeMap::from_iter(rows(&self.connection, &sql, condition.params(), |row| {
            Ok((name(row)?, [row.get(2)?, row.get(3)?]))
        })?))
    }
}

fn percentiles(row: &duckdb::Row, first: usize) -> duckdb::Result<Option<Percentiles>> {
    row.get::<_, Option<f64>>(first)?
        .map(|p50| Ok(Percentiles { p50, p95: row.get(first + 1)?, p99: row.get(first + 2)? }))
        .transpose()
}
