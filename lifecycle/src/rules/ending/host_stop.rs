//! Stops that the server did not provoke: `idle_timeout`, `clean_shutdown`, `host_terminated`, `host_gone`.

use std::collections::BTreeSet;

use super::{Case, Teardown};
use crate::fleet::LimitKind;
use crate::rules::neighbours::shared_host;
use crate::{Basis, Confidence, Ending, Facts, Lapse, Measures, Reason, Time, Verdict};

const PATTERN_STOPS: usize = 3;
const PATTERN_WINDOW: Lapse = Lapse::minutes(60);
/// A bridge that starts a process for each request stops it this soon after the reply.
const PER_REQUEST: Lapse = Lapse::millis(1500);

pub(super) fn rule(teardown: &Teardown, measures: &mut Measures) -> Ending {
    match teardown.host_lived_on {
        Some(true) => stopped_by_living_host(teardown, measures),
        Some(false) => teardown.ending(Reason::CleanShutdown, Confidence::High),
        None => teardown.ending(Reason::CleanShutdown, Confidence::Low),
    }
}

pub(super) fn host_gone(at: Time) -> Ending {
    Ending::new(Reason::HostGone, Basis::Observed, Confidence::High, at)
        .because("The host's process vanished before any stop request.")
}

fn stopped_by_living_host(teardown: &Teardown, measures: &mut Measures) -> Ending {
    let (facts, host, stop) = (teardown.case.facts, teardown.case.host, teardown.stop);
    let mut ending = teardown.ending(Reason::HostTerminated, Confidence::High);
    let age = facts.awake_between(facts.started_at, stop.at);
    if let Some((tool, open_for)) = stop.open_call() {
        measures.age = Some(age);
        ending.death = true;
        return ending.signed("with a call open").because(format!("A call of {tool} had been open for {open_for}."));
    }
    if served_one_request(facts, stop.at) {
        return ending.because(
            "It was stopped right after its only call, as by a bridge that starts a process for each request.",
        );
    }
    let idle = facts.awake_between(facts.requests.last_activity_at.unwrap_or(facts.started_at), stop.at);
    (measures.idle, measures.age) = (Some(idle), Some(age));
    let quiet = format!("It had been idle for {idle}.");
    if let Some(limit) = host.limits(LimitKind::Idle).find(|limit| limit.covers(idle)) {
        let cluster = format!(
            "This host stopped {} sessions after {} to {} s of idleness.",
            limit.sessions, limit.low, limit.high
        );
        return teardown.ending(Reason::IdleTimeout, Confidence::High).because(quiet).because(cluster);
    }
    ending = ending.because(quiet);
    if let Some(limit) = host.limits(LimitKind::Age).find(|limit| limit.covers(age)) {
        ending.death = true;
        return ending.signed("at a fixed age").because(format!(
            "This host stopped {} sessions at an age of {} to {} s.",
            limit.sessions, limit.low, limit.high
        ));
    }
    if let Some(cut) = host.early_excess.filter(|cut| (1..=*cut).contains(&facts.call_count())) {
        ending.death = true;
        return ending.signed("early").because(format!("Under this host, sessions end in excess up to call {cut}."));
    }
    ending
}

pub(in crate::rules) fn served_one_request(facts: &Facts, ended_at: Time) -> bool {
    facts.calls().is_some_and(|calls| {
        calls.count == 1
            && calls.errors == 0
            && calls.last.ended_at <= ended_at + PER_REQUEST
            && ended_at - calls.last.ended_at <= PER_REQUEST
    })
}

/// Three unexplained stops under one host within an hour are deaths.
pub(in crate::rules) fn mark_patterns(cases: &[Case], verdicts: &mut [Option<Verdict>]) {
    let unexplained = |(case, verdict): (&Case, &Option<Verdict>)| {
        let ending = verdict.as_ref()?.ending.as_ref()?;
        (ending.reason == Reason::HostTerminated && !served_one_request(case.facts, ending.at)).then_some(ending.at)
    };
    let stops: Vec<Option<Time>> = cases.iter().zip(verdicts.iter()).map(unexplained).collect();
    for (case, verdict) in cases.iter().zip(verdicts) {
        let (Some(at), Some(ending)) =
            (stops[case.index], verdict.as_mut().and_then(|verdict| verdict.ending.as_mut()))
        else {
            continue;
        };
        if !ending.death && is_one_of_a_series(case, at, &stops) {
            ending.death = true;
            ending.signature = "repeatedly".into();
            ending.evidence.push(format!(
                "The same host process stopped this server at least {PATTERN_STOPS} times within an hour."
            ));
        }
    }
}

fn is_one_of_a_series(case: &Case, at: Time, stops: &[Option<Time>]) -> bool {
    let window = at - PATTERN_WINDOW..=at + PATTERN_WINDOW;
    let mut series = BTreeSet::from([(at, case.index)]);
    for index in case.sessions_alive(*window.start(), *window.end()) {
        let other = case.other(index);
        let is_sibling = other.origin.service == case.facts.origin.service && shared_host(case.facts, other).is_some();
        series.extend(stops[index].filter(|stop| is_sibling && window.contains(stop)).map(|stop| (stop, index)));
        // With this many, enough of them lie on one side of this stop.
        if series.len() >= 2 * PATTERN_STOPS - 1 {
            return true;
        }
    }
    let times: Vec<Time> = series.into_iter().map(|(time, _)| time).collect();
    times.windows(PATTERN_STOPS).any(|run| run[PATTERN_STOPS - 1].max(at) - run[0].min(at) <= PATTERN_WINDOW)
}
