//! Each call once, with the verdict that counts it, and those added up by hour.

use coroner_lifecycle::{Id, SignedDuration};
use coroner_model::Result;
use coroner_model::row::Kind;
use coroner_model::store::BUCKET_WIDTH;

use crate::connection::ClickHouse;
use crate::literal::{list, text};

pub const HOUR: i64 = SignedDuration::minutes(60).0;
/// In one query, so that its memory is bounded.
const MOST_HOURS: usize = 24;

pub fn hour_of(micros: i64) -> i64 {
    micros.saturating_sub(micros.rem_euclid(HOUR))
}

/// Never 0, which stands for a whole stream.
pub fn session_hash(session_id: Option<&str>) -> u64 {
    session_id.map_or(1, |id| Id::of(&[id.as_bytes()]).0 | 1)
}

/// On observations. The second is left out.
pub fn began_between(from: i64, to: i64) -> String {
    format!(
        "hour >= {} AND hour < {to} AND began_at >= {from} AND began_at < {to}",
        hour_of(from)
    )
}

/// The calls among the observations that meet one condition, and that the verdicts that meet another count.
pub fn counted(observations: &str, verdicts: &str) -> String {
    // Where one process serves many sessions, only a call's origin says whose it is. A call with no duration has 0.
    format!(
        "(SELECT id, session, service, version, client, death, confidence, healthy, began_at, hour, tool,
                 nullIf(duration, 0) AS took, reply_bytes, failed, error_type, error_text
          FROM (SELECT stream, assumeNotNull(toString(dialect)) AS source, arrayJoin([0, session_hash]) AS owner, began_at, hour, tool,
                       duration, reply_bytes, failed, error_type, error_text
                FROM observations FINAL WHERE kind = 'tools/call' AND {observations}) AS c
          JOIN (SELECT assumeNotNull(call_stream) AS counted_stream, assumeNotNull(toString(call_dialect)) AS counted_source, call_owner,
                       first_call_at, last_call_at, id, session, service, version, client, death, confidence, healthy
                FROM verdicts FINAL WHERE call_stream IS NOT NULL AND {verdicts}) AS v
          ON stream = counted_stream AND source = counted_source AND owner = call_owner
          WHERE began_at BETWEEN first_call_at AND last_call_at)"
    )
}

/// `labels` is on verdicts, and `service` on both.
pub fn counted_between(from: i64, to: i64, service: &str, labels: &str) -> String {
    counted(
        &format!("{service} AND {}", began_between(from, to)),
        &format!("{labels} AND started_at < {to} AND last_call_at >= {from}"),
    )
}

fn histogram(amount: &str) -> String {
    let bucket = format!(
        "toInt16(floor(log(if(ifNull({amount}, 0) < 1, 0.1, toFloat64(assumeNotNull({amount})))) / {BUCKET_WIDTH}))"
    );
    format!("CAST(sumMapIf([{bucket}], [toUInt64(1)], {amount} IS NOT NULL), 'Map(Int16, UInt64)')")
}

/// An hour is replaced whole, so a try that is repeated counts nothing twice. `services` is a condition.
pub fn roll_up(store: &ClickHouse, services: &str) -> Result<()> {
    let changed = format!(
        "(SELECT service, hour, max(revision) AS changed_at FROM changed_hours WHERE {services} GROUP BY service, hour) AS a
         LEFT JOIN (SELECT service, hour, max(revision) AS added_at FROM call_hours WHERE {services} GROUP BY service, hour) AS b
         USING (service, hour) WHERE changed_at >= added_at ORDER BY service, hour"
    );
    let changed = store.rows(&[("service", Kind::Text), ("hour", Kind::Int)], &changed, |row| {
        (
            row[0].to_text().unwrap_or_default(),
            row[1].as_int().unwrap_or_default(),
        )
    })?;
    for own in changed
        .chunk_by(|a, b| a.0 == b.0)
        .flat_map(|own| own.chunks(MOST_HOURS))
    {
        let service = text(&own[0].0);
        let hours = list(own.iter().map(|(_, hour)| hour));
        let (from, to) = (own[0].1, own[own.len() - 1].1.saturating_add(HOUR));
        let calls = counted(
            &format!("service = {service} AND hour IN {hours}"),
            &format!(
                "service = {service} AND started_at < {to} AND last_call_at >= {from}
                 AND arrayExists(hour -> hour <= last_call_at AND hour + {HOUR} > first_call_at, {hours})"
            ),
        );
        // A tuple keeps the names that are null.
        store.run(&format!(
            "INSERT INTO call_hours (service, hour, versions, clients, tools, counts, failures, durations, sizes)
             SELECT {service}, hour, parts.1, parts.2, parts.3, parts.4, parts.5, parts.6, parts.7
             FROM (SELECT toInt64(arrayJoin({hours})) AS hour) AS a LEFT JOIN (
                 SELECT hour, groupArray((version, client, tool, calls, errors, durations, sizes)) AS parts
                 FROM (SELECT hour, version, client, tool, count() AS calls, countIf(ifNull(failed, false)) AS errors,
                              {} AS durations, {} AS sizes FROM {calls} GROUP BY hour, version, client, tool)
                 GROUP BY hour) AS b USING (hour)",
            histogram("took"),
            histogram("reply_bytes"),
        ))?;
    }
    Ok(())
}
