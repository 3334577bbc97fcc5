//! Retention, the cap, deletion, backups and metrics.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::support::*;

pub fn bytes_under(path: &std::path::Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[test]
fn below_the_floor_of_free_space_senders_wait_and_nothing_is_deleted() {
    let coroner = Coroner::start();
    coroner.send(&[process("a", "m").calls(0.0, 3)]);
    let folder = coroner.stop(nix::sys::signal::Signal::SIGTERM);
    let coroner = Coroner::start_in_with_env(folder, &[("CORONER_RETENTION__MIN_FREE", "1000PB")]);
    assert_eq!(
        coroner
            .post(
                "/v1/traces",
                &[JSON],
                process("b", "m").calls(0.0, 3).traces().to_string()
            )
            .status,
        503
    );
    assert!(coroner.fetch("/").text().contains("The disk is full") && coroner.get("status")["calls"] == 3);
}

/// The schema that holds the verdicts, under the default silence.
pub fn verdict_set() -> String {
    format!("verdicts_{}_1800000000", coroner_lifecycle::RULES_VERSION)
}

#[test]
fn an_old_backup_is_emptied_only_by_a_shorter_setting() {
    let hundred_days = 100 * 86_400_000_000_i64;
    for made_under in ["2y", "90d"] {
        let coroner = Coroner::start_with_env(&[("CORONER_RETENTION__KEEP", made_under)]);
        coroner.send(&[process("a", "m").calls(-200.0 * 86_400.0, 3)]);
        let mut folder = Arc::new(tempfile::TempDir::new().unwrap());
        succeeds(coroner.cli("backup").arg(folder.path().join("data")));
        let age = format!(
            "UPDATE observations SET batch = batch - {hundred_days}; UPDATE origins SET batch = batch - {hundred_days};
             UPDATE retention SET deleted_before = deleted_before - {hundred_days};
             DROP SCHEMA {} CASCADE",
            verdict_set()
        );
        duckdb::Connection::open(folder.path().join("data/coroner.duckdb"))
            .unwrap()
            .execute_batch(&age)
            .unwrap();
        for setting in ["", made_under] {
            let restored = Coroner::start_in_with_env(folder, &[("CORONER_RETENTION__KEEP", setting)]);
            assert_eq!(restored.get("status")["calls"], 3);
            folder = restored.stop(nix::sys::signal::Signal::SIGTERM);
        }
        let shortened = Coroner::start_in_with_env(folder, &[("CORONER_RETENTION__KEEP", "30d")]);
        eventually("the deletion", || shortened.log().contains("records=3").then_some(()));
        assert_eq!(shortened.get("status")["calls"], 0);
    }
}

#[test]
fn retention_counts_from_arrival_and_deletes_whole_sessions() {
    let coroner = Coroner::start_with_env(&[("CORONER_RETENTION__KEEP", "15s")]);
    let long_ago = -400.0 * 86_400.0;
    coroner.send(&[process("old", "m").calls(long_ago, 3)]);
    assert_eq!(coroner.get("status")["calls"], 3);
    eventually("the sweep", || (coroner.get("status")["sessions"] == 0).then_some(()));
    assert_eq!(coroner.items("tools").len(), 0);

    coroner.send(&[process("old", "m").calls(long_ago, 2)]);
    let session = coroner.sessions("").remove(0);
    assert_eq!(
        json!([session["service"], session["instance_id"], session["calls"]]),
        json!(["notes", "old", 2])
    );
}

#[test]
fn the_cap_holds_and_a_flood_costs_only_its_own_service() {
    let coroner = Coroner::start_with_env(&[
        ("CORONER_RETENTION__MAX_SIZE", "32MiB"),
        ("CORONER_PRIVACY__KEEP_ATTRIBUTES", "['a', 'b', 'c', 'd', 'e']"),
    ]);
    let quiet = |index: u32| {
        process(&format!("quiet-{index}"), "q")
            .with("service.name", "quiet")
            .calls(0.0, 3)
    };
    coroner.send(&Vec::from_iter((100..120).map(quiet)));
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut largest = 0;
    for index in 0..70 {
        let mut noise = || (0..200).map(|_| rng.random_range('#'..='Z')).collect::<String>();
        let mut padded = |at| {
            span(
                "tools/call x",
                at,
                json!({"mcp.method.name": "tools/call", "a": noise(), "b": noise(), "c": noise(), "d": noise(), "e": noise()}),
            )
        };
        let body = process(&index.to_string(), &index.to_string())
            .spans((0..1000).map(|at| padded(at.into())))
            .traces()
            .to_string();
        eventually("room", || {
            (coroner.post("/v1/traces", &[JSON], &body).status == 200).then_some(())
        });
        eventually("room", || {
            (coroner
                .post("/v1/traces", &[JSON], quiet(index).traces().to_string())
                .status
                == 200)
                .then_some(())
        });
        largest = largest.max(bytes_under(&coroner.data()));
    }
    coroner.get("status");
    assert_eq!(coroner.get("status?service=quiet")["sessions"], 90);
    assert!(coroner.log().contains("max_size"));
    let sessions = coroner.sessions("service=notes");
    assert!(
        largest <= 32 << 20 && sessions.len() < 50,
        "{largest} bytes, {} sessions",
        sessions.len()
    );
    assert!(sessions.iter().all(|session| session["calls"] == 1000) && coroner.sessions("q=69").len() == 1);
}

#[test]
fn one_services_or_one_machines_data_is_erased_from_the_disk() {
    let coroner = Coroner::start();
    let unnamed = |machine: &str| emitter(json!({"service.name": "notes", "host.name": machine})).calls(0.0, 1);
    let mail = || {
        process("canary-of-mail", "kept")
            .with("service.name", "mail")
            .calls(0.0, 4)
    };
    coroner.send(&[
        process("canary-of-laptop", "Laptop").calls(0.0, 2),
        process("stays", "kept").calls(0.0, 8),
        unnamed("laptop"),
        unnamed("kept"),
        mail(),
    ]);
    assert!(coroner.get("status")["calls"] == 16 && holds(coroner.folder.path(), "canary-of-mail"));
    let preview = coroner.cli("delete").args(["--service", "mail"]).output().unwrap();
    assert!(String::from_utf8_lossy(&preview.stdout).contains("would delete 4 records of 1 session,"));
    assert!(!preview.status.success() && coroner.get("status")["calls"] == 16);
    assert!(fails(coroner.cli("delete").args(["--service", "nothing", "--yes"])).contains("No record"));
    for (flag, name, said, left) in [
        ("--service", "mail", "Deleted 4", 12),
        ("--machine", "laptop", "Deleted 3", 9),
    ] {
        assert!(succeeds(coroner.cli("delete").args([flag, name, "--yes"])).contains(said));
        assert_eq!(coroner.get("status")["calls"], left);
    }
    assert!(!holds(coroner.folder.path(), "canary-of"));
    coroner.send(&[mail()]);
    assert_eq!(coroner.sessions("service=mail")[0]["calls"], 4);
}

#[test]
fn a_backup_made_under_ingest_restores_whole() {
    let coroner = Coroner::start();
    let first = [process("a", "m").calls(0.0, 5).crash(60.0)];
    coroner.send(&first);
    let place = Arc::new(tempfile::TempDir::new().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..30).for_each(|index| {
                coroner.send(&[process(&index.to_string(), "m")
                    .with("service.name", "busy")
                    .calls(0.0, 10)])
            })
        });
        succeeds(coroner.cli("backup").arg(place.path().join("data")));
    });
    let restored = Coroner::start_in(place, &[]);
    restored.send(&first);
    assert_eq!(restored.sessions("service=notes"), coroner.sessions("service=notes"));
    assert!(
        restored
            .sessions("service=busy")
            .iter()
            .all(|session| session["calls"] == 10)
    );
}

