//! Real processes meet each ending, and each healthy look-alike, under the witness.

use serde_json::json;

use crate::support::*;

/// Each test plays a scenario with one session, and names its verdict and a phrase of its evidence. The same are
/// played on the packed samples, which call the library.
macro_rules! endings {
    ($($name:ident: $scenario:literal => $verdict:literal, $phrase:literal;)+) => {
        $(#[test]
        fn $name() {
            let session = &play($scenario, 1)[0];
            assert_eq!(verdict(session), $verdict, "{}", session["evidence"]);
            assert_evidence(session, $phrase);
        })+

        mod packages {
            $(#[test]
            #[ignore = "make test-packages"]
            fn $name() {
                crate::packages::meet_ending(stringify!($name), $scenario, $verdict, $phrase);
            })+
        }
    };
}

endings! {
    quit_with_eof: "stop leave typescript" => "clean_shutdown observed high", "EOF on stdin";
    quit_with_sigterm_alone: "stop leave typescript_1_23" => "clean_shutdown observed high", "SIGTERM";
    quit_with_sigint_and_a_traceback: "stop leave claude_code" => "clean_shutdown observed high", "SIGINT";
    quit_with_a_group_signal: "stop leave codex" => "clean_shutdown observed high", "The host was gone";
    quit_with_a_tree_signal: "stop leave opencode" => "clean_shutdown observed high", "SIGTERM";
    quit_with_a_tree_signal_that_is_handled: "stop leave opencode graceful" => "clean_shutdown observed high", "status 0";
    quit_with_a_forced_tree_kill: "stop leave vs_code_forced stubborn" => "clean_shutdown observed high", "SIGKILL";
    quit_with_sigkill_alone: "stop leave kill" => "clean_shutdown observed medium", "SIGKILL";
    quit_down_the_whole_ladder: "stop leave python stubborn" => "clean_shutdown observed high", "then SIGKILL 4";
    quit_in_mid_call: "abandon_call leave 1.5" => "clean_shutdown observed high", "EOF on stdin";
    quit_over_a_slow_call: "abandon_call leave 7" => "clean_shutdown observed low", "hang had been open";
    closed_by_an_agent_that_lives_on: "stop stay typescript" => "clean_shutdown observed high", "still running 5 s after";
    closed_while_a_question_waits: "wait_on_a_question stay ask 6" => "clean_shutdown observed high", "EOF on stdin";
    older_revision_that_the_host_accepts: "stop leave typescript old_revision" => "clean_shutdown observed high", "EOF on stdin";
    host_killed: "vanish leave plain" => "clean_shutdown observed medium", "How the host ended is not seen";
    signalled_by_the_host: "stop stay typescript_1_23" => "host_terminated observed high", "SIGTERM";
    signalled_by_a_third_process: "signal_from_a_third_process stay" => "killed observed high", "neither the host";
    stopped_on_a_users_cancellation: "abandon_call chat 1 user" => "host_terminated observed high", "had cancelled a call of hang";
    handshake_refused: "hang_up_on_the_handshake leave refuse" => "handshake_failed observed high", "-32602";
    revision_refused: "hang_up_on_the_handshake stay old_revision" => "handshake_failed observed medium", "2025-11-25, the server offered 2024-11-05";
    frozen_until_the_user_quits: "time_out leave 6" => "call_timeout observed high", "6 calls in a row";
    bare_cancellation_and_then_sigkill: "time_out_like_the_c_sharp_client stay" => "call_timeout observed medium", "no reason given";
    crash_in_a_first_call_with_no_handshake: "call_first stay segfault" => "crash observed high", "SIGSEGV";
    failed_start_with_no_handshake: "call_first stay ok missing_module" => "startup_failed observed high", "a_module_that_is_not_installed";
    slow_start_that_succeeds: "stop leave typescript slow_start" => "clean_shutdown observed high", "EOF on stdin";
    large_reply_that_drains_late: "read_late leave" => "clean_shutdown observed high", "EOF on stdin";
    quiet_stderr_that_is_never_read: "ignore_stderr leave ok" => "clean_shutdown observed high", "SIGTERM";
    stopped_by_a_host_that_lives_on: "stop chat typescript" => "host_terminated observed high", "still running 5 s after";
    burst_of_logs_that_is_read: "read_all_and_stop leave burst" => "clean_shutdown observed high", "SIGTERM";
    sighup_that_only_reloads: "reload stay" => "clean_shutdown observed high", "Stop requests: EOF on stdin";
    handshake_only: "shake_hands stay" => "health_check observed high", "given no work";
    help: "ask_for_help stay" => "health_check observed low", "--help";
    host_stops_reading_600_kb: "stop_reading stay 600000" => "pipe_stall observed medium", "stdout";
    host_stops_reading_76_kb_that_a_socket_absorbs: "stop_reading stay 76000 socket typescript" => "pipe_stall observed high", "stdout";
    host_stops_reading_and_sends_sigterm: "stop_reading stay 600000 pipe typescript_1_23" => "pipe_stall observed high", "stdout";
    host_reads_too_slowly: "read_slowly stay" => "pipe_stall observed medium", "stdout";
    chatty_stderr_that_is_never_read: "ignore_stderr stay chatter" => "pipe_stall observed high", "stderr";
    banner_and_a_strict_host: "refuse_banner stay" => "protocol_violation observed high", "not JSON-RPC";
    late_progress_and_a_strict_host: "refuse_extra_frame chat late_progress" => "protocol_violation observed high", "progress";
    second_reply_and_a_strict_host: "refuse_extra_frame chat double_reply" => "protocol_violation observed high", "no open request";

    missing_module: "greet_and_wait stay missing_module" => "startup_failed observed high", "missing_module";
    handshake_never_answered: "give_up_on_start stay" => "startup_timeout observed high", "initialize";
    segfault: "call_and_wait stay segfault" => "crash observed high", "SIGSEGV";

    own_idle_timer: "call_and_wait stay ok idle_timer" => "self_exit observed high", "idle for 3";
    call_left_open: "abandon_call stay 6" => "call_timeout observed medium", "hang";
    call_cancelled_as_timed_out: "abandon_call stay 1 timeout" => "call_timeout observed high", "timed out";
    host_vanishes_with_stdin_held_open: "vanish leave plain keep_stdin" => "host_gone observed high", "vanished";
}

