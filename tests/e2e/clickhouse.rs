//! Collectors that publish to ClickHouse, beside one on DuckDB alone that is sent the same.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use coroner_simulator::{Level, Plan};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::{pile_up, unknown_policy};
use crate::golden::{ROUTES, reply};
use crate::store::folder_of_schema;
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

#[test]
fn two_fleets_on_two_collectors_give_the_figures_of_one_on_duckdb_though_a_collector_and_clickhouse_are_killed() {
    let mut clickhouse = ClickHouse::own();
    let (alone, folder) = reference();
    let mut first = clickhouse.collector_in(folder, &[]);
    let second = clickhouse.collector(&[]);
    let fleet = |seed, service| {
        let plan = Plan {
            seed,
            service,
            visits: 150,
            levels: &[Level::Witness, Level::Witness, Level::Stock],
            describes_errors: true,
            with_faults: true,
        };
        plan.simulate()
    };
    let fleets = [fleet(5, "notes"), fleet(6, "mail")];
    // So that no verdict changes with the time while the replies are compared.
    let now = SystemTime::now() - std::time::Duration::from_secs(3 * 86_400);
    for part in 0..5 {
        for (fleet, collector) in fleets.iter().zip([&first, &second]) {
            let some = fleet.chunks(fleet.len().div_ceil(5)).nth(part).unwrap();
            for to in [&alone, collector] {
                coroner_simulator::send(some, &to.http, now).unwrap();
            }
        }
        match part {
            0 | 3 => first = clickhouse.collector_in(first.stop(Signal::SIGKILL), &[]),
            1 => clickhouse.kill(),
            2 => {
                let page = second.fetch("/");
                assert!(page.status == 503 && page.text().contains("ClickHouse cannot be used"));
                assert!(page.text().contains("Ingest goes on") && second.fetch("/readyz").status == 200);
                assert!(
                    fails(second.cli("delete").args(["--service", "mail", "--yes"])).contains("nothing was deleted")
                );
                let table = second.file(
                    "calls.csv",
                    "session_id,tool,timestamp\nchat,search,2026-03-01T10:00:00Z\n",
                );
                for to in [&alone, &second] {
                    to.import(&table, &["--service", "mail"]);
                }
                first = clickhouse.collector_in(first.stop(Signal::SIGKILL), &[]);
                clickhouse.start();
            }
            _ => {}
        }
    }
    for to in [&alone, &first] {
        coroner_simulator::send_remote_demo(&to.http, now).unwrap();
    }
    assert!(first.get("summary?service=notes")["deaths"].as_u64() > Some(20));

    let period = format!("from={}&to={}", rfc3339(-6.3 * 86_400.0), rfc3339(-2.2 * 86_400.0));
    let mut routes = Vec::from_iter(
        ["processes?", "sessions?limit=1000&"]
            .iter()
            .chain(&ROUTES)
            .flat_map(|route| {
                [
                    format!("{route}to={}", rfc3339(0.0)),
                    format!("{route}service=mail&{period}"),
                ]
            }),
    );
    routes.push(format!("report?{period}"));
    let id = |item: &Value| item["id"].as_str().unwrap().to_owned();
    for problem in alone.items("problems?kind=all").iter().step_by(6).map(id) {
        routes.extend([
            format!("problems/{problem}"),
            format!("bug-report/{problem}?format=json"),
        ]);
    }
    routes.extend(
        alone
            .sessions("death=true")
            .iter()
            .step_by(25)
            .map(|item| format!("sessions/{}", id(item))),
    );
    assert_same(&alone, &second, &routes);
    assert_same_sessions(&alone, &first);
    for page in
        "/ /problems /early-deaths /respawns /stalls /hosts /releases /processes /sessions /reports /setup /metrics"
            .split(' ')
    {
        assert_eq!(second.fetch(page).status, 200, "{page}");
    }

    let sorted_export = |coroner: &Coroner| {
        let out = coroner.folder.path().join("out");
        succeeds(coroner.cli("export").arg(&out).args(["--format", "csv"]));
        ["sessions", "calls", "findings"].map(|view| {
            let text = std::fs::read_to_string(out.join(format!("{view}.csv"))).unwrap();
            let mut lines = Vec::from_iter(text.lines().map(|line| line.replace(".0\"", "\"")));
            lines.sort();
            json!(lines)
        })
    };
    let exported = sorted_export(&alone);
    assert_eq!(
        difference("export", &json!(exported), &json!(sorted_export(&first))),
        None
    );
    let counts = clickhouse
        .rows("SELECT (SELECT count() FROM sessions), (SELECT count() FROM calls), (SELECT count() FROM findings)");
    assert_eq!(
        counts[0],
        json!(exported.map(|lines| lines.as_array().unwrap().len() - 1))
    );
}

