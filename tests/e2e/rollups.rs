//! Calls and sessions are added up ahead of time. Whatever happens to them afterwards, the sums stay true.

use nix::sys::signal::Signal;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::cases::{pile_up, unknown_policy};
use crate::operation::verdict_set;
use crate::support::*;

const HOUR: f64 = 3600.0;
const FILTERS: [(&str, &str); 3] = [
    ("", "true"),
    ("client=atlas", "client = 'atlas'"),
    ("version=2", "version = '2'"),
];

/// Every 20 minutes, over three tools. Each fourth fails.
fn busy(emitter: Emitter, from: f64, calls: u32) -> Emitter {
    emitter.spans((0..calls).map(|index| {
        let span = call(
            ["search", "read", "write"][index as usize % 3],
            from + 1200.0 * f64::from(index),
            900,
        );
        if index % 4 == 3 {
            failed(span, "No such note")
        } else {
            span
        }
    }))
}

/// Each has records that change how its other calls count.
fn changeable_sessions() -> Vec<Emitter> {
    let by_pid = |version: &str| {
        emitter(json!({"service.name": "notes", "host.name": "reused", "process.pid": 7, "service.version": version}))
    };
    let in_chat = |chat: &str| {
        process("many", "server")
            .with("mcp.session.id", chat)
            .with("mcp.client.name", chat)
    };
    let home_made = (0..9).map(|index| {
        span(
            "own",
            1200.0 * f64::from(index),
            json!({"tool_name": "own", "success": true}),
        )
    });
    vec![
        busy(process("named-late", "a"), 0.0, 12),
        process("named-late", "a")
            .with("mcp.client.name", "atlas")
            .with("service.version", "2")
            .calls(HOUR, 1),
        busy(process("two-dialects", "b"), 0.0, 8).spans(home_made),
        busy(by_pid("1"), 0.0, 6),
        busy(by_pid("2"), 2.5 * HOUR, 6),
        busy(in_chat("atlas"), 0.0, 7),
        busy(in_chat("birch"), 60.0, 7),
        busy(
            process("joined", "c")
                .with("mcp.session.id", "chat")
                .with("service.version", "2"),
            0.0,
            5,
        ),
        busy(
            emitter(json!({"service.name": "notes", "mcp.session.id": "chat"})),
            1.0,
            6,
        ),
        busy(
            emitter(json!({"service.name": "notes", "host.name": "no-session"})),
            0.0,
            9,
        ),
    ]
}

#[track_caller]
fn assert_rollups_hold(coroner: &Coroner) {
    let period = |from: f64, to: f64| {
        let [from, to] = [from, to].map(rfc3339);
        (
            format!("from={from}&to={to}"),
            format!("started_at >= '{from}' AND started_at < '{to}'"),
        )
    };
    let periods = [period(1200.0, 3.4 * HOUR), period(1199.0, 1201.0)];
    for (query, condition) in periods
        .iter()
        .map(|(query, condition)| (&query[..], &condition[..]))
        .chain(FILTERS)
    {
        let mut tools = coroner.items(&format!("tools?{query}"));
        tools.sort_by_key(|tool| tool["tool"].to_string());
        let rolled_up: Value = tools
            .iter()
            .map(|tool| json!([tool["tool"], tool["calls"], tool["errors"]["count"]]))
            .collect();
        let sql = format!(
            "SELECT tool, count(*), count(*) FILTER (failed) FROM calls WHERE {condition} GROUP BY 1 ORDER BY 1"
        );
        let counted = Reply::of(agent().post(format!("{}/api/v1/sql", coroner.ui)).send(sql)).json();
        assert_eq!(rolled_up, counted["rows"], "{query}");
    }
    // With a period, sessions are counted one by one.
    for route in ["early-deaths", "stalls", "survival"] {
        assert_eq!(
            coroner.get(route),
            coroner.get(&format!("{route}?from=2001-01-01T00:00:00Z")),
            "{route}"
        );
    }
}

#[test]
fn late_records_retries_and_deletion_leave_the_rollups_true() {
    for seed in 0..2 {
        let mut records: Vec<_> = changeable_sessions().iter().flat_map(Emitter::apart).collect();
        records.extend_from_within(..20);
        records.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
        let mut coroner = Coroner::start();
        for batch in records.chunks(16) {
            coroner.send(batch);
            assert_rollups_hold(&coroner);
            // It rolls up all that it has judged before it stops.
            coroner = Coroner::start_in(coroner.stop(Signal::SIGTERM), &[]);
        }
        assert_eq!(
            coroner
                .items("tools?client=atlas")
                .iter()
                .filter_map(|tool| tool["calls"].as_u64())
                .sum::<u64>(),
            13 + 7
        );
        for machine in ["c", "no-session"] {
            succeeds(coroner.cli("delete").args(["--machine", machine, "--yes"]));
            assert_rollups_hold(&coroner);
        }
    }
}

