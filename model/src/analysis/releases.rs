//! Releases, hosts and host versions, each compared like for like with its natural baseline.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use coroner_lifecycle::stats::{Change, Difference, Doubt, compare};
use coroner_lifecycle::{Owner, Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::death_rates::{DeathRates, Measure};
use super::machines::Machines;
use super::{DeathFree, Snapshot};
use crate::store::SessionGroup;
use crate::{Filter, Result, UNNAMED};

const MOST_GROUPS: usize = 1000;
/// A version with fewer ended sessions is more likely someone's own build than a release.
const FEWEST_FOR_A_BASELINE: u64 = 20;
const FEWEST_FOR_THE_LATEST: u64 = 5;

#[derive(Serialize, JsonSchema)]
pub struct Comparisons {
    /// Each against the nearest earlier version that has enough sessions, within each host.
    pub versions: Vec<GroupHealth>,
    /// Each against all other hosts, within each version.
    pub clients: Vec<GroupHealth>,
    /// Each against an earlier version of the same host, within each of the server's versions.
    pub client_versions: Vec<GroupHealth>,
    /// The smallest groups, beyond 1,000 in a list.
    pub groups_left_out: usize,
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
    /// What `overall` is about. It is `early_endings` where the two releases' telemetry does not show deaths alike.
    pub measure: Measure,
    pub overall: Option<Difference>,
    pub causes: BTreeMap<Reason, Difference>,
    /// Those whose error rate jumped with this release or stayed up in it. Null stands for many at once.
    pub broken_tools: Vec<Option<Text>>,
}

/// Groups are compared only within one of these: a service and, for host versions, a host.
type Family<'a> = (&'a Text, Option<&'a Text>);
type Member<'a> = ((Family<'a>, &'a Text), DeathRates);

#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    Versions,
    Clients,
    ClientVersions,
}

impl Snapshot {
    /// Each service's come together, the highest first.
    pub fn releases(&self, filter: &Filter) -> Result<Vec<GroupHealth>> {
        Ok(self.compared(filter, &[Grouping::Versions])?.versions)
    }

    /// By service and version, with how many of their sessions ended. Each service's highest comes first.
    pub fn releases_in_use(&self, filter: &Filter) -> Result<Vec<(Text, Text, u64)>> {
        let mut services = BTreeMap::<Text, BTreeMap<Text, u64>>::new();
        let mut groups = self.by_labels(filter)?;
        groups.extend(self.calls_by_tool(filter)?.into_iter().map(|calls| SessionGroup {
            service: calls.service,
            version: calls.version,
            ..SessionGroup::default()
        }));
        for group in groups {
            if let Some(version) = group.version {
                *services.entry(group.service).or_default().entry(version).or_default() +=
                    group.reason.map_or(0, |_| group.sessions);
            }
        }
        let mut releases = Vec::new();
        for (service, ended) in services {
            let ranks = self.rank_versions(&service, None, ended.keys())?;
            let mut own: Vec<_> = ended
                .into_iter()
                .map(|(version, ended)| (service.clone(), version, ended))
                .collect();
            own.sort_by_key(|(_, version, _)| Reverse(ranks[version]));
            releases.extend(own);
        }
        Ok(releases)
    }

    /// Its position among one service's releases in use.
    pub fn latest_among(own: &[(Text, Text, u64)]) -> usize {
        own.iter()
            .position(|(.., ended)| *ended >= FEWEST_FOR_THE_LATEST)
            .unwrap_or_default()
    }

    /// Of each service.
    pub fn latest_releases(&self, filter: &Filter) -> Result<BTreeMap<Text, Text>> {
        let latest = |own: &[(Text, Text, u64)]| {
            let (service, version, _) = &own[Self::latest_among(own)];
            (service.clone(), version.clone())
        };
        Ok(self
            .releases_in_use(filter)?
            .chunk_by(|a, b| a.0 == b.0)
            .map(latest)
            .collect())
    }

