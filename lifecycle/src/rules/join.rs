//! Makes one session of two sources' accounts when they clearly match, and only then.

use std::collections::BTreeMap;

use crate::{Facts, Id, Lapse, Telemetry};

/// Two sources' clocks and first records differ by less than this.
const SLACK: Lapse = Lapse::secs(10);

pub(super) fn sources(mut all: Vec<Facts>) -> Vec<Facts> {
    let mut homes: BTreeMap<Id, Vec<usize>> = BTreeMap::new();
    for (index, facts) in all.iter().enumerate().filter(|(_, facts)| facts.origin.names_a_process()) {
        let by_pid =
            facts.origin.pid.filter(|_| facts.telemetry() == Telemetry::Witness).and_then(|pid| pid_key(facts, pid));
        for key in [facts.places()[1], by_pid].into_iter().flatten() {
            homes.entry(key).or_default().push(index);
        }
    }
    let home_of: Vec<Option<usize>> = all.iter().map(|guest| only_home(guest, &homes, &all)).collect();
    // A home that is itself a guest would make a chain of guesses.
    let moves: Vec<Option<usize>> = home_of.iter().map(|home| home.filter(|home| home_of[*home].is_none())).collect();
    for (guest, home) in moves.iter().enumerate() {
        if let Some(home) = home {
            let guest = all[guest].clone();
            all[*home].join(&guest);
        }
    }
    all.into_iter().zip(moves).filter_map(|(facts, home)| home.is_none().then_some(facts)).collect()
}

fn pid_key(facts: &Facts, pid: u32) -> Option<Id> {
    Some(Id::of(&[facts.origin.service.as_bytes(), &facts.origin.machine?.bytes(), &pid.to_le_bytes()]))
}

fn only_home(guest: &Facts, homes: &BTreeMap<Id, Vec<usize>>, all: &[Facts]) -> Option<usize> {
    let keys = if !guest.origin.names_a_process() {
        [guest.places()[1], None]
    } else if guest.telemetry() != Telemetry::Witness {
        // The witness started this process, or its launcher.
        [guest.origin.pid, guest.origin.parent_pid].map(|pid| pid_key(guest, pid?))
    } else {
        return None;
    };
    let candidates: Vec<usize> = keys.iter().flatten().filter_map(|key| homes.get(key)).flatten().copied().collect();
    let started_before = |home: &Facts| home.started_at - SLACK <= guest.last_seen_at;
    let overlaps = |home: &Facts| started_before(home) && guest.started_at <= home.last_seen_at + SLACK;
    let only = |fits: &dyn Fn(&Facts) -> bool| {
        let mut fitting = candidates.iter().copied().filter(|index| fits(&all[*index]));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    // A host reports the ending some time after a quiet server's last span.
    let reports_later = |home: &Facts| {
        !guest.origin.names_a_process()
            && !guest.requests.any
            && started_before(home)
            && guest.started_at <= home.last_seen_at + super::REACH
    };
    only(&overlaps).or_else(|| only(&reports_later))
}
