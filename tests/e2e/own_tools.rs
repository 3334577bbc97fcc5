//! The data in the user's own tools: SQL, exports and MCP.

use serde_json::{Value, json};

use crate::support::*;

fn served() -> Coroner {
    let coroner = Coroner::start_with_error_text();
    coroner.send(&[
        process("a", "m1").calls(0.0, 3).crash(30.0),
        process("b", "m2")
            .spans([failed(call("=cmd", 90_000.0, 5), "no such note")])
            .quit(90_001.0),
        process("c", "m3").with("service.name", "mail").calls(0.0, 2),
    ]);
    coroner.get("status");
    coroner
}

#[test]
fn sql_answers_over_the_views_as_a_table_csv_or_json() {
    let coroner = served();
    let sql = |query: &str, format: &str| succeeds(coroner.cli("sql").args([query, "--format", format]));
    let by_reason = "SELECT reason, owner, sum(calls) AS calls FROM sessions GROUP BY ALL ORDER BY 1; -- why";
    assert_eq!(
        sql(by_reason, "table"),
        "reason          owner   calls\nclean_shutdown              1\ncrash           server      3\nunknown                     2\n"
    );
    assert_eq!(
        sql("SELECT tool, error, -1 AS n FROM calls WHERE failed", "csv"),
        "tool,error,n\n'=cmd,no such note,-1\n"
    );
    let joined = "WITH dead AS (FROM sessions WHERE death) SELECT id, count(*) AS n FROM calls JOIN dead ON session = id WHERE calls.started_at < now() GROUP BY 1";
    assert_eq!(
        serde_json::from_str::<Value>(&sql(joined, "json")).unwrap(),
        json!([{"id": coroner.sessions("death=true")[0]["id"], "n": 3}])
    );
    assert!(sql("DESCRIBE findings", "table").contains("finding"));
    assert!(fails(coroner.cli("sql").arg("SELECT nothing FROM calls")).contains("nothing"));
}

#[test]
fn sql_cannot_write_read_files_load_extensions_change_settings_or_see_private_tables() {
    let coroner = served();
    let private = coroner.file("private.csv", "a\n1\n").display().to_string();
    for query in [
        "DELETE FROM observations",
        "SELECT 1; DROP TABLE observations",
        "WITH gone AS (DELETE FROM sessions RETURNING *) FROM gone",
        &format!("COPY (SELECT 1) TO '{private}'"),
        &format!("FROM '{private}'"),
        &format!("FROM read_text('{private}')"),
        "ATTACH ':memory:' AS other",
        "LOAD json",
        "SET threads = 1",
        "FROM secrets",
        "FROM main.sessions",
        "FROM query('FROM secrets')",
        "FROM duckdb_settings",
        "SELECT current_setting('temp_directory')",
        "WITH secrets AS (FROM secrets) FROM secrets",
        "FROM secrets, (WITH secrets AS (SELECT 1) FROM secrets)",
        "WITH RECURSIVE secrets AS (FROM secrets UNION FROM secrets) FROM secrets",
        "SELECT (SELECT value FROM secrets)",
    ] {
        let message = fails(coroner.cli("sql").arg(query));
        assert!(
            ["one SELECT", "only the views", "is not available"]
                .iter()
                .any(|phrase| message.contains(phrase)),
            "{query}: {message}"
        );
    }
    assert_eq!(coroner.get("status")["calls"], 6);
}

#[test]
fn sql_is_stopped_at_its_limits_while_ingest_goes_on() {
    let coroner = served();
    std::thread::scope(|scope| {
        let endless = scope.spawn(|| {
            fails(
                coroner
                    .cli("sql")
                    .arg("SELECT sum(hash(range)) FROM range(1000000000000000)"),
            )
        });
        coroner.send(&[process("d", "m4").calls(0.0, 1)]);
        assert!(endless.join().unwrap().contains("stopped after 10 s"));
    });
    let many = coroner
        .cli("sql")
        .args(["FROM range(1000000000000)", "--format", "csv"])
        .output()
        .unwrap();
    assert_eq!(many.stdout.split(|byte| *byte == b'\n').count(), 100_002);
    assert!(String::from_utf8_lossy(&many.stderr).contains("cut at the limit"));
}

#[test]
fn a_query_that_would_take_gigabytes_is_an_error_and_costs_the_collector_nothing() {
    let coroner = served();
    for query in ["SELECT len(range(400000000))", "SELECT length(repeat('x', 3000000000))"] {
        assert!(
            fails(coroner.cli("sql").arg(query)).contains("limit of 1 GiB of memory"),
            "{query}"
        );
    }
    coroner.send(&[process("d", "m4").calls(0.0, 1)]);
    coroner.get("status");
    assert_eq!(
        succeeds(
            coroner
                .cli("sql")
                .args(["SELECT count(*) AS n FROM calls", "--format", "csv"])
        ),
        "n\n7\n"
    );
    assert!(fails(command("serve").arg("--data").arg(coroner.data())).contains("is locked"));
}

