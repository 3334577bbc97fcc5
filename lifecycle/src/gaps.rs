//! The times in which no collector was listening to a service, which are not its sessions' silence.

use std::collections::BTreeMap;

use crate::{Id, Time};

/// By [`Gaps::key`], each service's up to when it was taken over from another collector. The last one ends then.
pub type InheritedGaps = BTreeMap<Id, Vec<(Time, Time)>>;

#[derive(Clone, Default)]
pub struct Gaps {
    /// Between this collector's runs, in order.
    pub own: Vec<(Time, Time)>,
    pub inherited: InheritedGaps,
}

impl Gaps {
    /// `runs` are the times in which a collector listened, in order.
    pub fn between(runs: &[(Time, Time)], inherited: InheritedGaps) -> Self {
        let between = runs.windows(2).map(|pair| (pair[0].1, pair[1].0));
        Self {
            own: between.filter(|(stopped, started)| stopped < started).collect(),
            inherited,
        }
    }

    pub fn key(service: &str) -> Id {
        Id::of(&[service.as_bytes()])
    }

    /// In order.
    pub fn of(&self, service: &str) -> impl Iterator<Item = (Time, Time)> {
        let inherited = self.inherited.get(&Self::key(service)).map_or(&[][..], Vec::as_slice);
        let taken_at = inherited.last().map_or(Time(i64::MIN), |gap| gap.1);
        let since = self.own.iter().filter(move |gap| gap.1 > taken_at);
        Iterator::chain(
            inherited.iter().copied(),
            since.map(move |gap| (gap.0.max(taken_at), gap.1)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_that_was_taken_over_has_its_earlier_collectors_gaps_until_then_and_no_other_does() {
        let times = |pairs: &[(i64, i64)]| Vec::from_iter(pairs.iter().map(|pair| (Time(pair.0), Time(pair.1))));
        let inherited = [(Gaps::key("taken"), times(&[(5, 6), (30, 50)]))];
        let gaps = Gaps::between(
            &times(&[(0, 10), (20, 45), (55, 60), (60, 70), (80, 90)]),
            inherited.into(),
        );
        assert_eq!(Vec::from_iter(gaps.of("own")), times(&[(10, 20), (45, 55), (70, 80)]));
        assert_eq!(
            Vec::from_iter(gaps.of("taken")),
            times(&[(5, 6), (30, 50), (50, 55), (70, 80)])
        );
    }
}
