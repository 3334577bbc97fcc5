//! Ended sessions in classes, ready to be compared like for like.

use std::hash::Hash;

use coroner_lifecycle::stats::{GateEvidence, Group, Rate};
use coroner_lifecycle::{Owner, Reason, Telemetry};

use super::machines::{Machines, Reach, number};
use super::{DeathFree, Snapshot, sessions_where};
use crate::store::{Column, SessionGroup};
use crate::{Filter, Outcome, Result, SessionSearch};

coroner_lifecycle::codes! {
    /// What two groups are compared on.
    pub enum Measure {
        Deaths = "deaths",
        /// Within four calls, whatever the reason. Every level of telemetry shows these.
        EarlyEndings = "early_endings",
    }
}

#[derive(Default)]
pub(super) struct DeathRates {
    pub sessions_free: DeathFree,
    pub machines_free: DeathFree,
    pub group: Group<Reason>,
}

/// What a session's telemetry lets the rules see. Lifecycle events show everything that the flags would.
fn visibility(group: &SessionGroup) -> impl Hash + Eq + use<> {
    let is_stock = group.telemetry == Some(Telemetry::Stock);
    let is_plain = is_stock || group.telemetry == Some(Telemetry::Calls);
    (
        group.telemetry,
        is_plain && group.has_sizes,
        is_stock && group.has_host_pid,
    )
}

impl Snapshot {
    pub(super) fn ended(&self, filter: &Filter, mark: Option<Column>) -> Result<Machines> {
        use Column::*;
        let keys = [
            Service,
            Version,
            Client,
            ClientVersion,
            Telemetry,
            HasSizes,
            HasHostPid,
            Reason,
            Confidence,
            Death,
            HasCalls,
            IsEarly,
        ];
        let search = SessionSearch {
            outcome: Some(Outcome::Rated),
            ..SessionSearch::default()
        };
        self.machines(filter, &search, &Vec::from_iter(keys.into_iter().chain(mark)))
    }

    /// With an owner, only that owner's deaths count.
    pub fn gate_evidence(&self, filter: &Filter, owner: Option<Owner>) -> Result<GateEvidence> {
        let ended = self.ended(filter, None)?.charged_to(owner);
        let dead = ended
            .reach(|group| Some(((), group.died())))
            .remove(&())
            .unwrap_or_default();
        Ok(GateEvidence {
            deaths: dead.sessions,
            unexplained: Rate::new(
                sessions_where(&ended.groups, SessionGroup::is_unexplained),
                dead.sessions.total,
            ),
            machines: dead.machines,
            deaths_on_unknown_machines: sessions_where(&ended.groups, |group| group.died() && !group.has_machine),
        })
    }
}

impl Machines {
    pub fn charged_to(mut self, owner: Option<Owner>) -> Self {
        for group in &mut self.groups {
            group.death &= owner.is_none_or(|owner| owner.covers(group.reason.and_then(Reason::owner)));
        }
        self
    }

    /// With early endings in place of deaths. A session with no call leaves no span, so those are left out.
    pub fn early_endings(&self) -> Self {
        let mut early = self.clone();
        for group in &mut early.groups {
            group.death = group.is_early;
            group.confidence = None;
            group.telemetry = None;
            group.version = group.version.take().filter(|_| group.has_calls);
        }
        early
    }
    /// `place` gives a group's class and setting, if it has them. A stratum is one level of telemetry in a setting.
    pub fn death_rates<'a, C: Hash + Eq, S: Hash + Eq>(
        &'a self,
        place: impl Fn(&'a SessionGroup) -> Option<(C, S)>,
    ) -> Vec<(C, DeathRates)> {
        let (mut names, mut slots) = Default::default();
        let mut strata = foldhash::HashMap::default();
        let mut settings = Default::default();
        let mut setting_of = Vec::new();
        let mut numbered = |(name, setting), group| {
            let class = number(&mut names, name);
            let setting = number(&mut settings, setting);
            let stratum = number(&mut strata, (setting, visibility(group)));
            setting_of.resize(strata.len(), setting);
            (class, stratum, number(&mut slots, (class, stratum)))
        };
        let cause = |group: &SessionGroup| group.reason.filter(|_| group.died());
        let places: Vec<_> = self
            .groups
            .iter()
            .map(|group| Some((numbered(place(group)?, group), cause(group))))
            .collect();
        let mut classes = vec![Group::default(); names.len()];
        // A session that vanishes sends no end event, and so drops to a lower level. It counts against all of them.
        let mut survivors = foldhash::HashMap::<_, Rate>::default();
        for (group, place) in self.groups.iter().zip(&places) {
            if let Some(((class, stratum, _), None)) = *place {
                let sum = survivors.entry((class, setting_of[stratum])).or_default();
                *sum = *sum + Rate::new(if group.is_unexplained() { group.sessions } else { 0 }, group.sessions);
            }
        }
        for ((class, stratum, _), _) in places.iter().flatten() {
            classes[*class].set_unexplained(
                *stratum,
                survivors
                    .get(&(*class, setting_of[*stratum]))
                    .copied()
                    .unwrap_or_default(),
            );
        }
        let mut counts = vec![0; slots.len()];
        let profiles =
            self.profiles(|group| Some((place(group)?, visibility(group), cause(group), group.is_unexplained())));
        for (machine, profile) in profiles.each() {
            let sessions = profile.groups().filter_map(|group| places[group]);
            sessions.clone().for_each(|((.., slot), _)| counts[slot] += 1);
            for ((class, stratum, slot), cause) in sessions.clone() {
                if let Some(cause) = cause {
                    classes[class].add_deaths(stratum, machine, Rate::new(1, counts[slot]), cause, profile.machines);
                }
            }
            for ((class, stratum, slot), _) in sessions {
                if let count @ 1.. = std::mem::take(&mut counts[slot]) {
                    classes[class].add_sessions(stratum, machine, count, profile.machines);
                }
            }
        }
        let dead = profiles.reach(|group| Some((place(group)?.0, group.died())));
        let doubtful = profiles.reach(|group| Some((place(group)?.0, group.died() || group.is_unexplained())));
        let rates = |(name, number): (C, usize)| {
            let [dead, doubtful] = [&dead, &doubtful].map(|classes| classes.get(&name).copied().unwrap_or_default());
            let free = |of: fn(&Reach) -> _| DeathFree::of(of(&dead), of(&doubtful));
            let sessions_free = free(|reach| reach.sessions);
            let machines_free = free(|reach| reach.machines);
            (
                name,
                DeathRates {
                    sessions_free,
                    machines_free,
                    group: std::mem::take(&mut classes[number]),
                },
            )
        };
        names.into_iter().map(rates).collect()
    }
}
