//! Whether one group of sessions dies more or less often than another, like for like.
//!
//! Groups are compared only within a stratum (one host, one level of telemetry), and the differences
//! are pooled with Mantel-Haenszel weights. The variance is taken over machines, not sessions, so
//! one machine that dies all day counts as one.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Rate, Z};
use crate::Id;

/// One in a hundred, two-sided. A release is looked at many times, so 5% would often mislead.
const DECISIVE: f64 = 2.576;

/// One machine's ended sessions in one group and stratum.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub stratum: Id,
    pub machine: Id,
    pub deaths: Rate,
}

crate::codes! {
    pub enum Change {
        Better = "better",
        Worse = "worse",
        TooEarly = "too_early",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub verdict: Change,
    /// In the share of sessions that died, with its interval. None with no stratum in common.
    pub difference: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// On both sides, in the strata that they have in common.
    pub sessions_compared: u64,
}

pub fn compare(group: &[Tally], baseline: &[Tally]) -> Difference {
    let sides = || group.iter().map(|tally| (0, tally)).chain(baseline.iter().map(|tally| (1, tally)));
    let mut strata: BTreeMap<Id, [Rate; 2]> = BTreeMap::new();
    for (side, tally) in sides() {
        let rates = strata.entry(tally.stratum).or_default();
        rates[side] = rates[side] + tally.deaths;
    }
    strata.retain(|_, rates| rates.iter().all(|rate| rate.total > 0));
    let sessions_compared = strata.values().flatten().map(|rate| rate.total).sum();
    if strata.is_empty() {
        return Difference { verdict: Change::TooEarly, difference: None, low: None, high: None, sessions_compared };
    }

    let weight =
        |[ours, theirs]: &[Rate; 2]| ours.total as f64 * theirs.total as f64 / (ours.total + theirs.total) as f64;
    let total_weight: f64 = strata.values().map(weight).sum();
    // Each machine's part in the difference, measured from the rate that both sides would share.
    let mut parts: BTreeMap<Id, f64> = BTreeMap::new();
    for (side, tally) in sides() {
        let Some(rates) = strata.get(&tally.stratum) else { continue };
        let expected = tally.deaths.total as f64 * (rates[0] + rates[1]).share().unwrap_or_default();
        let part = (tally.deaths.hits as f64 - expected) / rates[side].total as f64 * weight(rates) / total_weight;
        *parts.entry(tally.machine).or_default() += if side == 0 { part } else { -part };
    }
    let difference: f64 = parts.values().sum();
    let error = parts.values().map(|part| part * part).sum::<f64>().sqrt();
    let verdict = match difference {
        _ if difference.abs() <= DECISIVE * error + f64::EPSILON => Change::TooEarly,
        ..0.0 => Change::Better,
        _ => Change::Worse,
    };
    Difference {
        verdict,
        difference: Some(difference),
        low: Some(difference - Z * error),
        high: Some(difference + Z * error),
        sessions_compared,
    }
}
