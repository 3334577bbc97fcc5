//! Whether a session is still open.

use super::Session;
use super::neighbours::HAND_OVER;
use crate::{Facts, SignedDuration, Time};

const MISSED_HEARTBEATS: i64 = 3;

/// How often the middleware says that a stream is still open.
pub const BETWEEN_STREAM_REPORTS: SignedDuration = SignedDuration::minutes(10);
/// Covers an exporter's batching, and the witness's watch on the host after the end.
const DELIVERY: SignedDuration = SignedDuration::secs(12);

/// When an open session will count as ended if nothing more arrives. None once it has ended.
pub(super) fn open_until(session: &Session) -> Option<Time> {
    let facts = session.facts;
    let end = facts
        .events
        .as_ref()
        .and_then(|events| events.end.as_ref())
        .map(|end| end.at)
        .max(facts.report.as_ref().map(|(at, _)| *at))
        .max(facts.http.as_ref().and_then(|http| http.ended_at()))
        .max(facts.host_log.as_ref().and_then(|host_log| host_log.closed_at()));
    if end.is_some_and(|end| facts.last_seen_at <= end + HAND_OVER) {
        return None;
    }
    let mut deadline = facts.last_seen_at + patience(session, facts);
    for (from, to) in session.context.gaps.of(&facts.origin.service) {
        if from < deadline && to > facts.last_seen_at {
            deadline = deadline + (to - facts.last_seen_at.max(from));
        }
    }
    (deadline > session.context.now).then_some(deadline)
}

/// Whether the collector was down when this session's next record would have come.
pub(super) fn fell_silent_unheard(session: &Session) -> bool {
    let last = session.facts.last_seen_at;
    let mut gaps = session.context.gaps.of(&session.facts.origin.service);
    gaps.any(|(from, to)| from < last + patience(session, session.facts) && to > last && to - from > DELIVERY)
}

fn patience(session: &Session, facts: &Facts) -> SignedDuration {
    if facts.http.as_ref().is_some_and(|http| http.has_an_open_stream()) {
        return session.context.silence.max(BETWEEN_STREAM_REPORTS * MISSED_HEARTBEATS);
    }
    let heartbeat = facts.events.as_ref().and_then(|events| events.heartbeat);
    heartbeat.map_or(session.context.silence, |interval| {
        (interval * MISSED_HEARTBEATS + DELIVERY).min(session.context.silence)
    })
}
