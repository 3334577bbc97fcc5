//! `protocol_violation`: torn down right after output that breaks the protocol.

use super::{Teardown, served_one_request};
use crate::{Confidence, Ending, Fault, Lapse, Reason};

const RIGHT_AFTER: Lapse = Lapse::secs(2);

pub(super) fn rule(teardown: &Teardown) -> Option<Ending> {
    let (at, fault) = teardown.course.fault?;
    let delay = teardown.stop.at - at;
    if delay > RIGHT_AFTER || teardown.course.tolerated.contains(&fault) {
        return None;
    }
    let what = match fault {
        Fault::NonJson => "a line on stdout that is not JSON-RPC",
        Fault::UnknownReplyId => "a reply to no open request",
        Fault::LateProgress => "progress for a request that it had already answered",
        Fault::HalfFrame => return None,
    };
    let requests = &teardown.case.facts.requests;
    // A host that accepts the handshake says so, and one that leaves after its work was quit.
    let handshake_broke = requests.initialize && !requests.work && teardown.stop.details.requests == Some(1);
    let confidence = match teardown.host_lived_on {
        // A bridge that starts a process for each request would have stopped it then anyway.
        Some(true) if served_one_request(teardown.case.facts, teardown.stop.at) => Confidence::Low,
        Some(true) if requests.any => Confidence::High,
        _ if handshake_broke => Confidence::Medium,
        _ => return None,
    };
    Some(
        teardown
            .ending(Reason::ProtocolViolation, confidence)
            .signed(fault.code())
            .because(format!("The server wrote {what}, and the host stopped it {delay} later.")),
    )
}
