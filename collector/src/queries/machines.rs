//! Sessions lined up by machine. Counting distinct machines is slow in SQL, and most pages do it many times over.

use std::hash::Hash;

use coroner_lifecycle::stats::Rate;

use super::filter::Condition;
use super::{Filter, Snapshot};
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

/// What to know of each cohort, and which of them to keep, as SQL on its labels.
pub(super) struct CohortQuery<'a> {
    /// Named expressions on a session, which divide the cohorts further.
    pub split: Option<&'a str>,
    pub columns: &'a str,
    pub test: &'a str,
    /// Only for its parameters, which must begin as those of the filter on sessions.
    pub condition: &'a Condition,
}

/// Numbers the distinct keys from 0.
pub(super) fn number<K: Hash + Eq>(numbers: &mut foldhash::HashMap<K, usize>, key: K) -> usize {
    let next = numbers.len();
    *numbers.entry(key).or_insert(next)
}

impl Snapshot {
    pub(super) fn machines<C>(
        &self,
        filter: &Filter,
        CohortQuery { split, columns, test, condition }: CohortQuery,
        read: impl Fn(&duckdb::Row) -> duckdb::Result<C>,
    ) -> Result<Machines<C>> {
        let filtered = filter.on_sessions();
        let sessions = format!(
            "(SELECT coalesce(machine, id) AS place, cohort, {} FROM sessions WHERE {})",
            split.unwrap_or_default(),
            filtered.sql
        );
        let keys = split.map_or("(SELECT *, hash(cohort) AS key FROM cohorts)".into(), |_| {
            format!("cohorts JOIN (SELECT *, hash(*COLUMNS(*)) AS key FROM (SELECT DISTINCT * EXCLUDE place FROM {sessions})) USING (cohort)")
        });
        let sql = format!(
            "WITH cohorts AS {} SELECT {columns}, key, is_placed FROM {keys} WHERE {test} ORDER BY key",
            filter.cohorts()
        );
        let (mut numbers, mut is_placed) = (foldhash::HashMap::default(), Vec::new());
        let cohorts = rows(&self.connection, &sql, condition.params(), |row| {
            number(&mut numbers, Some(row.get("key")?));
            is_placed.push(row.get("is_placed")?);
            read(row)
        })?;
        // Machines are hashes, so their first byte divides them into parts that are sorted within the processor's cache.
        // The cohort takes its place and, where there are very many, that of a few more bits.
        let (mut parts, mask) = (vec![Vec::new(); 256], (cohorts.len() as u64).next_power_of_two() - 1);
        let sql = format!("SELECT place, hash(*COLUMNS(* EXCLUDE place)) FROM {sessions}");
        each_row(&self.connection, &sql, filtered.params(), |row| {
            if let Some((machine, cohort)) = row[0].as_unsigned().zip(numbers.get(&row[1].as_unsigned())) {
                parts[(machine >> 56) as usize].push(machine << 8 & !mask | *cohort as u64);
            }
        })?;
        let (mut sessions, mut machines) = (Vec::with_capacity(parts.iter().map(Vec::len).sum()), 0..);
        for mut part in parts {
            part.sort_unstable();
            for (own, machine) in part.chunk_by(|a, b| a ^ b <= mask).zip(&mut machines) {
                sessions.extend(own.iter().map(|session| (machine, (session & mask) as u32)));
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
