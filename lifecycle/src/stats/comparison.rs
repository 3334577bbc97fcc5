//! Whether one group of sessions dies more or less often than another, like for like.
//!
//! Groups are compared only within a stratum (one host, one level of telemetry), and the strata are pooled with
//! Mantel-Haenszel weights. Each side gets Clopper-Pearson limits, at the sample size that is left once a machine's
//! sessions are allowed to fail together. Newcombe's method joins those into one interval, which alone gives the verdict.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use statrs::distribution::{Beta, ContinuousCDF, Normal};

use super::Rate;

/// Two-sided. A release is looked at many times, so 5% would often mislead.
const FALSE_ALARMS: f64 = 0.01;
/// A machine with more sessions than this weighs as if it had this many.
const MOST_SESSIONS_PER_MACHINE: u64 = 5;
/// Fewer cannot show how far one machine's sessions are alike, so each of them counts as one session.
const FEWEST_MACHINES_TO_TRUST: f64 = 10.0;
/// With more than this on both sides of a share, the normal curve is as good as the exact one.
const MANY: f64 = 500.0;
/// A gap in the unexplained share that is worth naming as the reason for no verdict.
const NOTABLE_GAP: f64 = 0.1;

/// Ended sessions, by machine and stratum. Both are numbered from 0, alike in all groups that are compared.
/// One number may stand for several machines with the same sessions in all of those groups: its `copies`.
#[derive(Clone, Debug)]
pub struct Group<Cause> {
    sessions: Vec<Weight>,
    deaths: Vec<(Weight, Cause)>,
    strata: Vec<Stratum>,
    machines: usize,
}

