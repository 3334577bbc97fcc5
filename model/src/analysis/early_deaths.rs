//! After how many calls, and at what age, sessions end.

use std::collections::BTreeMap;

use coroner_lifecycle::Text;
use coroner_lifecycle::stats::{CallCount, EarlyDeaths, Exits, LastShare, Rate, SurvivalPoint, kaplan_meier};
use coroner_lifecycle::{Bytes, REPLY_BANDS, Reason};

use schemars::JsonSchema;
use serde::Serialize;

use super::tools::shares_by;
use super::{Snapshot, sessions_where};
use crate::fleet::{call_counts, reply_endings};
use crate::store::{CallsAtPosition, Column, SessionGroup};
use crate::{Filter, Result, SessionSearch};

#[derive(Serialize, JsonSchema)]
pub struct EarlyDeathReport {
    #[serde(flatten)]
    pub distribution: EarlyDeaths,
    /// By seconds since the start.
    pub survival_by_age: Vec<SurvivalPoint>,
    /// The sessions that ended before their first call. Health checks are left out.
    pub before_first_call: BTreeMap<Reason, u64>,
    /// What came last in the endings that are not known to be healthy.
    pub last_tools: Vec<LastTool>,
    pub last_sizes: Vec<LastSize>,
}

#[derive(Serialize, JsonSchema)]
pub struct LastTool {
    pub tool: Option<Text>,
    pub calls: u64,
    pub last: LastShare,
}

#[derive(Serialize, JsonSchema)]
pub struct LastSize {
    pub from_bytes: Bytes,
    pub calls: u64,
    pub last: LastShare,
}

const MOST_CURVES: usize = 6;

coroner_lifecycle::codes! {
    pub enum Split {
        Host = "client",
        Release = "version",
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Survival {
    /// The host's name, or the release's.
    pub name: Option<Text>,
    pub sessions: u64,
    pub by_calls: Vec<SurvivalPoint>,
    /// By seconds since the start.
    pub by_age: Vec<SurvivalPoint>,
}

impl Snapshot {
    pub fn early_death_table(&self, filter: &Filter) -> Result<EarlyDeaths> {
        Ok(EarlyDeaths::of(
            &call_counts(&*self.reader, filter, None)?
                .remove(&None)
                .unwrap_or_default(),
        ))
    }

    pub fn early_deaths(&self, filter: &Filter) -> Result<EarlyDeathReport> {
        let (positions, mut by_age) =
            self.both(|data| data.positions(filter), || self.survival_by_age(filter, None))?;
        let last_tools = self
            .tool_use(filter, &positions)?
            .into_iter()
            .map(|tool| LastTool {
                tool: tool.tool,
                calls: tool.calls,
                last: tool.last_before_ending,
            })
            .collect();
        Ok(EarlyDeathReport {
            distribution: self.early_death_table(filter)?,
            survival_by_age: by_age.remove(&None).unwrap_or_default(),
            before_first_call: self.before_first_call(filter)?,
            last_tools,
            last_sizes: self.last_sizes(filter, &positions)?,
        })
    }

    /// For the few groups with the most sessions.
    pub fn survival(&self, filter: &Filter, split: Split) -> Result<Vec<Survival>> {
        let by = Some(if split == Split::Host {
            Column::Client
        } else {
            Column::Version
        });
        let mut groups: Vec<_> = call_counts(&*self.reader, filter, by)?.into_iter().collect();
        let sessions = |counts: &[CallCount]| counts.iter().map(|count| count.open + count.ended).sum::<u64>();
        groups.sort_by_key(|(_, counts)| std::cmp::Reverse(sessions(counts)));
        let mut by_age = self.survival_by_age(filter, by)?;
        let curves = groups.into_iter().take(MOST_CURVES).map(|(name, counts)| Survival {
            sessions: sessions(&counts),
            by_calls: EarlyDeaths::of(&counts).survival_by_calls,
            by_age: by_age.remove(&name).unwrap_or_default(),
            name,
        });
        Ok(curves.collect())
    }

    fn before_first_call(&self, filter: &Filter) -> Result<BTreeMap<Reason, u64>> {
        let search = SessionSearch {
            calls: Some(0),
            no_health_checks: true,
            ..SessionSearch::default()
        };
        let groups = self.count_sessions(filter, &search, &[Column::Reason])?;
        Ok(groups
            .iter()
            .filter_map(|group| Some((group.reason?, group.sessions)))
            .collect())
    }

    fn survival_by_age(
        &self,
        filter: &Filter,
        by: Option<Column>,
    ) -> Result<BTreeMap<Option<Text>, Vec<SurvivalPoint>>> {
        let columns: Vec<_> = [Column::AgeS, Column::IsOpen, Column::Healthy]
            .into_iter()
            .chain(by)
            .collect();
        let search = SessionSearch {
            no_health_checks: true,
            ..SessionSearch::default()
        };
        let name = |group: &SessionGroup| group.client.clone().or(group.version.clone());
        let mut groups = self.count_sessions(filter, &search, &columns)?;
        groups.sort_by(|a, b| name(a).cmp(&name(b)).then(a.age_s.total_cmp(&b.age_s)));
        let exits = |same_age: &[SessionGroup]| Exits {
            at: same_age[0].age_s,
            events: sessions_where(same_age, |group| !group.is_open && !group.healthy),
            censored: sessions_where(same_age, |group| group.is_open || group.healthy),
        };
        let curve =
            |own: &[SessionGroup]| kaplan_meier(&Vec::from_iter(own.chunk_by(|a, b| a.age_s == b.age_s).map(exits)));
        Ok(groups
            .chunk_by(|a, b| name(a) == name(b))
            .map(|own| (name(&own[0]), curve(own)))
            .collect())
    }

    fn last_sizes(&self, filter: &Filter, positions: &[CallsAtPosition]) -> Result<Vec<LastSize>> {
        let hosts = reply_endings(&*self.reader, filter, |group| group.reason.is_some() && !group.healthy)?;
        let all = || hosts.values().flat_map(|host| host.by_version.values());
        let bands: Vec<Rate> = (0..REPLY_BANDS.len())
            .map(|band| all().map(|bands| bands[band]).sum())
            .collect();
        let shares = shares_by(positions, |calls| calls.band, |calls| calls.before_ending);
        let sizes = REPLY_BANDS.into_iter().zip(&bands).zip(0..);
        Ok(sizes
            .map(|((from_bytes, rate), band)| LastSize {
                from_bytes,
                calls: rate.total,
                last: shares.get(&band).copied().unwrap_or_default().scaled_to(rate.hits),
            })
            .filter(|size| size.calls > 0)
            .collect())
    }
}
