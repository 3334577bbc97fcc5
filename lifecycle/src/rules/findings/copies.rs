//! Copies that run side by side: `respawn_without_reap`, `catalog_flap` and `duplicate_instances`.

use super::Case;
use crate::hosts::{self, Copies};
use crate::rules::neighbours::{HAND_OVER, SharedHost, host_pids, is_throw_away, shared_host};
use crate::{Confidence, Facts, Finding, FindingCode, Lapse};

/// A host starts all its servers within this time of each other.
const TOGETHER: Lapse = Lapse::secs(10);

pub(super) fn rules(case: &Case) -> impl Iterator<Item = Finding> {
    let facts = case.facts;
    let respawn = Respawn::of(case).map(|respawn| {
        Finding::new(FindingCode::RespawnWithoutReap, respawn.confidence(facts), respawn.evidence(facts))
            .about(respawn.successor)
    });
    let duplicate = if respawn.is_none() { duplicate_instances(case) } else { None };
    [respawn, catalog_flap(case), duplicate].into_iter().flatten()
}

pub(in crate::rules) struct Respawn<'a> {
    pub successor: &'a Facts,
    pub old_kept_serving: bool,
    host: SharedHost,
}

impl<'a> Respawn<'a> {
    pub fn of(case: &Case<'a>) -> Option<Self> {
        let next =
            case.later_copy(case.facts.last_seen_at - HAND_OVER, |_, new| Respawn::between(case.facts, new).is_some())?;
        Self::between(case.facts, case.other(next))
    }

    fn between(old: &Facts, new: &'a Facts) -> Option<Self> {
        let host = shared_host(old, new).filter(|_| outlives(old, new) && !are_twins(old, new))?;
        let handed_over = new.started_at + HAND_OVER;
        let stop_of = |facts: &Facts| facts.course.as_ref().and_then(|course| course.stop.as_ref()).map(|stop| stop.at);
        // A copy that ignores its stop request is an orphan. The host did try to reap it.
        if stop_of(old).is_some_and(|stopped| old.awake_between(new.started_at, stopped) <= HAND_OVER) {
            return None;
        }
        let last_call = old.calls().map(|calls| calls.last_at);
        let old_kept_serving = last_call > Some(handed_over);
        let was_a_helper = stop_of(new).is_some_and(|stopped| last_call > Some(stopped));
        (!(was_a_helper || old_kept_serving && runs_in_parallel(old, new))).then_some(Self {
            successor: new,
            old_kept_serving,
            host,
        })
    }

    fn confidence(&self, old: &Facts) -> Confidence {
        // Under such a host an idle copy may belong to an idle thread.
        let per_thread = hosts::copies(old.origin.client.as_deref()) == Copies::PerThread;
        if differing_versions(old, self.successor).is_some() || !(self.old_kept_serving || per_thread) {
            Confidence::High
        } else {
            Confidence::Medium
        }
    }

    pub fn evidence(&self, old: &Facts) -> String {
        let host = match self.host {
            SharedHost::Pid(pid) => format!("The same host process (pid {pid})"),
            SharedHost::SessionId => "The same host session".into(),
        };
        let lingered = old.awake_between(self.successor.started_at, old.last_seen_at);
        let calls = if self.old_kept_serving { "Both took calls." } else { "It took no more calls." };
        let versions = differing_versions(old, self.successor)
            .map(|(ours, theirs)| format!(" It ran {ours} and the new copy ran {theirs}."))
            .unwrap_or_default();
        format!("{host} started another copy, and this one was still alive {lingered} later. {calls}{versions}")
    }
}

/// Whether `old` was still alive well after a real `new` copy started.
fn outlives(old: &Facts, new: &Facts) -> bool {
    let two_processes = old.origin.names_a_process() && new.origin.names_a_process() && old.strand != new.strand;
    // A launch that could not be matched with a server's session may well be that same process.
    two_processes
        && old.has_own_records
        && new.has_own_records
        && old.awake_between(new.started_at, old.last_seen_at) > HAND_OVER
        && !is_throw_away(new)
}

