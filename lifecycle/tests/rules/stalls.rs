use coroner_lifecycle::fleet::{HostProfile, Limit, LimitKind, ReplyEndings, StallComparison};
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::*;

use crate::story::*;

fn large_last() -> Story {
    session("a").calls(3).reply_bytes(600_000)
}

fn successor(at: f64) -> Story {
    session("b").at(at).calls(1)
}

fn endings(large: Rate) -> ReplyEndings {
    [Rate::new(30, 600), Rate::default(), Rate::default(), large, Rate::default()]
}

fn host(large: Rate) -> HostProfile {
    HostProfile { stalls: StallComparison::new(&[(None, endings(large))].into(), 60), ..HostProfile::default() }
}

fn verdict(court: Court, stories: &[Story]) -> (Reason, Confidence) {
    let ending = court.ending(stories);
    (ending.reason, ending.confidence)
}

const UNKNOWN: (Reason, Confidence) = (Reason::Unknown, Confidence::Low);

#[test]
fn with_too_few_sessions_only_a_timely_successor_suggests_a_stall() {
    assert_eq!(verdict(court(), &[large_last(), successor(30.0)]), (Reason::PipeStall, Confidence::Low));
    for stories in [
        vec![large_last()],
        vec![large_last(), successor(5.0)],
        vec![large_last(), successor(200.0)],
        vec![session("a").reply_bytes(65_535), successor(30.0)],
    ] {
        assert_eq!(verdict(court(), &stories), UNKNOWN);
    }
}

#[test]
fn an_excess_makes_candidates_stalls_and_a_successor_on_time_makes_that_certain() {
    let timer = Limit {
        kind: LimitKind::Stall,
        value: 31.0,
        low: 29.0,
        high: 34.0,
        sessions: 20,
        bound: true,
        examples: Vec::new(),
    };
    let stalling = || court().knowing(HostProfile { limits: vec![timer.clone()], ..host(Rate::new(25, 30)) });
    assert_eq!(verdict(stalling(), &[large_last()]), (Reason::PipeStall, Confidence::Medium));
    assert_eq!(verdict(stalling(), &[large_last(), successor(31.0)]), (Reason::PipeStall, Confidence::High));
    assert_eq!(verdict(stalling(), &[large_last().calls(1)]), UNKNOWN);
    assert_eq!(verdict(stalling(), &[large_last(), successor(8.0)]), UNKNOWN);
    assert_eq!(verdict(stalling(), &[large_last().reply_bytes(20_000_000)]), UNKNOWN);
    let over_http = session("a").with(|origin| {
        (origin.transport, origin.session_id) = (Some(Transport::Network), Some("chat".into()));
    });
    assert_eq!(verdict(stalling(), &[over_http.reply_bytes(600_000)]), UNKNOWN);
    assert_eq!(verdict(stalling(), &[large_last().after(60.0).alive()]), UNKNOWN);
}

#[test]
fn with_enough_sessions_and_no_excess_a_timely_successor_means_nothing() {
    assert_eq!(verdict(court().knowing(host(Rate::new(3, 50))), &[large_last(), successor(30.0)]), UNKNOWN);
}

#[test]
fn a_release_whose_large_replies_drain_is_not_blamed_for_the_one_before() {
    let by_version = [(Some("1".into()), endings(Rate::new(25, 30))), (Some("2".into()), endings(Rate::new(2, 40)))];
    let knowing = || {
        court().knowing(HostProfile {
            stalls: StallComparison::new(&by_version.clone().into(), 90),
            ..HostProfile::default()
        })
    };
    assert_eq!(verdict(knowing(), &[session("a").version("1").reply_bytes(600_000)]).0, Reason::PipeStall);
    assert_eq!(verdict(knowing(), &[session("a").version("2").reply_bytes(600_000)]), UNKNOWN);
}

#[test]
fn falling_silent_while_the_collector_is_down_is_no_stall() {
    let down = Court { gaps: vec![(time(1.0), time(900.0))], ..court() };
    assert_eq!(verdict(down.knowing(host(Rate::new(25, 30))), &[large_last()]), UNKNOWN);
}

#[test]
fn a_write_must_have_been_stuck_for_five_seconds_when_the_stop_came() {
    let blocked = |seconds| {
        session("a").witnessed().stop(|stop| stop.blocked_for = Some(Lapse::secs(seconds))).after(10.0).exit(0, false)
    };
    assert_eq!([reason(blocked(5)), reason(blocked(4))], [Reason::PipeStall, Reason::CleanShutdown]);
}

#[test]
fn a_last_export_off_the_beat_is_an_orderly_exit_unless_a_new_copy_follows() {
    let stalling = || court().knowing(host(Rate::new(25, 30)));
    let exported = |at| {
        session("a").calls(1).at(60.0).metrics().at(120.0).metrics().at(150.0).reply_bytes(600_000).at(at).metrics()
    };
    assert_eq!(verdict(stalling(), &[exported(165.0)]), UNKNOWN);
    assert_eq!(verdict(stalling(), &[exported(165.0), successor(180.0)]).0, Reason::PipeStall);
    assert_eq!(verdict(stalling(), &[exported(180.0)]).0, Reason::PipeStall);
}