#[test]
fn verdicts_made_by_other_rules_are_rebuilt() {
    let coroner = Coroner::start();
    coroner.send(&[process("a", "m").calls(0.0, 5).crash(60.0)]);
    let before = coroner.sessions("");
    let folder = coroner.stop(nix::sys::signal::Signal::SIGTERM);
    let set = verdict_set();
    let older = format!(
        "CREATE SCHEMA older;
         CREATE TABLE older.progress AS SELECT * REPLACE (0::UINTEGER AS rules_version) FROM {set}.progress;
         CREATE TABLE older.verdicts AS SELECT * REPLACE ('killed' AS reason) FROM {set}.verdicts;
         DROP SCHEMA {set} CASCADE"
    );
    duckdb::Connection::open(folder.path().join("data/coroner.duckdb"))
        .unwrap()
        .execute_batch(&older)
        .unwrap();
    assert_eq!(Coroner::start_in(folder, &[]).sessions(""), before);
}

#[test]
fn metrics_give_the_dashboards_counts() {
    let coroner = Coroner::start();
    coroner.send(&[process("a", "m").calls(0.0, 5).crash(60.0)]);
    coroner.get("status");
    let metrics = coroner.fetch("/metrics").text();
    for line in [
        "coroner_calls 5",
        "coroner_writable 1",
        r#"coroner_endings{reason="crash"} 1"#,
        "# EOF",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} is not in {metrics}");
    }
}