/// Started together, as when one server is configured twice, so that neither took over from the other.
fn are_twins(old: &Facts, new: &Facts) -> bool {
    let worked_first = old.calls().is_some_and(|calls| calls.first_at < new.started_at);
    new.started_at - old.started_at <= TOGETHER && !worked_first && differing_versions(old, new).is_none()
}

fn runs_in_parallel(old: &Facts, new: &Facts) -> bool {
    match hosts::copies(old.origin.client.as_deref().or(new.origin.client.as_deref())) {
        Copies::PerThread => true,
        Copies::PerWindow => differing_versions(old, new).is_none(),
        Copies::One => false,
    }
}

fn differing_versions<'a>(a: &'a Facts, b: &'a Facts) -> Option<(&'a str, &'a str)> {
    a.origin.version.as_deref().zip(b.origin.version.as_deref()).filter(|(ours, theirs)| ours != theirs)
}

/// The nearest copy for which `pair(old, new)` holds, with this one on either side.
fn partner<'a>(case: &Case<'a>, pair: impl Fn(&Facts, &Facts) -> bool) -> Option<&'a Facts> {
    let facts = case.facts;
    let newer = case.later_copy(facts.last_seen_at - HAND_OVER, |_, new| pair(facts, new));
    newer
        .or_else(|| case.earlier_copy(facts.started_at + HAND_OVER, |_, old| pair(old, facts)))
        .map(|index| case.other(index))
}

fn catalog_flap(case: &Case) -> Option<Finding> {
    let catalog = |facts: &Facts| facts.course.as_ref().and_then(|course| course.catalog.clone());
    let alternate = |old: &Facts, new: &Facts| {
        let (Some(ours), Some(theirs)) = (old.calls(), new.calls()) else { return false };
        // One copy is called both before and well after a call of the other.
        let surrounds = |outer: &crate::facts::Calls, inner: &crate::facts::Calls| {
            outer.first_at <= inner.first_at && outer.last_at > inner.first_at
        };
        let differ =
            || differing_versions(old, new).is_some() || catalog(old).zip(catalog(new)).is_some_and(|(a, b)| a != b);
        (surrounds(ours, theirs) || surrounds(theirs, ours))
            && differ()
            && Respawn::between(old, new).is_some_and(|respawn| respawn.old_kept_serving)
    };
    case.facts.calls()?;
    let other = partner(case, alternate)?;
    let what = differing_versions(case.facts, other)
        .map_or("two different tool lists".into(), |(ours, theirs)| format!("versions {ours} and {theirs}"));
    Some(
        Finding::new(
            FindingCode::CatalogFlap,
            Confidence::High,
            format!("Under one host, calls went back and forth between live copies with {what}."),
        )
        .about(other),
    )
}

fn duplicate_instances(case: &Case) -> Option<Finding> {
    let facts = case.facts;
    let overlap = |old: &Facts, new: &Facts| {
        old.origin.machine.is_some()
            && old.origin.machine == new.origin.machine
            && outlives(old, new)
            && Respawn::between(old, new).is_none()
    };
    let other = partner(case, overlap)?;
    let why = match host_pids(facts, other) {
        None => "Whether one host started both is not known. process.parent_pid or coroner.host.pid would settle it.",
        Some((ours, theirs)) if ours == theirs => {
            "One host started both, and nothing shows that it lost track of either."
        }
        Some(_) if facts.origin.host_pid.is_some() && other.origin.host_pid.is_some() => {
            "Different host processes started them."
        }
        Some(_) => "Their parents differ, as with two windows or two launchers. coroner.host.pid would settle which.",
    };
    Some(
        Finding::new(
            FindingCode::DuplicateInstances,
            Confidence::High,
            format!("Another copy ran on this machine at the same time. {why}"),
        )
        .about(other),
    )
}
