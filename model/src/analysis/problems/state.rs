//! A problem's state, from what people decided and what its sessions have shown since.

use super::{Problem, is_firm};
use crate::Timestamp;
use crate::analysis::versions::Ranks;
use crate::store::{Column, Decision, SessionGroup, State};

pub const COLUMNS: [Column; 6] = [
    Column::Version,
    Column::ProblemConfidence,
    Column::FirstDecidedAt,
    Column::LastDecidedAt,
    Column::LastStartedAt,
    Column::LastEndedAt,
];

/// `past` has all of the problem's sessions, by [`COLUMNS`].
pub fn first_found_at(past: &[SessionGroup]) -> Option<Timestamp> {
    let firm = past.iter().filter(|part| is_firm(part));
    firm.map(|part| Timestamp(part.first_decided_at)).min()
}

pub fn apply(problem: &mut Problem, history: Vec<Decision>, past: &[SessionGroup], ranks: &Ranks) {
    let firm = || past.iter().filter(|part| is_firm(part));
    problem.first_found_at = first_found_at(past);
    problem.last_found_at = firm().map(|part| Timestamp(part.last_decided_at)).max();
    if let Some((state, decision)) = history
        .iter()
        .rev()
        .find_map(|decision| Some((decision.state?, decision)))
    {
        let made_at = decision.made_at.0;
        let contradicts = |part: &SessionGroup| match &decision.version {
            // Old releases stay installed for months.
            Some(fixed) => {
                part.last_decided_at > made_at
                    && part
                        .version
                        .as_ref()
                        .is_some_and(|version| ranks[version] >= ranks[fixed])
            }
            None if problem.reason.is_some() => part.last_ended_at > made_at,
            // A session that was already running may have had its finding before.
            None => part.last_started_at > made_at,
        };
        let has_regressed = state == State::Resolved && firm().any(contradicts);
        problem.state = if has_regressed { State::Regressed } else { state };
        problem.resolved_in = decision.version.clone();
    }
    problem.note = history.iter().rev().find_map(|decision| decision.note.clone());
    problem.history = history;
}
