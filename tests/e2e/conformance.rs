//! What every store must answer. Each test sees only the interfaces in `model`, and runs on both stores.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use coroner_collector::{Collector, HistorySettings, Settings};
use coroner_duckdb::DuckDb;
use coroner_lifecycle::{Id, Reason, SignedDuration, Text, Time};
use coroner_model::outbox::{Delivery, Message, Progress, Step};
use coroner_model::store::{Column, Decision, Entries, Export, ExportFormat, Reader, State, View};
use coroner_model::{Backend, Cursor, DeleteRequest, Filter, SessionSearch, Term, Timestamp};

use crate::support::{ClickHouse, eventually};

macro_rules! on_each_store {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn duckdb() {
                super::run(None, super::$test);
            }

            #[test]
            fn clickhouse() {
                super::run(Some(super::ClickHouse::any()), super::$test);
            }
        }
    )+};
}

on_each_store!(
    sessions_and_their_calls_are_counted_listed_and_searched,
    a_call_counts_once_under_what_is_now_known_of_its_session,
    names_stay_text_in_queries_and_exports,
    the_outbox_keeps_steps_and_messages_together_and_in_order,
    a_deletion_takes_what_it_names_and_nothing_else,
);

fn run(clickhouse: Option<ClickHouse>, test: fn(&dyn Backend)) {
    let folder = tempfile::tempdir().unwrap();
    let history = |server: &ClickHouse| {
        let settings = coroner_clickhouse::Settings {
            url: server.url.clone(),
            database: server.database.clone(),
            ..Default::default()
        };
        HistorySettings {
            store: Arc::new(coroner_clickhouse::ClickHouse::new(settings).unwrap()),
            window: Duration::from_secs(3600),
            lease: Duration::from_secs(10),
        }
    };
    let settings = Settings {
        history: clickhouse.as_ref().map(history),
        ..Settings::default()
    };
    let store = Arc::new(DuckDb::open(folder.path(), Default::default()).unwrap());
    let collector = Collector::open(store, settings).unwrap();
    test(&collector);
    collector.close().unwrap();
}

/// 2026-03-01T00:00:00Z, and so many minutes.
fn at(minutes: i64) -> Time {
    Time(1_772_323_200_000_000) + SignedDuration::minutes(minutes)
}

/// Each call is a session, a tool, its minute, its milliseconds, whether it went well, and a host.
fn import(backend: &dyn Backend, service: &str, calls: &[(&str, &str, i64, u64, bool, &str)]) -> Id {
    let mut table = csv::Writer::from_writer(Vec::new());
    let header = [
        "session_id",
        "tool",
        "timestamp",
        "duration_ms",
        "success",
        "client",
        "response_bytes",
    ];
    table.write_record(header).unwrap();
    for (session, tool, minute, millis, is_ok, client) in calls {
        let time = Timestamp(at(*minute)).to_string();
        table
            .serialize((session, tool, time, millis, is_ok, client, millis * 100))
            .unwrap();
    }
    let table = table.into_inner().unwrap();
    let imported = backend.import(&mut &table[..], &[("service".into(), service.into())]);
    imported.unwrap().id.unwrap()
}

fn settled(backend: &dyn Backend) -> Box<dyn Reader> {
    eventually("the verdicts", || {
        Some(backend.snapshot().unwrap()).filter(|data| data.health.pending == 0)
    })
    .reader
}

fn found(reader: &dyn Reader, filter: &Filter, search: SessionSearch) -> Vec<Text> {
    let search = SessionSearch { limit: 9, ..search };
    let items = reader.sessions(filter, &search).unwrap();
    let counted = reader.count_sessions(filter, &search, &[]).unwrap();
    assert_eq!(
        counted.iter().map(|group| group.sessions).sum::<u64>(),
        items.len() as u64
    );
    items.into_iter().filter_map(|item| item.session_id).collect()
}

/// Each tool's host, calls and errors.
fn tools(reader: &dyn Reader, filter: &Filter) -> Vec<String> {
    let described = reader.calls_by_tool(filter).unwrap().into_iter().map(|tool| {
        let client = tool.client.unwrap_or("-".into());
        format!("{} {client} {} {}", tool.tool.unwrap(), tool.calls, tool.errors)
    });
    described.collect()
}

fn export(backend: &dyn Backend, view: View) -> String {
    let export = Export {
        view,
        filter: Filter::default(),
        day: Timestamp(at(0)).utc().date_naive(),
        format: ExportFormat::Csv,
    };
    let mut text = String::new();
    backend.export(&export).unwrap().read_to_string(&mut text).unwrap();
    text
}

