//! Deaths over time: against the period before, and bucket by bucket.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::{Difference, compare};
use coroner_lifecycle::{Reason, SignedDuration, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::death_rates::DeathRates;
use super::{DeathFree, Snapshot, sessions_where};
use crate::store::{Column, SessionGroup};
use crate::{Filter, Result, SessionSearch, Timestamp};

const HOUR: SignedDuration = SignedDuration::minutes(60);
/// With no period given, the longest of these that the data holds about twice.
const PERIODS: [i64; 5] = [168, 72, 24, 6, 1];
const BUCKET_MINUTES: [i64; 11] = [1, 5, 15, 60, 180, 360, 720, 1440, 7 * 1440, 30 * 1440, 365 * 1440];
const MOST_BUCKETS: i64 = 48;
/// The start of 2024. MCP is younger, so an earlier time comes from a wrong clock.
const EARLIEST_CREDIBLE: Time = Time(1_704_067_200_000_000);
/// The first endings do not stretch a chart if they lie this many times its bulk's length before it.
const FAR_OUT: i64 = 10;

#[derive(Serialize, JsonSchema)]
pub struct Trend {
    pub current: PeriodHealth,
    /// As long as the current period, and just before it.
    pub previous: PeriodHealth,
    /// In the share of sessions that died, under the same hosts and at the same level of telemetry.
    pub change: Difference,
}

#[derive(Serialize, JsonSchema)]
pub struct PeriodHealth {
    pub from: Timestamp,
    pub to: Timestamp,
    pub sessions_free_of_deaths: DeathFree,
    pub machines_free_of_deaths: DeathFree,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct EndingsOverTime {
    /// In order and without gaps. Health checks are left out.
    pub buckets: Vec<Bucket>,
    /// Endings whose time is far from the others', as a wrong clock gives.
    pub outside: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Bucket {
    pub from: Timestamp,
    pub to: Timestamp,
    pub reasons: BTreeMap<Reason, u64>,
}

impl Snapshot {
    pub fn trend(&self, filter: &Filter) -> Result<Trend> {
        let (from, to) = match filter.from {
            Some(from) => (from, filter.to.unwrap_or(self.now).max(from)),
            None => {
                let (first, last) = self.span(filter)?.unwrap_or((self.now, self.now));
                let fits = |period: &SignedDuration| *period * 7 <= (last - first) * 4;
                let to = filter.to.unwrap_or(last + SignedDuration::secs(1));
                (
                    to - PERIODS.into_iter().map(|hours| HOUR * hours).find(fits).unwrap_or(HOUR),
                    to,
                )
            }
        };
        let before = from - (to - from);
        let ended = self.ended(&filter.during(Some(before), Some(to)), Some(Column::SeenSince(from)))?;
        let rates = ended.death_rates(|group| Some((group.is_marked, (&group.service, &group.client))));
        let mut rates = BTreeMap::from_iter(rates);
        let [ours, theirs] = [true, false].map(|is_current| rates.remove(&is_current).unwrap_or_default());
        let health = |rates: &DeathRates, from, to| PeriodHealth {
            from: Timestamp(from),
            to: Timestamp(to),
            sessions_free_of_deaths: rates.sessions_free,
            machines_free_of_deaths: rates.machines_free,
        };
        let change = compare(&ours.group, &[&theirs.group], None);
        Ok(Trend {
            current: health(&ours, from, to),
            previous: health(&theirs, before, from),
            change,
        })
    }

    /// The first and the last ending whose time can be believed.
    fn span(&self, filter: &Filter) -> Result<Option<(Time, Time)>> {
        let search = SessionSearch {
            ended_from: Some(filter.from.unwrap_or(EARLIEST_CREDIBLE)),
            ended_to: Some(filter.to.map_or(self.now + HOUR, |to| to.min(self.now + HOUR))),
            ..SessionSearch::default()
        };
        let columns = [
            Column::EndedIn(SignedDuration::days(1)),
            Column::FirstEndedAt,
            Column::LastEndedAt,
        ];
        let days = self.count_sessions(filter, &search, &columns)?;
        let mut days: Vec<_> = days
            .iter()
            .map(|day| (day.first_ended_at, day.last_ended_at, day.sessions))
            .collect();
        days.sort_unstable();
        let Some(&(_, last, _)) = days.last() else {
            return Ok(None);
        };
        let mut early = days.iter().map(|day| day.2).sum::<u64>() / 10;
        let bulk = days
            .iter()
            .find(|day| early.checked_sub(day.2).map(|left| early = left).is_none());
        let bulk_from = bulk.map_or(last, |day| day.0);
        let fence = bulk_from - (last - bulk_from).max(SignedDuration::days(1)) * FAR_OUT;
        Ok(days.iter().find(|day| day.0 >= fence).map(|day| (day.0, last)))
    }

    pub fn endings_over_time(&self, filter: &Filter) -> Result<EndingsOverTime> {
        // First, so that what ends meanwhile is not taken for an ending outside the span.
        let all = sessions_where(&self.by_labels(filter)?, SessionGroup::is_a_rated_ending);
        let (first, last) = self.span(filter)?.unwrap_or((Time(1), Time(0)));
        let widths = BUCKET_MINUTES.map(SignedDuration::minutes);
        let width = widths
            .into_iter()
            .find(|width| *width * MOST_BUCKETS > last - first)
            .unwrap_or(widths[10]);
        let within = SessionSearch {
            ended_from: Some(first),
            ended_to: Some(last + SignedDuration(1)),
            only_rated: true,
            ..SessionSearch::default()
        };
        let groups = self.count_sessions(filter, &within, &[Column::EndedIn(width), Column::Reason])?;
        let bucket = |index| Bucket {
            from: Timestamp(Time(0) + width * index),
            to: Timestamp(Time(0) + width * (index + 1)),
            reasons: groups
                .iter()
                .filter(|group| group.ended_in == index)
                .filter_map(|group| Some((group.reason?, group.sessions)))
                .collect(),
        };
        Ok(EndingsOverTime {
            buckets: (first.0 / width.0..=last.0 / width.0)
                .filter(|_| first <= last)
                .map(bucket)
                .collect(),
            outside: all.saturating_sub(sessions_where(&groups, |_| true)),
        })
    }
}
