//! What can be wrong with a session, open or ended, besides how it ends.

mod call_stuck;
mod cascade;
mod copies;
mod dead_server;
mod memory_growth;
mod orphan_alive;
mod stdout_noise;
mod wedged;

pub(super) use cascade::link_cascades;
pub(super) use copies::Respawn;
pub(super) use dead_server::link_dead_servers;

use super::Case;
use crate::Verdict;

pub(super) fn of_session(case: &Case, verdict: &mut Verdict) {
    verdict.findings.extend(copies::rules(case));
    verdict.findings.extend(stdout_noise::rule(case.facts));
    wedged::rule(case, verdict);
    if let Some(course) = case.facts.course.as_deref() {
        let found = [orphan_alive::rule(case.facts, course), call_stuck::rule(course), memory_growth::rule(course)];
        verdict.findings.extend(found.into_iter().flatten());
    }
}
