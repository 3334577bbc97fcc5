//! The collector over a real store, under a clock that the tests move.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use coroner_collector::{Collector, Settings};
use coroner_duckdb::DuckDb;
use coroner_lifecycle::{Reason, SignedDuration, Time};
use coroner_model::analysis::{SessionDetail, Snapshot};
use coroner_model::store::{Files, Records, Store, Verdicts};
use coroner_model::{Backend, Clock, DeleteRequest, Filter, SessionSearch, Timestamp};

const SILENCE: SignedDuration = SignedDuration::minutes(30);

fn store(folder: &Path) -> Arc<DuckDb> {
    Arc::new(DuckDb::open(folder, Default::default()).unwrap())
}

fn open(store: Arc<dyn Store>, clock: &Clock, silence: SignedDuration) -> Collector {
    Collector::open(
        store,
        Settings {
            clock: clock.clone(),
            silence: Some(silence),
            ..Settings::default()
        },
    )
    .unwrap()
}

/// Each row is a session, a tool, a time, a duration in milliseconds and a reply's size.
fn import(collector: &Collector, service: &str, rows: impl Iterator<Item = String>) {
    let table = format!(
        "session_id,tool,timestamp,duration_ms,response_bytes\n{}",
        rows.collect::<Vec<_>>().join("\n")
    );
    collector
        .import(&mut table.as_bytes(), &[("service".into(), service.into())])
        .unwrap();
}

fn call(collector: &Collector, service: &str, at: Time) {
    import(
        collector,
        service,
        [format!("a,search,{},5,100", Timestamp(at))].into_iter(),
    );
}

fn settled(collector: &Collector) -> Snapshot {
    let mut snapshots = std::iter::repeat_with(|| collector.snapshot().unwrap());
    snapshots.find(|data| data.health.pending == 0).unwrap()
}

fn session(data: &Snapshot, service: &str) -> Option<SessionDetail> {
    let page = data
        .sessions(
            &Filter::of_service(service),
            &SessionSearch {
                limit: 1,
                ..SessionSearch::default()
            },
        )
        .unwrap();
    data.session(page.items.first()?.id).unwrap()
}

fn reason(data: &Snapshot) -> Option<Reason> {
    session(data, "notes").unwrap().item.reason
}

#[test]
fn time_while_the_collector_was_down_is_not_silence() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let store = store(folder.path());
    let collector = open(store.clone(), &clock, SILENCE);
    call(&collector, "notes", clock.now());
    collector.close().unwrap();
    clock.advance(SILENCE * 2);
    let collector = open(store, &clock, SILENCE);
    assert_eq!(reason(&settled(&collector)), None);

    // Sooner than the judge would take for a sleep of this machine.
    let mut minutes = 0.0;
    while reason(&settled(&collector)).is_none() {
        clock.advance(SignedDuration::secs(30));
        minutes += 0.5;
        call(&collector, "other", clock.now());
        assert!(minutes < 31.0);
    }
    assert!(minutes >= 29.0);
    assert!(
        session(&settled(&collector), "notes")
            .unwrap()
            .evidence
            .join(" ")
            .contains("The collector was down")
    );
    collector.close().unwrap();
}

