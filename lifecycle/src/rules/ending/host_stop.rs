//! Stops that the server did not provoke: `idle_timeout`, `clean_shutdown`, `host_terminated`, `host_gone`.

use std::collections::BTreeSet;

use super::{Case, OVERLAP, Teardown, restart};
use crate::fleet::LimitKind;
use crate::hosts::{self, Copies};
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
            "It was stopped right after its only request, as by a bridge that starts a process for each request.",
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
    // Short chats make an excess too, but they need no new copy.
    let is_early = |cut: &u64| (1..=*cut).contains(&facts.call_count()) && restart(teardown.case).is_some();
    if let Some(cut) = host.early_excess.filter(is_early) {
        ending.death = true;
        return ending
            .signed("early")
            .because(format!("A new copy followed, and under this host sessions end in excess up to call {cut}."));
    }
    ending
}

pub(in crate::rules) fn served_one_request(facts: &Facts, ended_at: Time) -> bool {
    let just_done = |done: Time| (ended_at - PER_REQUEST..=ended_at + PER_REQUEST).contains(&done);
    facts.call_count() <= 1 && facts.requests.first_work_done_at.is_some_and(just_done)
}

/// Three unexplained stops in a row under one host within an hour are deaths.
pub(in crate::rules) fn mark_patterns(cases: &[Case], verdicts: &mut [Option<Verdict>]) {
    let unexplained = |(case, verdict): (&Case, &Option<Verdict>)| {
        let ending = verdict.as_ref()?.ending.as_ref()?;
        let is_routine = served_one_request(case.facts, ending.at)
            || hosts::copies(case.facts.origin.client.as_deref()) == Copies::PerThread;
        (ending.reason == Reason::HostTerminated && !is_routine).then_some(ending.at)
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

/// Copies that ran side by side and were closed one by one are no series.
fn is_one_of_a_series(case: &Case, at: Time, stops: &[Option<Time>]) -> bool {
    let stop_of_sibling =
        |index: usize, other: &Facts| stops[index].filter(|_| shared_host(case.facts, other).is_some());
    let step = |from: usize, later: bool| {
        let (from, stop) = (case.of(from), stops[from]?);
        if later {
            from.later_copy(at + PATTERN_WINDOW, |index, next| {
                stop_of_sibling(index, next).is_some() && next.started_at >= stop - OVERLAP
            })
        } else {
            from.earlier_copy(at - PATTERN_WINDOW, |index, previous| {
                stop_of_sibling(index, previous).is_some_and(|stop| from.facts.started_at >= stop - OVERLAP)
            })
        }
    };
    let walk = |later| std::iter::successors(Some(case.index), move |from| step(*from, later)).take(PATTERN_STOPS);
    let series: BTreeSet<(Time, usize)> =
        walk(false).chain(walk(true)).filter_map(|index| Some((stops[index]?, index))).collect();
    let times: Vec<Time> = series.into_iter().map(|(time, _)| time).collect();
    times.windows(PATTERN_STOPS).any(|run| run[PATTERN_STOPS - 1] - run[0] <= PATTERN_WINDOW)
}
