//! The questions about calls and other records. Totals come from whole hours, and from the calls at a period's edges.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use coroner_lifecycle::{Id, REPLY_BANDS, SignedDuration, Text, Time};
use coroner_model::row::{Cell, Kind};
use coroner_model::store::{
    BUCKET_WIDTH, CallQueries, CallsAtPosition, EARLY_CALLS, Entry, Measured, Percentiles, SessionGroup, SessionItem,
    Skipped, TimelineEntry, TimelineRow, ToolCalls, ToolName, View,
};
use coroner_model::{Filter, Result};

use super::{Queries, quantile};
use crate::calls::{HOUR, began_between, counted, counted_between, hour_of, session_hash};
use crate::condition::{DIED, SESSIONS, VERDICTS, few, on_labels, on_period, on_service, on_sessions};
use crate::literal::{ids, list, text};
use crate::views;

const PERCENTS: [u32; 3] = [50, 95, 99];

/// A row for each version, host and tool of the hours between two times, with these of the other arrays' elements.
fn hours(filter: &Filter, (from, to): (i64, i64), elements: &str) -> String {
    format!(
        "(SELECT service, hour, versions, clients, tools, counts, failures, durations, sizes FROM call_hours FINAL
          WHERE {} AND hour >= {from} AND hour < {to})
         ARRAY JOIN versions AS version, clients AS client, tools AS tool, {elements} WHERE {}",
        on_service(filter),
        on_labels(filter)
    )
}

/// Conditions for the rows that make up one session, and for their observations.
fn narrowed(parts: &[Entry]) -> (String, String) {
    let from = parts.iter().map(|part| part.started_at.0).min().unwrap_or_default();
    let to = parts.iter().map(|part| part.last_seen_at.0).max().unwrap_or_default();
    (
        format!(
            "started_at BETWEEN {from} AND {to} AND id IN {}",
            ids(parts.iter().map(|part| part.id))
        ),
        format!(
            "{} AND stream IN {}",
            began_between(from, to.saturating_add(1)),
            ids(parts.iter().map(|part| part.stream))
        ),
    )
}

impl CallQueries for Queries {
    fn calls_by_tool(&self, filter: &Filter) -> Result<Vec<ToolCalls>> {
        let keys = "service, tool, version, client";
        let (whole, edges) = filter.in_whole(SignedDuration(HOUR));
        let rolled_up = hours(filter, whole, "counts AS calls, failures AS errors");
        let mut rows = format!("SELECT {keys}, hour, calls, errors FROM {rolled_up}");
        for (from, to) in edges.into_iter().filter(|(from, to)| from < to) {
            let calls = counted_between(from, to, &on_service(filter), &on_labels(filter));
            rows +=
                &format!(" UNION ALL SELECT {keys}, hour, toUInt64(1), toUInt64(ifNull(failed, false)) FROM {calls}");
        }
        let computed = [
            ("calls", "sum(calls)"),
            ("errors", "sum(errors)"),
            ("first_hour", "min(hour)"),
            ("last_hour", "max(hour)"),
        ];
        self.store
            .select(&computed, &format!("({rows}) GROUP BY {keys} ORDER BY {keys}"))
    }

