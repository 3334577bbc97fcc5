//! The other causes of death: which the evidence rules out, and which it could not have shown.
//!
//! A cause that fits the evidence too, and only lost by rank, is neither.

use schemars::JsonSchema;
use serde::Serialize;

use super::{exit, pipe_stall};
use crate::facts::{Course, Moment};
use crate::{Basis, Bytes, Facts, Judged, Lapse, Observer, Reason};

const CAUSES: [Reason; 11] = [
    Reason::StartupFailed,
    Reason::StartupTimeout,
    Reason::Crash,
    Reason::Killed,
    Reason::SelfExit,
    Reason::OutOfMemory,
    Reason::PipeStall,
    Reason::MessageTooLarge,
    Reason::ProtocolViolation,
    Reason::CallTimeout,
    Reason::IdleTimeout,
];
/// Well under any host's known cap.
const HARMLESS_FRAME: Bytes = Bytes::mib(1);
const BUSY: Lapse = Lapse::secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Check {
    pub reason: Reason,
    /// False when this session's telemetry could not have shown it.
    pub ruled_out: bool,
    pub because: String,
}

pub fn checks(judged: &Judged) -> Vec<Check> {
    let Some(ending) = judged.verdict.as_ref().and_then(|verdict| verdict.ending.as_ref()) else { return Vec::new() };
    let facts = &judged.facts;
    // What a witness saw at the very end says nothing about a decisive event that came earlier.
    let course = facts.course.as_deref().filter(|course| course.observer.is_some() && ending.basis != Basis::Inferred);
    let seen =
        course.and_then(|course| Some(Seen { facts, course, moment: course.stop.as_ref().or(course.end.as_ref())? }));
    let check = |reason: Reason| {
        let finding = match (reason, &seen) {
            (Reason::StartupFailed | Reason::StartupTimeout, _) if facts.requests.first_reply_at.is_some() => {
                Finding::RuledOut("It had answered a request.".into())
            }
            (_, Some(seen)) => seen.check(reason, ending.reason),
            (_, None) => Finding::NotObservable("Nothing watched the process end."),
        };
        match finding {
            Finding::RuledOut(because) => Some(Check { reason, ruled_out: true, because }),
            Finding::NotObservable(because) => Some(Check { reason, ruled_out: false, because: because.into() }),
            Finding::Fits => None,
        }
    };
    CAUSES.into_iter().filter(|cause| *cause != ending.reason).filter_map(check).collect()
}

enum Finding {
    RuledOut(String),
    NotObservable(&'static str),
    Fits,
}

/// The first stop request or, with none, the exit.
struct Seen<'a> {
    facts: &'a Facts,
    course: &'a Course,
    moment: &'a Moment,
}

impl Seen<'_> {
    fn check(&self, cause: Reason, verdict: Reason) -> Finding {
        let ruled_out_if =
            |holds: bool, because: &str| if holds { Finding::RuledOut(because.into()) } else { Finding::Fits };
        let (details, is_witness) = (&self.moment.details, self.course.observer == Some(Observer::Witness));
        match cause {
            Reason::Crash | Reason::Killed | Reason::SelfExit | Reason::OutOfMemory => self.check_exit(cause, verdict),
            // Every attribute is optional, so the lack of one shows something only if the event has the state.
            Reason::PipeStall | Reason::CallTimeout | Reason::MessageTooLarge
                if !is_witness && details.replies.is_none() =>
            {
                Finding::NotObservable("Its events do not say what was under way.")
            }
            Reason::PipeStall => ruled_out_if(
                details.blocked_for.is_none_or(|blocked| blocked < pipe_stall::STUCK),
                "No output had been waiting for 5 s.",
            ),
            Reason::MessageTooLarge => match self.facts.requests.last_frame.map(|(_, size)| size).max(details.frame) {
                Some(size) if size < HARMLESS_FRAME => Finding::RuledOut(format!("Its last message was {size}.")),
                _ => Finding::Fits,
            },
            Reason::ProtocolViolation if !is_witness => Finding::NotObservable("Only the witness reads raw stdout."),
            Reason::ProtocolViolation => {
                ruled_out_if(self.course.fault.is_none(), "No faulty output came just before the end.")
            }
            Reason::CallTimeout => ruled_out_if(
                self.moment.open_call().is_none() && self.course.timeout.is_none(),
                "No call was open, or had just timed out.",
            ),
            Reason::IdleTimeout => self.check_idle(),
            _ => Finding::Fits,
        }
    }

    fn check_exit(&self, cause: Reason, verdict: Reason) -> Finding {
        let is_witness = self.course.observer == Some(Observer::Witness);
        let signal = self.moment.details.signal.as_deref();
        match (&self.course.stop, exit::status(self.moment)) {
            (Some(_), _) if !is_witness && signal.is_some() && cause == Reason::Killed => {
                Finding::NotObservable("From inside the process, any signal looks like the host's.")
            }
            (Some(_), _) if signal == Some("SIGKILL") && matches!(cause, Reason::Killed | Reason::OutOfMemory) => {
                Finding::NotObservable("A bare SIGKILL does not show who sent it.")
            }
            (Some(_), _) => Finding::RuledOut("It was still running when the stop request came.".into()),
            (None, Some(_)) if cause == Reason::OutOfMemory && verdict == Reason::Killed => {
                Finding::NotObservable("A kill for memory does not always leave evidence.")
            }
            (None, Some(status)) if matches!(verdict, Reason::Crash | Reason::Killed | Reason::SelfExit) => match cause
            {
                Reason::OutOfMemory if verdict == Reason::Crash => {
                    Finding::NotObservable("No heap message was seen, but not every runtime writes one.")
                }
                _ => Finding::RuledOut(format!("It ended with {status}.")),
            },
            (None, Some(_)) => Finding::Fits,
            (None, None) => Finding::NotObservable("No exit status was seen."),
        }
    }

    fn check_idle(&self) -> Finding {
        let last_work = self.facts.requests.last_activity_at.unwrap_or(self.facts.started_at);
        if self.course.stop.is_none() {
            Finding::RuledOut("The host had not asked it to stop.".into())
        } else if self.course.host_lived_on() == Some(false) {
            Finding::RuledOut("The host left too.".into())
        } else if self.moment.details.open_for.is_some() || self.moment.at - last_work < BUSY {
            Finding::RuledOut("It was not idle.".into())
        } else {
            Finding::NotObservable("A host does not say that it stops a server for being idle.")
        }
    }
}
