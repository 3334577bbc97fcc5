use crate::rules::testing::*;

fn by_pid() -> SessionBuilder {
    session("").with(|origin| (origin.instance_id, origin.pid) = (None, Some(7)))
}

fn call_counts(sessions: &[SessionBuilder]) -> Vec<u64> {
    judging()
        .sessions(sessions)
        .iter()
        .map(|(facts, _)| facts.call_count())
        .collect()
}

fn is_open(judging: TestJudge, now: f64, built: &SessionBuilder) -> bool {
    TestJudge { now, ..judging }.sessions(std::slice::from_ref(built))[0]
        .1
        .ending
        .is_none()
}

#[test]
fn a_reused_pid_is_a_new_session() {
    let numbered = |built: SessionBuilder, number| built.request(Method::Call, |call| call.number = Some(number));
    assert_eq!(
        call_counts(&[by_pid().handshake().calls(2).after(3000.0).handshake().calls(3)]),
        [2, 3]
    );
    assert_eq!(call_counts(&[numbered(numbered(by_pid(), 9).after(3000.0), 2)]), [1, 1]);
    assert_eq!(
        call_counts(&[by_pid().version("1").calls(2).after(60.0).version("2").calls(1)]),
        [2, 1]
    );
    assert_eq!(call_counts(&[by_pid().calls(2).after(86_400.0).calls(1)]), [2, 1]);
}

#[test]
fn a_quiet_process_is_not_a_reused_pid() {
    let numbered = |built: SessionBuilder, number| built.request(Method::Call, |call| call.number = Some(number));
    assert_eq!(
        call_counts(&[by_pid().handshake().calls(2).after(7200.0).calls(3)]),
        [5]
    );
    assert_eq!(
        call_counts(&[numbered(numbered(by_pid(), 9).after(200_000.0), 10)]),
        [2]
    );
    assert_eq!(call_counts(&[numbered(numbered(by_pid(), 3), 2)]), [2]);
}

#[test]
fn the_next_process_logging_before_its_handshake_does_not_lengthen_the_last_one() {
    let sessions = judging().sessions(&[by_pid().handshake().calls(1).at(3000.0).alive().handshake().calls(1)]);
    assert!(sessions[0].0.last_seen_at < time(1.0));
}

#[test]
fn one_process_is_many_sessions_only_when_it_serves_many_clients() {
    let id = |built: SessionBuilder, id: &str| built.with(|origin| origin.session_id = Some(id.into()));
    let over = |transport| {
        id(
            id(session("a").with(|origin| origin.transport = transport), "x").calls(2),
            "y",
        )
        .calls(1)
    };
    assert_eq!(call_counts(&[over(Some(Transport::Network))]), [2, 1]);
    assert_eq!(call_counts(&[over(None)]), [2, 1]);
    assert_eq!(call_counts(&[over(Some(Transport::Stdio))]), [3]);
    assert_eq!(call_counts(&[id(session("a").handshake(), "x").calls(2)]), [2]);
}

#[test]
fn a_call_counts_once_however_many_spans_describe_it() {
    let built = session("a")
        .calls(3)
        .at(0.001)
        .dialect(Dialect::Traceloop)
        .calls(3)
        .dialect(Dialect::TraceloopWriter)
        .calls(4)
        .dialect(Dialect::Client)
        .calls(9);
    assert_eq!(call_counts(&[built]), [3]);
}

#[test]
fn a_server_that_ignores_the_witnesss_id_is_joined_by_its_pid() {
    let pid = |built: SessionBuilder, pid| built.with(|origin| origin.pid = Some(pid));
    let witness = pid(session("w"), 7)
        .dialect(Dialect::Witness)
        .witnessed()
        .after(5.0)
        .dismissed();
    assert_eq!(
        call_counts(&[witness.clone(), pid(session("own"), 7).at(1.0).calls(2)]),
        [2]
    );
    assert_eq!(call_counts(&[witness, pid(session("own"), 8).at(1.0).calls(2)]), [2, 2]);
}

