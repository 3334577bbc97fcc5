//! A collector turns its witnesses down.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

fn with_share(share: &str) -> Coroner {
    Coroner::start_with_env(&[("CORONER_WITNESSES__SHARES__NOTES", share)])
}

#[test]
fn a_machine_that_is_left_out_asks_once_and_then_runs_no_witness() {
    let coroner = with_share("0.0");
    Host::run(&mut coroner.scenario("stop leave typescript"));
    let state = coroner.folder.path().join("state");
    eventually("the answer", || {
        (holds(&state, "reports nothing for a day") && !holds(&state, "\"format\"")).then_some(())
    });
    assert_eq!(
        json!([coroner.get("status")["calls"], coroner.get("status")["sampled"]]),
        json!([0, {"notes": 0.0}])
    );
    for path in ["/", "/api/v1/report?format=md"] {
        assert!(
            coroner.fetch(path).text().contains("of the machines of notes"),
            "{path}"
        );
    }

    let gate = coroner.cli("check").args(["--max-death-rate", "2%"]).output().unwrap();
    assert!(String::from_utf8_lossy(&gate.stdout).contains("of the machines of notes"));

    // This collector wants every machine, and is not asked before the day is over.
    let coroner = Coroner::start_in(coroner.stop(Signal::SIGTERM), &[]);
    Host::run(&mut coroner.scenario("call_often leave 1"));
    let service = std::fs::read_dir(state.join("coroner-witness"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let note = std::fs::File::open(service.path().join("not-sampled.txt")).unwrap();
    note.set_modified(std::time::UNIX_EPOCH).unwrap();
    Host::run(&mut coroner.scenario("call_often leave 2"));
    assert_eq!(
        json!([coroner.ended(1)[0]["calls"], coroner.get("status")["sessions"]]),
        json!([2, 1])
    );
}

#[test]
fn machines_that_are_named_apart_are_ranked_apart() {
    let coroner = with_share("0.5");
    let is_left_out = |index: usize| {
        let name = format!("container-{index}");
        let state = coroner.folder.path().join(&name);
        let mut scenario = coroner.scenario("call_often leave 1");
        scenario.env("OTEL_RESOURCE_ATTRIBUTES", format!("host.id={name}"));
        Host::run(scenario.env("XDG_STATE_HOME", &state));
        eventually("the answer", || {
            let is_stored = !coroner.sessions(&format!("q={name}")).is_empty();
            (is_stored || holds(&state, "reports nothing for a day")).then_some(!is_stored)
        })
    };
    let first = is_left_out(0);
    assert!((1..10).any(|index| is_left_out(index) != first));
}

#[test]
fn only_a_first_upload_from_outside_the_share_is_dropped() {
    let coroner = with_share("0.25");
    for (name, service, rank) in [
        ("in", "notes", "0.2499"),
        ("out", "notes", "0.25"),
        ("running", "notes", ""),
        ("other", "files", "0.9"),
    ] {
        let body = process(name, name)
            .with("service.name", service)
            .calls(0.0, 1)
            .traces()
            .to_string();
        assert_eq!(
            coroner.post("/v1/traces", &[JSON, ("coroner-rank", rank)], body).status,
            200
        );
    }
    let mut stored: Vec<_> = coroner
        .sessions("")
        .iter()
        .map(|session| session["instance_id"].to_string())
        .collect();
    stored.sort();
    assert_eq!(stored.concat(), r#""in""other""running""#);
}

#[test]
fn a_run_of_heartbeats_with_no_news_keeps_a_session_alive_and_is_stored_as_one() {
    let coroner = Coroner::start();
    let slow = json!({"coroner.observer": "witness", "coroner.heartbeat.interval_ms": 360_000});
    let idle = |name: &str, until: f64| {
        let started = process(name, name)
            .with("network.transport", "pipe")
            .event("coroner.start", 0.0, slow.clone());
        let beats = (0..200).map(|beat| present() - until - 360.0 * f64::from(beat));
        beats.fold(started, |idle, at| {
            idle.event("coroner.heartbeat", at, json!({"coroner.unchanged": true}))
        })
    };
    coroner.send(&[idle("alive", 600.0), idle("vanished", 1200.0)]);
    let before = coroner.sessions("");
    assert_eq!(
        json!([
            coroner.sessions("state=open")[0]["instance_id"],
            coroner.sessions("state=ended").len()
        ]),
        json!(["alive", 1])
    );
    let preview = coroner.request_deletion("service=notes&preview=true");
    assert_eq!(preview.json()["records"], 4);
    let rebuilt = Coroner::start_in(coroner.stop(Signal::SIGTERM), &["--silence", "31m"]);
    assert_eq!(rebuilt.sessions(""), before);
}
