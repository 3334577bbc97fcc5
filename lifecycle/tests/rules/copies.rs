use coroner_lifecycle::FindingCode::{CatalogFlap, DuplicateInstances, RespawnWithoutReap};
use coroner_lifecycle::*;

use crate::story::*;

fn old() -> Story {
    session("old").calls(2)
}

fn new() -> Story {
    session("new").at(100.0).calls(2)
}

#[test]
fn a_copy_left_running_is_accused_and_superseded() {
    let stories = [old().at(400.0).alive(), new()];
    assert_eq!(court().findings(&stories), [vec![RespawnWithoutReap], vec![]]);
    assert_eq!(court().finding(&stories).confidence, Confidence::High);
    assert_eq!(
        court().finding(&stories).evidence,
        "The same host process (pid 100) started another copy, and this one was still alive 300 s later. It took no more calls."
    );
    assert_eq!(court().ending(&stories).reason, Reason::Superseded);
}

#[test]
fn a_copy_that_keeps_serving_is_a_weaker_case_and_not_superseded() {
    let stories = [old().at(400.0).calls(1), new()];
    assert_eq!(court().finding(&stories).confidence, Confidence::Medium);
    assert_eq!(court().ending(&stories).reason, Reason::Unknown);
}

#[test]
fn one_session_id_shows_one_host_without_pids() {
    let tagged = |name| {
        session(name)
            .with(|origin| (origin.machine, origin.parent_pid, origin.session_id) = (None, None, Some("chat".into())))
    };
    assert_eq!(
        court().finding(&[tagged("old").calls(1).at(400.0).alive(), tagged("new").at(100.0).calls(1)]).code,
        RespawnWithoutReap
    );
}

#[test]
fn a_hand_over_of_seconds_and_a_throw_away_copy_are_nothing() {
    assert!(has_no_findings(&[old().at(125.0).calls(1), new()]));
    assert!(has_no_findings(&[old().at(400.0).alive(), session("probe").at(100.0).handshake()]));
}

#[test]
fn copies_on_other_machines_or_of_other_services_are_nothing() {
    assert!(has_no_findings(&[
        old().at(400.0).alive(),
        session("new").with(|origin| origin.machine = Some(Id(2))).at(100.0).calls(1)
    ]));
    assert!(has_no_findings(&[
        old().at(400.0).alive(),
        session("new").with(|origin| origin.service = "mail".into()).at(100.0).calls(1)
    ]));
}

#[test]
fn different_or_unknown_parents_give_information_that_names_what_would_settle_it() {
    for (parent, attribute) in [(Some(200), "coroner.host.pid"), (None, "process.parent_pid")] {
        let stories =
            [old().at(400.0).alive(), session("new").with(|origin| origin.parent_pid = parent).at(100.0).calls(1)];
        assert_eq!(court().findings(&stories), [[DuplicateInstances], [DuplicateInstances]]);
        assert!(court().finding(&stories).evidence.contains(attribute));
    }
}

#[test]
fn a_host_with_a_copy_per_thread_is_not_accused_while_both_serve() {
    let thread = |name| session(name).client("codex-mcp-client");
    let second = thread("new").at(100.0).calls(1);
    assert_eq!(court().finding(&[thread("old").calls(1).at(400.0).calls(1), second.clone()]).code, DuplicateInstances);
    let idle = [thread("old").calls(1).at(400.0).alive(), second];
    assert_eq!(
        (court().finding(&idle).confidence, court().ending(&idle).reason),
        (Confidence::Medium, Reason::Unknown)
    );
}

#[test]
fn a_hand_over_that_the_machine_slept_through_is_no_leak() {
    let slept = old().at(3705.0).event(EventName::Sleep, |sleep| sleep.slept = Some(Lapse::secs(3600))).dismissed();
    assert!(has_no_findings(&[slept, new()]));
}

#[test]
fn a_copy_that_ignores_its_stop_request_is_an_orphan_and_no_fault_of_the_host() {
    let findings = court().findings(&[old().at(99.0).stop(|_| {}).at(400.0).alive(), new()]);
    assert_eq!(findings[0], [DuplicateInstances, FindingCode::OrphanAlive]);
    assert!(has_no_findings(&[old().stop(|_| {}).after(20.0).exit(0, false)]));
}

#[test]
fn calls_that_alternate_between_versions_flap_and_an_upgrade_does_not() {
    let (first, second) =
        (session("old").version("1").calls(1), session("new").version("2").at(100.0).calls(1).at(300.0).calls(1));
    assert_eq!(
        court().findings(&[first.clone().at(200.0).calls(1), second.clone()]),
        [vec![RespawnWithoutReap, CatalogFlap], vec![CatalogFlap]]
    );
    assert_eq!(
        court().findings(&[first.clone().at(200.0).alive(), second.clone()]),
        [vec![RespawnWithoutReap], vec![]]
    );
    assert!(has_no_findings(&[first.at(103.0).calls(1), second]));
}

#[test]
fn one_server_configured_twice_is_no_leak() {
    let stories = [session("a").handshake().at(400.0).alive(), session("b").at(0.5).handshake().at(90.0).calls(2)];
    assert_eq!(court().findings(&stories), [[DuplicateInstances], [DuplicateInstances]]);
    let replaced_at_once = [old().at(400.0).alive(), session("new").at(2.0).calls(1)];
    assert_eq!(court().finding(&replaced_at_once).code, RespawnWithoutReap);
}
