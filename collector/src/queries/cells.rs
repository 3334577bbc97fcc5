//! Ended sessions counted by machine, which is what like-for-like comparisons are made from.
//!
//! There is about a cell for each session, so they are read once for all comparisons, and hold only small numbers.

use std::collections::BTreeMap;
use std::hash::Hash;

use coroner_lifecycle::stats::{Rate, Tally};
use coroner_lifecycle::{Reason, Text};

use super::{DeathFree, Filter, RATED, Snapshot, code};
use crate::store::{Result, each_row, rows, text};

/// What a session's telemetry lets the rules see. Lifecycle events show everything that the flags would.
const VISIBILITY: &str = "telemetry, telemetry IN ('calls', 'stock') AND last_band IS NOT NULL, telemetry = 'stock' AND host_pid IS NOT NULL";

/// Sessions that no comparison tells apart.
pub(super) struct Cohort {
    pub service: Text,
    pub client: Option<Text>,
    /// The values of the expressions that were asked for.
    pub traits: [Option<Text>; 2],
    pub visibility: u64,
    is_placed: bool,
    outcome: Option<Reason>,
}

pub(super) struct Cells {
    cohorts: Vec<Cohort>,
    /// A machine and a cohort for each session, in order. A session on no known machine has one of its own.
    sessions: Vec<u64>,
}

/// One machine's sessions in one stratum that ended alike.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    machine: u32,
    stratum: u32,
    sessions: u32,
    is_placed: bool,
    /// A cause of death, `unknown`, or none for any other ending.
    outcome: Option<Reason>,
}

impl Cell {
    fn cause(&self) -> Option<Reason> {
        self.outcome.filter(|reason| *reason != Reason::Unknown)
    }
}

/// Numbers the distinct keys from 0.
fn number<K: Hash + Eq>(numbers: &mut foldhash::HashMap<K, u32>, key: K) -> u32 {
    let next = numbers.len() as u32;
    *numbers.entry(key).or_insert(next)
}

impl Snapshot {
    /// `traits` are SQL expressions that give text.
    pub(super) fn cells(&self, filter: &Filter, [first, second]: [&str; 2]) -> Result<Cells> {
        let condition = filter.on_sessions();
        let source = format!("FROM sessions WHERE {} AND reason IS NOT NULL AND {RATED}", condition.sql);
        let columns = format!(
            "service, client, {first}, {second}, hash({VISIBILITY}), machine IS NOT NULL, CASE WHEN death OR reason = 'unknown' THEN reason END"
        );
        let mut numbers = foldhash::HashMap::default();
        let sql = format!("SELECT hash(*COLUMNS(*)), * FROM (SELECT DISTINCT {columns} {source})");
        let cohorts = rows(&self.connection, &sql, condition.params(), |row| {
            numbers.insert(Some(row.get(0)?), numbers.len() as u64);
            Ok(Cohort {
                service: text(row, 1)?.unwrap_or_default(),
                client: text(row, 2)?,
                traits: [text(row, 3)?, text(row, 4)?],
                visibility: row.get(5)?,
                is_placed: row.get(6)?,
                outcome: code(row, 7, Reason::from_code)?,
            })
        })?;
        let (mut machines, mut sessions) = (Default::default(), Vec::new());
        let sql = format!("SELECT coalesce(machine, id), hash({columns}) {source}");
        each_row(&self.connection, &sql, condition.params(), |row| {
            sessions.push(
                u64::from(number(&mut machines, row[0].as_id().unwrap_or_default())) << 32
                    | numbers[&row[1].as_unsigned()],
            );
        })?;
        sessions.sort_unstable();
        Ok(Cells { cohorts, sessions })
    }
}

impl Cells {
    /// `place` gives a cohort's group and stratum, if it has one. Each group's cells come in order of machine and stratum.
    pub fn groups<'a, G: Hash + Eq, S: Hash + Eq>(
        &'a self,
        place: impl Fn(&'a Cohort) -> Option<(G, S)>,
    ) -> Vec<(G, Vec<Cell>)> {
        let (mut groups, mut strata) = (Default::default(), Default::default());
        let mut numbered = |(group, stratum)| (number(&mut groups, group) as usize, number(&mut strata, stratum));
        let places: Vec<_> = self.cohorts.iter().map(|cohort| place(cohort).map(&mut numbered)).collect();
        let mut cells = vec![Vec::new(); groups.len()];
        for alike in self.sessions.chunk_by(|a, b| a == b) {
            let (machine, cohort) = ((alike[0] >> 32) as u32, alike[0] as u32 as usize);
            let Some((group, stratum)) = places[cohort] else { continue };
            let Cohort { is_placed, outcome, .. } = self.cohorts[cohort];
            cells[group].push(Cell { machine, stratum, sessions: alike.len() as u32, is_placed, outcome });
        }
        for own in cells.iter_mut().flat_map(|cells| cells.chunk_by_mut(|a, b| a.machine == b.machine)) {
            own.sort_unstable_by_key(|cell| cell.stratum);
        }
        groups.into_iter().map(|(group, number)| (group, std::mem::take(&mut cells[number as usize]))).collect()
    }
}

fn share(cells: &[Cell], is_hit: impl Fn(&Cell) -> bool) -> Rate {
    cells.iter().map(|cell| Rate::new(u64::from(cell.sessions) * u64::from(is_hit(cell)), cell.sessions.into())).sum()
}

/// By sessions, and by machines.
pub(super) fn free_of_deaths(cells: &[Cell]) -> (DeathFree, DeathFree) {
    let (mut sessions, mut machines) = ([Rate::default(); 2], [Rate::default(); 2]);
    for own in cells.chunk_by(|a, b| a.machine == b.machine) {
        let free = [share(own, |cell| cell.cause().is_none()), share(own, |cell| cell.outcome.is_none())];
        for (bound, free) in free.into_iter().enumerate() {
            let is_placed = own[0].is_placed;
            sessions[bound] = sessions[bound] + free;
            machines[bound] =
                machines[bound] + Rate::new((is_placed && free.hits == free.total).into(), is_placed.into());
        }
    }
    [sessions, machines].map(|[at_most, at_least]| DeathFree { at_most, at_least }).into()
}

pub(super) fn deaths(cells: &[Cell]) -> BTreeMap<Reason, u64> {
    let mut deaths = BTreeMap::new();
    for (cause, sessions) in cells.iter().filter_map(|cell| Some((cell.cause()?, cell.sessions))) {
        *deaths.entry(cause).or_default() += u64::from(sessions);
    }
    deaths
}

/// Of one cause, or of any.
pub(super) fn tallies(cells: &[Cell], cause: Option<Reason>) -> Vec<Tally> {
    let died = |cell: &Cell| cell.cause().is_some_and(|own| cause.is_none_or(|cause| cause == own));
    let tally = |own: &[Cell]| Tally::new(own[0].stratum, own[0].machine, share(own, died));
    cells.chunk_by(|a, b| (a.machine, a.stratum) == (b.machine, b.stratum)).map(tally).collect()
}
