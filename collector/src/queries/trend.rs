//! Deaths over time: against the period before, and bucket by bucket.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::{Difference, compare};
use coroner_lifecycle::{Lapse, Reason, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::death_rates::DeathRates;
use super::{DeathFree, Filter, RATED, Snapshot, Stamp, code};
use crate::store::{Result, rows};

const HOUR: Lapse = Lapse::minutes(60);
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
    pub from: Stamp,
    pub to: Stamp,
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
    pub from: Stamp,
    pub to: Stamp,
    pub reasons: BTreeMap<Reason, u64>,
}

impl Snapshot {
    pub fn trend(&self, filter: &Filter) -> Result<Trend> {
        let (from, to) = match filter.from {
            Some(from) => (from, filter.to.unwrap_or_else(crate::now).max(from)),
            None => {
                let (first, last) = self.span(filter)?.unwrap_or((crate::now(), crate::now()));
                let fits = |period: &Lapse| *period * 7 <= (last - first) * 4;
                let to = filter.to.unwrap_or(last + Lapse::secs(1));
                (to - PERIODS.into_iter().map(|hours| HOUR * hours).find(fits).unwrap_or(HOUR), to)
            }
        };
        let before = from - (to - from);
        let ended = self.ended(&filter.during(Some(before), Some(to)), Some(&format!("last_seen_at >= {}", from.0)))?;
        let rates =
            ended.death_rates(|cohort| Some((cohort.is_marked, (&cohort.service, &cohort.client, cohort.visibility))));
        let mut rates = BTreeMap::from_iter(rates);
        let [ours, theirs] = [true, false].map(|is_current| rates.remove(&is_current).unwrap_or_default());
        let health = |rates: &DeathRates, from, to| PeriodHealth {
            from: Stamp(from),
            to: Stamp(to),
            sessions_free_of_deaths: rates.sessions_free,
            machines_free_of_deaths: rates.machines_free,
        };
        let change = compare(&ours.group, &[&theirs.group], None);
        Ok(Trend { current: health(&ours, from, to), previous: health(&theirs, before, from), change })
    }

    /// The first and the last ending whose time can be believed.
    fn span(&self, filter: &Filter) -> Result<Option<(Time, Time)>> {
        let mut condition = filter.on_sessions();
        condition.and("ended_at >= ?", Some(filter.from.unwrap_or(EARLIEST_CREDIBLE).0));
        condition.and("ended_at < ?", Some(filter.to.map_or(crate::now() + HOUR, |to| to.min(crate::now() + HOUR)).0));
        let sql = format!(
            "SELECT min(ended_at), max(ended_at), count(*) FROM sessions WHERE {} GROUP BY ended_at // {} ORDER BY 1",
            condition.sql,
            Lapse::days(1).0
        );
        let days = rows(&self.connection, &sql, condition.params(), |row| {
            Ok((Time(row.get(0)?), Time(row.get(1)?), row.get::<_, u64>(2)?))
        })?;
        let Some(&(_, last, _)) = days.last() else { return Ok(None) };
        let mut early = days.iter().map(|day| day.2).sum::<u64>() / 10;
        let bulk = days.iter().find(|day| early.checked_sub(day.2).map(|left| early = left).is_none());
        let bulk_from = bulk.map_or(last, |day| day.0);
        let fence = bulk_from - (last - bulk_from).max(Lapse::days(1)) * FAR_OUT;
        Ok(days.iter().find(|day| day.0 >= fence).map(|day| (day.0, last)))
    }

    pub fn endings_over_time(&self, filter: &Filter) -> Result<EndingsOverTime> {
        let (first, last) = self.span(filter)?.unwrap_or((Time(1), Time(0)));
        let widths = BUCKET_MINUTES.map(Lapse::minutes);
        let width = widths.into_iter().find(|width| *width * MOST_BUCKETS > last - first).unwrap_or(widths[10]);
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT CASE WHEN ended_at BETWEEN {} AND {} THEN ended_at // {} END, reason, count(*)
             FROM sessions WHERE {} AND reason IS NOT NULL AND {RATED} GROUP BY 1, 2",
            first.0, last.0, width.0, condition.sql
        );
        let counts = rows(&self.connection, &sql, condition.params(), |row| {
            Ok((row.get::<_, Option<i64>>(0)?, code(row, 1, Reason::from_code)?, row.get::<_, u64>(2)?))
        })?;
        let bucket = |index| Bucket {
            from: Stamp(Time(0) + width * index),
            to: Stamp(Time(0) + width * (index + 1)),
            reasons: counts.iter().filter(|row| row.0 == Some(index)).filter_map(|row| Some((row.1?, row.2))).collect(),
        };
        Ok(EndingsOverTime {
            buckets: (first.0 / width.0..=last.0 / width.0).filter(|_| first <= last).map(bucket).collect(),
            outside: counts.iter().filter(|row| row.0.is_none()).map(|row| row.2).sum(),
        })
    }
}