#[derive(Clone, Copy, Debug)]
struct Weight {
    stratum: u32,
    machine: u32,
    copies: u64,
    amount: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Stratum {
    /// Its sessions as they weigh, and as they count.
    weight: f64,
    sessions: u64,
    unexplained: Rate,
}

crate::codes! {
    pub enum Change {
        Better = "better",
        Worse = "worse",
        TooEarly = "too_early",
    }
}

crate::codes! {
    /// Why there is no verdict.
    pub enum Doubt {
        /// The interval includes no change.
        Chance = "chance",
        /// One side has more unexplained endings, which may have been deaths.
        Unexplained = "unexplained",
        NothingComparable = "nothing_comparable",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Difference {
    pub verdict: Change,
    pub doubt: Option<Doubt>,
    /// In the share of sessions, with its 99% interval. None with no stratum in common.
    pub difference: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// On both sides, in the strata that they have in common.
    pub sessions_compared: u64,
    /// About how many more would give a verdict, if the rates stay as they are.
    pub sessions_needed: Option<u64>,
}

impl<Cause> Default for Group<Cause> {
    fn default() -> Self {
        Self {
            sessions: Vec::new(),
            deaths: Vec::new(),
            strata: Vec::new(),
            machines: 0,
        }
    }
}

impl<Cause: Copy + Ord> Group<Cause> {
    fn stratum(&mut self, index: usize) -> &mut Stratum {
        self.strata.resize(self.strata.len().max(index + 1), Stratum::default());
        &mut self.strata[index]
    }

    /// All that one machine has in a stratum, deaths included.
    pub fn add_sessions(&mut self, stratum: usize, machine: u32, sessions: u64, copies: u64) {
        let amount = sessions.min(MOST_SESSIONS_PER_MACHINE) as f64;
        self.sessions.push(Weight {
            stratum: stratum as u32,
            machine,
            copies,
            amount,
        });
        self.stratum(stratum).weight += amount * copies as f64;
        self.stratum(stratum).sessions += sessions * copies;
        self.machines = self.machines.max(machine as usize + 1);
    }

    /// Out of the machine's sessions in the stratum.
    pub fn add_deaths(&mut self, stratum: usize, machine: u32, deaths: Rate, cause: Cause, copies: u64) {
        let weight = Weight {
            stratum: stratum as u32,
            machine,
            copies,
            amount: deaths.total.min(MOST_SESSIONS_PER_MACHINE) as f64 * deaths.share().unwrap_or_default(),
        };
        self.deaths.push((weight, cause));
    }

    /// Of the endings that are not known to be deaths.
    pub fn set_unexplained(&mut self, stratum: usize, unexplained: Rate) {
        self.stratum(stratum).unexplained = unexplained;
    }

    /// How often `add_deaths` was called for each, copies included.
    pub fn deaths_by_cause(&self) -> BTreeMap<Cause, u64> {
        let mut deaths = BTreeMap::new();
        for (weight, cause) in &self.deaths {
            *deaths.entry(*cause).or_default() += weight.copies;
        }
        deaths
    }
}

/// One side, with its strata weighed as the other's are.
#[derive(Clone, Copy)]
struct Side {
    died: f64,
    unexplained: f64,
    /// The variance of a mean, for a variance of 1: if sessions are independent, and if a machine's are all alike.
    independent: f64,
    alike: f64,
    /// Where it lies between those two, if it shows that.
    correlation: Option<f64>,
}

impl Side {
    fn of<Cause: Copy + Ord>(
        groups: &[&Group<Cause>],
        strata: &[Stratum],
        shares: &[f64],
        cause: Option<Cause>,
    ) -> Self {
        let scale = |own: &Weight| shares[own.stratum as usize] / strata[own.stratum as usize].weight;
        // Each one's copies, its share of all sessions, and its share that died.
        let mut machines = vec![(0.0, 0.0, 0.0); groups.iter().map(|group| group.machines).max().unwrap_or_default()];
        let mut independent = 0.0;
        for group in groups {
            for own in &group.sessions {
                let (copies, all, _) = &mut machines[own.machine as usize];
                *copies = own.copies as f64;
                *all += own.amount * scale(own);
                independent += *copies * own.amount * scale(own).powi(2);
            }
            for (own, _) in group
                .deaths
                .iter()
                .filter(|(_, own)| cause.is_none_or(|cause| cause == *own))
            {
                machines[own.machine as usize].2 += own.amount * scale(own);
            }
        }
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            machines
                .iter()
                .map(|&(copies, all, dead)| copies * term(all, dead))
                .sum()
        };
        let died = sum(&|_, dead| dead).clamp(0.0, 1.0);
        let alike = sum(&|all, _| all * all);
        let spread = sum(&|all, dead| (dead - died * all).powi(2));
        let seen = spread / (1.0 - alike) / (died * (1.0 - died));
        let correlation = (seen - independent) / (alike - independent);
        let is_measured = died > 0.0 && died < 0.999 && alike > 1.01 * independent;
        let unexplained = |(stratum, share): (&Stratum, &f64)| share * stratum.unexplained.share().unwrap_or_default();
        Self {
            died,
            unexplained: strata.iter().zip(shares).map(unexplained).sum(),
            independent,
            alike,
            correlation: is_measured
                .then(|| correlation.clamp(0.0, 1.0))
                .filter(|_| alike * FEWEST_MACHINES_TO_TRUST <= 1.0),
        }
    }

    /// How many independent sessions it is worth. One without a death has only the other's word for the correlation.
    fn size(self, other: Self) -> f64 {
        let correlation = match (self.correlation, other.correlation) {
            (Some(own), other) => own.max(other.unwrap_or_default()),
            (None, Some(other)) if self.died == 0.0 && self.alike * FEWEST_MACHINES_TO_TRUST <= 1.0 => other,
            (None, _) => 1.0,
        };
        1.0 / (self.independent + correlation * (self.alike - self.independent))
    }

    /// If its unexplained endings, beyond the other's share of them, were deaths.
    fn at_worst(self, other: Self) -> f64 {
        self.died + (1.0 - self.died) * (self.unexplained - other.unexplained).max(0.0)
    }
}

/// How far a share may lie above the one that was seen in a sample of that size.
fn reach_above(share: f64, size: f64, tail: f64) -> f64 {
    let hits = share * size;
    let misses = size - hits;
    if hits.min(misses) > MANY {
        return Normal::standard().inverse_cdf(1.0 - tail) * (share * (1.0 - share) / size).sqrt();
    }
    // The curve's quantiles are computed badly for huge samples, in which only the rarer outcome's count matters.
    let shrink = (1e5 / size).min(1.0);
    let (hits, misses) = if hits < misses {
        (hits, size * shrink - hits)
    } else {
        (size * shrink - misses, misses)
    };
    let Some(curve) = Beta::new(hits + 1.0, misses).ok().filter(|_| misses > 0.05) else {
        return 1.0 - share;
    };
    (curve.inverse_cdf(1.0 - tail) - hits / (hits + misses)).max(0.0) * shrink
}

/// The most by which the first share can exceed the second. Each comes with its sample's size.
fn upper_limit((first, first_size): (f64, f64), (second, second_size): (f64, f64), tail: f64) -> f64 {
    first - second + reach_above(first, first_size, tail).hypot(reach_above(1.0 - second, second_size, tail))
}

fn strata_of<Cause>(groups: &[&Group<Cause>], count: usize) -> Vec<Stratum> {
    let mut strata = vec![Stratum::default(); count];
    for group in groups {
        for (all, own) in strata.iter_mut().zip(&group.strata) {
            all.weight += own.weight;
            all.sessions += own.sessions;
            all.unexplained = all.unexplained + own.unexplained;
        }
    }
    strata
}

/// In deaths of any cause, or of one out of so many that are tested. The baseline may be several groups.
pub fn compare<Cause: Copy + Ord>(
    group: &Group<Cause>,
    baseline: &[&Group<Cause>],
    cause: Option<(Cause, usize)>,
) -> Difference {
    let count = baseline
        .iter()
        .map(|other| other.strata.len())
        .fold(group.strata.len(), usize::max);
    let own_strata = strata_of(&[group], count);
    let other_strata = strata_of(baseline, count);
    let both = || own_strata.iter().zip(&other_strata);
    let weight =
        |(ours, theirs): (&Stratum, &Stratum)| ours.weight * theirs.weight / (ours.weight + theirs.weight).max(1.0);
    let common = || both().filter(|pair| weight(*pair) > 0.0);
    let own_sessions: u64 = common().map(|(ours, _)| ours.sessions).sum();
    let undecided = Difference {
        verdict: Change::TooEarly,
        doubt: Some(Doubt::NothingComparable),
        difference: None,
        low: None,
        high: None,
        sessions_compared: own_sessions + common().map(|(_, theirs)| theirs.sessions).sum::<u64>(),
        sessions_needed: None,
    };
    if own_sessions == 0 {
        return undecided;
    }

    let total: f64 = both().map(weight).sum();
    let shares: Vec<f64> = both().map(|pair| weight(pair) / total).collect();
    let only = cause.map(|(cause, _)| cause);
    let ours = Side::of(&[group], &own_strata, &shares, only);
    let theirs = Side::of(baseline, &other_strata, &shares, only);
    let tail = FALSE_ALARMS / 2.0 / cause.map_or(1, |(_, tests)| tests) as f64;
    let interval = |growth: f64| {
        let own_size = ours.size(theirs) * growth;
        let other_size = theirs.size(ours);
        let high = upper_limit((ours.at_worst(theirs), own_size), (theirs.died, other_size), tail);
        let low = -upper_limit((theirs.at_worst(ours), other_size), (ours.died, own_size), tail);
        (low.max(-1.0), high.min(1.0))
    };
    let verdict_of = |(low, high): (f64, f64)| match () {
        () if high < 0.0 => Change::Better,
        () if low > 0.0 => Change::Worse,
        () => Change::TooEarly,
    };
    let decides_at = |growth: &f64| verdict_of(interval(*growth)) != Change::TooEarly;

    let (low, high) = interval(1.0);
    let verdict = verdict_of((low, high));
    let doubt = match verdict {
        Change::TooEarly if (ours.unexplained - theirs.unexplained).abs() >= NOTABLE_GAP => Some(Doubt::Unexplained),
        Change::TooEarly => Some(Doubt::Chance),
        _ => None,
    };
    let growths = (1..=72).map(|step| 1.1_f64.powi(step));
    let is_in_reach = doubt == Some(Doubt::Chance)
        && cause.is_none()
        && growths.clone().next_back().is_some_and(|most| decides_at(&most));
    let growth = growths.take_while(|_| is_in_reach).find(decides_at);
    Difference {
        verdict,
        doubt,
        difference: Some(ours.died - theirs.died),
        low: Some(low),
        high: Some(high),
        sessions_needed: growth.map(|growth| ((growth - 1.0) * own_sessions as f64).ceil() as u64),
        ..undecided
    }
}

#[cfg(test)]
mod tests {
    use super::reach_above;

    /// From SciPy (`beta.ppf`), but for the last, which is the normal curve's.
    #[test]
    fn limits_match_scipy_in_samples_of_any_size() {
        for (hits, size, limit) in [(0.0, 10.0, 0.411_296), (0.0, 5e6, 1.059_663e-6), (5e5, 1e6, 0.501_288)] {
            let found = hits / size + reach_above(hits / size, size, 0.005);
            assert!((found / limit - 1.0).abs() < 1e-3, "{hits} of {size}: {found}");
        }
    }
}
