//! The headline counts: sessions, calls, reasons and findings.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{FindingCode, Reason};
use serde::Serialize;

use super::{Filter, RATED, Snapshot, code};
use crate::judge::row::finding_bit;
use crate::store::{Result, rows};

#[derive(Serialize)]
pub struct Summary {
    pub sessions: u64,
    pub calls: u64,
    pub errors: u64,
    pub reasons: BTreeMap<Reason, u64>,
    pub findings: BTreeMap<FindingCode, u64>,
    pub open: u64,
    pub deaths: u64,
    /// Of ended sessions, health checks left out.
    pub sessions_free_of_deaths: DeathFree,
    /// Of the known machines that those sessions ran on.
    pub machines_free_of_deaths: DeathFree,
}

/// A range, since an `unknown` ending may or may not have been a death.
#[derive(Clone, Copy, Default, Serialize)]
pub struct DeathFree {
    pub at_most: Rate,
    pub at_least: Rate,
}

/// The six columns that [`DeathFree::read`] takes, as aggregates over ended sessions.
pub(super) const DEATH_FREE_COLUMNS: &str = "count(*), count(*) FILTER (death), count(*) FILTER (death OR reason = 'unknown'),
    count(DISTINCT machine), count(DISTINCT machine) FILTER (death), count(DISTINCT machine) FILTER (death OR reason = 'unknown')";

impl DeathFree {
    /// For sessions, then for machines.
    pub(super) fn read(row: &duckdb::Row, first: usize) -> duckdb::Result<(Self, Self)> {
        let three = |first: usize| -> duckdb::Result<Self> {
            let free = |dead| Ok::<_, duckdb::Error>(Rate::new(row.get(dead)?, row.get(first)?).complement());
            Ok(Self { at_most: free(first + 1)?, at_least: free(first + 2)? })
        };
        Ok((three(first)?, three(first + 3)?))
    }
}

impl Snapshot {
    pub fn summary(&self, filter: &Filter) -> Result<Summary> {
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT {DEATH_FREE_COLUMNS} FROM sessions WHERE {} AND reason IS NOT NULL AND {RATED}",
            condition.sql
        );
        let (sessions_free_of_deaths, machines_free_of_deaths) =
            self.connection.query_row(&sql, condition.params(), |row| DeathFree::read(row, 0))?;
        let (calls, errors) = self.calls_and_errors(filter)?;
        let deaths = sessions_free_of_deaths.at_most.complement().hits;
        let mut summary = Summary {
            sessions: 0,
            calls,
            errors,
            reasons: BTreeMap::new(),
            findings: BTreeMap::new(),
            open: 0,
            deaths,
            sessions_free_of_deaths,
            machines_free_of_deaths,
        };

        let sql = format!("SELECT reason, findings, count(*) FROM sessions WHERE {} GROUP BY ALL", condition.sql);
        for (reason, findings, count) in rows(&self.connection, &sql, condition.params(), |row| {
            Ok((code(row, 0, Reason::from_code)?, row.get(1)?, row.get::<_, u64>(2)?))
        })? {
            summary.sessions += count;
            *reason.map_or(&mut summary.open, |reason| summary.reasons.entry(reason).or_default()) += count;
            for finding in finding_codes(findings) {
                *summary.findings.entry(finding).or_default() += count;
            }
        }
        Ok(summary)
    }

    /// With calls that belong to no session, and without those outside the period.
    pub(super) fn calls_and_errors(&self, filter: &Filter) -> Result<(u64, u64)> {
        let (source, condition) = match (filter.from, filter.to) {
            (None, None) => (
                "SELECT coalesce(sum(calls), 0)::UBIGINT, coalesce(sum(errors), 0)::UBIGINT FROM verdicts",
                filter.on_sessions(),
            ),
            _ => ("SELECT count(*), count(*) FILTER (failed) FROM counted_calls", filter.on_calls()),
        };
        Ok(self.connection.query_row(&format!("{source} WHERE {}", condition.sql), condition.params(), |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?)
    }
}

pub(super) fn finding_codes(bits: u32) -> impl Iterator<Item = FindingCode> {
    FindingCode::ALL.iter().copied().filter(move |code| bits & finding_bit(*code) != 0)
}