fn sessions_and_their_calls_are_counted_listed_and_searched(backend: &dyn Backend) {
    let all = Filter::default();
    let any = SessionSearch::default;
    let empty = settled(backend);
    assert!(
        empty
            .count_sessions(&all, &any(), &[Column::TotalCalls])
            .unwrap()
            .is_empty()
    );
    assert_eq!(empty.count_machines(&all).unwrap(), [0; 3]);
    assert!(empty.calls_by_position(&all, 9).unwrap().is_empty());
    let calls = [
        ("early", "search", 10, 10, true, "atlas"),
        ("early", "search", 25, 20, false, "atlas"),
        ("late", "search", 110, 30, true, ""),
        ("late", "search", 125, 40, true, ""),
        ("late", "write", 140, 1000, true, ""),
    ];
    import(backend, "notes", &calls);
    let reader = &*settled(backend);

    let columns = [
        Column::Client,
        Column::Reason,
        Column::TotalCalls,
        Column::Errors,
        Column::Span,
    ];
    let mut groups = reader.count_sessions(&all, &any(), &columns).unwrap();
    groups.sort_by_key(|group| group.total_calls);
    let figures = groups.iter().map(|group| {
        (
            group.client.as_deref(),
            group.total_calls,
            group.errors,
            group.span.0 / 60_000_000,
        )
    });
    assert_eq!(Vec::from_iter(figures), [(Some("atlas"), 2, 1, 15), (None, 3, 0, 30)]);
    assert!(groups.iter().all(|group| group.reason == Some(Reason::Unknown)));

    assert_eq!(found(reader, &all, any()), ["late", "early"]);
    assert_eq!(found(reader, &all.under(&None), any()), ["late"]);
    assert_eq!(found(reader, &all.during(None, Some(at(120))), any()), ["early"]);
    assert_eq!(
        found(
            reader,
            &all,
            SessionSearch {
                tool: Some("write".into()),
                ..any()
            }
        ),
        ["late"]
    );
    assert_eq!(
        found(
            reader,
            &all,
            SessionSearch {
                tool_failed: true,
                ..any()
            }
        ),
        ["early"]
    );
    let term = Some(Term::Name("ear".into(), Vec::new()));
    assert_eq!(found(reader, &all, SessionSearch { term, ..any() }), ["early"]);
    let late = reader
        .sessions(&all, &SessionSearch { limit: 1, ..any() })
        .unwrap()
        .remove(0);
    let cursor = Some(Cursor(late.started_at.0, late.id));
    assert_eq!(found(reader, &all, SessionSearch { cursor, ..any() }), ["early"]);

    assert_eq!(tools(reader, &all), ["search atlas 2 1", "search - 2 0", "write - 1 0"]);
    // One whole hour, and a part of the hour on each side.
    assert_eq!(
        tools(reader, &all.during(Some(at(20)), Some(at(130)))),
        ["search atlas 1 1", "search - 2 0"]
    );
    for (exact, tolerance) in [(true, 1e-9), (false, 0.033)] {
        let search = reader
            .percentiles(&all, false, exact)
            .unwrap()
            .into_values()
            .next()
            .unwrap();
        let (times, sizes) = (search.duration_ms.unwrap(), search.reply_bytes.unwrap());
        for (measured, expected) in [(times.p50, 20.0), (times.p95, 40.0), (sizes.p99, 4000.0)] {
            assert!((measured / expected - 1.0).abs() < tolerance, "{measured}");
        }
    }
    let mut last = reader.calls_by_position(&all, 9).unwrap();
    last.retain(|calls| calls.before_ending > 0);
    last.sort_by_key(|calls| calls.position);
    assert_eq!(
        Vec::from_iter(last.iter().map(|calls| (calls.position, calls.calls))),
        [(2, 2), (3, 1)]
    );

    assert_eq!(
        reader.call_times(&[late.id], at(0), 2).unwrap(),
        [(late.id, at(125)), (late.id, at(140))]
    );
    let parts = reader.entries(Entries::OfSession(&late)).unwrap();
    assert_eq!(reader.facts(&parts).unwrap()[0].call_count(), 3);
    let (ends, total) = reader.timeline(&late, &parts, (1, 1), &[]).unwrap();
    assert_eq!(
        (Vec::from_iter(ends.iter().map(|entry| entry.offset_ms)), total),
        (vec![0.0, 1_800_000.0], 3)
    );
}

fn a_call_counts_once_under_what_is_now_known_of_its_session(backend: &dyn Backend) {
    let all = Filter::default();
    import(backend, "notes", &[("chat", "search", 70, 5, true, "")]);
    assert_eq!(tools(&*settled(backend), &all), ["search - 1 0"]);
    let more = [
        ("chat", "search", 70, 5, true, ""),
        ("chat", "write", 50, 5, false, "atlas"),
    ];
    import(backend, "notes", &more);
    let reader = &*settled(backend);
    assert_eq!(tools(reader, &all), ["search atlas 1 0", "write atlas 1 1"]);
    assert_eq!(found(reader, &all, SessionSearch::default()), ["chat"]);
    assert_eq!(reader.export_days(View::Calls, &all).unwrap()[0].1, 2);
}

