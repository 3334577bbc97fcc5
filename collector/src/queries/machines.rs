//! Sessions lined up by machine. Counting distinct machines is slow in SQL, and most pages do it many times over.

use std::hash::Hash;

use coroner_lifecycle::stats::Rate;

use super::filter::Condition;
use super::{Filter, Snapshot, cohorts};
use crate::store::{Result, each_row, rows};

pub(super) struct Machines<C> {
    pub cohorts: Vec<C>,
    /// For each cohort. A session on no known machine has one of its own, which counts in no share of machines.
    is_placed: Vec<bool>,
    /// A machine's number and a cohort's index for each session, in order of machine.
    sessions: Vec<(u32, u32)>,
}

/// Sessions in a group that meet a test, and machines with any that do.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub sessions: Rate,
    pub machines: Rate,
}

/// What to know of each cohort, and which of them to keep. All is SQL on one of its sessions.
pub(super) struct CohortQuery<'a> {
    /// `cohort`, or a hash of it and more.
    pub key: &'a str,
    pub columns: &'a str,
    pub condition: &'a Condition,
}

/// Numbers the distinct keys from 0.
pub(super) fn number<K: Hash + Eq>(numbers: &mut foldhash::HashMap<K, usize>, key: K) -> usize {
    let next = numbers.len();
    *numbers.entry(key).or_insert(next)
}

impl Snapshot {
    /// The query's condition must begin as the filter's on sessions.
    pub(super) fn machines<C>(
        &self,
        filter: &Filter,
        CohortQuery { key, columns, condition }: CohortQuery,
        read: impl Fn(&duckdb::Row) -> duckdb::Result<C>,
    ) -> Result<Machines<C>> {
        let filtered = filter.on_sessions();
        let source = format!("sessions WHERE {}", filtered.sql);
        let sql = format!(
            "SELECT {columns}, key, machine IS NOT NULL AS is_placed FROM {} WHERE {}",
            cohorts(key, &source),
            condition.sql
        );
        let (mut numbers, mut is_placed) = (foldhash::HashMap::default(), Vec::new());
        let cohorts = rows(&self.connection, &sql, condition.params(), |row| {
            number(&mut numbers, Some(row.get("key")?));
            is_placed.push(row.get("is_placed")?);
            read(row)
        })?;
        // Machines are hashes, so their first byte divides them into parts that are sorted within the processor's cache.
        let mut parts = vec![Vec::new(); 256];
        each_row(
            &self.connection,
            &format!("SELECT coalesce(machine, id), {key} FROM {source}"),
            filtered.params(),
            |row| {
                if let Some((machine, cohort)) = row[0].as_unsigned().zip(numbers.get(&row[1].as_unsigned())) {
                    parts[(machine >> 56) as usize].push((machine, *cohort as u32));
                }
            },
        )?;
        let (mut sessions, mut machines) = (Vec::with_capacity(parts.iter().map(Vec::len).sum()), 0..);
        for mut part in parts {
            part.sort_unstable_by_key(|(machine, _)| *machine);
            for (own, machine) in part.chunk_by(|a, b| a.0 == b.0).zip(&mut machines) {
                sessions.extend(own.iter().map(|(_, cohort)| (machine, *cohort)));
            }
        }
        Ok(Machines { cohorts, is_placed, sessions })
    }
}

impl<C> Machines<C> {
    /// Each machine's number, with the index of each of its sessions' cohorts.
    pub fn each(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = usize> + Clone)> {
        let runs = self.sessions.chunk_by(|a, b| a.0 == b.0);
        runs.map(|own| (own[0].0, own.iter().map(|(_, cohort)| *cohort as usize)))
    }

    /// `place` gives a cohort's group, if it is in one, and whether it meets the test.
    pub fn reach<'a, G: Hash + Eq>(
        &'a self,
        place: impl Fn(&'a C) -> Option<(G, bool)>,
    ) -> foldhash::HashMap<G, Reach> {
        let mut groups = foldhash::HashMap::default();
        let mut numbered = |(group, is_hit): (G, bool)| (number(&mut groups, group), is_hit);
        let places: Vec<_> = self.cohorts.iter().map(|cohort| place(cohort).map(&mut numbered)).collect();
        // With the last machine that each group has counted, and the last that it has counted as a hit.
        let mut counts = vec![(Reach::default(), u32::MAX, u32::MAX); groups.len()];
        for (machine, cohort) in self.sessions.iter().map(|(machine, cohort)| (*machine, *cohort as usize)) {
            let Some((group, is_hit)) = places[cohort] else { continue };
            let ((reach, counted, hit), is_placed) = (&mut counts[group], self.is_placed[cohort]);
            reach.sessions.total += 1;
            reach.sessions.hits += u64::from(is_hit);
            reach.machines.total += u64::from(is_placed & (*counted != machine));
            reach.machines.hits += u64::from(is_placed & is_hit & (*hit != machine));
            (*counted, *hit) = (machine, if is_hit { machine } else { *hit });
        }
        groups.into_iter().map(|(group, number)| (group, counts[number].0)).collect()
    }
}
