//! Whether a session is still open.

use super::Case;
use super::neighbours::HAND_OVER;
use crate::{Facts, Lapse, Time};

const MISSED_HEARTBEATS: i64 = 3;
/// Covers an exporter's batching, and the witness's watch on the host after the end.
const DELIVERY: Lapse = Lapse::secs(12);

/// When an open session will count as ended if nothing more arrives. None once it has ended.
pub(super) fn open_until(case: &Case) -> Option<Time> {
    let facts = case.facts;
    let end = facts
        .course
        .as_ref()
        .and_then(|course| course.end.as_ref())
        .map(|end| end.at)
        .max(facts.report.map(|(at, _)| at))
        .max(facts.account.as_ref().and_then(|account| account.closed_at()));
    if end.is_some_and(|end| facts.last_seen_at <= end + HAND_OVER) {
        return None;
    }
    let mut deadline = facts.last_seen_at + patience(case, facts);
    for (from, to) in case.circumstances.gaps {
        if *from < deadline && *to > facts.last_seen_at {
            deadline = deadline + (*to - facts.last_seen_at.max(*from));
        }
    }
    (deadline > case.circumstances.now).then_some(deadline)
}

/// Whether the collector was down when this session's next record would have come.
pub(super) fn fell_silent_unheard(case: &Case) -> bool {
    let last = case.facts.last_seen_at;
    case.circumstances
        .gaps
        .iter()
        .any(|(from, to)| *from < last + patience(case, case.facts) && *to > last && *to - *from > DELIVERY)
}

fn patience(case: &Case, facts: &Facts) -> Lapse {
    let heartbeat = facts.course.as_ref().and_then(|course| course.heartbeat);
    heartbeat.map_or(case.circumstances.silence, |interval| {
        (interval * MISSED_HEARTBEATS + DELIVERY).min(case.circumstances.silence)
    })
}
