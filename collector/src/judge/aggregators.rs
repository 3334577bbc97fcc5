//! Folds new observations into their streams, keeping the aggregators of active streams in memory.

use std::time::{Duration, Instant};

use coroner_lifecycle::{Facts, Id, Observation, StreamAggregator, What};
use coroner_model::records::Streams;
use coroner_model::store::{Entry, ToJudge, Transaction};
use coroner_model::{Result, supervisor};
use foldhash::HashMap;

use super::facts_cache::FactsCache;

/// In observations, which are held so that a late one can find its place.
const MOST_HELD: usize = 200_000;
const FEWEST_HELD_EACH: usize = 2;
/// Each costs a few kilobytes. A stream that has none is read from the store again when it is next touched.
const MOST_AGGREGATORS: usize = 120_000;
/// More new streams than this in one pass are a backlog or an import, and few of them will be heard from again.
const MOST_NEWCOMERS: usize = 500;
const KEPT_FOR: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct Aggregators {
    held: HashMap<Id, Held>,
}

struct Held {
    aggregator: StreamAggregator,
    first_batch: i64,
    used_at: Instant,
}

/// The first and the last batch of a stream.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub first: i64,
    pub last: i64,
}

#[derive(Default)]
pub struct Folded {
    pub facts: Vec<(Facts, Arrival)>,
    pub repeats: Vec<(Id, Observation)>,
}

pub fn has_no_news(observation: &Observation) -> bool {
    observation.key == Observation::UNCHANGED && observation.what == What::Life
}

/// The streams of some rows, each with its first batch.
pub fn first_batches(entries: &[Entry]) -> HashMap<Id, i64> {
    entries.iter().map(|entry| (entry.stream, entry.first_batch)).collect()
}

fn first_batch(observations: &[Observation]) -> i64 {
    observations
        .iter()
        .map(|observation| observation.batch)
        .min()
        .unwrap_or_default()
}

impl Held {
    fn new(aggregator: StreamAggregator, first_batch: i64) -> Self {
        Self {
            aggregator,
            first_batch,
            used_at: Instant::now(),
        }
    }

    /// False if they belong among what it has settled, or after a panic.
    fn add(&mut self, stream: Id, observations: &mut Vec<Observation>, folded: &mut Folded) -> bool {
        let Ok(Ok(repeats)) = supervisor::guard("aggregator", || self.aggregator.add(observations)) else {
            return false;
        };
        self.used_at = Instant::now();
        let arrival = Arrival {
            first: self.first_batch,
            last: self.aggregator.last_batch,
        };
        folded
            .repeats
            .extend(repeats.into_iter().map(|repeat| (stream, repeat)));
        folded
            .facts
            .extend(self.aggregator.facts().into_iter().map(|facts| (facts, arrival)));
        true
    }
}

impl Aggregators {
    /// The rows that some streams have so far.
    pub fn stored(&self, transaction: &dyn Transaction, streams: impl IntoIterator<Item = Id>) -> Result<Vec<Entry>> {
        let mut known = Vec::new();
        let mut others = Vec::new();
        for stream in streams {
            match self.held.get(&stream) {
                Some(held) => known.push((stream, held.first_batch)),
                None => others.push(stream),
            }
        }
        known.extend(transaction.first_batches(&others)?);
        transaction.entries_to_judge(ToJudge::OfStreams(&known))
    }