#[test]
fn signs_of_life_and_a_clients_spans_alone_are_no_session() {
    assert_eq!(
        call_counts(&[session("a").alive(), session("b").dialect(Dialect::Client).calls(2)]),
        [0; 0]
    );
}

#[test]
fn a_stateless_c_sharp_servers_ids_make_no_sessions_and_a_stateful_ones_do() {
    let over_http = |id: &str| {
        session("a").dialect(Dialect::DotnetSdk).with(|origin| {
            origin.transport = Some(Transport::Network);
            origin.session_id = Some(id.into());
        })
    };
    assert_eq!(
        call_counts(&[
            over_http("1").handshake(),
            over_http("2").calls(1),
            over_http("3").handshake().calls(1)
        ]),
        [1]
    );
}

#[test]
fn pings_and_notifications_alone_are_no_session() {
    assert_eq!(
        call_counts(&[session("a")
            .request(Method::Ping, |_| {})
            .request(Method::Notification, |_| {})]),
        [0; 0]
    );
}

#[test]
fn silence_runs_from_the_last_record_and_later_data_reopens() {
    let built = session("a").calls(1);
    assert!(is_open(judging(), 1790.0, &built) && !is_open(judging(), 1810.0, &built));
    assert!(is_open(judging(), 5100.0, &built.at(5000.0).alive()));
}

#[test]
fn declared_heartbeats_shorten_the_silence() {
    let built = session("a").event(EventName::Start, |start| {
        start.heartbeat = Some(SignedDuration::secs(30))
    });
    assert!(is_open(judging(), 95.0, &built) && !is_open(judging(), 110.0, &built));
}

#[test]
fn a_gap_between_the_collectors_runs_is_not_silence() {
    let (built, down) = (session("a").calls(1), || TestJudge {
        gaps: vec![(time(100.0), time(10_100.0))],
        ..judging()
    });
    assert!(is_open(down(), 11_700.0, &built) && !is_open(down(), 11_900.0, &built));
    assert!(!is_open(down(), 10_200.0, &session("b").at(-2000.0).calls(1)));
}

#[test]
fn the_stored_form_of_facts_changes_only_with_the_rules_version() {
    let said = |event| move |line: &mut Details| line.host_event = Some(event);
    let built = used()
        .metrics()
        .fails(&["search"], "Connection closed")
        .event(EventName::Heartbeat, |_| {});
    let built = built
        .event(EventName::HostSaid, said(HostEvent::Stopping))
        .dismissed()
        .reported(Reason::Crash);
    let stored = postcard::to_stdvec(&judging().sessions(&[built])[0].0).unwrap();
    assert_eq!(
        (RULES_VERSION, Id::of(&[&stored]).to_string().as_str()),
        (6, "124978ea0d94f2f5"),
        "raise the version, and record both"
    );
}

#[test]
fn a_fold_that_goes_on_from_stored_facts_gives_what_the_whole_history_gives() {
    let on_stdio = session("a").with(|origin| origin.transport = Some(Transport::Stdio));
    let twice = |built: SessionBuilder| {
        built
            .dialect(Dialect::OfficialSdk)
            .calls(2)
            .dialect(Dialect::Witness)
            .calls(2)
    };
    let built = twice(
        twice(on_stdio.dialect(Dialect::Witness).witnessed())
            .after(400.0)
            .alive(),
    );
    let all = built.fails(&["search", "read"], "locked").quit().observations;
    let fold = |mut aggregator: StreamAggregator, part: &[Observation]| {
        aggregator.add(&mut part.to_vec()).map(|_| aggregator.facts())
    };
    let fresh = || StreamAggregator::new(all[0].origin.stream());
    for split in 1..all.len() {
        let stored = fold(fresh(), &all[..split]).unwrap().remove(0);
        let resumed = || StreamAggregator::resume(stored.clone()).unwrap();
        assert_eq!(fold(resumed(), &all[split..]), fold(fresh(), &all), "{split}");
        assert_eq!(fold(resumed(), &all[split - 1..]), Err(TooEarly));
    }
    assert!(StreamAggregator::resume(judging().sessions(&[session("a").calls(2)]).remove(0).0).is_none());
}