#[test]
fn the_copies_of_sessions_follow_late_records_and_deletion_and_are_made_again_when_missing() {
    let crash = |name: &str| process(name, name).calls(0.0, 2).crash(100.0);
    let crashes = (0..300).map(|index| crash(&format!("stays-{index}")));
    let sessions = [pile_up(), unknown_policy(), crashes.chain([crash("goes")]).collect()].concat();
    let mut records: Vec<_> = sessions.iter().flat_map(Emitter::apart).collect();
    records.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(3));
    // Under a cap, a few hundred rows are enough to be packed. That is done before it stops.
    let capped = [("CORONER_RETENTION__MAX_SIZE", "32MiB")];
    let coroner = Coroner::start_with_env(&capped);
    for batch in records.chunks(records.len().div_ceil(6)) {
        coroner.send(batch);
        coroner.get("status");
    }
    let coroner = Coroner::start_in_with_env(coroner.stop(Signal::SIGTERM), &capped);
    succeeds(coroner.cli("delete").args(["--machine", "goes", "--yes"]));
    let lists = |coroner: &Coroner| ["problems?kind=all", "host-limits", "tools"].map(|route| coroner.items(route));
    let kept_up = lists(&coroner);
    assert!(kept_up.iter().all(|items| !items.is_empty()));

    let folder = coroner.stop(Signal::SIGTERM);
    let database = duckdb::Connection::open(folder.path().join("data/coroner.duckdb")).unwrap();
    let packed = format!("SELECT bool_or(is_packed) FROM {}.problem_sessions", verdict_set());
    assert!(database.query_row(&packed, [], |row| row.get::<_, bool>(0)).unwrap());
    for table in ["problem_sessions", "measured_sessions", "session_counts"] {
        let drop = format!("DROP TABLE {}.{table}", verdict_set());
        database.execute_batch(&drop).unwrap();
    }
    drop(database);
    assert_eq!(lists(&Coroner::start_in(folder, &[])), kept_up);
}

#[test]
fn a_fuller_account_of_a_rolled_up_call_takes_its_place() {
    let coroner = Coroner::start();
    let begun = call("search", 0.0, 900);
    let mut finished = failed(begun.clone(), "No such note");
    finished["endTimeUnixNano"] = call("search", 5.0, 900)["endTimeUnixNano"].take();
    coroner.send(&[process("a", "m").spans([begun])]);
    coroner.get("status");
    let coroner = Coroner::start_in(coroner.stop(Signal::SIGTERM), &[]);
    coroner.send(&[process("a", "m").spans([finished])]);
    let tool = coroner.items("tools").remove(0);
    assert_eq!(json!([tool["calls"], tool["errors"]["count"]]), json!([1, 1]));
}

#[test]
fn a_deleted_services_tools_are_erased_from_the_rollups_too() {
    let coroner = Coroner::start();
    coroner.send(&[process("a", "m").spans([call("canary", 0.0, 900)])]);
    coroner.get("status");
    let coroner = Coroner::start_in(coroner.stop(Signal::SIGTERM), &[]);
    succeeds(coroner.cli("delete").args(["--service", "notes", "--yes"]));
    assert!(!holds(coroner.folder.path(), "canary"));
}

#[test]
fn calls_that_move_between_two_processes_of_one_pid_are_counted_once() {
    let server = || emitter(json!({"service.name": "notes", "host.name": "m", "process.pid": 7}));
    let handshake = |at| span("initialize", at, json!({"mcp.method.name": "initialize"}));
    let witness = process("witness", "m").with("process.pid", 7);
    let seen = json!({"coroner.observer": "witness"});
    let coroner = Coroner::start();
    coroner.send(&[
        witness
            .event("coroner.start", 0.0, seen.clone())
            .event("coroner.heartbeat", 500.0, seen),
        server()
            .spans([handshake(1.0), handshake(100.0)])
            .calls(2.0, 3)
            .calls(101.0, 2),
    ]);
    assert_eq!(coroner.sessions("").len(), 1);
    let coroner = Coroner::start_in(coroner.stop(Signal::SIGTERM), &[]);
    coroner.send(&[server().calls(200.0, 2)]);
    assert_eq!(coroner.items("tools")[0]["calls"], coroner.get("status")["calls"]);
}

#[test]
fn a_last_reply_is_set_against_those_of_the_other_sessions_that_did_not_die() {
    let ended = |size: u64, how: Value| {
        process(&size.to_string(), &size.to_string())
            .spans([call("read", 0.0, size)])
            .event("coroner.end", 9.0, how)
    };
    let quit = |size| ended(size, json!({"coroner.reason": "clean_shutdown"}));
    let coroner = Coroner::start();
    coroner.send(&[100, 200, 300, 400, 500].map(quit));
    coroner.send(&[ended(350, json!({"coroner.exit.signal": "SIGSEGV"}))]);
    let usual = |size: u64| {
        let own = coroner
            .sessions("")
            .into_iter()
            .find(|session| session["last_reply_bytes"] == size)
            .unwrap();
        let usual = coroner.get(&format!("sessions/{}", own["id"].as_str().unwrap()))["usual_last_reply"].take();
        json!([
            usual["median_bytes"],
            usual["as_large"]["count"],
            usual["as_large"]["of"]
        ])
    };
    assert_eq!(
        [350, 100, 500].map(usual),
        [json!([300, 2, 5]), json!([300, 4, 4]), json!([200, 0, 4])]
    );
}
