//! The headline counts: sessions, calls, reasons and findings.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Confidence, FindingCode, Owner, Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, RATED, Snapshot, code, cohorts};
use crate::judge::row::finding_codes;
use crate::store::{Result, rows, text};

const MOST_HOSTS: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    pub sessions: u64,
    pub calls: u64,
    pub errors: u64,
    pub reasons: BTreeMap<Reason, u64>,
    pub findings: BTreeMap<FindingCode, u64>,
    pub open: u64,
    pub deaths: u64,
    pub deaths_on_unknown_machines: u64,
    /// The deaths by whose they are, and by how sure that is.
    pub owners: BTreeMap<Owner, BTreeMap<Confidence, u64>>,
    /// Of ended sessions, health checks left out.
    pub sessions_free_of_deaths: DeathFree,
    /// Of the known machines that those sessions ran on.
    pub machines_free_of_deaths: DeathFree,
}

#[derive(Serialize, JsonSchema)]
pub struct HostReasons {
    pub client: Option<Text>,
    pub ended: u64,
    pub reasons: BTreeMap<Reason, u64>,
}

/// A range, since an `unknown` ending may or may not have been a death.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct DeathFree {
    pub at_most: Rate,
    pub at_least: Rate,
}

impl DeathFree {
    /// From the share that died, and the share that died or ended unexplained.
    pub(super) fn of(dead: Rate, doubtful: Rate) -> Self {
        Self { at_most: dead.complement(), at_least: doubtful.complement() }
    }

    /// For sessions, then for machines.
    fn read(row: &duckdb::Row) -> duckdb::Result<(Self, Self)> {
        let (sessions, dead, doubtful, machines, with_dead, with_doubtful) = row.try_into()?;
        let free = |dead, doubtful, all| Self::of(Rate::new(dead, all), Rate::new(doubtful, all));
        Ok((free(dead, doubtful, sessions), free(with_dead, with_doubtful, machines)))
    }
}

impl Snapshot {
    pub fn summary(&self, filter: &Filter) -> Result<Summary> {
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT coalesce(sum(ended), 0)::BIGINT, coalesce(sum(dead), 0)::BIGINT, coalesce(sum(doubtful), 0)::BIGINT,
                    count(machine), count(machine) FILTER (dead > 0), count(machine) FILTER (doubtful > 0)
             FROM (SELECT machine, count(*) AS ended, sum(death::INTEGER) AS dead, sum((death OR reason = 'unknown')::INTEGER) AS doubtful
                   FROM sessions WHERE {} AND reason IS NOT NULL AND {RATED} GROUP BY 1)",
            condition.sql
        );
        let (sessions_free_of_deaths, machines_free_of_deaths) =
            self.connection.query_row(&sql, condition.params(), DeathFree::read)?;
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
            deaths_on_unknown_machines: 0,
            owners: BTreeMap::new(),
            sessions_free_of_deaths,
            machines_free_of_deaths,
        };

        let sql = format!(
            "SELECT reason, findings, CASE WHEN death THEN confidence END, sessions, if(death AND machine IS NULL, sessions, 0) FROM {}",
            cohorts("cohort", &format!("sessions WHERE {}", condition.sql))
        );
        for (reason, findings, confidence, count, unplaced) in
            rows(&self.connection, &sql, condition.params(), |row| {
                Ok((
                    code(row, 0, Reason::from_code)?,
                    row.get(1)?,
                    code(row, 2, Confidence::from_code)?,
                    row.get::<_, u64>(3)?,
                    row.get::<_, u64>(4)?,
                ))
            })?
        {
            if let Some((owner, confidence)) = reason.and_then(Reason::owner).zip(confidence) {
                *summary.owners.entry(owner).or_default().entry(confidence).or_default() += count;
            }
            summary.sessions += count;
            summary.deaths_on_unknown_machines += unplaced;
            *reason.map_or(&mut summary.open, |reason| summary.reasons.entry(reason).or_default()) += count;
            for finding in finding_codes(findings) {
                *summary.findings.entry(finding).or_default() += count;
            }
        }
        Ok(summary)
    }

    /// The hosts with the most sessions come first.
    pub fn reasons_by_host(&self, filter: &Filter) -> Result<Vec<HostReasons>> {
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT client, reason, count(*) FROM sessions WHERE {} AND reason IS NOT NULL GROUP BY ALL",
            condition.sql
        );
        let mut hosts: BTreeMap<Option<Text>, BTreeMap<Reason, u64>> = BTreeMap::new();
        for (client, reason, count) in rows(&self.connection, &sql, condition.params(), |row| {
            Ok((text(row, 0)?, code(row, 1, Reason::from_code)?.unwrap_or(Reason::Unknown), row.get(2)?))
        })? {
            hosts.entry(client).or_default().insert(reason, count);
        }
        let host =
            |(client, reasons): (_, BTreeMap<_, u64>)| HostReasons { client, ended: reasons.values().sum(), reasons };
        let mut hosts: Vec<_> = hosts.into_iter().map(host).collect();
        hosts.sort_by_key(|host| std::cmp::Reverse(host.ended));
        hosts.truncate(MOST_HOSTS);
        Ok(hosts)
    }

    /// With calls that belong to no session, and without those outside the period.
    pub(super) fn calls_and_errors(&self, filter: &Filter) -> Result<(u64, u64)> {
        if filter.has_period() {
            let errors: Rate = self.calls_by_tool(filter)?.iter().map(|tool| tool.errors).sum();
            return Ok((errors.total, errors.hits));
        }
        let condition = filter.on_labels();
        let sql = format!(
            "SELECT coalesce(sum(calls), 0)::UBIGINT, coalesce(sum(errors), 0)::UBIGINT FROM verdicts WHERE {}",
            condition.sql
        );
        Ok(self.connection.query_row(&sql, condition.params(), |row| row.try_into())?)
    }
}
