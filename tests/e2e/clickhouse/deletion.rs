//! Deletion and retention.

use serde_json::json;

use super::*;
use crate::store::folder_of_schema;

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
fn a_kill_and_a_hand_over_in_the_middle_of_a_deletion_leave_no_verdict_behind() {
    let clickhouse = ClickHouse::any();
    let [asked, holder] = [(); 2].map(|()| clickhouse.collector(&[]));
    holder.send(&["first", "second"].map(|name| process(name, name).calls(0.0, 2)));
    holder.get("status");
    holder.stop(Signal::SIGKILL);
    // A deletion has got this far, and then a collector with an old copy of the stream hands it over.
    let stream = "FROM verdicts WHERE instance_id = 'first'";
    for sql in [
        format!("INSERT INTO unjudged (service, stream, is_cut) SELECT service, stream, true {stream}"),
        format!("DELETE FROM observations WHERE stream IN (SELECT stream {stream})"),
        format!("INSERT INTO unjudged (service, stream) SELECT service, stream {stream}"),
    ] {
        clickhouse.run(&sql);
    }
    assert_eq!(asked.request_deletion("machine=first").status, 404);
    assert_eq!(asked.get("status")["sessions"], 1);
}

#[test]
fn an_undone_import_does_not_come_back_from_the_collector_that_now_judges_its_service() {
    let clickhouse = ClickHouse::any();
    let importer = clickhouse.collector(&[]);
    let table = "session_id,tool,timestamp,duration_ms\nchat,write,2026-03-01T10:00:00Z,5\n";
    let imported = agent().post(format!("{}/api/v1/import?service=notes", importer.ui));
    let import = Reply::of(imported.send(table)).json()["id"].take();
    importer.get("status");
    let folder = importer.stop(Signal::SIGTERM);
    // With another silence, it fetches all of the service back.
    let holder = clickhouse.collector(&[("CORONER_SERVER__SILENCE", "2h")]);
    holder.send(&[process("a", "m").calls(0.0, 2)]);
    assert_eq!(holder.get("summary")["calls"], 3);
    assert_eq!(in_folder(&holder, "origins"), Some(2));

    let importer = clickhouse.collector_in(folder, &[]);
    succeeds(
        importer
            .cli("delete")
            .args(["--import", import.as_str().unwrap(), "--yes"]),
    );
    let owed = "SELECT count() FROM unjudged FINAL WHERE NOT is_done";
    eventually("the holder", || (clickhouse.rows(owed) == json!([[0]])).then_some(()));
    assert_eq!(holder.get("summary")["calls"], 2);
    assert_eq!(holder.sessions("").len(), 1);
}

#[test]
fn a_deletion_that_a_stopped_collector_owes_spares_what_it_is_sent_later() {
    let mut clickhouse = ClickHouse::own();
    let [asked, holder] = [(); 2].map(|()| clickhouse.collector(&[]));
    holder.send(&[process("earlier", "m").calls(0.0, 2)]);
    holder.get("status");
    let folder = holder.stop(Signal::SIGTERM);
    succeeds(asked.cli("delete").args(["--service", "notes", "--yes"]));
    clickhouse.kill();
    let holder = clickhouse.collector_in(folder, &[]);
    holder.send(&[process("later", "m").calls(9000.0, 2)]);
    clickhouse.start();
    eventually("ClickHouse", || {
        (holder.fetch("/api/v1/status").status == 200).then_some(())
    });
    let sessions = holder.sessions("");
    assert_eq!(
        Vec::from_iter(sessions.iter().map(|own| &own["instance_id"])),
        ["later"]
    );
    assert!(!holds(&holder.data(), "earlier"));
}

#[test]
fn a_deleted_machine_takes_its_earlier_hash_along_and_a_mistyped_one_takes_nothing() {
    let clickhouse = ClickHouse::any();
    let folder = folder_of_schema(2);
    let damaged = folder.path().join("data/inbox-1.damaged");
    std::fs::write(&damaged, "part of a frame").unwrap();
    let collector = clickhouse.collector_in(folder, &[("CORONER_RETENTION__KEEP", "100y")]);
    let sessions = collector.sessions("");
    let machine = sessions.iter().find_map(|session| session["machine"].as_str()).unwrap();
    let aliases = || {
        let shared = clickhouse.rows("SELECT count() FROM state WHERE kind = 'MachineAlias' AND value != ''");
        [shared[0][0].as_u64(), in_folder(&collector, "machine_aliases")].map(Option::unwrap)
    };
    let before = aliases();
    assert_eq!(collector.request_deletion("machine=nobody").status, 404);
    assert!(damaged.exists() && aliases() == before);

    succeeds(collector.cli("delete").args(["--machine", machine, "--yes"]));
    assert!(!damaged.exists());
    assert_eq!(aliases(), before.map(|count| count - 1));
}
