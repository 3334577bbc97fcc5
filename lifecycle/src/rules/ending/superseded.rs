//! `superseded`: replaced, left running and never used again.

use super::Case;
use crate::hosts::{self, Copies};
use crate::rules::findings::Respawn;
use crate::rules::neighbours::HAND_OVER;
use crate::{Basis, Confidence, Ending, Reason};

/// `seen` is how the process ended in the end, if that was observed.
pub(super) fn rule(case: &Case, seen: Option<&Ending>) -> Option<Ending> {
    let client = case.facts.origin.client.as_deref();
    let respawn =
        Respawn::of(case).filter(|respawn| !respawn.old_kept_serving && respawn.successor.call_count() > 0)?;
    let replaced_at = respawn.successor.started_at;
    if hosts::copies(client) == Copies::PerThread || seen.is_some_and(|seen| seen.at <= replaced_at + HAND_OVER) {
        return None;
    }
    let one_copy_host = client.is_some() && hosts::copies(client) == Copies::One;
    let confidence = if one_copy_host { Confidence::High } else { Confidence::Medium };
    let mut ending =
        Ending::new(Reason::Superseded, Basis::Inferred, confidence, replaced_at).because(respawn.evidence(case.facts));
    ending.evidence.extend(seen.map(|seen| {
        format!("Its process ended {} later, which alone would be {}.", seen.at - replaced_at, seen.reason)
    }));
    Some(ending)
}
