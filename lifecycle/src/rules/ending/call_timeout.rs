//! `call_timeout`: a host that lives on tore the server down over a slow call.

use super::{JUST_CANCELLED, Teardown};
use crate::{Confidence, Ending, Lapse, Measures, Reason};

const SLOW: Lapse = Lapse::secs(5);

pub(super) fn rule(teardown: &Teardown, measures: &mut Measures) -> Option<Ending> {
    if teardown.host_lived_on != Some(true) {
        return None;
    }
    let stop = teardown.stop;
    let cancelled = teardown.course.timeout.as_ref().filter(|cancel| stop.at - cancel.at <= JUST_CANCELLED);
    let (tool, open_for, confidence, sentence) = if let Some((tool, open_for)) =
        cancelled.and_then(|cancel| cancel.open_call())
    {
        (
            tool,
            open_for,
            Confidence::High,
            format!("The host cancelled a call of {tool} as timed out after {open_for}, and then stopped the server."),
        )
    } else {
        let (tool, open_for) = stop.open_call().filter(|(_, open_for)| *open_for >= SLOW)?;
        (
            tool,
            open_for,
            Confidence::Medium,
            format!("A call of {tool} had been open for {open_for} when the host stopped the server."),
        )
    };
    measures.call = Some(open_for);
    Some(teardown.ending(Reason::CallTimeout, confidence).signed(tool).because(sentence))
}