#[test]
fn the_sample_configuration_is_valid_with_and_without_its_examples() {
    let folder = tempfile::TempDir::new().unwrap();
    let sample = include_str!("../../deploy/coroner.toml");
    make_certificate(folder.path());
    for name in ["token", "read-token"] {
        std::fs::write(folder.path().join(name), format!("a-{name}-of-some-length")).unwrap();
    }
    let (_, settings) = sample.split_once("\n\n").unwrap();
    let examples = settings
        .replace("\n# ", "\n")
        .replace("/etc/coroner/", "")
        .replace("fullchain", "certificate")
        .replace("privkey", "key");
    for text in [sample, &examples] {
        std::fs::write(folder.path().join("coroner.toml"), text).unwrap();
        let secrets = [
            "CLICKHOUSE_PASSWORD",
            "SMTP_PASSWORD",
            "SLACK_WEBHOOK_URL",
            "WEBHOOK_SECRET",
        ]
        .map(|name| (name, "https://example.org/"));
        succeeds(
            cli("check")
                .current_dir(folder.path())
                .args(["--config", "coroner.toml"])
                .envs(secrets),
        );
    }
}

#[test]
fn a_folder_that_is_held_is_asked_through_its_own_server_and_no_other() {
    let [holder, other] = [(); 2].map(|()| Coroner::start());
    [&holder, &other]
        .iter()
        .for_each(|coroner| coroner.send(&[process("a", "m").calls(0.0, 2)]));
    succeeds(
        other
            .cli("delete")
            .args(["--service", "notes", "--yes", "--data"])
            .arg(holder.folder.path().join("data")),
    );
    assert_eq!(
        [&holder, &other].map(|coroner| coroner.get("status")["calls"].take()),
        [0, 2]
    );
}

#[test]
fn metrics_time_acknowledgements_verdicts_and_queries_and_name_each_worker() {
    let coroner = Coroner::start();
    coroner.send(&[process("a", "m").calls(0.0, 2)]);
    coroner.get("summary");
    let metrics = coroner.fetch("/metrics").text();
    let value = |name: &str| {
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok())
    };
    // The helper sends spans, logs and metrics, and only the first has records.
    assert_eq!(value("coroner_acknowledgement_seconds_count"), Some(3.0));
    assert_eq!(value("coroner_judging_lag_seconds_count"), Some(1.0));
    assert!(value("coroner_query_seconds_count") >= Some(2.0) && value("coroner_query_seconds_sum") > Some(0.0));
    for work in ["writer", "flusher", "judge", "maintenance", "monitor", "notifier"] {
        assert_eq!(
            value(&format!("coroner_panics_total{{work=\"{work}\"}}")),
            Some(0.0),
            "{work}"
        );
    }
}
