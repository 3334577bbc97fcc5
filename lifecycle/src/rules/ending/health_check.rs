//! `health_check`: a handshake or discovery only, soon stopped.

use super::Teardown;
use crate::{Basis, Confidence, Ending, Facts, Lapse, Reason, Time};

/// Counted from the first reply, so that a slow start does not matter.
const SOON: Lapse = Lapse::secs(10);

pub(super) fn observed(teardown: &Teardown) -> Option<Ending> {
    let (facts, stop) = (teardown.case.facts, teardown.stop);
    if stop.open_call().is_some() || (facts.requests.first_reply_at.is_none() && stop.details.open_method.is_some()) {
        return None;
    }
    // An emitter that describes no requests cannot show that there were none.
    if !facts.requests.any && stop.details.requests != Some(0) {
        return None;
    }
    let lived = only_shook_hands(facts, stop.at)?;
    Some(
        teardown
            .ending(Reason::HealthCheck, Confidence::High)
            .because(format!("It was given no work, and was stopped after {lived}.")),
    )
}

pub(super) fn inferred(facts: &Facts) -> Option<Ending> {
    facts.requests.first_reply_at.filter(|_| facts.has_own_records)?;
    let lived = only_shook_hands(facts, facts.last_seen_at)?;
    let ending = Ending::new(Reason::HealthCheck, Basis::Inferred, Confidence::Low, facts.last_seen_at);
    Some(ending.because(format!(
        "It only shook hands, and showed no life after {lived}. An unused copy that sends no heartbeats looks the same."
    )))
}

fn only_shook_hands(facts: &Facts, until: Time) -> Option<Lapse> {
    let requests = &facts.requests;
    let since_ready = until - requests.first_reply_at.unwrap_or(facts.started_at);
    (!requests.work && !requests.opening_failed && since_ready < SOON).then(|| until - facts.started_at)
}
