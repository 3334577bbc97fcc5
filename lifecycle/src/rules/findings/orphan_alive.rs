//! `orphan_alive`: still running well after its host went or its stdin closed.

use crate::facts::Course;
use crate::{Confidence, Facts, Finding, FindingCode, Lapse};

/// Longer than any host's shutdown ladder.
const LINGERING: Lapse = Lapse::secs(30);

pub(super) fn rule(facts: &Facts, course: &Course) -> Option<Finding> {
    let eof = course.ladder.iter().find(|(_, signal)| signal.is_none()).map(|(at, _)| (*at, "its stdin closed"));
    let (since, what) = eof.into_iter().chain(course.host_left_at.map(|at| (at, "its host went"))).min()?;
    let lingered = facts.awake_between(since, facts.last_seen_at);
    (lingered > LINGERING).then(|| {
        Finding::new(FindingCode::OrphanAlive, Confidence::High, format!("It was still alive {lingered} after {what}."))
    })
}
