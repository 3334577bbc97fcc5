//! Picks an ended session's one reason. The earliest decisive event decides.

mod account;
mod call_timeout;
mod checks;
mod exit;
mod health_check;
mod host_stop;
mod message_too_large;
mod pipe_stall;
mod protocol_violation;
mod reported;
mod startup;
mod superseded;
mod unknown;

pub use checks::{Check, checks};
pub(super) use host_stop::{mark_patterns, served_one_request};

use super::Case;
use super::neighbours::is_throw_away;
use crate::facts::{Course, Moment};
use crate::{Basis, Confidence, Ending, Lapse, Measures, Reason, Time, Verdict};

/// A new copy this soon after the end counts as a restart.
const RESTART_WINDOW: Lapse = Lapse::minutes(10);
/// A successor can start while the old copy is still flushing its last records.
const OVERLAP: Lapse = Lapse::secs(5);
/// A stop this soon after a call was cancelled follows from it.
const JUST_CANCELLED: Lapse = Lapse::secs(5);
/// A host that stops a server after waiting less than this may simply have been quit.
const PATIENT_WAIT: Lapse = Lapse::secs(5);

/// The host's first stop request.
struct Teardown<'a> {
    case: &'a Case<'a>,
    course: &'a Course,
    stop: &'a Moment,
    host_lived_on: Option<bool>,
}

pub(super) fn decide(case: &Case, verdict: &mut Verdict) {
    let measures = &mut verdict.measures;
    let seen = observed(case, measures);
    let own = match (superseded::rule(case, seen.as_ref()), seen) {
        (Some(superseded), _) => {
            *measures = Measures::default();
            superseded
        }
        (None, Some(seen)) => seen,
        (None, None) => inferred(case, measures),
    };
    verdict.leans_on_host =
        measures.age.is_some() || measures.fatal_frame.is_some() || pipe_stall::is_candidate(case.facts);
    let own = reported::weigh_account(case, own, measures);
    verdict.ending = Some(reported::weigh(case, own, measures));
    verdict.restarted = restart(case).is_some();
}

fn observed(case: &Case, measures: &mut Measures) -> Option<Ending> {
    let course = case.facts.course.as_deref()?;
    let decisive = course.stop.as_ref().or(course.end.as_ref());
    if let Some(left_at) =
        course.host_left_at.filter(|left_at| decisive.is_none_or(|event| *left_at + OVERLAP < event.at))
    {
        return Some(host_stop::host_gone(left_at));
    }
    match (&course.stop, &course.end) {
        (Some(stop), _) => {
            Some(torn_down(&Teardown { case, course, stop, host_lived_on: course.host_lived_on() }, measures))
        }
        (None, Some(end)) => exit::rule(case, course, end, measures),
        (None, None) => pipe_stall::at_last_heartbeat(case, course, measures),
    }
}

fn torn_down(teardown: &Teardown, measures: &mut Measures) -> Ending {
    measures.grace = teardown.grace();
    let mut ending = pipe_stall::blocked_at(teardown.stop, measures)
        .or_else(|| message_too_large::rule(teardown, measures))
        .or_else(|| protocol_violation::rule(teardown))
        .or_else(|| startup::torn_down(teardown, measures))
        .or_else(|| health_check::observed(teardown))
        .or_else(|| call_timeout::rule(teardown, measures))
        .unwrap_or_else(|| host_stop::rule(teardown, measures));
    ending.evidence.extend(teardown.account());
    ending
}

fn inferred(case: &Case, measures: &mut Measures) -> Ending {
    if let Some(check) = health_check::inferred(case.facts) {
        return check;
    }
    measures.abrupt = !super::silence::fell_silent_unheard(case);
    match pipe_stall::inferred(case, measures) {
        Ok(stall) => stall,
        Err(why_not) => unknown::rule(case, why_not),
    }
}

/// When the next working copy started on this machine, if one did soon.
fn restart(case: &Case) -> Option<Time> {
    let last = case.facts.last_seen_at;
    let next =
        case.later_copy(last + RESTART_WINDOW, |_, next| next.started_at >= last - OVERLAP && !is_throw_away(next))?;
    Some(case.other(next).started_at)
}

impl Teardown<'_> {
    fn ending(&self, reason: Reason, confidence: Confidence) -> Ending {
        // A bare SIGKILL may have come from anyone.
        let only_killed = self.stop.details.signal.as_deref() == Some("SIGKILL");
        let confidence = if only_killed { confidence.min(Confidence::Medium) } else { confidence };
        Ending::new(reason, Basis::Observed, confidence, self.stop.at)
    }

    /// From the first stop request to the SIGKILL that followed it.
    fn grace(&self) -> Option<Lapse> {
        let (killed_at, _) =
            self.course.ladder.iter().skip(1).find(|(_, signal)| signal.as_deref() == Some("SIGKILL"))?;
        Some(*killed_at - self.stop.at)
            .filter(|_| self.host_lived_on.is_some() && *killed_at - self.stop.at >= Lapse::millis(50))
    }

    fn account(&self) -> Vec<String> {
        let steps = self.course.ladder.iter().enumerate().map(|(index, (at, signal))| {
            let what = signal.as_deref().unwrap_or("EOF on stdin");
            if index == 0 {
                format!("{what} {} after the start", *at - self.case.facts.started_at)
            } else {
                format!("{what} {} after that first one", *at - self.stop.at)
            }
        });
        let mut sentences = vec![format!("Stop requests: {}.", steps.collect::<Vec<_>>().join(", then "))];
        sentences.extend(
            self.course
                .end
                .as_ref()
                .and_then(|end| exit::status(end).map(|status| format!("The server then ended with {status}."))),
        );
        sentences.push(host_fate(self.host_lived_on).into());
        sentences
    }
}

fn host_fate(lived_on: Option<bool>) -> &'static str {
    match lived_on {
        Some(true) => "The host was still running 5 s after the end.",
        Some(false) => "The host was gone within 5 s of the end.",
        None => "Whether the host kept running was not seen.",
    }
}
