//! The server ended before any stop request: `out_of_memory`, `crash`, `killed` and `self_exit`.

use super::{Case, host_fate, pipe_stall, startup};
use crate::facts::{Course, Moment};
use crate::{Basis, Confidence, Ending, Measures, Observer, Reason, StderrClass};

/// With their numbers, since a shell or launcher reports its child's signal as status 128 + n.
pub(super) const KILLS: [(&str, i64); 4] = [("SIGHUP", 1), ("SIGINT", 2), ("SIGKILL", 9), ("SIGTERM", 15)];

pub(super) fn rule(case: &Case, course: &Course, end: &Moment, measures: &mut Measures) -> Option<Ending> {
    if end.details.spawn_error.is_some() {
        return startup::failed(case, end);
    }
    let status = status(end)?;
    let mut ending = out_of_memory(course, end)
        .or_else(|| pipe_stall::blocked_at(end, &mut Measures::default()).inspect(|_| measures.abrupt = true))
        .or_else(|| startup::failed(case, end))
        .or_else(|| left_behind(course, end))
        .unwrap_or_else(|| by_status(case, end, &status));
    let age = end.at - case.facts.started_at;
    ending
        .evidence
        .push(format!("It ended with {status}, {age} after its start, with stdin open and no stop request."));
    ending
        .evidence
        .extend(end.open_call().map(|(tool, open_for)| format!("A call of {tool} had been open for {open_for}.")));
    ending.evidence.extend(end.details.frame.map(|size| format!("It left half a frame of {size} on stdout.")));
    ending.evidence.extend(end.details.stderr.map(|class| format!("The last lines of stderr read as: {class}.")));
    ending.evidence.push(host_fate(course.host_lived_on()).into());
    Some(ending)
}

pub(super) fn status(end: &Moment) -> Option<String> {
    end.details
        .exit_signal
        .as_ref()
        .map(ToString::to_string)
        .or_else(|| end.details.exit_code.map(|code| format!("status {code}")))
}

fn out_of_memory(course: &Course, end: &Moment) -> Option<Ending> {
    let sentence = if end.details.exit_code == Some(0) {
        return None;
    } else if end.details.oom_kill == Some(true) {
        "The kernel counted an out-of-memory kill in the server's control group as it died."
    } else if end.details.stderr == Some(StderrClass::HeapExhausted) {
        "The runtime reported that its heap was exhausted."
    } else {
        return None;
    };
    let mut ending = Ending::new(Reason::OutOfMemory, Basis::Observed, Confidence::High, end.at).because(sentence);
    ending
        .evidence
        .extend(course.memory.latest.map(|size| format!("At the last heartbeat its processes held {size}.")));
    Some(ending)
}

/// Dying of a write to a host that has left, or leaving after it, is not the server's fault.
fn left_behind(course: &Course, end: &Moment) -> Option<Ending> {
    let details = &end.details;
    // An in-process emitter looks at the host as it exits, and the witness only some seconds later.
    let host_left_first =
        course.host_left_at.is_some_and(|left_at| left_at < end.at) || details.observer == Some(Observer::Process);
    let followed =
        details.exit_signal.as_deref() == Some("SIGPIPE") || (details.exit_code == Some(0) && host_left_first);
    (followed && course.host_lived_on() == Some(false)).then(|| super::host_stop::host_gone(end.at))
}

fn by_status(case: &Case, end: &Moment, status: &str) -> Ending {
    let details = &end.details;
    let ending = |reason, confidence| Ending::new(reason, Basis::Observed, confidence, end.at);
    if let Some((signal, _)) = KILLS.iter().find(|(name, _)| details.exit_signal.as_deref() == Some(name)) {
        return ending(Reason::Killed, Confidence::High).signed(*signal);
    }
    if let Some((signal, _)) = KILLS.iter().find(|(_, number)| details.exit_code == Some(128 + number)) {
        return ending(Reason::Killed, Confidence::Medium)
            .signed(*signal)
            .because(format!("A launcher reports {signal} with this status."));
    }
    let place = end.open_call().map(|(tool, _)| format!(" in {tool}")).unwrap_or_default();
    if details.exit_code == Some(0) {
        let idle = case
            .facts
            .requests
            .last_activity_at
            .filter(|_| place.is_empty())
            .map(|last| case.facts.awake_between(last, end.at));
        let mut ending = ending(Reason::SelfExit, Confidence::High).signed(format!("{status}{place}"));
        ending.evidence.extend(idle.map(|idle| format!("It had been idle for {idle}.")));
        return ending;
    }
    let class = details.stderr.map(|class| format!(" ({class})")).unwrap_or_default();
    ending(Reason::Crash, Confidence::High).signed(format!("{status}{class}{place}"))
}
