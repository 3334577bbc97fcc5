//! Recorded verdicts and replies. `UPDATE_GOLDEN=1` records them again.

use std::path::{Path, PathBuf};

use coroner_lifecycle::{Id, RULES_VERSION};
use serde_json::{Value, json};

use crate::store::folder_of_schema;
use crate::support::*;

pub const ROUTES: [&str; 19] = [
    "summary?",
    "trend?",
    "endings?",
    "early-deaths?",
    "comparisons?",
    "coverage?",
    "choices?",
    "problems?",
    "respawns?",
    "stalls?",
    "tools?",
    "host-reasons?",
    "host-limits?",
    "survival?by=client&",
    "survival?by=version&",
    "sessions?limit=20&",
    "export-days?view=calls&",
    "export-days?view=findings&",
    "status?",
];
const PERIOD: &str = "from=2026-05-29T10:20:00Z&to=2026-05-31T17:40:00Z";
const SEARCHES: [&str; 14] = [
    "reason=crash,killed",
    "finding=wedged,restart_loop",
    "state=ended&death=true&calls=1",
    "outcome=died",
    "outcome=unexplained",
    "signature=stdout",
    "tool=export_all",
    "last_tool=search&client_version=3.1",
    "ended_from=2026-05-30T00:00:00Z&ended_to=2026-05-30T06:00:00Z",
    "measure=idle_timeout_s:100:2000",
    "q=2026-05-30%2014:05",
    "q=14:05",
    "q=a",
    "q=4242",
];

fn digest(reply: &Value) -> Id {
    Id::of(&[reply.to_string().as_bytes()])
}

/// Sums of floating-point numbers differ in their last digits from one machine to the next.
fn rounded(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => format!("{:.6e}", number.as_f64().unwrap()).into(),
        Value::Array(items) => items.into_iter().map(rounded).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, rounded(field))).collect(),
        other => other,
    }
}

pub fn reply(coroner: &Coroner, route: &str) -> Value {
    let reply = coroner.fetch(&format!("/api/v1/{route}"));
    assert_eq!(reply.status, 200, "{route}");
    let mut reply = rounded(reply.json());
    reply.as_object_mut().unwrap().remove("database_bytes");
    reply
}

fn golden_file(name: &str) -> PathBuf {
    fixture("golden").join(name)
}

fn compare(name: &str, lines: &[String]) {
    let path = golden_file(name);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        return std::fs::write(path, lines.join("\n") + "\n").unwrap();
    }
    let recorded = std::fs::read_to_string(path).unwrap();
    let changed: Vec<_> = recorded.lines().zip(lines).filter(|(old, new)| old != new).collect();
    assert!(
        changed.is_empty(),
        "{} lines of {name} differ, such as {:#?}",
        changed.len(),
        &changed[..changed.len().min(8)]
    );
    assert_eq!(recorded.lines().count(), lines.len(), "{name}");
}

/// The fixture holds the other fixtures and a seeded fleet. Its own verdicts were made with another silence.
fn rebuilt() -> Coroner {
    let coroner = Coroner::start_in_with_env(folder_of_schema(3), &[("CORONER_RETENTION__KEEP", "100y")]);
    coroner.get("status");
    coroner
}

#[test]
fn verdicts_change_only_with_the_rules_version() {
    let coroner = rebuilt();
    let mut seen = std::collections::HashMap::<String, u32>::new();
    let describe = |session: &Value| {
        let codes = ["reason", "basis", "confidence", "death", "findings"].map(|field| &session[field]);
        let alike = seen.entry(json!([codes, session["service"]]).to_string()).or_default();
        *alike += 1;
        // Evidence is slow to fetch, and two of each kind show a change in its words.
        let shown = match alike {
            ..=2 => reply(&coroner, &format!("sessions/{}", session["id"].as_str().unwrap())),
            _ => session.clone(),
        };
        format!(
            "{} {} {}",
            session["id"].as_str().unwrap(),
            json!(codes),
            digest(&shown)
        )
    };
    let mut lines = vec![format!("RULES_VERSION {RULES_VERSION}")];
    lines.extend(coroner.sessions("").iter().map(describe));
    let recorded = std::fs::read_to_string(golden_file("verdicts.txt")).unwrap_or_default();
    let is_same_version = recorded.lines().next() == Some(&lines[0]);
    let changed = recorded.lines().zip(&lines).find(|(old, new)| old != new);
    assert!(
        !is_same_version || changed.is_none(),
        "raise RULES_VERSION, since a verdict has changed: {changed:#?}"
    );
    compare("verdicts.txt", &lines);
}

#[test]
fn the_api_gives_the_recorded_replies() {
    let coroner = rebuilt();
    let mut lines = replies(&coroner);
    for view in ["sessions", "calls", "findings"] {
        let query = format!("SELECT count(*), md5(string_agg(row::VARCHAR, '' ORDER BY row::VARCHAR)) FROM {view} row");
        lines.push(format!(
            "{view} {}",
            succeeds(coroner.cli("sql").args([&query, "--format", "json"])).trim()
        ));
    }
    compare("api.txt", &lines);
}

#[test]
fn clickhouse_gives_the_recorded_replies() {
    let clickhouse = ClickHouse::any();
    let coroner = clickhouse.collector_in(folder_of_schema(3), &[("CORONER_RETENTION__KEEP", "100y")]);
    coroner.get("status");
    let recorded = std::fs::read_to_string(golden_file("api.txt")).unwrap();
    let mut lines = replies(&coroner);
    lines.retain(|line| !recorded.lines().any(|old| old == line));
    assert!(lines.is_empty(), "{lines:#?}");
}

fn replies(coroner: &Coroner) -> Vec<String> {
    let filters = [
        "",
        "service=described",
        "service=bare&version=1.5.0&client=codex-mcp-client",
        PERIOD,
        &format!("{PERIOD}&match=ending&service=described"),
        "service=absent&from=2026-01-01T00:00:00Z&to=2026-01-02T00:00:00Z",
    ];
    let mut routes: Vec<_> = filters
        .iter()
        .flat_map(|filter| ROUTES.map(|route| format!("{route}{filter}")))
        .collect();
    routes.extend(SEARCHES.map(|search| format!("sessions?{search}")));
    routes.extend([format!("report?{PERIOD}"), format!("report?{PERIOD}&service=bare")]);
    for (list, step) in [("problems", 3), ("sessions?limit=1000", 60)] {
        for item in coroner.items(list).iter().step_by(step) {
            let id = item["id"].as_str().unwrap();
            routes.extend([format!("problems/{id}"), format!("bug-report/{id}?format=json")]);
        }
    }
    let line = |route: &String| format!("{route} {}", digest(&reply(coroner, route)));
    routes.iter().map(line).collect()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else {
        return vec![path.into()];
    };
    let mut files: Vec<_> = entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect();
    files.sort();
    files
}

#[test]
fn explain_gives_the_recorded_text() {
    let mut files = ["host-logs", "captures", "calls.csv"]
        .map(|name| files_under(&fixture(name)))
        .concat();
    files.retain(|file| !file.ends_with("truth.json") && !file.ends_with("expected.json"));
    let mut lines = Vec::new();
    for file in files {
        let name = file.strip_prefix(fixture("")).unwrap();
        let output = cli("explain").current_dir(fixture("")).arg(name).output().unwrap();
        lines.extend(
            String::from_utf8([output.stdout, output.stderr].concat())
                .unwrap()
                .lines()
                .map(String::from),
        );
    }
    compare("explain.txt", &lines);
}
