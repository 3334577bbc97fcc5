//! The headline counts: sessions, calls, reasons and findings.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Confidence, FindingCode, Owner, Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Snapshot, sessions_where};
use crate::store::{Column, SessionGroup};
use crate::{Filter, Outcome, Result, SessionSearch};

#[derive(Default, Serialize, JsonSchema)]
pub struct Summary {
    pub sessions: u64,
    pub calls: u64,
    pub errors: u64,
    /// The POSTs of remote sessions that got an HTTP status of 400 or more.
    pub refused: u64,
    pub reasons: BTreeMap<Reason, u64>,
    pub findings: BTreeMap<FindingCode, u64>,
    pub open: u64,
    /// At any confidence. The rates count those of low confidence as unexplained.
    pub deaths: u64,
    /// Ended sessions of low confidence, any of which may have been a death.
    pub unexplained: u64,
    /// Above low confidence.
    pub deaths_on_unknown_machines: u64,
    /// The deaths by whose they are, and by how sure that is.
    pub owners: BTreeMap<Owner, BTreeMap<Confidence, u64>>,
    /// Of ended sessions, health checks left out.
    pub sessions_free_of_deaths: DeathFree,
    /// Of the known machines that those sessions ran on.
    pub machines_free_of_deaths: DeathFree,
    /// Remote sessions have no machines. Null unless one of a known customer died.
    pub remote_customers_with_deaths: Option<Rate>,
}

#[derive(Serialize, JsonSchema)]
pub struct HostReasons {
    pub client: Option<Text>,
    pub ended: u64,
    pub reasons: BTreeMap<Reason, u64>,
}

/// A range, since an unexplained ending may or may not have been a death.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct DeathFree {
    pub at_most: Rate,
    pub at_least: Rate,
}

impl DeathFree {
    pub fn died(self) -> Rate {
        self.at_most.complement()
    }

    pub fn unexplained(self) -> Rate {
        Rate::new(self.at_most.hits.saturating_sub(self.at_least.hits), self.at_most.total)
    }

    /// From the share that died, and the share that died or ended unexplained.
    pub(super) fn of(dead: Rate, doubtful: Rate) -> Self {
        Self {
            at_most: dead.complement(),
            at_least: doubtful.complement(),
        }
    }
}

impl Snapshot {
    pub fn summary(&self, filter: &Filter) -> Result<Summary> {
        let groups = self.by_labels(filter)?;
        let (calls, errors) = self.calls_and_errors(filter)?;
        let [machines, dead, doubtful] = self.reader.count_machines(filter)?;
        let died = Rate::new(
            sessions_where(&groups, SessionGroup::died),
            sessions_where(&groups, SessionGroup::is_a_rated_ending),
        );
        let unexplained = sessions_where(&groups, SessionGroup::is_unexplained);
        let mut summary = Summary {
            sessions: sessions_where(&groups, |_| true),
            calls,
            errors,
            open: sessions_where(&groups, |group| group.reason.is_none()),
            deaths: sessions_where(&groups, |group| group.death),
            unexplained,
            deaths_on_unknown_machines: sessions_where(&groups, |group| group.died() && !group.has_machine),
            sessions_free_of_deaths: DeathFree::of(died, Rate::new(died.hits + unexplained, died.total)),
            machines_free_of_deaths: DeathFree::of(Rate::new(dead, machines), Rate::new(doubtful, machines)),
            ..Summary::default()
        };
        if groups.iter().any(|group| group.shared) {
            self.add_remote_figures(filter, &mut summary)?;
        }
        for group in groups {
            for finding in group.findings {
                *summary.findings.entry(finding).or_default() += group.sessions;
            }
            let Some((reason, confidence)) = group.reason.zip(group.confidence) else {
                continue;
            };
            *summary.reasons.entry(reason).or_default() += group.sessions;
            if let Some(owner) = reason.owner().filter(|_| group.death) {
                *summary.owners.entry(owner).or_default().entry(confidence).or_default() += group.sessions;
            }
        }
        Ok(summary)
    }

    fn add_remote_figures(&self, filter: &Filter, summary: &mut Summary) -> Result<()> {
        let remote = |outcome| {
            let search = SessionSearch {
                outcome,
                ..SessionSearch::default()
            };
            let groups = self.count_sessions(filter, &search, &[Column::Shared, Column::Customers, Column::Refused]);
            groups.map(|groups| groups.into_iter().find(|group| group.shared).unwrap_or_default())
        };
        let all = remote(None)?;
        let hurt = remote(Some(Outcome::Died))?.customers;
        summary.refused = all.refused;
        summary.remote_customers_with_deaths = (hurt > 0).then(|| Rate::new(hurt, all.customers));
        Ok(())
    }

    /// The hosts with the most sessions come first.
    pub fn reasons_by_host(&self, filter: &Filter) -> Result<Vec<HostReasons>> {
        let mut hosts: BTreeMap<Option<Text>, BTreeMap<Reason, u64>> = BTreeMap::new();
        for group in self.by_labels(filter)? {
            if let Some(reason) = group.reason {
                *hosts.entry(group.client).or_default().entry(reason).or_default() += group.sessions;
            }
        }
        let host = |(client, reasons): (_, BTreeMap<_, u64>)| HostReasons {
            client,
            ended: reasons.values().sum(),
            reasons,
        };
        let mut hosts: Vec<_> = hosts.into_iter().map(host).collect();
        hosts.sort_by_key(|host| std::cmp::Reverse(host.ended));

        Ok(hosts)
    }

    /// With calls that belong to no session, and without those outside the period.
    pub(super) fn calls_and_errors(&self, filter: &Filter) -> Result<(u64, u64)> {
        if filter.has_period() {
            let tools = self.calls_by_tool(filter)?;
            return Ok((
                tools.iter().map(|tool| tool.calls).sum(),
                tools.iter().map(|tool| tool.errors).sum(),
            ));
        }
        let mut groups = self.count(filter, &[Column::TotalCalls, Column::Errors])?;
        groups.extend(self.reader.calls_outside_sessions(filter)?);
        Ok((
            groups.iter().map(|group| group.total_calls).sum(),
            groups.iter().map(|group| group.errors).sum(),
        ))
    }
}
