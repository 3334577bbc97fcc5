//! What has arrived, and what could not be used.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{SignedDuration, Text, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Snapshot, sessions_where, unexplained};
use crate::store::{SessionGroup, Skipped};
use crate::{Filter, Result, Timestamp};

#[derive(Serialize, JsonSchema)]
pub struct Status {
    pub calls: u64,
    pub sessions: u64,
    /// Records and whole requests that were turned away for good.
    pub refused: u64,
    /// 0 once every acknowledged record shows in every verdict and reply.
    pub pending: u64,
    /// How many seconds the verdicts are behind what has been received.
    pub lag_s: f64,
    /// From 0 to 1, while the verdicts are rebuilt. Replies come from the earlier ones meanwhile, if those were kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebuild_progress: Option<f64>,
    /// Spans and log records that were kept only as signs of life.
    pub not_mcp: u64,
    pub skipped: Vec<Skipped>,
    /// Of ended sessions, health checks left out.
    pub unexplained: Rate,
    /// Why nothing can be stored at present.
    pub fault: Option<&'static str>,
    /// Why this collector cannot publish, or which services it turns away since another judges them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clickhouse_errors: Vec<String>,
    /// Requests and connections that were asked to come back later, by reason, since the collector started.
    pub deferred: BTreeMap<&'static str, u64>,
    /// The services of which only a share of the machines is told to report, with that share.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sampled: BTreeMap<String, f64>,
    pub database_bytes: u64,
    pub last_export_at: Option<Timestamp>,
}

/// The values that each filter can take.
#[derive(Serialize, JsonSchema)]
pub struct Choices {
    pub services: Vec<Text>,
    pub versions: Vec<Text>,
    pub clients: Vec<Text>,
}

const MOST_CHOICES: usize = 200;

impl Snapshot {
    pub fn status(&self, filter: &Filter) -> Result<Status> {
        let mut skipped = self.reader.skipped(filter)?;
        let total = |refused| {
            skipped
                .iter()
                .filter(|skip| skip.refused == refused)
                .map(|skip| skip.count)
                .sum()
        };
        let refused = total(true);
        let not_mcp = total(false);
        skipped.truncate(MOST_CHOICES);
        let groups = self.by_labels(filter)?;
        let last_export = self.reader.progress()?.last_export;
        Ok(Status {
            calls: self.calls_and_errors(filter)?.0,
            sessions: sessions_where(&groups, |_| true),
            refused,
            pending: self.health.pending,
            lag_s: self.health.lag.as_secs_f64(),
            rebuild_progress: self.rebuild_progress,
            not_mcp,
            skipped,
            unexplained: unexplained(&groups),
            fault: self.health.fault,
            clickhouse_errors: self.clickhouse_errors.clone(),
            deferred: self.health.deferred.clone(),
            sampled: self.sampled(filter),
            database_bytes: self.health.database_bytes,
            last_export_at: (last_export > Time(0)).then_some(Timestamp(last_export)),
        })
    }

    pub fn sampled(&self, filter: &Filter) -> BTreeMap<String, f64> {
        let mut shares = self.shares.clone();
        shares.retain(|service, share| *share < 1.0 && filter.service.as_ref().is_none_or(|wanted| wanted == service));
        shares
    }

    /// By service. A clock that runs far ahead is not believed.
    pub fn last_heard(&self, filter: &Filter) -> Result<Vec<(Text, Time)>> {
        self.reader.last_heard(filter, self.now + SignedDuration::minutes(1))
    }

    pub fn choices(&self, filter: &Filter) -> Result<Choices> {
        let mut groups = self.by_labels(&Filter::default())?;
        groups.extend(self.reader.calls_outside_sessions(&Filter::default())?);
        let commonest = |value: fn(&SessionGroup) -> Option<&Text>, service: Option<&str>| {
            let mut counts = BTreeMap::<&Text, u64>::new();
            for group in groups
                .iter()
                .filter(|group| service.is_none_or(|service| group.service == service))
            {
                value(group)
                    .into_iter()
                    .for_each(|value| *counts.entry(value).or_default() += group.sessions);
            }
            let mut counts = Vec::from_iter(counts);
            counts.sort_by_key(|(_, sessions)| std::cmp::Reverse(*sessions));
            let mut values: Vec<_> = counts
                .into_iter()
                .take(MOST_CHOICES)
                .map(|(value, _)| value.clone())
                .collect();
            values.sort();
            values
        };
        let service = filter.service.as_deref();
        Ok(Choices {
            services: commonest(|group| Some(&group.service), None),
            versions: commonest(|group| group.version.as_ref(), service),
            clients: commonest(|group| group.client.as_ref(), service),
        })
    }
}
