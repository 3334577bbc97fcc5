//! Collectors that publish to ClickHouse, beside one on DuckDB alone that is sent the same.

mod cluster;
mod deletion;
mod set_up;
mod window;

use std::sync::Arc;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::golden::reply;
use crate::support::*;

const SHORT_WINDOW: (&str, &str) = ("CORONER_CLICKHOUSE__WINDOW", "1s");

/// An empty collector on DuckDB, and a folder with the same key for its hashes.
fn reference() -> (Coroner, Arc<TempDir>) {
    let folder = Coroner::start().stop(Signal::SIGTERM);
    let copy = copy_of(&folder);
    (Coroner::start_in(folder, &[]), copy)
}

fn copy_of(folder: &TempDir) -> Arc<TempDir> {
    let copy = TempDir::new().unwrap();
    std::fs::create_dir(copy.path().join("data")).unwrap();
    coroner_duckdb::copy_folder(&folder.path().join("data"), &copy.path().join("data")).unwrap();
    Arc::new(copy)
}

/// Of a running collector, read from a copy.
fn in_folder(coroner: &Coroner, table: &str) -> Option<u64> {
    let copy = copy_of(&coroner.folder);
    let database = duckdb::Connection::open(copy.path().join("data/coroner.duckdb")).ok()?;
    database
        .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))
        .ok()
}

fn wait_until_evicted(coroner: &Coroner) {
    coroner.get("status");
    eventually("an empty folder", || {
        (in_folder(coroner, "observations")? == 0).then_some(())
    });
}

/// Without what says when something arrived or was judged.
fn timeless(value: Value) -> Value {
    const TIMES: [&str; 5] = ["last_export_at", "first_found_at", "last_found_at", "lag_s", "pending"];
    match value {
        Value::Array(items) => items.into_iter().map(timeless).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(name, _)| !TIMES.contains(&name.as_str()));
            kept.map(|(name, field)| (name, timeless(field))).collect()
        }
        other => other,
    }
}

fn difference(path: &str, a: &Value, b: &Value) -> Option<String> {
    match (a, b) {
        _ if a == b => None,
        (Value::Object(own), Value::Object(_)) => own
            .iter()
            .find_map(|(name, a)| difference(&format!("{path}.{name}"), a, &b[name])),
        (Value::Array(own), Value::Array(_)) => own
            .iter()
            .enumerate()
            .find_map(|(index, a)| difference(&format!("{path}[{index}]"), a, &b[index])),
        _ => None,
    }
    .or_else(|| (a != b).then(|| format!("{path}: {a} is not {b}")))
}

#[track_caller]
fn assert_same(expected: &Coroner, actual: &Coroner, routes: &[String]) {
    expected.get("status");
    actual.get("status");
    let differs = |route: &String| {
        difference(
            route,
            &timeless(reply(expected, route)),
            &timeless(reply(actual, route)),
        )
    };
    let differences: Vec<_> = routes.iter().filter_map(differs).collect();
    assert!(differences.is_empty(), "{differences:#?}\n{}", actual.log());
}

#[track_caller]
fn assert_same_sessions(expected: &Coroner, actual: &Coroner) {
    assert_same(
        expected,
        actual,
        &["sessions?limit=1000", "summary", "tools"].map(String::from),
    );
}
