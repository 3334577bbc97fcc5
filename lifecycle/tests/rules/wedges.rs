use coroner_lifecycle::fleet::{Onset, find_outages};
use coroner_lifecycle::*;

use crate::story::*;

const FIVE: [&str; 5] = ["search", "write", "search", "write", "search"];

#[test]
fn a_wedge_is_found_while_open_and_names_the_call_that_began_it() {
    let story = session("a")
        .calls(2)
        .at(60.0)
        .fails(&["compact"], "panicked")
        .fails(&FIVE[..2], "Lock poisoned")
        .call("status")
        .fails(&FIVE[2..], "Lock poisoned");
    let finding = Court { now: 100.0, ..court() }.finding(&[story]);
    assert_eq!((finding.code, finding.confidence), (FindingCode::Wedged, Confidence::High));
    assert!(
        finding.evidence.starts_with("It began with a call of compact, 60 s after the start."),
        "{}",
        finding.evidence
    );
}

#[test]
fn a_bare_tool_error_gives_low_confidence() {
    assert_eq!(court().finding(&[session("a").calls(2).fails(&FIVE, "")]).confidence, Confidence::Low);
}

#[test]
fn tools_that_never_worked_give_medium_confidence() {
    let story = session("a").calls(3).fails(&["push", "pull", "push", "pull", "push"], "Permission denied");
    assert_eq!(court().finding(&[story]).confidence, Confidence::Medium);
}

#[test]
fn look_alikes_are_not_wedged() {
    let worked = || session("a").calls(3);
    for (why, story) in [
        ("four failures", worked().fails(&FIVE[..4], "down")),
        ("one tool", worked().fails(&["search"; 9], "no such note")),
        (
            "one tool, after a stray error",
            worked().fails(&["write"], "").call("read").call("list").fails(&["search"; 9], ""),
        ),
        (
            "one tool, after another had that error once",
            worked().fails(&["write"], "no such note").call("read").fails(&["search"; 9], "no such note"),
        ),
        ("from the start", session("a").fails(&FIVE, "no key")),
        ("only status ever worked", session("a").call("status").fails(&FIVE, "no key")),
        ("recovered", worked().fails(&FIVE, "down").call("write")),
        ("different errors", worked().fails(&FIVE[..3], "this").fails(&FIVE[3..], "that")),
        ("the caller's mistakes", worked().fails(&FIVE, "Invalid arguments")),
    ] {
        assert!(has_no_findings(&[story]), "{why}");
    }
}

#[test]
fn one_error_on_five_machines_within_ten_minutes_is_an_outage() {
    let is_wedged = |machines: u64, apart: f64| {
        let onset =
            |machine| Onset { error: fingerprint("down"), at: time(machine as f64 * apart), machine: Id(machine) };
        let mut court = court();
        court.service.outages = find_outages((0..machines).map(onset).collect());
        !court.findings(&[session("a").calls(3).fails(&FIVE, "down")])[0].is_empty()
    };
    assert_eq!([is_wedged(5, 140.0), is_wedged(4, 1.0), is_wedged(9, 160.0)], [false, true, true]);
}
