use coroner_lifecycle::FindingCode::{CallToDeadServer, HostGaveUp, RestartLoop};
use coroner_lifecycle::*;

use crate::story::*;

fn crashed(name: &str, at: f64) -> Story {
    session(name).at(at).witnessed().after(5.0).exit(1, true)
}

#[test]
fn deaths_in_a_row_form_one_chain_that_skips_health_checks() {
    let stories = [crashed("a", 0.0), session("check").at(20.0).handshake(), crashed("b", 60.0)];
    assert_eq!(court().findings(&stories), [vec![RestartLoop], vec![], vec![RestartLoop, HostGaveUp]]);
    let sessions = court().sessions(&stories);
    assert_eq!((sessions[0].1.successor, sessions[2].1.predecessor), (Some(sessions[2].0.id), Some(sessions[0].0.id)));
}

#[test]
fn deaths_far_apart_or_under_different_hosts_are_no_loop() {
    assert_eq!(court().findings(&[crashed("a", 0.0), crashed("b", 2000.0)]), [vec![], vec![HostGaveUp]]);
    let elsewhere = session("b").with(|origin| origin.parent_pid = Some(200)).at(60.0).witnessed().exit(1, true);
    assert_eq!(court().findings(&[crashed("a", 0.0), elsewhere]), [[HostGaveUp], [HostGaveUp]]);
}

#[test]
fn one_process_per_request_is_no_loop() {
    let once = |name: &str, at| session(name).at(at).event(EventName::Start, |_| {}).calls(1);
    assert!(has_no_findings(&[once("a", 0.0).dismissed(), once("b", 5.0).dismissed(), once("c", 9.0).dismissed()]));
    assert!(has_no_findings(&[once("a", 0.0).exit(0, true), once("b", 5.0).exit(0, true)]));
}

#[test]
fn a_host_has_given_up_only_if_it_lived_on_and_has_had_time() {
    let confidence = |now| {
        Court { now, ..court() }.sessions(&[crashed("a", 0.0)])[0].1.findings.first().map(|finding| finding.confidence)
    };
    assert_eq!([10.0, 60.0, 700.0].map(confidence), [None, Some(Confidence::Low), Some(Confidence::Medium)]);
    assert!(has_no_findings(&[session("a").witnessed().exit(1, false)]));
}

#[test]
fn from_plain_spans_a_call_to_another_server_shows_that_the_host_lived_on() {
    let (died, other) = (
        session("a").calls(2).reported(Reason::Crash),
        session("b").with(|origin| origin.service = "mail".into()).at(1.0).calls(1),
    );
    assert_eq!(court().finding(&[died.clone(), other.clone().at(60.0).calls(1)]).code, HostGaveUp);
    assert!(has_no_findings(&[died, other.at(60.0).alive()]));
}

fn client() -> Story {
    session("client")
        .with(|origin| (origin.service, origin.pid, origin.parent_pid) = ("app".into(), Some(100), None))
        .dialect(Dialect::Client)
}

#[test]
fn a_clients_failed_calls_are_put_on_the_server_that_had_ended() {
    let findings = court().findings(&[
        session("a").calls(2),
        client().calls(2).at(40.0).fails(&["search", "search"], "Connection closed"),
    ]);
    assert_eq!(findings, [[CallToDeadServer]]);
}

#[test]
fn the_call_in_flight_at_a_death_is_no_call_to_a_dead_server() {
    let findings =
        court().findings(&[crashed("a", 0.0), client().calls(2).at(4.0).fails(&["search"], "Connection closed")]);
    assert_eq!(findings, [[HostGaveUp]]);
}

#[test]
fn a_bridge_whose_child_never_started_carries_the_finding_and_a_closed_database_does_not() {
    assert_eq!(
        court().finding(&[session("bridge").fails(&["search"], "Bridge not running: files")]).code,
        CallToDeadServer
    );
    assert!(has_no_findings(&[session("a")
        .calls(1)
        .fails(&["search", "search"], "Connection closed by the database")]));
}

#[test]
fn a_database_that_shares_a_services_name_and_a_copy_that_lives_are_no_dead_servers() {
    let postgres = |name| session(name).with(|origin| origin.service = "postgres".into());
    let notes = session("a").at(50.0).fails(&["search", "search"], "Not connected to postgres");
    assert!(has_no_findings(&[postgres("p").witnessed().stop(|_| {}).exit(0, false), notes]));
    let failing = client().calls(2).at(40.0).fails(&["search", "search"], "Connection closed");
    assert!(has_no_findings(&[session("probe").handshake(), session("b").at(1.0).calls(1).at(90.0).calls(1), failing]));
}
