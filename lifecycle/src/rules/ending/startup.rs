//! The server never gave its first reply: `startup_failed` and `startup_timeout`.

use super::{Case, PATIENT_WAIT, Teardown, exit};
use crate::facts::Moment;
use crate::{Basis, Confidence, Ending, Lapse, Measures, Method, Reason};

/// A host that probes with a throw-away copy starts the real one within this time.
const PROBE_TO_REAL_COPY: Lapse = Lapse::secs(30);
/// A stop sooner than this is not a deadline running out.
const SHORTEST_DEADLINE: Lapse = Lapse::secs(1);

fn never_replied(case: &Case, moment: &Moment) -> bool {
    moment.details.replies == Some(0) && case.facts.requests.first_reply_at.is_none_or(|replied| replied > moment.at)
}

pub(super) fn failed(case: &Case, end: &Moment) -> Option<Ending> {
    let ending = |reason, confidence| Ending::new(reason, Basis::Observed, confidence, end.at);
    if let Some(error) = &end.details.spawn_error {
        return Some(
            ending(Reason::StartupFailed, Confidence::High)
                .signed(error.clone())
                .because(format!("The command could not be started: {error}.")),
        );
    }
    if !never_replied(case, end) {
        return None;
    }
    if end.details.exit_code == Some(0) && end.details.requests == Some(0) {
        return Some(
            ending(Reason::HealthCheck, Confidence::Low)
                .because("Nothing was asked of it and it exited without an error, as it does for --help."),
        );
    }
    let class = end.details.stderr.map(|class| format!(" ({class})")).unwrap_or_default();
    let signature = format!("{}{class}", exit::status(end)?);
    probe(case, end).or_else(|| {
        Some(
            ending(Reason::StartupFailed, Confidence::High)
                .signed(signature)
                .because("It exited before its first reply."),
        )
    })
}

pub(super) fn torn_down(teardown: &Teardown, measures: &mut Measures) -> Option<Ending> {
    let (case, stop) = (teardown.case, teardown.stop);
    if !never_replied(case, stop) {
        return None;
    }
    let waited = stop.details.open_for.unwrap_or_default();
    let end = teardown.course.end.as_ref();
    if waited < SHORTEST_DEADLINE {
        // A script sends its requests and closes stdin at once. How the server fared decides.
        if end.is_some_and(|end| !never_replied(case, end)) {
            return None;
        }
        if let Some(end) = end.filter(|end| {
            teardown.course.ladder.len() == 1 && stop.details.signal.is_none() && end.details.exit_code != Some(0)
        }) {
            return failed(case, end);
        }
    }
    let method = stop.details.open_method.as_deref()?;
    if let Some(probe) = probe(case, stop) {
        return Some(probe);
    }
    let confidence = match teardown.host_lived_on {
        Some(true) if waited >= SHORTEST_DEADLINE => Confidence::High,
        Some(true) => Confidence::Low,
        _ if waited >= PATIENT_WAIT => Confidence::Medium,
        _ => return None,
    };
    measures.startup = Some(waited);
    Some(
        teardown
            .ending(Reason::StartupTimeout, confidence)
            .because(format!("Its first request, {method}, had gone unanswered for {waited}.")),
    )
}

/// Older servers ignore a discovery probe or die of it, and then the host starts the real copy.
fn probe(case: &Case, moment: &Moment) -> Option<Ending> {
    if moment.details.open_method.as_deref() != Some(Method::Discover.code()) || case.facts.requests.initialize {
        return None;
    }
    case.later_copy(moment.at + PROBE_TO_REAL_COPY, |_, next| next.requests.first_reply_at.is_some())?;
    Some(
        Ending::new(Reason::HealthCheck, Basis::Observed, Confidence::High, moment.at)
            .because("It was only sent a discovery probe, and a working copy followed."),
    )
}