fn names_stay_text_in_queries_and_exports(backend: &dyn Backend) {
    let name = r#"=x'); DROP TABLE verdicts; -- \ ? {a:b} é"#;
    import(backend, name, &[(name, name, 1, 5, true, name)]);
    import(backend, "other", &[("other", "other", 1, 5, true, "other")]);
    let reader = &*settled(backend);
    let filter = Filter::of_service(name).under(&Some(name.into()));
    let search = SessionSearch {
        tool: Some(name.into()),
        last_tool: Some(name.into()),
        term: Some(Term::Name(name[..9].into(), Vec::new())),
        ..SessionSearch::default()
    };
    assert_eq!(found(reader, &filter, search), [name]);
    assert_eq!(tools(reader, &filter), [format!("{name} {name} 1 0")]);
    let calls = export(backend, View::Calls);
    assert!(
        calls.contains(&format!(
            r#","'{name}",,"'{name}","2026-03-01T00:01:00.000000Z","'{name}","#
        )),
        "{calls}"
    );
    assert_eq!(
        export(backend, View::Findings).replace('"', ""),
        "session,service,version,client,started_at,finding\n"
    );
}

fn the_outbox_keeps_steps_and_messages_together_and_in_order(backend: &dyn Backend) {
    let outbox = backend.outbox();
    let post = |name, step, kind: &str| {
        let message = Message {
            kind: kind.into(),
            markdown: kind.into(),
            ..Message::default()
        };
        outbox
            .post(name, step, Some((&message, &["mail".into()])), at(5))
            .unwrap();
    };
    let due = |minute| Vec::from_iter(outbox.due(at(minute)).unwrap().iter().map(|due| due.message - at(5).0));
    let progress = Progress {
        ran_for: at(5),
        covered_until: at(4),
    };
    assert_eq!(outbox.schedule_progress("daily").unwrap(), None);
    post("daily", Step::Ran(progress), "report");
    post(
        "deaths",
        Step::Raised {
            key: "k",
            subject: "Up",
        },
        "alert",
    );
    assert_eq!(outbox.schedule_progress("daily").unwrap(), Some(progress));
    assert_eq!(
        Vec::from_iter(outbox.raised("deaths").unwrap()),
        [("k".into(), "Up".into())]
    );
    assert!(outbox.raised("daily").unwrap().is_empty());
    post("deaths", Step::Cleared { key: "k" }, "all_clear");
    assert!(outbox.raised("deaths").unwrap().is_empty());
    assert_eq!((due(4), due(5)), (vec![], vec![0, 1]));

    let alert = outbox.due(at(5)).unwrap().remove(1);
    let failed = Delivery {
        attempts: 1,
        next_attempt_at: Some(Timestamp(at(9))),
        settled: vec!["a@example.org".into()],
        ..alert
    };
    outbox.record(&failed).unwrap();
    assert_eq!((due(5), due(9)), (vec![0], vec![0, 1]));
    assert_eq!(outbox.due(at(9)).unwrap()[1].settled, failed.settled);
    outbox
        .record(&Delivery {
            next_attempt_at: None,
            ..failed
        })
        .unwrap();
    assert_eq!(due(5), [0, 2]);

    let reader = settled(backend);
    let listed = reader
        .messages()
        .unwrap()
        .into_iter()
        .map(|posted| (posted.kind, posted.deliveries[0].attempts));
    assert_eq!(
        Vec::from_iter(listed),
        [("all_clear".into(), 0), ("alert".into(), 1), ("report".into(), 0)]
    );
    let alert = reader.message(at(5).0 + 1).unwrap().unwrap();
    assert_eq!([alert.name, alert.markdown], ["deaths", "alert"]);
}

fn a_deletion_takes_what_it_names_and_nothing_else(backend: &dyn Backend) {
    let all = Filter::default();
    import(backend, "kept", &[("a", "search", 1, 5, true, "")]);
    let second = import(
        backend,
        "kept",
        &[("a", "write", 2, 5, true, ""), ("b", "write", 3, 5, true, "")],
    );
    import(backend, "gone", &[("c", "read", 4, 5, true, "")]);
    for (minute, service) in [(2, "kept"), (1, "gone"), (0, "kept")] {
        let decision = Decision {
            problem: Id(7),
            service: service.into(),
            made_at: Timestamp(at(minute)),
            state: Some(State::Ignored),
            version: None,
            note: Some(minute.to_string().into()),
        };
        backend.decide(&decision).unwrap();
    }
    assert_eq!(settled(backend).decisions().unwrap().len(), 3);
    let erased = [DeleteRequest::Import(second), DeleteRequest::Service("gone".into())].map(|request| {
        let erased = backend.delete(&request).unwrap();
        settled(backend);
        (erased.records, erased.sessions)
    });
    assert_eq!(erased, [(2, 2), (1, 1)]);
    let reader = &*settled(backend);
    assert_eq!(tools(reader, &all), ["search - 1 0"]);
    let one_call = SessionSearch {
        calls: Some(1),
        ..SessionSearch::default()
    };
    assert_eq!(
        [
            found(reader, &all, one_call),
            found(reader, &all, SessionSearch::default())
        ],
        [["a"], ["a"]]
    );
    let notes = reader
        .decisions()
        .unwrap()
        .into_iter()
        .filter_map(|decision| decision.note);
    assert_eq!(Vec::from_iter(notes), ["0", "2"]);
}
