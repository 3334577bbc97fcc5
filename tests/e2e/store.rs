//! What survives a kill, a retry, a restart and an upgrade.

use std::path::Path;
use std::sync::Arc;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_kill_loses_nothing_acknowledged_and_a_retry_counts_once_across_restarts() {
    let batches: Vec<_> = (0..40)
        .map(|batch| process(&format!("p{}", batch % 4), "m").calls(f64::from(batch) * 1000.0, 25))
        .collect();
    let mut coroner = Coroner::start();
    for (round, acknowledged) in batches.chunks(10).enumerate() {
        acknowledged.iter().for_each(|batch| {
            assert_eq!(
                coroner.post("/v1/traces", &[JSON], batch.traces().to_string()).status,
                200
            )
        });
        coroner = Coroner::start_in(coroner.stop(Signal::SIGKILL), &[]);
        assert_eq!(coroner.get("status")["calls"], 250 * (round + 1));
        coroner.send(&batches[..10 * (round + 1)]);
    }
    assert_eq!(
        json!([
            coroner.get("status")["calls"],
            coroner.items("tools")[0]["calls"],
            coroner.get("status")["sessions"]
        ]),
        json!([1000, 1000, 4])
    );
}

#[test]
fn a_session_ends_by_silence_alone_and_later_data_reopens_it() {
    let coroner = Coroner::start_with(&["--silence", "4s"]);
    let session = process("a", "m");
    coroner.send(&[session.clone().calls(present(), 1)]);
    assert_eq!(verdict(&coroner.ended(1)[0]), "unknown inferred low");
    coroner.send(&[session.metrics(present() + 600.0)]);
    assert_eq!(coroner.sessions("")[0]["state"], "open");
}

#[test]
fn a_rebuild_shows_the_old_verdicts_and_its_progress_and_a_kill_in_it_loses_nothing() {
    let coroner = Coroner::start();
    for index in 0..25 {
        coroner.send(&[process(&index.to_string(), "m").calls(NOW - 200_000.0, 10_000)]);
    }
    let counts = |summary: Value| json!([summary["calls"], summary["open"]]);
    assert_eq!(counts(coroner.get("summary")), json!([250_000, 0]));
    let coroner = Coroner::start_in(coroner.stop(Signal::SIGTERM), &["--silence", "30d"]);
    let summary = coroner.fetch("/api/v1/summary").json();
    let page = coroner.fetch("/setup").text();
    assert!(page.contains("Verdicts are being rebuilt") && counts(summary) == json!([250_000, 0]));
    coroner.send(&[process("new", "m").calls(NOW, 3)]);
    eventually("progress", || {
        (coroner.fetch("/api/v1/status").json()["rebuild_progress"] != 0.0).then_some(())
    });
    let coroner = Coroner::start_in(coroner.stop(Signal::SIGKILL), &["--silence", "30d"]);
    assert_eq!(counts(coroner.get("summary")), json!([250_003, 26]));
    assert!(coroner.get("status")["rebuild_progress"].is_null());
}

#[test]
fn verdicts_are_rebuilt_when_the_silence_changes() {
    let coroner = Coroner::start();
    coroner.send(&[process("a", "m").calls(NOW - 3600.0, 3)]);
    assert_eq!(coroner.sessions("")[0]["state"], "ended");
    let session = &Coroner::start_in(coroner.stop(Signal::SIGTERM), &["--silence", "5h"]).sessions("")[0];
    assert_eq!(json!([session["state"], session["calls"]]), json!(["open", 3]));
}

#[track_caller]
fn assert_refused_untouched(data: &Path, phrase: &str) {
    let before = std::fs::read(data.join("coroner.duckdb")).unwrap();
    let output = command("serve").arg("--data").arg(data).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(phrase), "{message}");
    assert!(before == std::fs::read(data.join("coroner.duckdb")).unwrap());
}

#[test]
fn a_locked_newer_or_damaged_database_gets_a_clear_message_and_is_left_untouched() {
    let coroner = Coroner::start();
    let data = coroner.folder.path().join("data");
    assert_refused_untouched(&data, "is locked");

    let _folder = coroner.stop(Signal::SIGTERM);
    let file = data.join("coroner.duckdb");
    duckdb::Connection::open(&file)
        .unwrap()
        .execute_batch("INSERT INTO schema_versions VALUES (999)")
        .unwrap();
    assert_refused_untouched(&data, "newer coroner (schema version 999");

    let whole = std::fs::read(&file).unwrap();
    for damaged in [&whole[..whole.len() / 40], b"not a database", b""] {
        std::fs::write(&file, damaged).unwrap();
        assert_refused_untouched(&data, "is damaged");
    }
}