    fn calls_by_position(&self, filter: &Filter, latest: usize) -> Result<Vec<CallsAtPosition>> {
        let chosen = format!(
            "is_session AND {} AND reason IS NOT NULL AND calls > 0",
            on_sessions(filter)
        );
        let source =
            format!("(SELECT first_call_at FROM {VERDICTS} AND {chosen} ORDER BY first_call_at DESC LIMIT {latest})");
        let since = self
            .store
            .rows(&[("min(first_call_at)", Kind::Int)], &source, |row| row[0].as_int())?;
        let Some(&Some(since)) = since.first() else {
            return Ok(Vec::new());
        };
        let calls = counted(
            &format!(
                "{} AND hour >= {} AND began_at >= {since}",
                on_service(filter),
                hour_of(since)
            ),
            &format!("{chosen} AND first_call_at >= {since}"),
        );
        let passed = Vec::from_iter(
            REPLY_BANDS[1..]
                .iter()
                .map(|from| format!("(reply_bytes >= {})", from.0)),
        );
        let source = format!(
            "(SELECT service, tool, {} AS band, {DIED} AS died, healthy, number = total AS is_last,
                  if(number <= {EARLY_CALLS}, number, roundToExp2(toUInt64(2 * number - 1))) AS position
              FROM (SELECT service, tool, reply_bytes, death, confidence, healthy,
                        row_number() OVER (PARTITION BY id ORDER BY began_at, tool) AS number, count() OVER (PARTITION BY id) AS total
                    FROM {calls}))
             GROUP BY service, tool, band, position",
            passed.join(" + ")
        );
        let computed = [
            ("calls", "count()"),
            ("before_death", "countIf(is_last AND died)"),
            ("before_ending", "countIf(is_last AND NOT healthy)"),
        ];
        self.store.select(&computed, &source)
    }

    fn percentiles(
        &self,
        filter: &Filter,
        by_client: bool,
        exact: bool,
    ) -> Result<BTreeMap<(Option<Text>, ToolName), Measured>> {
        let host = if by_client {
            "client"
        } else {
            "CAST(NULL, 'Nullable(String)')"
        };
        let (source, each): (_, fn(&str, u32) -> String) = if exact {
            let (from, to) = filter.bounds();
            let calls = counted_between(from, to, &on_service(filter), &on_labels(filter));
            (
                format!("groupArray(took) AS times, groupArray(reply_bytes) AS replies FROM {calls}"),
                quantile,
            )
        } else {
            let days = hours(
                filter,
                filter.widened_to(SignedDuration::days(1)),
                "durations AS took, sizes AS size",
            );
            (
                format!("sumMap(took) AS times, sumMap(size) AS replies FROM {days}"),
                bucket_at,
            )
        };
        let six = ["times", "replies"].map(|values| PERCENTS.map(|percent| each(values, percent)));
        let mut columns = vec![("service", Kind::Text), ("tool", Kind::Text), ("host", Kind::Text)];
        columns.extend(six.iter().flatten().map(|sql| (sql.as_str(), Kind::Float)));
        let amount = |found: f64| {
            if exact {
                found
            } else {
                ((found + 0.5) * BUCKET_WIDTH).exp().round()
            }
        };
        let three = |cells: &[Cell], unit| {
            let found = [cells[0].as_float()?, cells[1].as_float()?, cells[2].as_float()?];
            Some(Percentiles::in_units_of(found.map(amount), unit))
        };
        let source = format!("(SELECT service, tool, {host} AS host, {source} GROUP BY service, tool, host)");
        let mut tools = self.store.rows(&columns, &source, |row| {
            let measured = Measured {
                duration_ms: three(&row[3..], 1e3),
                reply_bytes: three(&row[6..], 1.0),
            };
            (
                (
                    row[2].to_text(),
                    (row[0].to_text().unwrap_or_default(), row[1].to_text()),
                ),
                measured,
            )
        })?;
        tools.retain(|(_, measured)| exact || measured.duration_ms.or(measured.reply_bytes).is_some());
        Ok(BTreeMap::from_iter(tools))
    }

    fn calls_outside_sessions(&self, filter: &Filter) -> Result<Vec<SessionGroup>> {
        let texts = ["service", "version", "client"].map(|sql| (sql, Kind::Text));
        let totals = ["count()", "sum(calls)", "sum(errors)"].map(|sql| (sql, Kind::Unsigned));
        let source = format!(
            "{VERDICTS} AND {} AND {} GROUP BY service, version, client",
            few("NOT is_session AND session IS NULL AND calls > 0"),
            on_labels(filter)
        );
        self.store.rows(&[texts, totals].concat(), &source, |row| SessionGroup {
            service: row[0].to_text().unwrap_or_default(),
            version: row[1].to_text(),
            client: row[2].to_text(),
            sessions: row[3].as_unsigned().unwrap_or_default(),
            total_calls: row[4].as_unsigned().unwrap_or_default(),
            errors: row[5].as_unsigned().unwrap_or_default(),
            ..SessionGroup::default()
        })
    }

    fn call_times(&self, sessions: &[Id], since: Time, latest: usize) -> Result<Vec<(Id, Time)>> {
        let own = format!("id IN {}", ids(sessions.iter().copied()));
        let columns = [("call_stream", Kind::Unsigned), ("last_call_at", Kind::Int)];
        let found = self.store.rows(&columns, &format!("{VERDICTS} AND {own}"), |row| {
            row[0].as_id().zip(row[1].as_int())
        })?;
        let (streams, ends): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        let period = began_between(since.0, ends.into_iter().max().unwrap_or_default().saturating_add(1));
        let calls = counted(&format!("{period} AND stream IN {}", ids(streams)), &own);
        let source =
            format!("(SELECT id, began_at FROM {calls} ORDER BY began_at DESC LIMIT {latest} BY id) ORDER BY began_at");
        self.store
            .rows(&[("id", Kind::Unsigned), ("began_at", Kind::Int)], &source, |row| {
                (
                    row[0].as_id().unwrap_or_default(),
                    Time(row[1].as_int().unwrap_or_default()),
                )
            })
    }

    fn timeline(
        &self,
        session: &SessionItem,
        parts: &[Entry],
        (first, last): (u64, u64),
        kept: &[Time],
    ) -> Result<(Vec<TimelineEntry>, u64)> {
        let (verdicts, observations) = narrowed(parts);
        let service = format!("service = {}", text(&session.service));
        let own = session.session_id.as_deref().map_or(0, |id| session_hash(Some(id)));
        let source = format!(
            "(SELECT *, count() OVER () AS entries, row_number() OVER (ORDER BY began_at, key) AS number
              FROM (SELECT * FROM observations FINAL WHERE {service} AND {observations}) AS o,
                   (SELECT started_at, last_seen_at, shared, call_dialect FROM {SESSIONS} AND {service} AND {verdicts}) AS s
              WHERE (kind != 'life' OR began_at = last_seen_at) AND (NOT shared OR session_hash = {own})
              AND (kind != 'tools/call' OR dialect = call_dialect OR failed AND dialect IN ('client', 'host_log', 'host_telemetry')))
             WHERE number <= {first} OR number + {last} > entries OR began_at IN {} ORDER BY number",
            list(kept.iter().map(|at| at.0))
        );
        Ok(TimelineRow::entries(self.store.select(&[], &source)?))
    }

    fn sources(&self, parts: &[Entry]) -> Result<Vec<Text>> {
        let (verdicts, observations) = narrowed(parts);
        let source = format!(
            "(SELECT DISTINCT multiIf(kind != 'host.said', dialect, instance_id IS NULL, 'host_telemetry', 'host_log') AS source
              FROM (SELECT stream, began_at, kind, dialect FROM observations FINAL WHERE {observations}) AS o
              JOIN (SELECT stream, started_at, last_seen_at, instance_id FROM {VERDICTS} AND {verdicts}) AS v USING (stream)
              WHERE began_at BETWEEN started_at AND last_seen_at)
             WHERE source IS NOT NULL ORDER BY source"
        );
        self.store.rows(&[("source", Kind::Text)], &source, |row| {
            row[0].to_text().unwrap_or_default()
        })
    }

    fn skipped(&self, filter: &Filter) -> Result<Vec<Skipped>> {
        let source = format!(
            "skipped FINAL WHERE {} AND {} GROUP BY service, refused, reason ORDER BY sum(count) DESC, service, reason",
            on_service(filter),
            on_period(filter, "received_at", "received_at")
        );
        self.store.select(&[("count", "sum(count)")], &source)
    }

    fn last_heard(&self, filter: &Filter, credible_until: Time) -> Result<Vec<(Text, Time)>> {
        let heard = format!(
            "max(if(last_seen_at > {}, first_batch, greatest(last_seen_at, first_batch)))",
            credible_until.0
        );
        let source = format!(
            "{VERDICTS} AND {} GROUP BY service HAVING count(session) > 0 OR sum(calls) > 0 ORDER BY 2 DESC",
            on_sessions(filter)
        );
        self.store
            .rows(&[("service", Kind::Text), (&heard, Kind::Int)], &source, |row| {
                (
                    row[0].to_text().unwrap_or_default(),
                    Time(row[1].as_int().unwrap_or_default()),
                )
            })
    }

    fn export_days(&self, view: View, filter: &Filter) -> Result<Vec<(NaiveDate, u64)>> {
        views::days(&self.store, view, filter)
    }
}

/// The bucket of a histogram in which so many in a hundred of its values are reached.
fn bucket_at(histogram: &str, percent: u32) -> String {
    let counts = format!("mapValues({histogram})");
    let reached =
        format!("arrayFirstIndex(so_far -> so_far * 100 >= arraySum({counts}) * {percent}, arrayCumSum({counts}))");
    format!("arrayElementOrNull(mapKeys({histogram}), {reached})")
}
