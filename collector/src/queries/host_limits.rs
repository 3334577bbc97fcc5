//! Each host's limits as the fleet shows them, and the tools that come close to one.

use std::collections::BTreeMap;

use coroner_lifecycle::fleet::{Limit, LimitKind, Sample, measure_limits};
use coroner_lifecycle::{Bytes, Id, Lapse, Measures, REPLY_BANDS, Text};
use duckdb::Connection;
use schemars::JsonSchema;
use serde::Serialize;

use super::calls::{Measured, Name};
use super::{Filter, Snapshot};
use crate::store::{Result, id, rows, text};

/// The newest this many for each host, and fewer for each machine, so that one cannot crowd out the rest.
const MOST_SAMPLES: usize = 5000;
const MOST_SAMPLES_PER_MACHINE: usize = 200;
/// A tool is close to a limit when one call in a hundred uses this share of it.
const CLOSE: f64 = 0.5;
const MOST_NEAR_TOOLS: usize = 10;

#[derive(Serialize, JsonSchema)]
pub struct HostLimit {
    pub client: Option<Text>,
    #[serde(flatten)]
    pub limit: Limit,
    pub near_tools: Vec<NearTool>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct NearTool {
    pub service: Text,
    pub tool: Option<Text>,
    /// In seconds for a call timeout. In bytes for a size limit, and for a stall, where the limit is a full pipe.
    pub p99: f64,
}

/// Which restart delays may show a stall limit.
pub enum Delays {
    /// For the rules, which must not learn from their own verdicts.
    AfterAnyLargeReply,
    AfterStalls,
}

pub fn by_client(
    connection: &Connection,
    filter: &Filter,
    delays: Delays,
) -> Result<BTreeMap<Option<Text>, Vec<Limit>>> {
    let condition = filter.on_sessions();
    let delay = match delays {
        Delays::AfterAnyLargeReply => "restart_delay",
        Delays::AfterStalls => "CASE WHEN reason = 'pipe_stall' THEN restart_delay END",
    };
    let sql = format!(
        "FROM (SELECT client, id, machine, idle, age, stall, {delay} AS delay, call_wait, startup_wait, grace, fatal_frame, ended_at
               FROM sessions WHERE {} AND coalesce(idle, age, stall, {delay}, call_wait, startup_wait, grace, fatal_frame::BIGINT) IS NOT NULL
               QUALIFY row_number() OVER (PARTITION BY client, machine ORDER BY ended_at DESC, id) <= {MOST_SAMPLES_PER_MACHINE})
         QUALIFY row_number() OVER (PARTITION BY client ORDER BY ended_at DESC, id) <= {MOST_SAMPLES} ORDER BY ended_at DESC, id",
        condition.sql
    );
    let mut samples: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (client, sample) in rows(connection, &sql, condition.params(), |row| Ok((text(row, 0)?, sample(row)?)))? {
        samples.entry(client).or_default().push(sample);
    }
    let mut survived: BTreeMap<_, Vec<_>> = BTreeMap::new();
    if samples.values().flatten().any(|sample| sample.measures.fatal_frame.is_some()) {
        let sql = format!(
            "SELECT client, max(survived_reply) AS largest FROM sessions WHERE {} AND survived_reply IS NOT NULL GROUP BY client, machine
             QUALIFY row_number() OVER (PARTITION BY client ORDER BY largest DESC) <= 10",
            condition.sql
        );
        for (client, size) in rows(connection, &sql, condition.params(), |row| Ok((text(row, 0)?, Bytes(row.get(1)?))))?
        {
            survived.entry(client).or_default().push(size);
        }
    }
    let measure = |(client, samples): (Option<Text>, Vec<Sample>)| {
        let limits = measure_limits(&samples, survived.get(&client).map_or(&[], Vec::as_slice));
        (client, limits)
    };
    Ok(samples.into_iter().map(measure).collect())
}

fn sample(row: &duckdb::Row) -> duckdb::Result<Sample> {
    let lapse = |index| row.get::<_, Option<i64>>(index).map(|value| value.map(Lapse));
    let measures = Measures {
        idle: lapse(3)?,
        age: lapse(4)?,
        stall: lapse(5)?,
        restart_delay: lapse(6)?,
        call: lapse(7)?,
        startup: lapse(8)?,
        grace: lapse(9)?,
        fatal_frame: row.get::<_, Option<u64>>(10)?.map(Bytes),
        ..Measures::default()
    };
    Ok(Sample { session: Id(row.get(1)?), machine: id(row, 2)?, measures })
}

impl Snapshot {
    pub fn host_limits(&self, filter: &Filter) -> Result<Vec<HostLimit>> {
        let mut items = Vec::new();
        for (client, limits) in by_client(&self.connection, filter, Delays::AfterStalls)? {
            // A stall that was timed says more than a bound on it.
            let was_timed = limits.iter().any(|limit| limit.kind == LimitKind::Stall && !limit.bound);
            for mut limit in limits.into_iter().filter(|limit| !(limit.bound && was_timed)) {
                if limit.bound {
                    limit.low = 0.0;
                }
                items.push(HostLimit {
                    near_tools: self.near_tools(filter, &client, &limit)?,
                    client: client.clone(),
                    limit,
                });
            }
        }
        Ok(items)
    }

    fn near_tools(&self, filter: &Filter, client: &Option<Text>, limit: &Limit) -> Result<Vec<NearTool>> {
        let least = match limit.kind {
            LimitKind::Call | LimitKind::ReplySize => CLOSE * limit.value,
            LimitKind::Stall => REPLY_BANDS[1].0 as f64,
            _ => return Ok(Vec::new()),
        };
        let filter = filter.under(client);
        let near = |((service, tool), measured): (Name, Measured)| {
            let p99 =
                if limit.kind == LimitKind::Call { measured.duration_ms?.p99 / 1e3 } else { measured.reply_bytes?.p99 };
            (p99 >= least).then_some(NearTool { service, tool, p99 })
        };
        let mut tools: Vec<_> =
            self.percentiles(&filter, self.calls_and_errors(&filter)?.0)?.into_iter().filter_map(near).collect();
        tools.sort_by(|a, b| b.p99.total_cmp(&a.p99));
        tools.truncate(MOST_NEAR_TOOLS);
        Ok(tools)
    }
}
