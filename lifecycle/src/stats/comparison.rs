//! Whether one group of sessions dies more or less often than another, like for like.
//!
//! Groups are compared only within a stratum (one host, one level of telemetry), and the differences
//! are pooled with Mantel-Haenszel weights. The variance is taken over machines, not sessions, so
//! one machine that dies all day counts as one.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Rate, Z};

/// One in a hundred, two-sided. A release is looked at many times, so 5% would often mislead.
const DECISIVE: f64 = 2.576;
/// A machine with more sessions than this weighs as if it had this many.
const MOST_SESSIONS_PER_MACHINE: u64 = 5;

/// One machine's ended sessions in one group and stratum. Machines and strata are numbered from 0.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    stratum: u32,
    machine: u32,
    sessions: u64,
    weighted: Weighted,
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
#[derive(Clone, Copy, Debug, Default)]
struct Weighted {
    sessions: f64,
    deaths: f64,
}

impl Tally {
    pub fn new(stratum: u32, machine: u32, deaths: Rate) -> Self {
        let sessions = deaths.total.min(MOST_SESSIONS_PER_MACHINE) as f64;
        let weighted = Weighted { sessions, deaths: sessions * deaths.share().unwrap_or_default() };
        Self { stratum, machine, sessions: deaths.total, weighted }
    }
}

/// The baseline may be several groups.
pub fn compare(group: &[Tally], baseline: &[&[Tally]]) -> Difference {
    let lists = || std::iter::once((0, group)).chain(baseline.iter().map(|tallies| (1, *tallies)));
    let sides = || lists().flat_map(|(side, tallies)| tallies.iter().map(move |tally| (side, tally)));
    let (mut strata, mut machines) = (Vec::<[Weighted; 2]>::new(), 0);
    sides().for_each(|(side, tally)| {
        strata.resize(strata.len().max(tally.stratum as usize + 1), Default::default());
        machines = machines.max(tally.machine as usize + 1);
        let sum = &mut strata[tally.stratum as usize][side];
        sum.sessions += tally.weighted.sessions;
        sum.deaths += tally.weighted.deaths;
    });
    let weight =
        |[ours, theirs]: &[Weighted; 2]| ours.sessions * theirs.sessions / (ours.sessions + theirs.sessions).max(1.0);
    let total_weight: f64 = strata.iter().map(weight).sum();
    if total_weight == 0.0 {
        return Difference { verdict: Change::TooEarly, difference: None, low: None, high: None, sessions_compared: 0 };
    }

    // Each machine's part in the difference, measured from the rate that both sides would share.
    let rate_and_scales = |both @ [ours, theirs]: &[Weighted; 2]| {
        let share = Some(weight(both) / total_weight).filter(|share| *share > 0.0)?;
        let common_rate = (ours.deaths + theirs.deaths) / (ours.sessions + theirs.sessions);
        Some((common_rate, [share / ours.sessions, -share / theirs.sessions]))
    };
    let shared: Vec<_> = strata.iter().map(rate_and_scales).collect();
    let (mut parts, mut sessions_compared) = (vec![0.0; machines], 0);
    sides().for_each(|(side, tally)| {
        if let Some((common_rate, scales)) = &shared[tally.stratum as usize] {
            parts[tally.machine as usize] +=
                (tally.weighted.deaths - tally.weighted.sessions * common_rate) * scales[side];
            sessions_compared += tally.sessions;
        }
    });
    let difference: f64 = parts.iter().sum();
    let error = parts.iter().map(|part| part * part).sum::<f64>().sqrt();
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