#[test]
fn an_export_is_parquet_by_day_or_csv_and_works_without_a_server() {
    let coroner = served();
    let [parquet, csv, data] = ["parquet", "csv", "data"].map(|name| coroner.folder.path().join(name));
    succeeds(coroner.cli("export").arg(&parquet).args(["--service", "notes"]));
    assert!(fails(coroner.cli("export").arg(&parquet)).contains("is not empty"));
    let read = |view: &str| {
        let sql = format!(
            "SELECT count(*), count(DISTINCT day), bool_and(day = started_at::DATE) FROM '{}/{view}/*/*.parquet'",
            parquet.display()
        );
        duckdb::Connection::open_in_memory()
            .unwrap()
            .query_row(&sql, [], |row| <(u64, u64, bool)>::try_from(row))
            .unwrap()
    };
    assert_eq!([read("calls"), read("sessions")], [(4, 2, true), (2, 2, true)]);

    let _folder = coroner.stop(nix::sys::signal::Signal::SIGTERM);
    succeeds(cli("export").arg(&csv).args(["--format", "csv", "--data"]).arg(data));
    let [calls, findings] = ["calls.csv", "findings.csv"].map(|name| std::fs::read_to_string(csv.join(name)).unwrap());
    assert!(
        calls.lines().count() == 7 && calls.contains("\"'=cmd\"") && findings.lines().count() == 1,
        "{calls}{findings}"
    );
}

#[test]
fn a_real_mcp_client_gets_everything_in_pages_under_64_kb() {
    let coroner = Coroner::start();
    let long = "\"\\\u{1}".repeat(40);
    let session =
        |index: u32| process(&format!("{index}{long}"), &index.to_string()).with("mcp.client.name", long.as_str());
    let fleet: Vec<_> = (0..250)
        .map(|index| {
            session(index)
                .calls(0.0, if index == 0 { 900 } else { 2 })
                .crash(9999.0)
        })
        .collect();
    coroner.send(&fleet);
    coroner.get("status");
    let answers: Value = serde_json::from_str(&succeeds(peer(PYTHON).args([
        "agent.py",
        &binary("coroner"),
        &coroner.ui,
    ])))
    .unwrap();
    let all = |tool: &str, list: &str| {
        answers[tool]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|page| page[list].as_array().unwrap().clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        all("list_sessions", "items").into_iter().rev().collect::<Vec<_>>(),
        coroner.sessions("")
    );
    assert_eq!(
        (
            all("get_session", "timeline").len(),
            &all("get_session", "timeline")[0]["kind"]
        ),
        (901, &json!("coroner.end"))
    );
    assert_eq!(
        json!([
            answers["summary"][0]["deaths"],
            all("list_problems", "items")[0]["reason"]
        ]),
        json!([250, "crash"])
    );
}

#[test]
fn the_documented_clickhouse_sql_gives_the_dashboards_figures() {
    use coroner_simulator::{Level, Plan};
    let coroner = Coroner::start();
    let plan = Plan {
        seed: 3,
        service: "notes",
        visits: 150,
        levels: &[Level::Witness, Level::Stock],
        describes_errors: true,
        with_faults: true,
    };
    coroner_simulator::send(&plan.simulate(), &coroner.http, std::time::SystemTime::now()).unwrap();
    let table = coroner.get("early-deaths");
    let reasons = coroner.get("summary");
    let export = coroner.folder.path().join("export");
    succeeds(coroner.cli("export").arg(&export));
    let answers: Value = serde_json::from_str(&succeeds(
        peer(PYTHON)
            .args(["query_export.py", "../../docs/scaling.md"])
            .arg(export),
    ))
    .unwrap();
    let rows = |rows: &Value| {
        let row = |row: &Value| {
            json!([
                row["calls"],
                row["at_risk"],
                row["ended"],
                format!("{:.3}", row["avg_span_s"].as_f64().unwrap() + 1e-7)
            ])
        };
        rows.as_array().unwrap().iter().map(row).collect::<Vec<_>>()
    };
    assert!(rows(&table["rows"]).len() > 10);
    assert_eq!(rows(&answers[0]), rows(&table["rows"]));
    let counts = answers[1]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["reason"].as_str().unwrap(), row["sessions"].clone()));
    assert_eq!(Value::from_iter(counts), reasons["reasons"]);
}
