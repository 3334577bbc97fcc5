//! Makes one session of two sources' accounts when they clearly match, and only then.

use std::collections::BTreeMap;

use super::NEAREST;
use crate::{Facts, Id, SignedDuration, Telemetry};

/// Two sources' clocks and first records differ by less than this.
const SLACK: SignedDuration = SignedDuration::secs(10);

/// A server's first record can precede the host's line about its launch by this much.
const LOGGED_LATE: SignedDuration = SignedDuration::secs(1);

/// First the server's own sources, then the host's log with its telemetry, and then the two sides.
pub(super) fn sources(all: Vec<Facts>) -> Vec<Facts> {
    let homes = servers_homes(&all);
    let all = merge(all, &homes);
    let homes = launches_homes(
        &all,
        |guest| is_the_hosts(guest) && guest.origin.log.is_none(),
        |home| home.origin.log.is_some(),
    );
    let all = merge(all, &homes);
    let homes = launches_homes(&all, is_the_hosts, |home| home.has_own_records && home.is_session());
    merge(all, &homes)
}

/// Those that started around a guest, of homes that are in order of start.
fn nearest<'a>(homes: &'a [usize], guest: &Facts, all: &[Facts]) -> &'a [usize] {
    let own = homes.partition_point(|home| all[*home].started_at < guest.started_at);
    &homes[own.saturating_sub(NEAREST)..homes.len().min(own + NEAREST)]
}

fn is_the_hosts(facts: &Facts) -> bool {
    facts.telemetry() == Telemetry::Host
}

/// A launch and a session match only if each has no other candidate.
fn launches_homes(all: &[Facts], is_guest: fn(&Facts) -> bool, is_home: fn(&Facts) -> bool) -> Vec<Option<usize>> {
    let mut homes: BTreeMap<Id, Vec<usize>> = BTreeMap::new();
    if all.iter().any(is_guest) {
        for (index, home) in all.iter().enumerate().filter(|(_, home)| is_home(home)) {
            home.places()
                .into_iter()
                .flatten()
                .for_each(|place| homes.entry(place).or_default().push(index));
        }
    }
    let only_match = |guest: &Facts| {
        let places = guest
            .places()
            .into_iter()
            .flatten()
            .filter_map(|place| homes.get(&place));
        let candidates = places.flat_map(|homes| nearest(homes, guest, all));
        let mut matches = candidates.copied().filter(|home| is_same_launch(guest, &all[*home]));
        let first = matches.next()?;
        matches.all(|other| other == first).then_some(first)
    };
    let choices: Vec<_> = all
        .iter()
        .map(|guest| is_guest(guest).then(|| only_match(guest)).flatten())
        .collect();
    let mut claims: BTreeMap<usize, usize> = BTreeMap::new();
    choices
        .iter()
        .flatten()
        .for_each(|home| *claims.entry(*home).or_default() += 1);
    choices
        .into_iter()
        .map(|home| home.filter(|home| claims[home] == 1))
        .collect()
}

fn is_same_launch(launch: &Facts, home: &Facts) -> bool {
    let ours = &launch.origin;
    let theirs = &home.origin;
    let host_log = launch.host_log.as_deref();
    let launched_at = host_log.and_then(|host_log| host_log.started_at);
    let closed_at = host_log.and_then(|host_log| host_log.closed_at());
    let began_within = launched_at.is_none_or(|launched| home.started_at >= launched - LOGGED_LATE)
        && home.started_at <= closed_at.unwrap_or(launch.last_seen_at + SLACK);
    let shares_an_id = ours.session_id.is_some() && ours.session_id == theirs.session_id;
    // Spans that describe calls alone begin with the first call.
    let starts = [launched_at, launch.calls().map(|calls| calls.first_at)];
    let began_together = starts
        .into_iter()
        .flatten()
        .any(|start| (start - LOGGED_LATE..=start + SLACK).contains(&home.started_at));
    let overlaps = launched_at.is_some() || launch.started_at <= home.last_seen_at + SLACK;
    ours.service == theirs.service && began_within && overlaps && (shares_an_id || began_together)
}

fn servers_homes(all: &[Facts]) -> Vec<Option<usize>> {
    let mut homes: BTreeMap<Id, Vec<usize>> = BTreeMap::new();
    for (index, facts) in all
        .iter()
        .enumerate()
        .filter(|(_, facts)| facts.origin.names_a_process() && !is_the_hosts(facts))
    {
        let by_pid = facts
            .origin
            .pid
            .filter(|_| facts.telemetry() == Telemetry::Witness)
            .and_then(|pid| pid_key(facts, pid));
        for key in [facts.places()[1], by_pid].into_iter().flatten() {
            homes.entry(key).or_default().push(index);
        }
    }
    let home_of: Vec<Option<usize>> = all.iter().map(|guest| only_home(guest, &homes, all)).collect();
    // A home that is itself a guest would make a chain of guesses.
    home_of
        .iter()
        .map(|home| home.filter(|home| home_of[*home].is_none()))
        .collect()
}

fn merge(mut all: Vec<Facts>, moves: &[Option<usize>]) -> Vec<Facts> {
    for (guest, home) in moves.iter().enumerate() {
        if let Some(home) = home {
            let guest = all[guest].clone();
            all[*home].join(&guest);
        }
    }
    let mut moves = moves.iter();
    all.retain(|_| moves.next() == Some(&None));
    all
}

fn pid_key(facts: &Facts, pid: u32) -> Option<Id> {
    Some(Id::of(&[
        facts.origin.service.as_bytes(),
        &facts.origin.machine?.bytes(),
        &pid.to_le_bytes(),
    ]))
}

fn only_home(guest: &Facts, homes: &BTreeMap<Id, Vec<usize>>, all: &[Facts]) -> Option<usize> {
    let keys = if is_the_hosts(guest) {
        return None;
    } else if !guest.origin.names_a_process() {
        [guest.places()[1], None]
    } else if guest.telemetry() != Telemetry::Witness {
        // The witness started this process, or its launcher.
        [guest.origin.pid, guest.origin.parent_pid].map(|pid| pid_key(guest, pid?))
    } else {
        return None;
    };
    let candidates: Vec<usize> = keys
        .iter()
        .flatten()
        .filter_map(|key| homes.get(key))
        .flat_map(|homes| nearest(homes, guest, all))
        .copied()
        .collect();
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