    /// One release against another, with how many of the other's sessions ended. The filter's period is only the first one's.
    pub fn against_baseline(
        &self,
        filter: &Filter,
        baseline: &str,
        owner: Option<Owner>,
    ) -> Result<(Measure, Difference, u64)> {
        let own = self.ended(filter, None)?;
        let ended = self
            .ended(&filter.without_period().in_version(baseline), None)?
            .joined_with(own)
            .charged_to(owner);
        let sides = |ended: &Machines| {
            let mut sides = BTreeMap::from_iter(
                ended.death_rates(|group| Some((group.version.as_ref()? == baseline, (&group.service, &group.client)))),
            );
            [false, true].map(|is_baseline| sides.remove(&is_baseline).unwrap_or_default())
        };
        let [ours, theirs] = sides(&ended);
        let (measure, difference) = overall(&ours, &theirs, || {
            let [ours, theirs] = sides(&ended.early_endings());
            // An early ending is nobody's in particular.
            owner.is_none().then(|| compare(&ours.group, &[&theirs.group], None))
        });
        Ok((measure, difference, theirs.sessions_free.at_most.total))
    }

    pub fn hosts_compared(&self, filter: &Filter) -> Result<Comparisons> {
        self.compared(filter, &[Grouping::Clients])
    }

    /// The server's releases, and its hosts'.
    pub fn all_releases(&self, filter: &Filter) -> Result<Comparisons> {
        self.compared(filter, &[Grouping::Versions, Grouping::ClientVersions])
    }

    pub fn comparisons(&self, filter: &Filter) -> Result<Comparisons> {
        self.compared(
            filter,
            &[Grouping::Versions, Grouping::Clients, Grouping::ClientVersions],
        )
    }

    fn compared(&self, filter: &Filter, groupings: &[Grouping]) -> Result<Comparisons> {
        // A release's baseline is another release, and a host's another host, so those filters apply later.
        let wider = Filter {
            version: filter
                .version
                .clone()
                .filter(|_| !groupings.contains(&Grouping::Versions)),
            client: filter
                .client
                .clone()
                .filter(|_| !groupings.contains(&Grouping::Clients)),
            ..filter.clone()
        };
        let ended = self.ended(&wider, None)?;
        let mut groups_left_out = 0;
        let mut list = |grouping: Grouping| {
            let mut groups = if groupings.contains(&grouping) {
                grouping.groups(&ended, filter)
            } else {
                Vec::new()
            };
            groups.sort_by_key(|(key, rates)| (Reverse(rates.sessions_free.at_most.total), *key));
            groups_left_out += groups.split_off(groups.len().min(MOST_GROUPS)).len();
            groups.sort_by_key(|(key, _)| *key);
            self.compare_families(grouping, groups, &ended, filter)
        };
        Ok(Comparisons {
            versions: list(Grouping::Versions)?,
            clients: list(Grouping::Clients)?,
            client_versions: list(Grouping::ClientVersions)?,
            groups_left_out,
        })
    }

    fn compare_families(
        &self,
        grouping: Grouping,
        mut groups: Vec<Member>,
        ended: &Machines,
        filter: &Filter,
    ) -> Result<Vec<GroupHealth>> {
        let wanted = match grouping {
            Grouping::Versions => &filter.version,
            Grouping::Clients => &filter.client,
            Grouping::ClientVersions => &None,
        };
        let early = std::cell::LazyCell::new(|| ended.early_endings());
        let early = std::cell::LazyCell::new(|| BTreeMap::from_iter(grouping.groups(&early, filter)));
        let is_of_releases = grouping == Grouping::Versions && !groups.is_empty();
        let broken = is_of_releases
            .then(|| self.broken_tools(&filter.whole_service()))
            .transpose()?
            .unwrap_or_default();
        let mut all = Vec::new();
        for family in groups.chunk_by_mut(|(a, _), (b, _)| a.0 == b.0) {
            if grouping != Grouping::Clients {
                let (service, host) = family[0].0.0;
                let host = host.cloned().map(Some);
                let ranks = self.rank_versions(service, host.as_ref(), family.iter().map(|((_, name), _)| *name))?;
                family.sort_by_key(|((_, name), _)| Reverse(ranks[*name]));
            }
            for (index, (key, rates)) in family
                .iter()
                .enumerate()
                .filter(|(_, ((_, name), _))| allows(wanted, Some(name)))
            {
                let baseline = grouping.baseline(family, index);
                let mut health = health(&family[index], &baseline);
                match (grouping, &baseline[..]) {
                    (Grouping::Clients, [_, ..]) => health.compared_with = Some("other hosts".into()),
                    (Grouping::Versions, [(other_key, other)]) => {
                        let early = || Some(compare(&early.get(key)?.group, &[&early.get(other_key)?.group], None));
                        let (measure, difference) = overall(rates, other, early);
                        health.measure = measure;
                        health.overall = Some(difference);
                    }
                    _ => {}
                }
                let own = broken
                    .iter()
                    .filter(|tool| tool.service == health.service && tool.versions.contains(&health.name));
                health.broken_tools = own.map(|tool| tool.tool.clone()).collect();
                all.push(health);
            }
        }
        Ok(all)
    }
}

