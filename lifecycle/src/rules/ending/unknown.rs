//! `unknown`: the evidence just stops. Says what was seen, and what would settle it.

use super::Case;
use crate::rules::silence::fell_silent_unheard;
use crate::{Basis, Confidence, Ending, Reason, Telemetry};

pub(super) fn rule(case: &Case, why_not_a_stall: Option<String>) -> Ending {
    let facts = case.facts;
    let has_end = facts.course.as_ref().is_some_and(|course| course.end.is_some());
    let lived = facts.last_seen_at - facts.started_at;
    let mut ending = Ending::new(Reason::Unknown, Basis::Inferred, Confidence::Low, facts.last_seen_at).because(if has_end {
        format!("An end event came {lived} after its first record, with no known reason code, stop request or exit status.")
    } else {
        format!("It fell silent {lived} after its first record. No ending was seen.")
    });
    ending.evidence.extend(facts.calls().map(|calls| {
        let tool = calls.last.tool.as_deref().unwrap_or("an unnamed tool");
        format!(
            "Its last call, number {}, was of {tool} and {}.",
            calls.count,
            if calls.last.failed { "failed" } else { "succeeded" }
        )
    }));
    ending.evidence.extend(why_not_a_stall);
    if fell_silent_unheard(case) {
        ending.evidence.push("This collector was down when its next record was due.".into());
    }
    ending.because(match facts.telemetry() {
        Telemetry::Host => "The host's account stops here. The server may have gone on running.",
        Telemetry::Calls | Telemetry::Stock => {
            "Spans cannot show a stop request, a signal or an exit status. coroner-witness would."
        }
        Telemetry::InProcess => "An in-process emitter cannot see SIGKILL or a hard crash. coroner-witness would.",
        Telemetry::Witness => {
            "The machine may be asleep, off or offline. A later run of the witness sends what it kept."
        }
    })
}
