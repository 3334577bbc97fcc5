//! Sessions lined up by machine. Counting distinct machines is slow in SQL, and most pages do it many times over.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use coroner_lifecycle::Id;
use coroner_lifecycle::stats::Rate;

use super::Snapshot;
use crate::store::{Column, SessionGroup};
use crate::{Filter, Result, SessionSearch};

/// It marks a machine's first session.
const FIRST: u32 = 1 << 31;
/// Machines are hashes, so their first bits divide them into parts that are sorted within the processor's cache.
const PART_BITS: u32 = 4;

/// A session on no known machine has one of its own, which counts in no share of machines.
#[derive(Clone)]
pub(super) struct Machines {
    pub groups: Vec<SessionGroup>,
    /// Each session as the index of its group, in order of machine. No machine is in two parts.
    parts: Arc<[Vec<u32>]>,
}

/// The machines of a fleet, with one standing for many that are alike.
pub(super) struct Profiles<'a> {
    /// None for a group of no kind.
    groups: Vec<Option<&'a SessionGroup>>,
    all: Vec<Profile<'a>>,
}

pub(super) struct Profile<'a> {
    pub machines: u64,
    sessions: &'a [u32],
}

/// Sessions in a class that meet a test, and machines with any that do.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub sessions: Rate,
    pub machines: Rate,
}

/// Numbers the distinct keys from 0.
pub(super) fn number<K: Hash + Eq>(numbers: &mut foldhash::HashMap<K, usize>, key: K) -> usize {
    let next = numbers.len();
    *numbers.entry(key).or_insert(next)
}

impl Snapshot {
    /// In groups by `keys`.
    pub(super) fn machines(&self, filter: &Filter, search: &SessionSearch, keys: &[Column]) -> Result<Machines> {
        let columns = [keys, &[Column::GroupKey, Column::HasMachine]].concat();
        Machines::of(self.count_sessions(filter, search, &columns)?, |visit| {
            self.reader.each_session(filter, search, &columns, visit)
        })
    }
}

/// On two threads, however many cores there are, so that every machine adds up the same figures in the same order.
fn in_halves<T: Send, R: Send>(mut items: Vec<T>, work: impl Fn(Vec<T>) -> Vec<R> + Sync) -> Vec<R> {
    let second = items.split_off(items.len() / 2);
    let (mut results, rest) = super::on_two_threads(|| work(items), || work(second));
    results.extend(rest);
    results
}

/// The bits of `mask` hold a session's group, and the others its machine.
fn in_order(mut sessions: Vec<u64>, mask: u64) -> Vec<u32> {
    sessions.sort_unstable();
    let mut last = sessions.first().map_or(0, |first| !first);
    let mark = |session: &u64| {
        let is_first = session ^ std::mem::replace(&mut last, *session) > mask;
        (session & mask) as u32 | if is_first { FIRST } else { 0 }
    };
    sessions.iter().map(mark).collect()
}

impl Machines {
    /// `each_session` gives a machine and a group key for each.
    fn of(
        mut groups: Vec<SessionGroup>,
        each_session: impl FnOnce(&mut dyn FnMut(Id, Id)) -> Result<()>,
    ) -> Result<Self> {
        groups.sort_by_key(|group| group.group_key);
        let numbers: foldhash::HashMap<_, _> = groups.iter().map(|group| group.group_key).zip(0_u64..).collect();
        let room = (super::sessions_where(&groups, |_| true) as usize * 9 / 8) >> PART_BITS;
        let mut parts = Vec::from_iter((0..1 << PART_BITS).map(|_| Vec::with_capacity(room)));
        // The group takes the place of those bits and, where there are many groups, that of a few more.
        let mask = (groups.len() as u64).next_power_of_two() - 1;
        each_session(&mut |machine, key| {
            if let Some(index) = numbers.get(&key) {
                parts[(machine.0 >> (64 - PART_BITS)) as usize].push(machine.0 << PART_BITS & !mask | index);
            }
        })?;
        let parts = in_halves(parts, |half| {
            half.into_iter().map(|part| in_order(part, mask)).collect()
        })
        .into();
        Ok(Self { groups, parts })
    }

    /// A machine that is in both counts as two, so it suits only groups that are counted apart.
    pub fn joined_with(mut self, other: Self) -> Self {
        let offset = self.groups.len() as u32;
        let moved = |part: &Vec<u32>| part.iter().map(|session| session + offset).collect();
        self.parts = Iterator::chain(self.parts.iter().cloned(), other.parts.iter().map(moved)).collect();
        self.groups.extend(other.groups);
        self
    }