#[test]
fn what_has_left_the_folder_is_fetched_back_for_a_late_record_a_rebuild_and_a_replacement() {
    let clickhouse = ClickHouse::any();
    let (alone, folder) = reference();
    let collector = clickhouse.collector_in(folder, &[SHORT_WINDOW]);
    let send = |collectors: [&Coroner; 2], emitters: &[Emitter]| {
        collectors.iter().for_each(|to| to.send(emitters));
        assert_same_sessions(collectors[0], collectors[1]);
    };
    let mut copies = pile_up();
    let late_copy = copies.remove(2);
    let long = process("long", "desk").calls(5000.0, 3);
    let restart = |index: u32| {
        let start = 20_000.0 + 8.0 * f64::from(index);
        process(&format!("loop-{index}"), "looping")
            .calls(start, 1)
            .crash(start + 2.0)
    };
    let restarts = (0..12).filter(|index| *index != 6).map(restart).collect();
    send(
        [&alone, &collector],
        &[copies, unknown_policy(), restarts, vec![long.clone()]].concat(),
    );
    wait_until_evicted(&collector);
    assert_same_sessions(&alone, &collector);

    // A retry, more of an old session, and old sessions that change their neighbours' verdicts.
    send(
        [&alone, &collector],
        &[long.calls(5100.0, 2).crash(5200.0), late_copy, restart(6)],
    );
    wait_until_evicted(&collector);
    let lately = present() - 2400.0;
    send([&alone, &collector], &[process("paused", "p").calls(lately, 2)]);
    wait_until_evicted(&collector);
    assert_eq!(collector.sessions("state=open").len(), 0);

    let longer = ("CORONER_SERVER__SILENCE", "2h");
    let alone = Coroner::start_in_with_env(alone.stop(Signal::SIGTERM), &[longer]);
    let collector = clickhouse.collector_in(collector.stop(Signal::SIGTERM), &[SHORT_WINDOW, longer]);
    assert_same_sessions(&alone, &collector);
    assert_eq!(collector.sessions("state=open").len(), 1);
    assert_eq!(
        clickhouse.rows("SELECT DISTINCT silence FROM verdicts FINAL WHERE NOT is_gone"),
        json!([[7_200_000_000_u64]])
    );

    drop(collector.stop(Signal::SIGKILL));
    let replacement = clickhouse.collector(&[SHORT_WINDOW, longer]);
    assert_same_sessions(&alone, &replacement);
    let goes_on = process("paused", "p").calls(lately + 60.0, 1);
    let body = goes_on.traces().to_string();
    eventually("the lease to end", || {
        (replacement.post("/v1/traces", &[JSON], &body).status == 200).then_some(())
    });
    send([&alone, &replacement], &[goes_on.quit(lately + 90.0)]);
    assert_eq!(replacement.sessions("q=paused")[0]["calls"], 3);
}