    /// `stored` are those streams' rows, which reflect the batches up to `judged`.
    pub fn fold(
        &mut self,
        transaction: &dyn Transaction,
        cache: &FactsCache,
        mut fresh: Streams,
        stored: &[Entry],
        judged: i64,
    ) -> Result<Folded> {
        let mut folded = Folded::default();
        folded.facts.reserve(fresh.len());
        fresh.retain(|stream, observations| {
            !self
                .held
                .get_mut(stream)
                .is_some_and(|held| held.add(*stream, observations, &mut folded))
        });
        self.resume(transaction, cache, &mut fresh, stored, &mut folded)?;

        let mut known = first_batches(stored);
        known.retain(|stream, _| fresh.contains_key(stream));
        let is_a_backlog = fresh.len() - known.len() > MOST_NEWCOMERS;
        let mut history = match known.values().min() {
            Some(oldest) => transaction.observations(*oldest..=judged, Some(&Vec::from_iter(known.keys().copied())))?,
            None => Streams::default(),
        };
        for (stream, mut all) in fresh {
            all.extend(history.remove(&stream).unwrap_or_default());
            let mut held = Held::new(StreamAggregator::new(stream), first_batch(&all));
            // A new aggregator fails only by a panic, and then this stream goes without a verdict so that the others have theirs.
            if held.add(stream, &mut all, &mut folded) && (!is_a_backlog || known.contains_key(&stream)) {
                self.held.insert(stream, held);
            } else {
                self.held.remove(&stream);
            }
        }
        self.evict();
        Ok(folded)
    }

    /// Most of a fleet's sessions are idle, and to read the history of each at its next heartbeat would cost too much.
    fn resume(
        &mut self,
        transaction: &dyn Transaction,
        cache: &FactsCache,
        fresh: &mut Streams,
        stored: &[Entry],
        folded: &mut Folded,
    ) -> Result<()> {
        let mut rows = HashMap::<Id, usize>::default();
        stored
            .iter()
            .for_each(|entry| *rows.entry(entry.stream).or_default() += 1);
        let goes_on = |entry: &&Entry| {
            let is_later =
                |observations: &Vec<Observation>| observations.iter().all(|next| next.at > entry.last_seen_at);
            rows[&entry.stream] == 1 && fresh.get(&entry.stream).is_some_and(is_later)
        };
        let entries: Vec<Entry> = stored.iter().filter(goes_on).copied().collect();
        let first_batches = first_batches(&entries);
        for facts in cache.facts(transaction, &entries)? {
            let stream = facts.stream;
            let Some((aggregator, observations)) = StreamAggregator::resume(facts).zip(fresh.get_mut(&stream)) else {
                continue;
            };
            let is_idle = observations.iter().all(has_no_news);
            let mut held = Held::new(aggregator, first_batches[&stream]);
            if held.add(stream, observations, folded) {
                fresh.remove(&stream);
                if is_idle {
                    self.held.remove(&stream);
                } else {
                    self.held.insert(stream, held);
                }
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, streams: &[Id]) {
        streams.iter().for_each(|stream| _ = self.held.remove(stream));
    }

    /// Keeps the most recently used. Where they hold too much, each is left an equal share.
    pub fn evict(&mut self) {
        let now = Instant::now();
        self.held.retain(|_, held| now - held.used_at < KEPT_FOR);
        if self.held.len() > MOST_AGGREGATORS {
            let mut uses: Vec<_> = self.held.values().map(|held| held.used_at).collect();
            let oldest_kept = *uses.select_nth_unstable(self.held.len() - MOST_AGGREGATORS).1;
            self.held.retain(|_, held| held.used_at >= oldest_kept);
        }
        let share = (MOST_HELD / 2 / self.held.len().max(1)).max(FEWEST_HELD_EACH);
        if self.held.values().map(|held| held.aggregator.held()).sum::<usize>() > 2 * share * self.held.len() {
            self.held.values_mut().for_each(|held| held.aggregator.settle(share));
        }
        self.held.shrink_to(2 * self.held.len());
    }
}

/// The facts of some streams with all that is stored of them, ahead of their turn. `stored` are their rows.
pub fn preview(
    transaction: &dyn Transaction,
    streams: &[Id],
    stored: &[Entry],
    judged: i64,
) -> Result<Vec<(Facts, Arrival)>> {
    let oldest = stored.iter().map(|entry| entry.first_batch).fold(judged, i64::min);
    let mut folded = Folded::default();
    for (stream, mut all) in transaction.observations(oldest..=i64::MAX, Some(streams))? {
        Held::new(StreamAggregator::new(stream), first_batch(&all)).add(stream, &mut all, &mut folded);
    }
    Ok(folded.facts)
}