#[test]
fn readers_get_the_old_verdicts_until_the_new_ones_are_whole_and_a_deletion_reaches_both() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let store = store(folder.path());
    let collector = open(store.clone(), &clock, SILENCE);
    call(&collector, "notes", clock.now() - SILENCE * 2);
    assert_eq!(reason(&settled(&collector)), Some(Reason::Unknown));
    collector.close().unwrap();

    let shown = || store.read().unwrap().progress().unwrap().silence;
    store.choose_verdicts(SILENCE * 9, true).unwrap();
    assert_eq!(
        [shown(), store.stored_silence().unwrap().unwrap()],
        [SILENCE, SILENCE * 9]
    );
    let before = store.read().unwrap();
    let collector = open(store.clone(), &clock, SILENCE * 9);
    assert_eq!((reason(&settled(&collector)), shown()), (None, SILENCE * 9));
    assert_eq!(before.progress().unwrap().silence, SILENCE);
    drop(before);
    collector.close().unwrap();

    let collector = open(store.clone(), &clock, SILENCE);
    assert_eq!(
        collector
            .delete(&DeleteRequest::Service("notes".into()))
            .unwrap()
            .records,
        1
    );
    assert!(session(&collector.snapshot().unwrap(), "notes").is_none());
    collector.close().unwrap();
    let file = std::fs::read(store.folder().join("coroner.duckdb")).unwrap();
    assert!(!file.windows(5).any(|bytes| bytes == b"notes"));
}

#[test]
fn the_two_parts_of_a_page_see_the_same_sessions_though_more_have_been_judged() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let store = store(folder.path());
    let collector = open(store.clone(), &clock, SILENCE);
    let sessions = |data: &Snapshot| Ok(data.summary(&Filter::default())?.sessions);
    call(&collector, "notes", clock.now());
    let earlier = settled(&collector);
    call(&collector, "other", clock.now());
    drop(settled(&collector));
    assert_eq!(earlier.both(sessions, || sessions(&earlier)).unwrap(), (1, 1));
    drop(earlier);
    collector.close().unwrap();

    let fork = store.read().unwrap().fork().unwrap();
    let groups = fork.count_sessions(&Filter::default(), &SessionSearch::default(), &[]);
    assert_eq!(groups.unwrap()[0].sessions, 2);
}

#[test]
fn a_reader_that_goes_on_to_write_and_a_checkpoint_do_not_wait_for_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    store.choose_verdicts(SILENCE, true).unwrap();
    let reader = store.read().unwrap();
    let own = Arc::clone(&store);
    let checkpoint = std::thread::spawn(move || own.vacuum_step());
    let (done, outcome) = std::sync::mpsc::sync_channel(1);
    std::thread::spawn(move || {
        while !checkpoint.is_finished() {
            assert!(reader.fork().is_some());
            store.add_machine_aliases(&[Default::default()]).unwrap();
        }
        done.send(checkpoint.join().unwrap())
    });
    outcome.recv_timeout(Duration::from_secs(120)).unwrap().unwrap();
}

#[test]
fn percentiles_from_the_rollups_are_close_to_the_exact_ones() {
    let folder = tempfile::tempdir().unwrap();
    let store = store(folder.path());
    // Closing rolls the first part up, and the second is added to that as it is read.
    for session in ["first", "second"] {
        let collector = open(store.clone(), &Clock::default(), SILENCE);
        let row = |index: usize| {
            let tool = ["search", "read"][index % 2];
            let millis = 1 + index * index % 9973;
            let size = if tool == "read" {
                (millis * 37).to_string()
            } else {
                String::new()
            };
            let time = format!("2026-03-0{}T10:{:02}:{:02}Z", 1 + index % 3, index / 60, index % 60);
            format!("{session},{tool},{time},{},{size}", millis * session.len())
        };
        import(&collector, "notes", (0..600).map(row));
        let [exact, rolled_up] = [true, false].map(|exact| {
            let tools = settled(&collector)
                .reader
                .percentiles(&Filter::default(), true, exact)
                .unwrap()
                .into_values();
            let measured = tools.flat_map(|tool| [tool.duration_ms, tool.reply_bytes]).flatten();
            measured
                .flat_map(|three| [three.p50, three.p95, three.p99])
                .collect::<Vec<_>>()
        });
        assert_eq!([exact.len(), rolled_up.len()], [9, 9]);
        assert!(
            exact.iter().zip(&rolled_up).all(|(a, b)| (a / b - 1.0).abs() < 0.033),
            "{exact:?} {rolled_up:?}"
        );
        collector.close().unwrap();
    }
}
