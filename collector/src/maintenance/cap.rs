//! Keeps the folder under its cap, at the cost of whoever has been filling it.

use std::time::{Duration, Instant};

use coroner_lifecycle::{SignedDuration, Text, Time};

use coroner_model::Result;
use coroner_model::store::{Cut, DeleteScope};

use super::Maintenance;
use crate::pipeline::Pipeline;

/// As shares of the cap: where deleting begins, and what it leaves.
const DELETES_AT: f64 = 0.65;
const AFTER_DELETING: f64 = 0.52;
/// The newest records that make up this many times what must go show who has been filling the folder.
const LATELY: f64 = 1.25;
/// A long query keeps deleted rows alive. Until it has ended, deleting more gains nothing.
const SPACE_RETURNS_WITHIN: Duration = Duration::from_secs(15);
const MOST_IDLE_VACUUMS: u32 = 4;

pub struct Cap {
    bytes: f64,
    /// When the last deletion was, until its space is free.
    awaits_space: Option<Instant>,
    /// What the folder held when it was opened is not deleted until something is added.
    opened_with: Option<u64>,
}

/// A service's records.
#[derive(Clone, Copy)]
struct Holding {
    all: u64,
    lately: u64,
}

impl Cap {
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes: bytes as f64,
            awaits_space: None,
            opened_with: None,
        }
    }

    pub fn enforce(&mut self, maintenance: &Maintenance) -> Result<()> {
        let pipeline = &*maintenance.pipeline;
        let share = || pipeline.used() as f64 / self.bytes;
        let was_lowered = pipeline.size() as f64 > self.bytes;
        let committed = pipeline.backlog.state().committed as u64;
        let is_as_opened = *self.opened_with.get_or_insert(committed) == committed && !pipeline.health.is_tight();
        if !was_lowered && (share() <= DELETES_AT || is_as_opened) {
            self.awaits_space = None;
            return Ok(());
        }
        self.vacuum(pipeline)?;
        if share() > DELETES_AT
            && self
                .awaits_space
                .is_none_or(|since| since.elapsed() > SPACE_RETURNS_WITHIN)
        {
            let before = share();
            // A folder that publishes gives up its window, and never what has still to be published.
            if let Some(publisher) = &maintenance.publisher {
                publisher.evict(pipeline.clock.now())?;
            } else {
                let cuts = cuts(&pipeline.store.arrivals()?, 1.0 - AFTER_DELETING / before);
                maintenance.judge.erase(&DeleteScope::Oldest(cuts))?;
            }
            self.vacuum(pipeline)?;
            let may_wait = maintenance.publisher.is_some() || pipeline.store.has_deleted_rows()?;
            self.awaits_space = (share() > DELETES_AT && may_wait).then(Instant::now);
        }
        // DuckDB reuses the space of deleted rows, and gives it back only by a copy.
        if was_lowered && share() <= DELETES_AT && pipeline.size() as f64 > self.bytes {
            pipeline.compact()
        } else {
            Ok(())
        }
    }

    fn vacuum(&self, pipeline: &Pipeline) -> Result<()> {
        let mut idle = 0;
        while idle < MOST_IDLE_VACUUMS
            && pipeline.used() as f64 > AFTER_DELETING * self.bytes
            && !pipeline.backlog.state().stopping
        {
            let before = pipeline.used();
            pipeline.store.vacuum_step()?;
            idle = if pipeline.used() < before { 0 } else { idle + 1 };
        }
        Ok(())
    }
}

/// Up to when each service's records go, so that a `share` of all do.
fn cuts(parts: &[(Text, Time, u64)], share: f64) -> Vec<(Text, Cut)> {
    let goal = share * parts.iter().map(|(.., weight)| *weight as f64).sum::<f64>();
    let mut holdings = foldhash::HashMap::<&Text, Holding>::default();
    let mut window = (LATELY * goal).ceil() as u64;
    for (service, _, weight) in parts.iter().rev() {
        let holding = holdings.entry(service).or_insert(Holding { all: 0, lately: 0 });
        holding.all += weight;
        holding.lately += window.min(*weight);
        window = window.saturating_sub(*weight);
    }
    let allowance = allowance(&holdings.values().copied().collect::<Vec<_>>(), goal as u64);
    let mut owed: foldhash::HashMap<_, _> = holdings
        .iter()
        .map(|(service, own)| (*service, own.owes(allowance)))
        .collect();
    let mut spans = foldhash::HashMap::<&Text, (Time, Time)>::default();
    for (service, last, weight) in parts {
        let Some(owed) = owed.get_mut(service).filter(|owed| **owed > 0) else {
            continue;
        };
        *owed = owed.saturating_sub(*weight);
        spans.entry(service).or_insert((*last, *last)).1 = *last;
    }
    let cut = |(oldest, last): (Time, Time)| Cut {
        at: last + SignedDuration(1),
        grace: SignedDuration((last - oldest).0 / 10),
    };
    spans
        .into_iter()
        .map(|(service, span)| (service.clone(), cut(span)))
        .collect()
}

impl Holding {
    /// A service gives up no more than it has lately added, and nothing of its allowance.
    fn owes(self, allowance: u64) -> u64 {
        self.lately.min(self.all.saturating_sub(allowance))
    }
}

/// The largest that frees `goal` records.
fn allowance(holdings: &[Holding], goal: u64) -> u64 {
    let frees = |allowance| holdings.iter().map(|holding| holding.owes(allowance)).sum::<u64>() >= goal;
    (0..u64::BITS).rev().fold(0, |found, bit| {
        if frees(found | 1 << bit) {
            found | 1 << bit
        } else {
            found
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payments(holdings: &[(u64, u64)], goal: u64) -> Vec<u64> {
        let holdings: Vec<_> = holdings.iter().map(|&(all, lately)| Holding { all, lately }).collect();
        holdings
            .iter()
            .map(|holding| holding.owes(allowance(&holdings, goal)))
            .collect()
    }

    #[test]
    fn a_flood_pays_under_any_number_of_names_and_steady_senders_share() {
        assert_eq!(payments(&[(100, 5), (900, 245)], 200), [0, 200]);
        assert_eq!(
            payments(&[(700, 0), (100, 90), (100, 80), (100, 80)], 201),
            [0, 67, 67, 67]
        );
        assert_eq!(payments(&[(500, 125), (500, 125)], 200), [100, 100]);
    }
}
