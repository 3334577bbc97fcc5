//! Ended sessions counted by machine, which is what like-for-like comparisons are made from.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::{Rate, Tally};
use coroner_lifecycle::{Id, Reason};
use duckdb::arrow::array::{Array, AsArray};
use duckdb::arrow::datatypes::{Int64Type, UInt64Type};

use super::filter::Condition;
use super::{DeathFree, Snapshot};
use crate::store::Result;

/// What a session's telemetry lets the rules see. Lifecycle events show everything that the flags would.
pub(super) const VISIBILITY: &str = "telemetry, telemetry IN ('calls', 'stock') AND last_band IS NOT NULL, telemetry = 'stock' AND host_pid IS NOT NULL";

/// One machine's sessions in one stratum that ended alike.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    stratum: Id,
    /// A session on no known machine counts as one of its own.
    machine: Id,
    is_placed: bool,
    /// A cause of death, `unknown`, or none for any other ending.
    outcome: Option<Reason>,
    sessions: u64,
}

impl Cell {
    fn cause(&self) -> Option<Reason> {
        self.outcome.filter(|reason| *reason != Reason::Unknown)
    }
}

impl Snapshot {
    /// `keys` is two SQL expressions, a group's hash and a stratum's. Each group's cells come in order of machine.
    pub(super) fn cells(&self, keys: &str, source: &str, condition: &Condition) -> Result<BTreeMap<u64, Vec<Cell>>> {
        let sql = format!(
            "SELECT {keys}, coalesce(machine, id), machine IS NOT NULL, CASE WHEN death OR reason = 'unknown' THEN reason END, count(*) {source} GROUP BY ALL"
        );
        // There is about a row for each machine, so they are read column by column.
        let (mut statement, mut groups) = (self.connection.prepare(&sql)?, BTreeMap::<_, Vec<_>>::new());
        drop(statement.query_arrow(condition.params())?);
        while let Some(chunk) = statement.step()? {
            let [group, stratum, machine] = [0, 1, 2].map(|index| chunk.column(index).as_primitive::<UInt64Type>());
            let (is_placed, outcome) = (chunk.column(3).as_boolean(), chunk.column(4).as_string::<i32>());
            for (row, sessions) in chunk.column(5).as_primitive::<Int64Type>().values().iter().enumerate() {
                groups.entry(group.value(row)).or_default().push(Cell {
                    stratum: Id(stratum.value(row)),
                    machine: Id(machine.value(row)),
                    is_placed: is_placed.value(row),
                    outcome: outcome.is_valid(row).then(|| outcome.value(row)).and_then(Reason::from_code),
                    sessions: *sessions as u64,
                });
            }
        }
        groups.values_mut().for_each(|cells| cells.sort_unstable_by_key(|cell| (cell.machine, cell.stratum)));
        Ok(groups)
    }
}

/// By sessions, and by machines.
pub(super) fn free_of_deaths(cells: &[Cell]) -> (DeathFree, DeathFree) {
    let tests: [fn(&Cell) -> bool; 2] = [|cell| cell.cause().is_none(), |cell| cell.outcome.is_none()];
    let sessions = tests.map(|is_free| {
        cells.iter().map(|cell| Rate::new(if is_free(cell) { cell.sessions } else { 0 }, cell.sessions)).sum()
    });
    let machines = || cells.chunk_by(|a, b| a.machine == b.machine).filter(|own| own[0].is_placed);
    let machines = tests.map(|is_free| machines().map(|own| Rate::new(own.iter().all(is_free).into(), 1)).sum());
    [sessions, machines].map(|[at_most, at_least]| DeathFree { at_most, at_least }).into()
}

pub(super) fn deaths(groups: &[&[Cell]]) -> BTreeMap<Reason, u64> {
    let mut deaths = BTreeMap::new();
    for (cause, sessions) in groups.iter().copied().flatten().filter_map(|cell| Some((cell.cause()?, cell.sessions))) {
        *deaths.entry(cause).or_default() += sessions;
    }
    deaths
}

/// Of one cause, or of any.
pub(super) fn tallies(groups: &[&[Cell]], cause: Option<Reason>) -> Vec<Tally> {
    let died = |cell: &Cell| cell.cause().is_some_and(|own| cause.is_none_or(|cause| cause == own));
    let tally = |own: &[Cell]| Tally {
        stratum: own[0].stratum,
        machine: own[0].machine,
        deaths: own.iter().map(|cell| Rate::new(if died(cell) { cell.sessions } else { 0 }, cell.sessions)).sum(),
    };
    groups
        .iter()
        .flat_map(|cells| cells.chunk_by(|a, b| (a.machine, a.stratum) == (b.machine, b.stratum)))
        .map(tally)
        .collect()
}