#[test]
fn one_collector_judges_a_service_and_sends_each_message_and_all_share_the_decisions() {
    let clickhouse = ClickHouse::any();
    let start = || {
        let folder = Arc::new(TempDir::new().unwrap());
        let config = folder.path().join("coroner.toml");
        let text = format!(
            "[[schedules]]\nname = 'often'\ncron = '*/3 * * * * *'\nsettle = '0s'\nto = ['disk']
             [[alerts]]\nname = 'deaths'\nevery = '1s'\nto = ['disk']\n[destinations.disk]\ntype = 'folder'\npath = '{}'",
            folder.path().join("sent").display()
        );
        std::fs::write(&config, text).unwrap();
        clickhouse.collector_in(folder, &[("CORONER_CONFIG", config.to_str().unwrap())])
    };
    let sent = |folder: &Path| {
        let files = std::fs::read_dir(folder.join("sent")).into_iter().flatten();
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()))
    };
    let mut collectors = vec![start(), start()];
    let [first, second] = &collectors[..] else {
        unreachable!()
    };
    let at = present();
    let crash = |index| {
        process(&format!("p{index}"), &format!("m{index}"))
            .calls(at - 20.0, 1)
            .crash(at - 1.0)
    };
    first.send(&Vec::from_iter((0..5).map(crash)));
    let problem = first.items("problems")[0]["id"].as_str().unwrap().to_owned();

    let stray = process("stray", "m").calls(1000.0, 1);
    let refusal = eventually("the claim to be seen", || {
        Some(second.post("/v1/traces", &[JSON], stray.traces().to_string())).filter(|reply| reply.status == 503)
    });
    assert!(refusal.text().contains("another collector"), "{}", refusal.text());
    let complaint = "Another collector judges the service \"notes\"";
    assert!(
        second.log().contains(complaint)
            && second.get("status")["clickhouse_errors"][0]
                .as_str()
                .unwrap()
                .contains(complaint)
    );
    assert!(
        second
            .fetch("/")
            .text()
            .contains("Another collector judges the service")
    );
    assert!(first.get("status")["clickhouse_errors"].is_null());
    // In one request with a service of its own, it is handed over.
    second.send(&[stray, process("own", "m").with("service.name", "mail").calls(1000.0, 1)]);
    eventually("the stray session", || {
        (first.sessions("q=stray").len() == 1).then_some(())
    });

    let kinds = |coroner: &Coroner, kind: &str| {
        coroner
            .items("messages")
            .iter()
            .filter(|message| message["kind"] == kind)
            .count()
    };
    eventually("an alert and reports", || {
        (kinds(first, "alert") > 0 && kinds(first, "report") > 1).then_some(())
    });
    let is_sender = |coroner: &Coroner| sent(coroner.folder.path()).iter().any(|name| name.contains("often"));
    let sender = collectors.iter().position(is_sender).unwrap();
    let stopped = collectors.remove(sender).stop(Signal::SIGTERM);
    let other = collectors.remove(0);
    eventually("the other's reports", || is_sender(&other).then_some(()));
    let messages = other.items("messages");
    let alerts = messages.iter().filter(|message| message["kind"] == "alert");
    assert_eq!(
        BTreeSet::from_iter(alerts.clone().map(|alert| alert["subject"].as_str())).len(),
        alerts.count()
    );
    let reports = messages.iter().filter(|message| message["kind"] == "report");
    let periods = Vec::from_iter(reports.map(|report| {
        let data = other.get(&format!("messages/{}?format=json", report["id"].as_str().unwrap()));
        ["from", "to"].map(|end| data["trend"]["current"][end].as_str().unwrap().to_owned())
    }));
    assert!(periods.windows(2).all(|pair| pair[0][0] == pair[1][1]), "{periods:?}");
    let files = [sent(stopped.path()), sent(other.folder.path())].concat();
    assert_eq!(BTreeSet::from_iter(&files).len(), files.len());

    succeeds(cli("problems").args(["ignore", &problem, "--url", &other.ui]));
    assert_eq!(
        clickhouse.collector(&[]).items("problems?state=ignored")[0]["id"],
        problem
    );
}

