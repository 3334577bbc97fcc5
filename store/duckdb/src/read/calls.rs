//! The questions about calls and other records. Totals come from the rollups, and the few calls that those do not cover.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use coroner_lifecycle::{Id, REPLY_BANDS, Text, Time};
use coroner_model::store::{
    BUCKET_WIDTH, CallQueries, CallsAtPosition, EARLY_CALLS, Entry, Measured, Percentiles, SessionGroup, SessionItem,
    Skipped, TimelineEntry, TimelineRow, ToolCalls, ToolName, View,
};
use coroner_model::{Filter, Result};

use crate::condition::{Condition, DIED};
use crate::lease::{IDS, Lease, id_list, text};
use crate::rollups::{COUNTS, DURATIONS, Rollup, SIZES, counted_among, counted_calls};
use crate::session_tables::SESSIONS;

const SHARES: [f64; 3] = [0.5, 0.95, 0.99];

type ByTool<T> = BTreeMap<(Option<Text>, ToolName), T>;

impl CallQueries for Lease {
    fn calls_by_tool(&self, filter: &Filter) -> Result<Vec<ToolCalls>> {
        let (whole, edges) = filter.in_whole(COUNTS.period);
        let rows = self.rolled_up(&COUNTS, whole, &edges)?;
        let labels = Condition::on_labels(filter);
        let totals = format!(
            "SELECT service, tool, version, client, sum(COLUMNS(['errors', 'calls'])), min(period) AS first_hour, max(period) AS last_hour
             FROM {rows} WHERE {labels} GROUP BY 1, 2, 3, 4"
        );
        self.select(
            &format!("({totals}) WHERE calls > 0 ORDER BY 1, 2, 3, 4"),
            labels.params(),
        )
    }

