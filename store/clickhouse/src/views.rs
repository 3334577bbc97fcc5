//! The stable views, and their export. Columns may be added, and never renamed or removed.

use std::fs::File;
use std::io::Write;

use chrono::NaiveDate;
use coroner_lifecycle::{FindingCode, Reason, Time};
use coroner_model::row::Kind;
use coroner_model::store::{Export, ExportFormat, View};
use coroner_model::{Filter, Result, StoreError, Timestamp};

use crate::calls::{counted, counted_between};
use crate::condition::{DAY, SESSIONS, on_labels, on_service, on_sessions};
use crate::connection::{ClickHouse, LONG_WORK};

#[derive(Clone, Copy)]
enum Type {
    Text,
    Id,
    Time,
    Other,
}

/// Each column's name, its type, and its value in terms of the private ones.
fn columns(view: View) -> Vec<(&'static str, Type, String)> {
    use Type::*;
    let same = |name: &'static str, kind| (name, kind, name.to_owned());
    let texts = |names: &'static str| names.split(' ').map(move |name| same(name, Text));
    let owners = Reason::ALL
        .iter()
        .filter_map(|reason| Some(format!("reason = '{reason}', '{}', ", reason.owner()?)));
    let labels = texts("service version client");
    let mut columns = Vec::new();
    match view {
        View::Sessions => {
            columns.push(same("id", Id));
            columns.extend(labels.chain(texts("client_version instance_id session_id")));
            columns.extend([same("machine", Id), same("pid", Other), same("host_pid", Other)]);
            columns.extend(texts("os telemetry"));
            columns.extend([
                same("started_at", Time),
                same("last_seen_at", Time),
                same("ended_at", Time),
                same("calls", Other),
                same("errors", Other),
                ("span_s", Other, "(last_call_at - first_call_at) / 1e6".into()),
                same("last_tool", Text),
                ("last_reply_bytes", Other, "last_reply".into()),
                ("state", Text, "if(reason IS NULL, 'open', 'ended')".into()),
            ]);
            columns.extend(texts("reason basis confidence"));
            columns.extend([
                same("death", Other),
                ("owner", Text, format!("multiIf({}NULL)", owners.collect::<String>())),
                same("signature", Text),
                ("findings", Text, format!("arrayStringConcat({}, ' ')", findings())),
                same("predecessor", Id),
                same("successor", Id),
                same("cause", Text),
                same("customer", Id),
                same("process", Id),
            ]);
        }
        View::Calls => {
            columns.push(same("session", Id));
            columns.extend(labels);
            columns.extend([
                ("started_at", Time, "began_at".into()),
                same("tool", Text),
                ("duration_ms", Other, "took / 1e3".into()),
                same("reply_bytes", Other),
                same("failed", Other),
                same("error_type", Text),
                ("error", Text, "error_text".into()),
            ]);
        }
        View::Findings => {
            columns.push(("session", Id, "id".into()));
            columns.extend(labels);
            columns.extend([
                same("started_at", Time),
                ("finding", Text, format!("arrayJoin({})", findings())),
            ]);
        }
    }
    columns
}

fn findings() -> String {
    let named = |code: &FindingCode| format!("if(bitAnd(findings, {}) != 0, '{code}', '')", code.bit());
    let names = Vec::from_iter(FindingCode::ALL.iter().map(named)).join(", ");
    format!("arrayFilter(name -> name != '', [{names}])")
}

/// The public names are given in a step of their own, since they would otherwise hide the private ones.
fn select(view: View, source: &str, shown: impl Fn(&str, Type) -> String) -> String {
    let (mut inner, mut outer) = (Vec::new(), Vec::new());
    for (name, kind, value) in columns(view) {
        let value = match kind {
            Type::Id => format!("lower(hex(reverse(reinterpretAsFixedString({value}))))"),
            Type::Time => format!("fromUnixTimestamp64Micro({value}, 'UTC')"),
            Type::Text | Type::Other => value,
        };
        inner.push(format!("{value} AS own_{name}"));
        outer.push(format!("{} AS {name}", shown(&format!("own_{name}"), kind)));
    }
    format!(
        "SELECT {} FROM (SELECT {} FROM {source})",
        outer.join(", "),
        inner.join(", ")
    )
}

pub fn all(view: View) -> String {
    let source = match view {
        View::Calls => counted("true", "true"),
        View::Sessions | View::Findings => SESSIONS.into(),
    };
    select(view, &source, |column, _| column.into())
}

/// The rows that a filter leaves and that started between two times, and the column of their start.
fn source(view: View, filter: &Filter, (from, to): (i64, i64)) -> (String, &'static str) {
    let sessions = format!(
        "{SESSIONS} AND {} AND started_at >= {from} AND started_at < {to}",
        on_sessions(filter)
    );
    let (earliest, latest) = filter.bounds();
    match view {
        View::Calls => {
            let calls = counted_between(
                from.max(earliest),
                to.min(latest),
                &on_service(filter),
                &on_labels(filter),
            );
            (calls, "began_at")
        }
        View::Sessions => (sessions, "started_at"),
        View::Findings => (sessions + " AND findings != 0", "started_at"),
    }
}

pub fn days(store: &ClickHouse, view: View, filter: &Filter) -> Result<Vec<(NaiveDate, u64)>> {
    let (source, time) = source(view, filter, Filter::default().bounds());
    store.waiting(LONG_WORK).rows(
        &[(&format!("min({time})"), Kind::Int), ("count()", Kind::Unsigned)],
        &format!("{source} GROUP BY intDiv({time}, {DAY}) ORDER BY 1"),
        |row| {
            let first = Timestamp(Time(row[0].as_int().unwrap_or_default()));
            (first.utc().date_naive(), row[1].as_unsigned().unwrap_or_default())
        },
    )
}

pub fn export(store: &ClickHouse, export: &Export, to: &mut File) -> Result<()> {
    let start = export.day.and_time(chrono::NaiveTime::MIN).and_utc().timestamp_micros();
    let (source, _) = source(export.view, &export.filter, (start, start + DAY));
    let shown = |column: &str, kind| match (export.format, kind) {
        (ExportFormat::Parquet, _) => column.into(),
        // A spreadsheet takes text that starts like a formula for one, unless an apostrophe comes first.
        (_, Type::Text) => format!(r"replaceRegexpOne({column}, '^(\\s*[-=+@＝＋－＠]|[\\t\\r\\n])', '\'\\1')"),
        (_, Type::Time) => format!("formatDateTime({column}, '%Y-%m-%dT%H:%i:%S.%fZ')"),
        (_, Type::Id | Type::Other) => format!("toString({column})"),
    };
    let format = match export.format {
        ExportFormat::Parquet => "Parquet",
        ExportFormat::Csv => "CSVWithNames",
    };
    let write = |part: &[u8]| {
        to.write_all(part)
            .map_err(|cause| StoreError::Database(format!("the export could not be written: {cause}")))
    };
    store
        .waiting(LONG_WORK)
        .each_part(&select(export.view, &source, shown), format, write)
}