pub fn folder_of_schema(version: u32) -> Arc<TempDir> {
    let folder = Arc::new(TempDir::new().unwrap());
    std::fs::create_dir(folder.path().join("data")).unwrap();
    let packed = std::fs::File::open(fixture(&format!("databases/schema-{version}.duckdb.zst"))).unwrap();
    std::fs::write(
        folder.path().join("data/coroner.duckdb"),
        zstd::decode_all(packed).unwrap(),
    )
    .unwrap();
    folder
}

fn serve_for_good(folder: Arc<TempDir>) -> Coroner {
    Coroner::start_in_with_env(folder, &[])
}

#[test]
fn only_serve_migrates_and_it_keeps_a_copy_until_that_has_worked() {
    let folder = folder_of_schema(2);
    let data = folder.path().join("data");
    let backup = folder.path().join("backup");
    let bytes = |folder: &Path| std::fs::read(folder.join("coroner.duckdb")).unwrap();
    let before = bytes(&data);
    assert!(succeeds(cli("sql").arg("SELECT count(*) FROM calls").arg("--data").arg(&data)).contains("79"));
    succeeds(cli("backup").arg(&backup).arg("--data").arg(&data));
    assert!(
        fails(cli("import").arg(fixture("calls.csv")).arg("--data").arg(&data)).contains("`coroner serve` upgrades it")
    );
    assert!(bytes(&data) == before && bytes(&backup) == before && std::fs::read_dir(&data).unwrap().count() == 1);

    let obstruct = |sql| {
        duckdb::Connection::open(data.join("coroner.duckdb"))
            .unwrap()
            .execute_batch(sql)
            .unwrap()
    };
    obstruct("CREATE TABLE imports (x INTEGER)");
    let before = bytes(&data);
    fails(command("serve").arg("--data").arg(&data));
    assert!(bytes(&data.join("before-upgrade")) == before);
    obstruct("DROP TABLE imports");
    let coroner = serve_for_good(folder);
    assert!(!data.join("before-upgrade").exists() && coroner.log().contains("keeps everything"));
    assert_whole(&coroner);
}

#[test]
fn a_flipped_bit_in_the_write_ahead_log_costs_one_frame_loudly_and_the_file_is_kept() {
    let whole = std::fs::read(fixture("databases/schema-2.inbox")).unwrap();
    let mut damaged = whole[..8 + u32::from_le_bytes(whole[..4].try_into().unwrap()) as usize].to_vec();
    damaged[1] ^= 1;
    damaged.extend(whole);
    let folder = folder_of_schema(2);
    std::fs::write(folder.path().join("data/inbox-1"), &damaged).unwrap();
    let coroner = serve_for_good(folder);
    assert_eq!(coroner.get("status?service=unfiled")["calls"], 2);
    assert!(coroner.log().contains("log is damaged") && coroner.fetch("/setup").text().contains("a damaged part"));
    let files = std::fs::read_dir(coroner.data())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let kept: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|end| end == "damaged"))
        .collect();
    assert!(kept.len() == 1 && std::fs::read(&kept[0]).unwrap() == damaged);
}

#[test]
fn a_machine_that_an_earlier_schema_stored_keeps_its_hash() {
    let folder = folder_of_schema(2);
    let database = duckdb::Connection::open(folder.path().join("data/coroner.duckdb")).unwrap();
    let key: Vec<u8> = database
        .query_row("SELECT value FROM secrets", [], |row| row.get(0))
        .unwrap();
    let earlier = coroner_lifecycle::Id::keyed(&key.try_into().unwrap(), &[b"laptop"]);
    database
        .execute("UPDATE origins SET machine = ? WHERE machine IS NOT NULL", [earlier.0])
        .unwrap();
    drop(database);
    let coroner = serve_for_good(folder);
    coroner.send(&[process("raw", "Laptop").calls(0.0, 1)]);
    let coroner = serve_for_good(coroner.stop(Signal::SIGTERM));
    coroner.send(&[process("witnessed", &coroner_lifecycle::machine_pseudonym("laptop")).calls(0.0, 1)]);
    for instance in ["raw", "witnessed"] {
        assert_eq!(
            coroner.sessions(&format!("q={instance}"))[0]["machine"],
            earlier.to_string()
        );
    }
    let delete = |coroner: &Coroner| {
        succeeds(coroner.cli("delete").args(["--machine", "laptop", "--yes"]));
        assert!(coroner.sessions("").iter().all(|session| session["machine"].is_null()));
    };
    delete(&coroner);
    coroner.send(&[process("goes-on", "Laptop").calls(0.0, 1)]);
    delete(&serve_for_good(coroner.stop(Signal::SIGTERM)));
}