#[test]
fn a_deletion_reaches_clickhouse_and_every_folder_and_so_does_retention() {
    let clickhouse = ClickHouse::any();
    let (alone, folder) = reference();
    let first = clickhouse.collector_in(folder, &[SHORT_WINDOW]);
    let [second, third] = [0, 1].map(|_| clickhouse.collector(&[]));
    for (collector, service) in [(&first, "notes"), (&second, "confidential"), (&third, "mail")] {
        let of = |name: &str, user: &str| {
            let emitter = process(&format!("{service}-of-{name}"), name).with("service.name", service);
            emitter.with("user.id", user).calls(1000.0, 2).crash(1100.0)
        };
        for to in [&alone, collector] {
            to.send(&[
                of("pat", "pat@example.org"),
                of("kim", "kim@example.org"),
                of("lee", "lee@example.org"),
            ]);
            to.get("status");
        }
    }
    wait_until_evicted(&first);
    let stopped = third.stop(Signal::SIGTERM);
    let delete = |flags: [&str; 2]| {
        let [expected, actual] =
            [&alone, &second].map(|at| succeeds(at.cli("delete").args(flags).arg("--yes")).replace(&at.ui, ""));
        assert_eq!(expected, actual);
        assert_same_sessions(&alone, &first);
    };
    delete(["--user", "pat@example.org"]);
    assert!(!holds(&second.data(), "of-pat") && holds(&second.data(), "of-kim"));
    delete(["--machine", "kim"]);
    delete(["--service", "confidential"]);
    assert!(holds(stopped.path(), "mail-of-pat"));
    let third = clickhouse.collector_in(stopped, &[]);
    assert_same_sessions(&alone, &third);
    assert!(!holds(&third.data(), "of-pat") && !holds(&second.data(), "confidential"));
    let tables = "origins observations verdicts call_hours changed_hours unjudged skipped state";
    let names = |pattern: &str| {
        let rows = tables
            .split(' ')
            .map(|table| clickhouse.run(&format!("SELECT * FROM {table} SETTINGS apply_deleted_mask = 0")));
        rows.collect::<String>().contains(pattern)
    };
    assert_eq!(
        ["of-pat", "of-kim", "confidential", "of-lee"].map(names),
        [false, false, false, true]
    );

    // The first adopted this service while the third was away, and gives it back.
    let mail = process("mail-of-lee", "lee").with("service.name", "mail");
    third.send(&[mail.metrics(1050.0)]);
    third.get("status");
    let first = clickhouse.collector_in(first.stop(Signal::SIGTERM), &[("CORONER_RETENTION__KEEP", "1s")]);
    eventually("the expiry", || (first.get("status")["sessions"] == 1).then_some(()));
    assert_eq!(first.sessions("")[0]["service"], "mail");
    assert_eq!(
        clickhouse.rows("SELECT DISTINCT service FROM observations"),
        json!([["mail"]])
    );
    assert_eq!(first.get("summary")["calls"], 2);

    assert!(fails(first.cli("sql").arg("FROM sessions")).contains("clickhouse client"));
    assert!(fails(first.cli("backup").arg(first.folder.path().join("copy"))).contains("BACKUP DATABASE"));
    let out = first.folder.path().join("out");
    succeeds(first.cli("export").arg(&out));
    let sql = format!(
        "SELECT count(*) FROM '{}/calls/*/*.parquet' WHERE tool = 'search'",
        out.display()
    );
    let parquet = duckdb::Connection::open_in_memory().unwrap();
    assert_eq!(parquet.query_row(&sql, [], |row| row.get(0)), Ok(2));
}

#[test]
fn a_deletion_does_not_depend_on_a_collector_that_has_just_died_and_an_undone_import_leaves_what_it_repeated() {
    let clickhouse = ClickHouse::any();
    let asked = clickhouse.collector(&[SHORT_WINDOW]);
    let table = "session_id,tool,timestamp,duration_ms\nchat,search,2026-03-01T10:00:00Z,5\n";
    asked.import(&asked.file("first.csv", table), &["--service", "mail"]);
    wait_until_evicted(&asked);
    let longer = table.replace("ms\n", "ms\nchat,write,2026-03-01T09:59:00Z,5\n");
    let imported = agent()
        .post(format!("{}/api/v1/import?service=mail", asked.ui))
        .send(longer);
    let import = Reply::of(imported).json()["id"].take();
    assert_eq!(asked.get("summary")["calls"], 2);
    clickhouse.run("OPTIMIZE TABLE observations FINAL");
    succeeds(
        asked
            .cli("delete")
            .args(["--import", import.as_str().unwrap(), "--yes"]),
    );
    assert_eq!(
        Vec::from_iter(asked.items("tools").iter().map(|tool| &tool["tool"])),
        ["search"]
    );

    let holder = clickhouse.collector(&[]);
    holder.send(&[process("a", "laptop").calls(0.0, 2)]);
    holder.get("status");
    assert!(fails(holder.cli("delete").args(["--import", "7", "--yes"])).contains("Ask the one that imported it"));
    holder.stop(Signal::SIGKILL);
    succeeds(asked.cli("delete").args(["--machine", "laptop", "--yes"]));
    assert_eq!(asked.get("summary")["calls"], 1);
    assert_eq!(
        clickhouse.rows("SELECT DISTINCT service FROM observations"),
        json!([["mail"]])
    );
}