impl Grouping {
    fn groups<'a>(self, ended: &'a Machines, filter: &Filter) -> Vec<Member<'a>> {
        ended.death_rates(|group| {
            let is_version = allows(&filter.version, group.version.as_deref());
            let is_client = allows(&filter.client, group.client.as_deref());
            let (host, name, stratum, is_wanted) = match self {
                Self::Versions => (None, &group.version, &group.client, is_client),
                Self::Clients => (None, &group.client, &group.version, is_version),
                Self::ClientVersions => (
                    Some(group.client.as_ref()?),
                    &group.client_version,
                    &group.version,
                    is_version && is_client,
                ),
            };
            Some((((&group.service, host), name.as_ref().filter(|_| is_wanted)?), stratum))
        })
    }

    /// Of the member at `index`, in a family that has its highest version first.
    fn baseline<'a, 'b>(self, family: &'a [Member<'b>], index: usize) -> Vec<&'a Member<'b>> {
        if self == Self::Clients {
            return family[..index].iter().chain(&family[index + 1..]).collect();
        }
        let enough = |(_, rates): &&Member| Reverse(rates.sessions_free.at_most.total.min(FEWEST_FOR_A_BASELINE));
        Vec::from_iter(family[index + 1..].iter().min_by_key(enough))
    }
}

/// On deaths, unless the two sides' telemetry leaves little of those to compare.
fn overall(
    ours: &DeathRates,
    theirs: &DeathRates,
    early: impl FnOnce() -> Option<Difference>,
) -> (Measure, Difference) {
    let deaths = compare(&ours.group, &[&theirs.group], None);
    let is_blind = |rates: &DeathRates| 2 * rates.sessions_free.unexplained().hits > rates.sessions_free.at_most.total;
    let fewest = ours.sessions_free.at_most.total.min(theirs.sessions_free.at_most.total);
    let shows_little = deaths.verdict == Change::TooEarly
        && (deaths.sessions_compared < fewest || (is_blind(ours) && is_blind(theirs)));
    let is_better = |early: &Difference| {
        early.doubt != Some(Doubt::NothingComparable)
            && (is_blind(ours) || early.sessions_compared > deaths.sessions_compared)
    };
    match shows_little.then(early).flatten().filter(is_better) {
        Some(early) => (Measure::EarlyEndings, early),
        None => (Measure::Deaths, deaths),
    }
}

fn health((((service, client), name), rates): &Member, baseline: &[&Member]) -> GroupHealth {
    let others: Vec<_> = baseline.iter().map(|(_, other)| &other.group).collect();
    let deaths = rates.group.deaths_by_cause();
    let causes: BTreeSet<_> = others
        .iter()
        .flat_map(|other| other.deaths_by_cause().into_keys().chain(deaths.keys().copied()))
        .collect();
    let of_cause = |cause: &Reason| (*cause, compare(&rates.group, &others, Some((*cause, causes.len()))));
    GroupHealth {
        service: Text::clone(service),
        client: client.cloned(),
        name: Text::clone(name),
        sessions_free_of_deaths: rates.sessions_free,
        machines_free_of_deaths: rates.machines_free,
        compared_with: baseline.first().map(|((_, name), _)| Text::clone(name)),
        measure: Measure::Deaths,
        overall: others.first().map(|_| compare(&rates.group, &others, None)),
        causes: causes.iter().map(of_cause).collect(),
        deaths,
        broken_tools: Vec::new(),
    }
}

fn allows(wanted: &Option<String>, value: Option<&str>) -> bool {
    wanted
        .as_deref()
        .is_none_or(|wanted| wanted == value.unwrap_or(UNNAMED))
}
