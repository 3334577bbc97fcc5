//! The evidence just stops. Says what was seen, and what would settle it.

use super::{Ending, Harm, Reason, Rule, Session, pipe_stall};
use crate::rules::findings::was_growing_at_the_end;
use crate::rules::silence::fell_silent_unheard;
use crate::{Basis, Confidence, Facts, Telemetry};

pub(super) const RULE: Rule = Rule {
    owner: None,
    title: "Ending not seen",
    meaning: "The evidence just stops. Most such sessions are ordinary quits.",
    advice: "Call witness() in the server, or run it under coroner-witness, to see how it ends.",
    harm: Harm::Unclear,
    on_silence: |session, measures| Some(ending(session, pipe_stall::inferred(session, measures).err().flatten())),
    ..Rule::DEFAULT
};

pub(super) const OVER_HTTP: &str = "Add the mcp-coroner package's middleware to the server, or send its HTTP spans with \
    the Mcp-Session-Id header, to see how its sessions end.";

fn ending(session: &Session, why_not_a_stall: Option<String>) -> Ending {
    let facts = session.facts;
    let has_end = facts.events.as_ref().is_some_and(|events| events.end.is_some());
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
    if fell_silent_unheard(session) {
        ending
            .evidence
            .push("The collector was down when its next record was due.".into());
    }
    if facts.shared {
        return ending.because(remote_gap(facts)).advising(OVER_HTTP);
    }
    if let Some((from, to)) = was_growing_at_the_end(session).filter(|_| !has_end) {
        let sentence = format!(
            "Its memory had grown from {from} to {to} and was still rising. That suggests that it ran out of memory, \
             in a kill that took its observer too."
        );
        return ending.because(sentence).advising(Reason::OutOfMemory.advice());
    }
    ending.because(match facts.telemetry() {
        Telemetry::Host => "The host's account stops here. The server may have gone on running.",
        Telemetry::Calls | Telemetry::Stock => {
            "Spans cannot show a stop request, a signal or an exit status. coroner-witness would."
        }
        Telemetry::InProcess => "An in-process emitter cannot see SIGKILL or a hard crash. coroner-witness would.",
        Telemetry::Witness if has_end => {
            "Before Linux 6.15, the library does not always learn an exit status. The wrapper, coroner-witness, would."
        }
        Telemetry::Witness => {
            "The machine may be asleep, off or offline. A later run of the witness sends what it kept."
        }
    })
}

fn remote_gap(facts: &Facts) -> &'static str {
    match &facts.http {
        Some(http) if http.has_an_open_stream() => "Its stream was open when its process's records stopped.",
        _ if facts.is_split_by_handshake => {
            "Its process was greeted several times, and its spans name no session. Each call was given to the latest \
             handshake before it, which is wrong where sessions overlap."
        }
        _ => "MCP spans cannot show a DELETE, a 404 or a closed stream. HTTP spans would.",
    }
}

#[cfg(test)]
mod tests {
    use crate::rules::testing::*;

    #[test]
    fn silence_after_growth_suggests_out_of_memory() {
        let suggests = |mib: [u64; 5]| {
            let beat = |built: SessionBuilder, mib| {
                built
                    .after(30.0)
                    .event(EventName::Heartbeat, |beat| beat.memory = Some(Bytes::mib(mib)))
            };
            let ending = judging().ending(&[mib.into_iter().fold(used(), beat)]);
            !ending.death && ending.evidence.last().unwrap().contains("out of memory")
        };
        assert!(suggests([100, 400, 900, 1900, 3800]));
        assert!(!suggests([100, 400, 410, 405, 412]));
    }

    #[test]
    fn silence_accuses_nobody() {
        let ending = judging().ending(&[session("a").calls(3)]);
        assert_eq!(
            (ending.reason, ending.confidence, ending.death),
            (Reason::Unknown, Confidence::Low, false)
        );
    }
}