    fn calls_by_position(&self, filter: &Filter, latest: usize) -> Result<Vec<CallsAtPosition>> {
        let condition = Condition::on_sessions(filter);
        let chosen = format!("{condition} AND session = id AND reason IS NOT NULL AND calls > 0");
        // Rows are stored oldest first, which is the worst order for finding the latest. So their hour is found first.
        let hour = COUNTS.period.0;
        let sql = format!(
            "SELECT coalesce(max(hour), 0) * {hour} FROM (
                 SELECT first_call_at // {hour} AS hour FROM verdicts WHERE {chosen}
                 GROUP BY 1 QUALIFY sum(count(*)) OVER (ORDER BY hour DESC) >= {latest})"
        );
        let earliest: i64 = self.value(&sql, condition.params())?;
        let sql = format!(
            "SELECT coalesce(min(first_call_at), 0)
             FROM (FROM verdicts WHERE {chosen} AND first_call_at >= {earliest} ORDER BY first_call_at DESC LIMIT {latest})"
        );
        let since: i64 = self.value(&sql, condition.params())?;
        let calls = counted_calls(
            &format!("began_at >= {since}"),
            &format!("{chosen} AND first_call_at >= {since}"),
        );
        let passed: Vec<_> = REPLY_BANDS[1..]
            .iter()
            .map(|from| format!("(reply_bytes >= {})::INTEGER", from.0))
            .collect();
        let source = format!(
            "(SELECT service, tool, {} AS band, if(number <= {EARLY_CALLS}, number, 2 ** ceil(log2(number))) AS position, count(*) AS calls,
                  count(*) FILTER (is_last AND {DIED}) AS before_death, count(*) FILTER (is_last AND NOT healthy) AS before_ending
              FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY began_at, tool) AS number,
                        number = count(*) OVER (PARTITION BY id) AS is_last FROM {calls}) GROUP BY ALL)",
            passed.join(" + ")
        );
        self.select(&source, condition.params())
    }

    fn percentiles(&self, filter: &Filter, by_client: bool, exact: bool) -> Result<ByTool<Measured>> {
        let host = if by_client { "client" } else { "NULL::VARCHAR" };
        if exact {
            return self.exact_percentiles(filter, host);
        }
        let mut tools = ByTool::<Measured>::new();
        for (name, micros) in self.bucketed(filter, &DURATIONS, host)? {
            tools.entry(name).or_default().duration_ms = Some(Percentiles::in_units_of(micros, 1e3));
        }
        for (name, bytes) in self.bucketed(filter, &SIZES, host)? {
            tools.entry(name).or_default().reply_bytes = Some(Percentiles::in_units_of(bytes, 1.0));
        }
        Ok(tools)
    }

    fn calls_outside_sessions(&self, filter: &Filter) -> Result<Vec<SessionGroup>> {
        let labels = Condition::on_labels(filter);
        let sql = format!(
            "SELECT service, version, client, count(*), sum(calls)::UBIGINT, sum(errors)::UBIGINT
             FROM verdicts WHERE session IS NULL AND calls > 0 AND {labels} GROUP BY ALL"
        );
        self.rows(&sql, labels.params(), |row| {
            Ok(SessionGroup {
                service: text(row, 0)?.unwrap_or_default(),
                version: text(row, 1)?,
                client: text(row, 2)?,
                sessions: row.get(3)?,
                total_calls: row.get(4)?,
                errors: row.get(5)?,
                ..SessionGroup::default()
            })
        })
    }

    fn call_times(&self, sessions: &[Id], since: Time, latest: usize) -> Result<Vec<(Id, Time)>> {
        let calls = counted_calls(
            &format!("began_at >= {}", since.0),
            &format!("id IN {}", IDS.replace('?', "$1")),
        );
        let sql = format!(
            "SELECT id, began_at FROM {calls} QUALIFY row_number() OVER (PARTITION BY id ORDER BY began_at DESC) <= {latest} ORDER BY began_at"
        );
        self.rows(&sql, [id_list(sessions.iter().copied())], |row| {
            Ok((Id(row.get(0)?), Time(row.get(1)?)))
        })
    }

    fn timeline(
        &self,
        session: &SessionItem,
        parts: &[Entry],
        (first, last): (u64, u64),
        kept: &[Time],
    ) -> Result<(Vec<TimelineEntry>, u64)> {
        let kept: String = kept.iter().map(|at| format!(" OR began_at = {}", at.0)).collect();
        let (verdicts, observations) = narrowed(parts);
        let source = format!(
            "(SELECT *, count(*) OVER () AS entries
             FROM (SELECT o.*, s.started_at FROM (FROM observations WHERE {observations}) o, (FROM {SESSIONS} WHERE {verdicts}) s
                   WHERE (kind <> 'life' OR began_at = s.last_seen_at)
                   AND (NOT s.shared OR origin IN (SELECT id FROM origins WHERE session_id = ?))
                   AND (kind <> 'tools/call' OR dialect = s.call_dialect OR failed AND dialect IN ('client', 'host_log', 'host_telemetry')))
             QUALIFY row_number() OVER (ORDER BY began_at, key) NOT BETWEEN {first} + 1 AND entries - {last}{kept})
             ORDER BY began_at, key"
        );
        Ok(TimelineRow::entries(
            self.select(&source, [session.session_id.as_deref()])?,
        ))
    }

    fn sources(&self, parts: &[Entry]) -> Result<Vec<Text>> {
        let (verdicts, observations) = narrowed(parts);
        let sql = format!(
            "SELECT DISTINCT CASE WHEN kind <> 'host.said' THEN dialect WHEN instance_id IS NULL THEN 'host_telemetry' ELSE 'host_log' END AS source
             FROM (FROM observations WHERE {observations}) JOIN (FROM verdicts WHERE {verdicts}) USING (stream)
             WHERE began_at BETWEEN started_at AND last_seen_at AND source IS NOT NULL ORDER BY 1"
        );
        self.rows(&sql, [], |row| Ok(text(row, 0)?.unwrap_or_default()))
    }

    fn skipped(&self, filter: &Filter) -> Result<Vec<Skipped>> {
        let condition = Condition::between(
            &Filter {
                version: None,
                client: None,
                ..filter.clone()
            },
            "received_at",
            "received_at",
        );
        let totals = format!(
            "SELECT service, refused, reason, sum(count) AS count FROM skipped WHERE {condition} GROUP BY 1, 2, 3"
        );
        self.select(
            &format!("({totals}) ORDER BY count DESC, service, reason"),
            condition.params(),
        )
    }

    fn last_heard(&self, filter: &Filter, credible_until: Time) -> Result<Vec<(Text, Time)>> {
        let condition = Condition::on_sessions(filter);
        let sql = format!(
            "SELECT service, max(CASE WHEN last_seen_at > {} THEN first_batch ELSE greatest(last_seen_at, first_batch) END)
             FROM verdicts WHERE {condition} GROUP BY 1 HAVING count(session) > 0 OR sum(calls) > 0 ORDER BY 2 DESC",
            credible_until.0
        );
        self.rows(&sql, condition.params(), |row| {
            Ok((text(row, 0)?.unwrap_or_default(), Time(row.get(1)?)))
        })
    }

    fn export_days(&self, view: View, filter: &Filter) -> Result<Vec<(NaiveDate, u64)>> {
        self.days(view, filter)
    }
}

/// From a row that begins with a service, a tool and a host.
fn tool_under_host(row: &duckdb::Row) -> duckdb::Result<(Option<Text>, ToolName)> {
    Ok((text(row, 2)?, (text(row, 0)?.unwrap_or_default(), text(row, 1)?)))
}

