//! Folds new observations into their strands, keeping the ledgers of active strands in memory.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use coroner_lifecycle::{Facts, Id, Ledger, Observation};
use duckdb::{Connection, params};

use super::neighbourhood::Entry;
use crate::store::observations::{self, Strands};
use crate::store::{IDS, Result, id_list};

/// In observations. A strand that does not fit is read from the store again when it is next touched.
const MOST_HELD: usize = 200_000;
/// What a ledger costs besides its observations, in the same unit.
const LEDGER_WEIGHT: usize = 4;
const KEPT_FOR: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct Ledgers(foldhash::HashMap<Id, (Ledger, Instant)>);

pub struct Folded {
    /// Each with the first batch of its strand.
    pub facts: Vec<(Facts, i64)>,
    pub repeats: Vec<(Id, Observation)>,
}

impl Ledgers {
    /// `stored` holds the rows of these strands so far, which reflect the batches up to `judged`.
    pub fn fold(
        &mut self,
        connection: &Connection,
        mut fresh: Strands,
        stored: &[Entry],
        judged: i64,
    ) -> Result<Folded> {
        let mut first_batches: foldhash::HashMap<Id, i64> =
            stored.iter().map(|entry| (entry.strand, entry.first_batch)).collect();
        let mut repeats = Vec::new();
        let mut add = |strand: Id, ledger: &mut Ledger, observations: &mut Vec<Observation>| {
            let found = catch_unwind(AssertUnwindSafe(|| ledger.add(observations).ok())).ok().flatten()?;
            repeats.extend(found.into_iter().map(|repeat| (strand, repeat)));
            Some(())
        };

        let mut cold = Vec::new();
        for (strand, observations) in &mut fresh {
            let is_warm =
                self.0.get_mut(strand).is_some_and(|(ledger, _)| add(*strand, ledger, observations).is_some());
            if !is_warm {
                cold.push(*strand);
            }
        }
        let mut history = history(
            connection,
            cold.iter().filter_map(|strand| Some((*strand, *first_batches.get(strand)?))).collect(),
            judged,
        )?;
        for strand in cold {
            let mut all = history.remove(&strand).unwrap_or_default();
            all.append(fresh.entry(strand).or_default());
            first_batches.insert(strand, all.iter().map(|observation| observation.batch).min().unwrap_or_default());
            let mut ledger = Ledger::new(strand);
            // A new ledger fails only by a panic, and then this strand goes without a verdict so that the others have theirs.
            match add(strand, &mut ledger, &mut all) {
                Some(()) => self.0.insert(strand, (ledger, Instant::now())),
                None => self.0.remove(&strand),
            };
        }

        let mut facts = Vec::new();
        for strand in fresh.keys() {
            let Some((ledger, used_at)) = self.0.get_mut(strand) else { continue };
            *used_at = Instant::now();
            let first_batch = first_batches.get(strand).copied().unwrap_or_default();
            facts.extend(ledger.facts().into_iter().map(|facts| (facts, first_batch)));
        }
        self.evict();
        Ok(Folded { facts, repeats })
    }

    pub fn remove(&mut self, strands: &[Id]) {
        strands.iter().for_each(|strand| _ = self.0.remove(strand));
    }

    /// Keeps the most recently used, and among those the ones that would cost the most to read again.
    pub fn evict(&mut self) {
        self.0.retain(|_, (_, used_at)| used_at.elapsed() < KEPT_FOR);
        let weight = |ledger: &Ledger| ledger.held() + LEDGER_WEIGHT;
        if self.0.values().map(|(ledger, _)| weight(ledger)).sum::<usize>() > MOST_HELD {
            let mut ranked: Vec<_> = self.0.drain().collect();
            ranked.sort_by_cached_key(|(_, (ledger, used_at))| {
                (used_at.elapsed().as_secs() / 10, std::cmp::Reverse(ledger.held()))
            });
            let mut held = 0;
            self.0.extend(ranked.into_iter().take_while(|(_, (ledger, _))| {
                held += weight(ledger);
                held <= MOST_HELD * 3 / 4
            }));
        }
        self.0.shrink_to(2 * self.0.len());
    }
}

fn history(connection: &Connection, strands: Vec<(Id, i64)>, judged: i64) -> Result<Strands> {
    let Some(oldest) = strands.iter().map(|(_, first_batch)| *first_batch).min() else { return Ok(Strands::default()) };
    let ids = id_list(strands.into_iter().map(|(strand, _)| strand));
    observations::load(connection, &format!("batch BETWEEN ? AND ? AND strand IN {IDS}"), params![oldest, judged, ids])
}