    /// Two machines are alike if they have as many sessions of each `kind`. Sessions of no kind are left out.
    pub fn profiles<'a, K: Hash>(&'a self, kind: impl Fn(&'a SessionGroup) -> Option<K>) -> Profiles<'a> {
        let hasher = foldhash::quality::RandomState::default();
        let hash = |group: &'a SessionGroup| {
            // A sum of hashes stands for a set with repeats, whatever their order.
            kind(group).map_or(0, |kind| hasher.hash_one((kind, group.has_machine)))
        };
        let hashes: Vec<u64> = self.groups.iter().map(hash).collect();
        let all = in_halves(self.parts.iter().collect(), |parts| {
            let mut numbers = foldhash::HashMap::default();
            let mut all = Vec::new();
            let machines = |part: &'a Vec<u32>| part.chunk_by(|_, next| next & FIRST == 0);
            for sessions in parts.into_iter().flat_map(machines) {
                let own = sessions.iter().map(|session| hashes[(session & !FIRST) as usize]);
                let index = number(&mut numbers, own.fold(0, u64::wrapping_add));
                if index == all.len() {
                    all.push(Profile { machines: 0, sessions });
                }
                all[index].machines += 1;
            }
            all
        });
        let groups = self.groups.iter().map(|group| kind(group).map(|_| group)).collect();
        Profiles { groups, all }
    }

    /// `place` gives a group's class, if it is in one, and whether it meets the test.
    pub fn reach<'a, G: Hash + Eq>(
        &'a self,
        place: impl Fn(&'a SessionGroup) -> Option<(G, bool)>,
    ) -> foldhash::HashMap<G, Reach> {
        self.profiles(&place).reach(place)
    }
}

impl Profile<'_> {
    /// The index of each session's group.
    pub fn groups(&self) -> impl Iterator<Item = usize> + Clone {
        self.sessions.iter().map(|session| (session & !FIRST) as usize)
    }
}

impl<'a> Profiles<'a> {
    /// Each with its number.
    pub fn each(&self) -> impl Iterator<Item = (u32, &Profile<'a>)> {
        (0..).zip(&self.all)
    }

    /// As for [`Machines`]. `place` must be the same for all groups of one kind.
    pub fn reach<G: Hash + Eq>(
        &self,
        place: impl Fn(&'a SessionGroup) -> Option<(G, bool)>,
    ) -> foldhash::HashMap<G, Reach> {
        let mut classes = foldhash::HashMap::default();
        let mut numbered = |group: &'a SessionGroup| {
            let (class, is_hit) = place(group)?;
            Some((number(&mut classes, class), is_hit, group.has_machine))
        };
        let places: Vec<_> = self.groups.iter().map(|group| group.and_then(&mut numbered)).collect();
        // With the last profile that each class has counted, and the last that it has counted as a hit.
        let mut counts = vec![(Reach::default(), u32::MAX, u32::MAX); classes.len()];
        for (own, profile) in self.each() {
            let those = |are: bool| u64::from(are) * profile.machines;
            for (class, is_hit, is_placed) in profile.groups().filter_map(|group| places[group]) {
                let (reach, counted, hit) = &mut counts[class];
                reach.sessions.total += profile.machines;
                reach.sessions.hits += those(is_hit);
                reach.machines.total += those(is_placed & (*counted != own));
                reach.machines.hits += those(is_placed & is_hit & (*hit != own));
                *counted = own;
                *hit = if is_hit { own } else { *hit };
            }
        }
        classes
            .into_iter()
            .map(|(class, number)| (class, counts[number].0))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn profiles_count_what_going_through_every_machine_would() {
        let hash = |what: u8, number: u64| Id::of(&[&[what], &number.to_le_bytes()]);
        let group = |key: u64| SessionGroup {
            group_key: Id(key),
            calls: key % 4,
            death: key.is_multiple_of(3),
            has_machine: true,
            ..SessionGroup::default()
        };
        // The last key is in no group. With few machines none are alike, and with many most are.
        for machines in [1, 40, 9000] {
            let sessions = Vec::from_iter((0..20_000).map(|n| (hash(0, hash(1, n).0 % machines), hash(2, n).0 % 13)));
            let lined_up = Machines::of((0..12).map(group).collect(), |visit| {
                sessions.iter().for_each(|(machine, key)| visit(*machine, Id(*key)));
                Ok(())
            });
            let lined_up = lined_up.unwrap();
            let found = lined_up.reach(|group| (group.calls > 0).then_some((group.calls, group.death)));
            assert_eq!(found.len(), 3);
            for (calls, reach) in found {
                let all = Vec::from_iter(sessions.iter().filter(|(_, key)| *key < 12 && key % 4 == calls));
                let dead = Vec::from_iter(all.iter().copied().filter(|(_, key)| key % 3 == 0));
                let distinct = |own: &[&(Id, u64)]| BTreeSet::from_iter(own.iter().map(|own| own.0)).len() as u64;
                assert_eq!(reach.sessions, Rate::new(dead.len() as u64, all.len() as u64));
                assert_eq!(reach.machines, Rate::new(distinct(&dead), distinct(&all)));
            }
        }
    }
}