/// Conditions for the rows that make up one session, and for their observations. DuckDB skips the rest of the history by them.
fn narrowed(parts: &[Entry]) -> (String, String) {
    let list = |id: fn(&Entry) -> Id| {
        parts
            .iter()
            .map(|part| format!("{}::UBIGINT", id(part).0))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let first_batch = parts.iter().map(|part| part.first_batch).min().unwrap_or_default();
    let from = parts.iter().map(|part| part.started_at.0).min().unwrap_or_default();
    let to = parts.iter().map(|part| part.last_seen_at.0).max().unwrap_or_default();
    (
        format!(
            "first_batch >= {first_batch} AND started_at <= {to} AND id IN ({})",
            list(|part| part.id)
        ),
        format!(
            "batch >= {first_batch} AND began_at BETWEEN {from} AND {to} AND stream IN ({})",
            list(|part| part.stream)
        ),
    )
}

impl Lease {
    /// A rollup's rows for whole periods, with those of the batches that it lacks, and of `edges` beside the periods.
    fn rolled_up(&self, rollup: &Rollup, whole: (i64, i64), edges: &[(i64, i64)]) -> Result<String> {
        let (rolled_up, judged): (i64, i64) =
            self.row("SELECT rolled_up, batch FROM progress", [], |row| row.try_into())?;
        let later = (rolled_up < judged).then_some((rolled_up, whole));
        let mut rows = format!(
            "FROM {} WHERE period >= {} AND period < {}",
            rollup.table, whole.0, whole.1
        );
        for (after, (from, to)) in edges
            .iter()
            .map(|edge| (0, *edge))
            .chain(later)
            .filter(|(_, (from, to))| from < to)
        {
            let calls = counted_among(
                &format!("batch > {after} AND batch <= {judged} AND began_at >= {from} AND began_at < {to}"),
                to,
            );
            rows += &format!(" UNION ALL BY NAME {}", rollup.rows_of(&calls, 1));
        }
        Ok(format!("({rows})"))
    }

    fn exact_percentiles(&self, filter: &Filter, host: &str) -> Result<ByTool<Measured>> {
        let (from, to) = filter.bounds();
        let labels = Condition::on_labels(filter);
        let calls = counted_calls(
            &format!("began_at >= {from} AND began_at < {to}"),
            &format!("{labels} AND last_call_at >= {from} AND first_call_at < {to}"),
        );
        let sql = format!(
            "SELECT service, tool, host, d[1], d[2], d[3], r[1], r[2], r[3]
             FROM (SELECT service, tool, {host} AS host, quantile_disc(duration, {SHARES:?}) AS d, quantile_disc(reply_bytes, {SHARES:?}) AS r
                   FROM {calls} GROUP BY 1, 2, 3)"
        );
        let measured = self.rows(&sql, labels.params(), |row| {
            let three = |first: usize, unit| -> duckdb::Result<_> {
                let Some(p50) = row.get(first)? else { return Ok(None) };
                Ok(Some(Percentiles::in_units_of(
                    [p50, row.get(first + 1)?, row.get(first + 2)?],
                    unit,
                )))
            };
            Ok((
                tool_under_host(row)?,
                Measured {
                    duration_ms: three(3, 1e3)?,
                    reply_bytes: three(6, 1.0)?,
                },
            ))
        })?;
        Ok(BTreeMap::from_iter(measured))
    }

    /// Over every one of the rollup's periods that the filter touches.
    fn bucketed(&self, filter: &Filter, rollup: &Rollup, host: &str) -> Result<ByTool<[f64; 3]>> {
        let labels = Condition::on_labels(filter);
        let rows = self.rolled_up(rollup, filter.widened_to(rollup.period), &[])?;
        let middles = SHARES.map(|share| {
            format!("round(exp((min(bucket) FILTER (so_far >= {share} * total) + 0.5) * {BUCKET_WIDTH}))")
        });
        let sql = format!(
            "SELECT service, tool, host, {} FROM (
                 SELECT *, sum(calls) OVER (PARTITION BY service, tool, host ORDER BY bucket) AS so_far,
                     sum(calls) OVER (PARTITION BY service, tool, host) AS total
                 FROM (SELECT service, tool, {host} AS host, bucket, sum(calls) AS calls
                       FROM {rows} WHERE {labels} AND bucket IS NOT NULL GROUP BY 1, 2, 3, 4))
             WHERE total > 0 GROUP BY 1, 2, 3",
            middles.join(", ")
        );
        let read = |row: &duckdb::Row| Ok((tool_under_host(row)?, [row.get(3)?, row.get(4)?, row.get(5)?]));
        self.rows(&sql, labels.params(), read).map(BTreeMap::from_iter)
    }
}