#[test]
fn a_released_write_ahead_log_is_flushed_whole_and_only_once() {
    let mut folder = folder_of_schema(2);
    // The second time is as after a crash between the commit and the emptying of the file.
    for name in ["inbox-1", "inbox-2"] {
        std::fs::copy(
            fixture("databases/schema-2.inbox"),
            folder.path().join("data").join(name),
        )
        .unwrap();
        let coroner = serve_for_good(folder);
        let session = coroner.detail(&coroner.sessions("service=unfiled")[0]);
        assert_eq!(
            json!(
                [
                    "instance_id",
                    "version",
                    "client",
                    "pid",
                    "host_pid",
                    "os",
                    "calls",
                    "reason"
                ]
                .map(|field| &session[field])
            ),
            json!(["in-the-inbox", "2.0.0", "atlas", 4242, 100, "linux", 2, "crash"])
        );
        let second = ["tool", "duration_ms", "reply_bytes", "error"].map(|field| &session["timeline"][1][field]);
        assert_eq!(json!(second), json!(["search", 250.0, 900, "No such note"]));
        assert_eq!(session["timeline"].as_array().unwrap().len(), 3);
        assert_eq!(coroner.get("status?service=unfiled")["not_mcp"], 1);
        folder = coroner.stop(Signal::SIGTERM);
        assert!(!folder.path().join("data").join(name).exists());
    }
}

#[test]
fn a_database_of_each_released_schema_opens_whole() {
    [1, 2, 4, 5, 6, 7]
        .into_iter()
        .for_each(|version| assert_whole(&serve_for_good(folder_of_schema(version))));
    let problems = serve_for_good(folder_of_schema(5)).items("problems?state=resolved");
    assert_eq!(
        [&problems[0]["resolved_in"], &problems[0]["note"]],
        ["2.0.0", "Pinned the runtime"]
    );
}

#[test]
fn a_clickhouse_database_of_each_released_schema_opens_whole() {
    let clickhouse = ClickHouse::any();
    clickhouse.create_database();
    let migration = include_str!("../../migrations/clickhouse/0001_initial.sql");
    let migration = migration.replace("{cluster}", "").replace("{replicated}", "");
    migration
        .split_terminator(";\n")
        .for_each(|statement| _ = clickhouse.run(statement));
    for file in std::fs::read_dir(fixture("databases/clickhouse-1")).unwrap() {
        let path = file.unwrap().path();
        let rows = zstd::decode_all(std::fs::File::open(&path).unwrap()).unwrap();
        clickhouse.insert(path.file_prefix().unwrap().to_str().unwrap(), &rows);
    }
    let coroner = clickhouse.collector(&[]);
    assert_eq!(coroner.items("problems?state=resolved")[0]["resolved_in"], "2.0.0");
    assert_whole(&coroner);
}

fn assert_whole(coroner: &Coroner) {
    assert_eq!(coroner.items("messages").pop().unwrap()["deliveries"][0]["attempts"], 1);
    let summary = coroner.get("summary");
    assert_eq!(
        json!([
            summary["sessions"],
            summary["calls"],
            summary["errors"],
            summary["reasons"]
        ]),
        json!([19, 79, 32, {"startup_failed": 1, "startup_timeout": 1, "clean_shutdown": 1, "unknown": 16}])
    );

    // Ids and hashes must come out as they did then, or a retry would count twice.
    let retry = std::fs::read(fixture("captures/ts-manual-json/01.traces.json")).unwrap();
    assert_eq!(coroner.post("/v1/traces", &[JSON], retry).status, 200);
    assert_eq!(coroner.get("summary"), summary);
}