#[test]
fn only_the_wrapper_sees_a_missing_command_and_a_signal_that_passes_it_by() {
    for (scenario, expected, phrase) in [
        ("missing_command stay", "startup_failed observed high", "ENOENT"),
        ("signal_the_server stay SIGTERM", "killed observed high", "SIGTERM"),
        (
            "signal_the_server stay SIGKILL sh",
            "killed observed medium",
            "status 137",
        ),
    ] {
        let session = &play(scenario, 1)[0];
        assert_eq!(verdict(session), expected);
        assert_evidence(session, phrase);
    }
}

#[test]
fn a_probe_that_kills_an_old_server_is_a_health_check_once_a_working_copy_follows() {
    let sessions = play("probe_then_connect leave", 2);
    assert_eq!(
        json!([sessions[0]["reason"], sessions[1]["reason"], sessions[0]["findings"]]),
        json!(["health_check", "clean_shutdown", []])
    );
}

#[test]
fn three_stops_in_a_row_are_deaths_under_a_host_that_keeps_its_servers_or_before_any_work() {
    for (words, reason, deaths) in [
        ("chat 3 claude_code", "host_terminated", true),
        ("stay 3 typescript", "clean_shutdown", false),
        ("stay 0 typescript_1_23 2", "host_terminated", true),
        ("stay 0 typescript_1_23", "health_check", false),
    ] {
        for session in play(&format!("stop_three_times {words}"), 3) {
            assert_eq!(
                json!([
                    session["reason"],
                    session["death"],
                    has_finding(&session, "restart_loop")
                ]),
                json!([reason, deaths, deaths]),
                "{words}"
            );
        }
    }
}

#[test]
fn a_bare_sigkill_in_mid_chat_is_the_hosts_death_and_from_an_agent_is_none() {
    let coroner = Coroner::start_with(&["--silence", "8s"]);
    let _host = Host::run(&mut coroner.scenario("stop chat kill"));
    let session = eventually("the finding", || coroner.sessions("finding=host_gave_up").pop());
    assert_eq!(
        json!([session["death"], coroner.detail(&session)["owner"]]),
        json!([true, "host"])
    );
    assert_eq!(play("stop stay kill", 1)[0]["death"], false);
}

#[test]
fn a_stall_names_its_own_reply_with_its_true_size_or_at_least() {
    for (size, phrase) in [(76_000, "was 74.3 KiB"), (3_000_000, "was at least")] {
        let coroner = Coroner::start();
        let _host = Host::run(&mut coroner.scenario(&format!("stall_and_call_again leave {size}")));
        let session = &coroner.ended(1)[0];
        let id = session["id"].as_str().unwrap();
        assert_eq!(
            json!([
                session["reason"],
                session["last_tool"],
                session["last_reply_bytes"].is_null(),
                session["findings"]
            ]),
            json!(["pipe_stall", format!("bytes_{size}"), size > 76_000, []])
        );
        assert_evidence(session, phrase);
        assert!(
            coroner
                .fetch(&format!("/api/v1/bug-report/{id}?format=md"))
                .text()
                .contains(phrase)
        );
        assert_eq!(
            coroner
                .fetch(&format!("/sessions/{id}"))
                .text()
                .contains("<strong>at least"),
            size > 76_000
        );
        assert_eq!(coroner.items("stalls")[0]["cut_off"], u64::from(size > 76_000));
    }
}

#[test]
fn a_port_that_another_copy_holds_says_both() {
    let crashed = &play("fight_over_a_port leave", 2)[1];
    assert_eq!(
        json!([crashed["reason"], crashed["cause"]]),
        json!(["crash", "port_in_use"])
    );
    assert_evidence(crashed, "in call at raw_server.py:");
    assert_evidence(crashed, "Another copy");
}

#[test]
fn a_hosts_idle_limit_and_grace_are_measured_from_real_stops() {
    let coroner = Coroner::start();
    let _host = Host::run(&mut coroner.scenario("stop_idle_servers chat codex stubborn"));
    coroner.ended(8);
    assert!(coroner.get("summary")["reasons"]["idle_timeout"].as_u64() >= Some(5));
    let limits: Vec<_> = coroner
        .items("host-limits")
        .iter()
        .map(|limit| json!([limit["kind"], limit["value"].as_f64().unwrap().round()]))
        .collect();
    assert_eq!(json!(limits), json!([["idle_timeout_s", 4.0], ["kill_grace_s", 2.0]]));
}

#[test]
fn an_agent_that_always_pauses_for_a_few_seconds_before_it_closes_has_no_idle_limit() {
    let coroner = Coroner::start();
    let _hosts = ["typescript", "opencode"].map(|ladder| {
        let mut scenario = coroner.scenario(&format!("stop_idle_servers stay {ladder}"));
        Host::run(scenario.env("CLIENT", format!("agent-{ladder}")))
    });
    assert!(coroner.ended(16).iter().all(|session| session["death"] == false));
    assert!(coroner.items("host-limits").is_empty());
}
