//! `message_too_large`: torn down on a frame above the host's known or measured cap.

use super::Teardown;
use crate::fleet::LimitKind;
use crate::{Bytes, Confidence, Ending, Lapse, Measures, REPLY_BANDS, Reason, hosts};

/// A host that refuses a frame does so at once.
const ON_THE_FRAME: Lapse = Lapse::secs(1);

pub(super) fn rule(teardown: &Teardown, measures: &mut Measures) -> Option<Ending> {
    let (case, stop) = (teardown.case, teardown.stop);
    let unfinished = stop.details.frame;
    let finished = case.facts.requests.last_frame.filter(|(at, _)| stop.at - *at <= ON_THE_FRAME).map(|(_, size)| size);
    let size = unfinished.max(finished)?;
    let lived_on = teardown.host_lived_on == Some(true);
    measures.fatal_frame = Some(size).filter(|size| lived_on && *size >= REPLY_BANDS[1]);

    let client = case.facts.origin.client.as_deref();
    let measured =
        case.host.limits(LimitKind::ReplySize).next().filter(|limit| lived_on && size.0 as f64 >= limit.high);
    // A host that reads a huge reply and is then quit has done nothing wrong.
    let refused = lived_on || unfinished == Some(size);
    let (confidence, cap) = if let Some(limit) = measured {
        (
            Confidence::High,
            format!(
                "This host dropped {} sessions on frames of {} or more, and is not known to have accepted one above {}.",
                limit.sessions,
                Bytes(limit.high as u64),
                Bytes(limit.low as u64)
            ),
        )
    } else if let Some(cap) = hosts::message_cap(client).filter(|cap| refused && size > *cap) {
        (Confidence::High, format!("This host is known to close the connection above {cap}."))
    } else if refused
        && size > hosts::TYPESCRIPT_SDK_CAP
        && case.facts.requests.largest_survived <= Some(hosts::TYPESCRIPT_SDK_CAP)
    {
        (
            Confidence::Medium,
            format!("Hosts built on the TypeScript SDK close the connection above {}.", hosts::TYPESCRIPT_SDK_CAP),
        )
    } else {
        return None;
    };
    Some(
        teardown
            .ending(Reason::MessageTooLarge, confidence)
            .because(format!("The host stopped it on a frame of at least {size}."))
            .because(cap),
    )
}