#[test]
fn a_released_folder_moves_in_whole_and_is_sent_again_if_clickhouse_loses_it() {
    let clickhouse = ClickHouse::any();
    let for_good = ("CORONER_RETENTION__KEEP", "100y");
    let alone = Coroner::start_in_with_env(folder_of_schema(5), &[for_good]);
    let folder = folder_of_schema(5);
    let serve = |folder: &TempDir| {
        let mut serve = command("serve");
        serve
            .arg("--data")
            .arg(folder.path().join("data"))
            .envs([for_good, clickhouse.settings()[1]]);
        serve
    };
    let moved = Coroner::run(serve(&folder).args(["--clickhouse", &clickhouse.url]), folder.clone());
    std::fs::write(folder.path().join("log"), "").unwrap();
    assert_same(
        &alone,
        &moved,
        &["messages", "problems?state=resolved", "status"].map(String::from),
    );
    assert_same_sessions(&alone, &moved);

    let folder = moved.stop(Signal::SIGTERM);
    assert!(fails(&mut serve(&folder)).contains("the rest is in ClickHouse"));
    let mut report = cli("problems");
    report.arg("--data").arg(folder.path().join("data"));
    assert!(fails(&mut report).contains("the rest is in ClickHouse"));
    succeeds(report.envs(clickhouse.settings()));

    let stranger = Coroner::start();
    stranger.send(&[process("a", "m").calls(0.0, 1)]);
    let stranger = stranger.stop(Signal::SIGTERM);
    assert!(fails(serve(&stranger).args(["--clickhouse", &clickhouse.url])).contains("another key"));
    assert_eq!(Coroner::start_in(stranger, &[]).sessions("").len(), 1);

    clickhouse.run(&format!("DROP DATABASE {} SYNC", clickhouse.database));
    let moved = clickhouse.collector_in(folder, &[for_good]);
    assert_same_sessions(&alone, &moved);
    assert!(moved.log().contains("ClickHouse has lost some"));
}

#[test]
fn credentials_and_tls_come_from_the_configuration_and_a_fault_in_them_is_named() {
    let clickhouse = ClickHouse::guarded(make_certificate);
    let ca = clickhouse.folder.path().join("certificate.pem");
    let trusted = ("CORONER_CLICKHOUSE__CA", ca.to_str().unwrap());
    let user = ("CORONER_CLICKHOUSE__USER", "coroner");
    let password = ("CORONER_CLICKHOUSE__PASSWORD__ENV", "SECRET");
    let refusal = |variables: &[(&str, &str)]| {
        let mut serve = command("serve");
        serve.arg("--data").arg(clickhouse.folder.path().join("collector"));
        fails(serve.envs(clickhouse.settings()).envs(variables.iter().copied()))
    };
    let url = |url| [("CORONER_CLICKHOUSE__URL", url)];
    for (variables, cause) in [
        (&[user, password, ("SECRET", PASSWORD)][..], "certificate"),
        (
            &[trusted, user, password, ("SECRET", "mistaken")],
            "Authentication failed",
        ),
        (&[trusted, user, password], "the environment variable SECRET is missing"),
        (&url("localhost:8123"), "such as http://localhost:8123"),
        (&url("http://me:mistaken@127.0.0.1:8123"), "no credentials"),
        (&[("CORONER_CLICKHOUSE__DATABASE", "a`b")], "only letters"),
    ] {
        let said = refusal(variables);
        assert!(said.contains(cause) && !said.contains("mistaken"), "{said}");
    }
    let collector = clickhouse.collector(&[trusted, user, password, ("SECRET", PASSWORD)]);
    collector.send(&[process("a", "m").calls(0.0, 1)]);
    assert_eq!(collector.sessions("").len(), 1);
}
