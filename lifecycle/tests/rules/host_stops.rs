use coroner_lifecycle::fleet::{HostProfile, Limit, LimitKind};
use coroner_lifecycle::*;

use crate::story::*;

fn stopped(name: &str, at: f64, idle: f64) -> Story {
    session(name).at(at).witnessed().after(idle).dismissed()
}

fn deaths(court: &Court, stories: &[Story]) -> Vec<bool> {
    court.sessions(stories).iter().map(|(_, verdict)| verdict.ending.as_ref().unwrap().death).collect()
}

fn knowing(kind: LimitKind) -> Court {
    let limit = Limit { kind, value: 300.0, low: 290.0, high: 310.0, sessions: 12, bound: false, examples: Vec::new() };
    court().knowing(HostProfile { limits: vec![limit], ..HostProfile::default() })
}

#[test]
fn a_stop_is_an_idle_timeout_only_at_the_hosts_measured_limit() {
    assert_eq!(knowing(LimitKind::Idle).ending(&[stopped("a", 0.0, 300.0)]).reason, Reason::IdleTimeout);
    assert_eq!(knowing(LimitKind::Idle).ending(&[stopped("a", 0.0, 200.0)]).reason, Reason::HostTerminated);
    assert_eq!(reason(stopped("a", 0.0, 300.0)), Reason::HostTerminated);
    assert_eq!(
        knowing(LimitKind::Idle).ending(&[session("a").witnessed().after(300.0).exit(0, true)]).reason,
        Reason::SelfExit
    );
}

#[test]
fn time_asleep_is_not_idle_time() {
    let story = session("a")
        .witnessed()
        .after(300.0)
        .event(EventName::Sleep, |sleep| sleep.slept = Some(Lapse::secs(280)))
        .dismissed();
    assert_eq!(knowing(LimitKind::Idle).ending(&[story]).reason, Reason::HostTerminated);
}

#[test]
fn a_stop_is_a_death_only_as_part_of_a_pattern() {
    let series = |apart: f64| [0.0, 1.0, 2.0].map(|index| stopped(&format!("{index}"), index * apart, 30.0));
    assert_eq!(deaths(&court(), &series(1700.0)), [true; 3]);
    assert_eq!(deaths(&court(), &series(1900.0)), [false; 3]);
    assert_eq!(deaths(&court(), &series(60.0)[..2]), [false; 2]);
    assert_eq!(deaths(&knowing(LimitKind::Age), &[stopped("a", 0.0, 300.0)]), [true]);
    let early = |cut, next_at| {
        let court = court().knowing(HostProfile { early_excess: Some(cut), ..HostProfile::default() });
        deaths(&court, &[stopped("a", 0.0, 30.0), session("b").at(next_at).calls(9)])[0]
    };
    assert_eq!([early(2, 40.0), early(1, 40.0), early(2, 9000.0)], [true, false, false]);
}

#[test]
fn parallel_copies_and_threads_that_are_closed_one_by_one_are_no_pattern() {
    let parallel = [0.0, 1.0, 2.0].map(|index| stopped(&format!("{index}"), index, 20.0 + index));
    assert_eq!(deaths(&court(), &parallel), [false; 3]);
    let thread = |index: f64| session(&format!("{index}")).client("codex").at(index * 99.0).witnessed().after(30.0);
    assert_eq!(deaths(&court(), &[0.0, 1.0, 2.0].map(|index| thread(index).dismissed())), [false; 3]);
}

#[test]
fn a_process_for_each_request_is_no_pattern_whatever_the_request_or_its_outcome() {
    let started =
        |index: f64| session(&format!("{index}")).at(index * 20.0).event(EventName::Start, |_| {}).handshake();
    let read = [0.0, 1.0, 2.0].map(|index| started(index).request(Method::Other, |_| {}).dismissed());
    let failed = [0.0, 1.0, 2.0].map(|index| started(index).fails(&["search"], "no match").dismissed());
    assert_eq!([deaths(&court(), &read), deaths(&court(), &failed)], [[false; 3]; 2]);
}

#[test]
fn a_host_that_is_quit_during_a_slow_start_has_not_timed_out() {
    let quit_after = |seconds| {
        let stop = |stop: &mut Details| {
            (stop.replies, stop.open_method) = (Some(0), Some("initialize".into()));
            stop.open_for = Some(Lapse::secs(seconds));
        };
        reason(session("a").event(EventName::Start, |_| {}).stop(stop).exit(0, false))
    };
    assert_eq!([quit_after(3), quit_after(30)], [Reason::CleanShutdown, Reason::StartupTimeout]);
}

#[test]
fn a_server_that_leaves_after_its_host_has_not_exited_on_it() {
    let end = |host_alive| {
        reason(session("a").calls(2).event(EventName::End, |end| {
            (end.observer, end.exit_code, end.host_alive) = (Some(Observer::Process), Some(0), host_alive);
        }))
    };
    assert_eq!([end(Some(false)), end(None)], [Reason::HostGone, Reason::SelfExit]);
}
