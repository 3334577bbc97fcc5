//! Whether one group of sessions dies more or less often than another, like for like.
//!
//! Groups are compared only within a stratum (one host, one level of telemetry), and the differences
//! are pooled with Mantel-Haenszel weights. The variance is taken over machines, not sessions, so
//! one machine that dies all day counts as one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Rate, Z};
use crate::Id;

/// One in a hundred, two-sided. A release is looked at many times, so 5% would often mislead.
const DECISIVE: f64 = 2.576;
/// A machine with more sessions than this weighs as if it had this many.
const MOST_SESSIONS_PER_MACHINE: u64 = 5;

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    pub verdict: Change,
    /// In the share of sessions that died, with its interval. None with no stratum in common.
    pub difference: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// On both sides, in the strata that they have in common.
    pub sessions_compared: u64,
}

/// Sessions and deaths on one side of a stratum, with each machine's weight capped.
#[derive(Clone, Copy, Default)]
struct Weighted {
    sessions: f64,
    deaths: f64,
}

impl Tally {
    fn weighted(&self) -> Weighted {
        let sessions = self.deaths.total.min(MOST_SESSIONS_PER_MACHINE) as f64;
        Weighted { sessions, deaths: sessions * self.deaths.share().unwrap_or_default() }
    }
}

pub fn compare(group: &[Tally], baseline: &[Tally]) -> Difference {
    let sides = || group.iter().map(|tally| (0, tally)).chain(baseline.iter().map(|tally| (1, tally)));
    let mut strata: BTreeMap<Id, [Weighted; 2]> = BTreeMap::new();
    for (side, tally) in sides() {
        let sum = &mut strata.entry(tally.stratum).or_default()[side];
        sum.sessions += tally.weighted().sessions;
        sum.deaths += tally.weighted().deaths;
    }
    strata.retain(|_, both| both.iter().all(|side| side.sessions > 0.0));
    let shared = || sides().filter_map(|(side, tally)| Some((side, tally, strata.get(&tally.stratum)?)));
    let sessions_compared = shared().map(|(_, tally, _)| tally.deaths.total).sum();
    if strata.is_empty() {
        return Difference { verdict: Change::TooEarly, difference: None, low: None, high: None, sessions_compared };
    }

    let weight = |[ours, theirs]: &[Weighted; 2]| ours.sessions * theirs.sessions / (ours.sessions + theirs.sessions);
    let total_weight: f64 = strata.values().map(weight).sum();
    // Each machine's part in the difference, measured from the rate that both sides would share.
    let mut parts: Vec<(Id, f64)> = Vec::new();
    for (side, tally, both) in shared() {
        let common_rate = (both[0].deaths + both[1].deaths) / (both[0].sessions + both[1].sessions);
        let excess = tally.weighted().deaths - tally.weighted().sessions * common_rate;
        let part = excess / both[side].sessions * weight(both) / total_weight;
        parts.push((tally.machine, if side == 0 { part } else { -part }));
    }
    // Quick where each side comes in order of machine.
    parts.sort_by_key(|(machine, _)| *machine);
    let parts = || parts.chunk_by(|a, b| a.0 == b.0).map(|own| own.iter().map(|(_, part)| part).sum::<f64>());
    let difference: f64 = parts().sum();
    let error = parts().map(|part| part * part).sum::<f64>().sqrt();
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
