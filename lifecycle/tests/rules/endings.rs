use coroner_lifecycle::*;

use crate::story::*;

fn used() -> Story {
    session("a").witnessed().after(20.0)
}

#[test]
fn an_exit_status_is_a_crash_only_before_a_stop_request() {
    assert_eq!(
        [reason(used().exit(1, true)), reason(used().stop(|_| {}).exit(1, false))],
        [Reason::Crash, Reason::CleanShutdown]
    );
}

#[test]
fn status_137_alone_is_a_kill_and_not_out_of_memory() {
    assert_eq!(reason(used().exit(137, true)), Reason::Killed);
    assert_eq!(
        reason(used().event(EventName::End, |end| (end.exit_code, end.oom_kill) = (Some(137), Some(true)))),
        Reason::OutOfMemory
    );
}

#[test]
fn a_stop_with_the_hosts_fate_unknown_is_a_clean_shutdown_at_low_confidence() {
    let ending = court().ending(&[used().stop(|_| {})]);
    assert_eq!((ending.reason, ending.confidence), (Reason::CleanShutdown, Confidence::Low));
}

#[test]
fn a_huge_reply_is_too_large_only_if_the_host_drops_it_at_once_and_lives_on() {
    let huge = || used().reply_bytes(13_000_000);
    assert_eq!(reason(huge().dismissed()), Reason::MessageTooLarge);
    assert_eq!(reason(huge().stop(|_| {}).exit(0, false)), Reason::CleanShutdown);
    assert_eq!(reason(huge().after(30.0).dismissed()), Reason::HostTerminated);
    assert_eq!(reason(huge().calls(1).reply_bytes(12_000_000).dismissed()), Reason::HostTerminated);
    assert_eq!(
        [session("a"), session("a").client("codex-mcp-client")]
            .map(|story| reason(story.witnessed().reply_bytes(9_000_000).dismissed())),
        [Reason::HostTerminated, Reason::MessageTooLarge]
    );
}

#[test]
fn noise_that_the_host_put_up_with_before_is_not_why_it_stopped() {
    let noise = |story: Story| story.event(EventName::Fault, |fault| fault.fault = Some(Fault::NonJson));
    assert_eq!(reason(noise(used()).dismissed()), Reason::ProtocolViolation);
    assert_eq!(reason(noise(noise(used()).calls(1)).dismissed()), Reason::HostTerminated);
    assert_eq!(reason(noise(used()).after(10.0).dismissed()), Reason::HostTerminated);
    assert_eq!(reason(noise(used()).stop(|_| {}).exit(0, false)), Reason::CleanShutdown);
}

#[test]
fn a_handshake_alone_is_a_health_check_only_if_it_is_brief() {
    assert_eq!(
        [reason(session("a").handshake()), reason(session("a").handshake().after(600.0).alive())],
        [Reason::HealthCheck, Reason::Unknown]
    );
}

#[test]
fn a_specific_report_decides_and_a_disagreement_is_shown() {
    let ending = court().ending(&[used().dismissed().reported(Reason::ManualRestart)]);
    assert_eq!((ending.reason, ending.basis, ending.death), (Reason::ManualRestart, Basis::Reported, false));
    assert!(ending.evidence.contains(&"The server's side alone suggests host_terminated.".to_owned()));
}

#[test]
fn an_earlier_crash_outranks_a_later_or_vaguer_report() {
    for story in [
        used().exit(1, true).after(25.0).reported(Reason::IdleTimeout),
        used().exit(1, true).reported(Reason::CleanShutdown),
    ] {
        let ending = court().ending(&[story]);
        assert_eq!((ending.reason, ending.basis), (Reason::Crash, Basis::Observed));
        assert!(ending.evidence.last().unwrap().starts_with("A host or bridge reported"));
    }
}

#[test]
fn memory_that_keeps_rising_is_growth_and_a_warm_up_or_a_saw_tooth_is_not() {
    let grows = |mib: fn(u64) -> u64| {
        let beat = |story: Story, index| {
            story.after(30.0).event(EventName::Heartbeat, |beat| beat.memory = Some(Bytes::mib(mib(index))))
        };
        !has_no_findings(&[(0..100).fold(used(), beat)])
    };
    assert!(grows(|index| 100 + 5 * index));
    assert!(
        !grows(|index| 100 + 10 * index.min(40))
            && !grows(|index| 100 + 40 * (index % 7))
            && !grows(|index| if index < 70 { 100 } else { 900 })
    );
}

#[test]
fn a_slow_call_that_finishes_was_not_stuck() {
    let waiting = |story: Story| {
        story.at(200.0).event(EventName::Heartbeat, |beat| {
            (beat.open_tool, beat.open_for) = (Some("search".into()), Some(Lapse::secs(100)))
        })
    };
    assert_eq!(court().finding(&[waiting(used().calls(2))]).code, FindingCode::CallStuck);
    assert!(has_no_findings(&[waiting(
        used().calls(2).at(100.0).request(Method::Call, |call| call.duration = Lapse::secs(130))
    )]));
}
