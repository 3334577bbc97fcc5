//! Releases, hosts and host versions, each compared like for like with its natural baseline.

use std::collections::{BTreeMap, BTreeSet};

use coroner_lifecycle::stats::{Difference, compare};
use coroner_lifecycle::{Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::cells::{Cell, VISIBILITY, deaths, free_of_deaths, tallies};
use super::{DeathFree, Filter, RATED, Snapshot};
use crate::store::{Result, rows, text};

const MOST_GROUPS: usize = 1000;

#[derive(Serialize, JsonSchema)]
pub struct Comparisons {
    /// Each against the version before it, within each host.
    pub versions: Vec<GroupHealth>,
    /// Each against all other hosts, within each version.
    pub clients: Vec<GroupHealth>,
    /// Each against the same host's version before it, within each of the server's versions.
    pub client_versions: Vec<GroupHealth>,
}

#[derive(Serialize, JsonSchema)]
pub struct GroupHealth {
    pub service: Text,
    /// Set for a host's version.
    pub client: Option<Text>,
    pub name: Text,
    pub sessions_free_of_deaths: DeathFree,
    pub machines_free_of_deaths: DeathFree,
    pub deaths: BTreeMap<Reason, u64>,
    pub compared_with: Option<Text>,
    pub overall: Option<Difference>,
    pub causes: BTreeMap<Reason, Difference>,
}

/// Groups are compared only within one of these: a service and, for host versions, a host.
type Family = (Text, Option<Text>);

#[derive(PartialEq)]
enum Baseline {
    Previous,
    AllOthers,
}

impl Snapshot {
    /// Each service's come together, the highest first.
    pub fn releases(&self, filter: &Filter) -> Result<Vec<GroupHealth>> {
        // A release's baseline is another release, so that filter applies to the result instead.
        let mut versions = self.compare_by(
            &Filter { version: None, ..filter.clone() },
            "NULL::VARCHAR",
            "version",
            "client",
            &Baseline::Previous,
        )?;
        versions.retain(|group| filter.version.as_ref().is_none_or(|version| *version == group.name));
        Ok(versions)
    }

    /// By service and version, with how many of their sessions ended. Each service's highest comes first.
    pub fn releases_in_use(&self, filter: &Filter) -> Result<Vec<(Text, Text, u64)>> {
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT service, version, count(reason) FROM sessions WHERE {} AND version IS NOT NULL GROUP BY ALL",
            condition.sql
        );
        let mut releases = rows(&self.connection, &sql, condition.params(), |row| {
            Ok((text(row, 0)?.unwrap_or_default(), text(row, 1)?.unwrap_or_default(), row.get(2)?))
        })?;
        releases
            .sort_by_cached_key(|(service, version, _)| (service.clone(), std::cmp::Reverse(release_order(version))));
        Ok(releases)
    }

    pub fn hosts_compared(&self, filter: &Filter) -> Result<Vec<GroupHealth>> {
        let mut clients = self.compare_by(
            &Filter { client: None, ..filter.clone() },
            "NULL::VARCHAR",
            "client",
            "version",
            &Baseline::AllOthers,
        )?;
        clients.retain(|group| filter.client.as_ref().is_none_or(|client| *client == group.name));
        Ok(clients)
    }

    pub fn host_releases(&self, filter: &Filter) -> Result<Vec<GroupHealth>> {
        self.compare_by(filter, "client", "client_version", "version", &Baseline::Previous)
    }

    pub fn comparisons(&self, filter: &Filter) -> Result<Comparisons> {
        Ok(Comparisons {
            versions: self.releases(filter)?,
            clients: self.hosts_compared(filter)?,
            client_versions: self.host_releases(filter)?,
        })
    }

    /// `family`, `name` and `stratum` are SQL expressions.
    fn compare_by(
        &self,
        filter: &Filter,
        family: &str,
        name: &str,
        stratum: &str,
        baseline: &Baseline,
    ) -> Result<Vec<GroupHealth>> {
        let condition = filter.on_sessions();
        let source =
            format!("FROM sessions WHERE {} AND reason IS NOT NULL AND {RATED} AND {name} IS NOT NULL", condition.sql);
        let key = format!("hash(service, {family}, {name})");
        let cells = self.cells(&format!("{key}, hash({stratum}, {VISIBILITY})"), &source, &condition)?;
        let sql = format!(
            "SELECT service, {family}, {name}, {key} {source} GROUP BY 1, 2, 3 ORDER BY count(*) DESC, 1, 2, 3 LIMIT {MOST_GROUPS}"
        );
        let mut groups = rows(&self.connection, &sql, condition.params(), |row| {
            let family: Family = (text(row, 0)?.unwrap_or_default(), text(row, 1)?);
            Ok(((family, text(row, 2)?.unwrap_or_default()), &cells[&row.get(3)?][..]))
        })?;
        groups.sort_by_cached_key(|((family, name), _)| (family.clone(), std::cmp::Reverse(release_order(name))));
        let health = |(index, (key, own)): (usize, &((Family, Text), &[Cell]))| {
            let family =
                groups.iter().enumerate().filter(|(other, ((family, _), _))| *other != index && *family == key.0);
            let others: Vec<_> = family
                .filter(|(other, _)| *baseline == Baseline::AllOthers || *other == index + 1)
                .map(|(_, group)| group)
                .collect();
            let theirs: Vec<&[Cell]> = others.iter().map(|(_, cells)| *cells).collect();
            let against = |cause| compare(&tallies(&[own], cause), &tallies(&theirs, cause));
            let causes: BTreeSet<Reason> =
                deaths(&[own]).into_keys().chain(deaths(&theirs).into_keys()).filter(|_| !others.is_empty()).collect();
            let (sessions_free_of_deaths, machines_free_of_deaths) = free_of_deaths(own);
            GroupHealth {
                service: key.0.0.clone(),
                client: key.0.1.clone(),
                name: key.1.clone(),
                sessions_free_of_deaths,
                machines_free_of_deaths,
                deaths: deaths(&[own]),
                compared_with: others.first().map(|((_, name), _)| {
                    if *baseline == Baseline::Previous { name.clone() } else { "other hosts".into() }
                }),
                overall: others.first().map(|_| against(None)),
                causes: causes.into_iter().map(|cause| (cause, against(Some(cause)))).collect(),
            }
        };
        Ok(groups.iter().enumerate().map(health).collect())
    }
}

/// By number, with a pre-release before its release. Senders' clocks are too often wrong to order by.
pub(super) fn release_order(version: &str) -> (Vec<u64>, bool, Vec<u64>, String) {
    let numbers =
        |text: &str| text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect();
    let bare = version.trim_start_matches(['v', 'V']).split('+').next().unwrap_or_default();
    let (release, suffix) = bare.split_at(bare.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(bare.len()));
    (numbers(release), suffix.is_empty(), numbers(suffix), version.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_sort_by_number_and_pre_releases_come_first() {
        let mut versions = ["1.10.0", "v1.9.1", "1.10.0-rc.10", "1.10.0-rc.2", "0.9", "2.0.0+build5"];
        versions.sort_by_key(|version| super::release_order(version));
        assert_eq!(versions, ["0.9", "v1.9.1", "1.10.0-rc.2", "1.10.0-rc.10", "1.10.0", "2.0.0+build5"]);
    }
}
