//! What was flushed last, kept as observations so that a judge that keeps up need not read it back.

use std::collections::VecDeque;

use coroner_lifecycle::{Id, Text};
use coroner_model::records::Streams;

use super::backlog::FULL_FLUSH;

/// In records. The database has them all, so the oldest can be dropped.
const MOST_HELD: u64 = FULL_FLUSH * 5 / 2;

/// In one flush, a service with no more records than this is a light sender.
const LIGHT: usize = 500;
const MOST_OF_LIGHT_SENDERS: usize = 1000;

#[derive(Default)]
pub struct Fresh {
    flushes: VecDeque<(Batches, u64)>,
    /// The streams of light senders, each with its last batch. They need not wait behind a flood.
    pub light: foldhash::HashMap<Id, i64>,
}

/// Every observation of the batches after `after`, up to `through`.
pub struct Batches {
    pub after: i64,
    pub through: i64,
    pub streams: Streams,
}

impl Batches {
    pub fn records(&self) -> u64 {
        self.streams
            .values()
            .map(|observations| observations.len() as u64)
            .sum()
    }

    /// Keeps those up to `last`, and gives the rest.
    fn split_off(&mut self, last: i64) -> Self {
        let mut later = Self {
            after: last,
            through: std::mem::replace(&mut self.through, last),
            streams: Streams::default(),
        };
        self.streams.retain(|stream, observations| {
            let moved: Vec<_> = observations
                .extract_if(.., |observation| observation.batch > last)
                .collect();
            later.streams.extend((!moved.is_empty()).then_some((*stream, moved)));
            !observations.is_empty()
        });
        later
    }

    /// Keeps the first batches, with about `most` streams between them, and gives the rest.
    pub fn limit_streams(&mut self, most: usize) -> Option<Self> {
        let firsts = self
            .streams
            .values()
            .filter_map(|own| own.iter().map(|observation| observation.batch).min());
        let mut firsts: Vec<_> = firsts.collect();
        (firsts.len() > most).then(|| self.split_off(*firsts.select_nth_unstable(most).1))
    }
}

impl Fresh {
    pub fn push(&mut self, flushed: Batches) {
        self.note_light_senders(&flushed.streams);
        let records = flushed.records();
        self.flushes.push_back((flushed, records));
        while self.flushes.iter().map(|(_, records)| records).sum::<u64>() > MOST_HELD {
            self.flushes.pop_front();
        }
    }

    fn note_light_senders(&mut self, streams: &Streams) {
        let mut records = foldhash::HashMap::<&Text, usize>::default();
        for own in streams.values() {
            *records.entry(&own[0].origin.service).or_default() += own.len();
        }
        let light = streams
            .iter()
            .filter(|(_, own)| records[&own[0].origin.service] <= LIGHT);
        let light = light.map(|(stream, own)| (*stream, own[own.len() - 1].batch));
        self.light
            .extend(light.take(MOST_OF_LIGHT_SENDERS.saturating_sub(self.light.len())));
    }

    /// What follows the batch `judged` without a gap, until that makes a full flush.
    pub fn take(&mut self, judged: i64) -> Option<Batches> {
        self.flushes.retain(|(flushed, _)| flushed.through > judged);
        let (mut taken, mut records) = self.flushes.pop_front_if(|(first, _)| first.after <= judged)?;
        if taken.after < judged {
            taken = taken.split_off(judged);
        }
        while records < FULL_FLUSH
            && let Some((next, more)) = self.flushes.pop_front_if(|(next, _)| next.after == taken.through)
        {
            records += more;
            taken.through = next.through;
            for (stream, observations) in next.streams {
                taken.streams.entry(stream).or_default().extend(observations);
            }
        }
        Some(taken)
    }
}

#[cfg(test)]
mod tests {
    use coroner_lifecycle::{Id, Observation, Time, What};

    use super::*;

    /// A record in each batch, in three streams.
    fn flushed(after: i64, through: i64) -> Batches {
        let mut streams = Streams::default();
        for batch in after + 1..=through {
            let life = Observation {
                at: Time(0),
                key: Id(0),
                batch,
                origin: Default::default(),
                what: What::Life,
            };
            streams.entry(Id(batch as u64 % 3)).or_default().push(life);
        }
        Batches {
            after,
            through,
            streams,
        }
    }

    fn span(batches: &Batches) -> (i64, i64, u64) {
        (batches.after, batches.through, batches.records())
    }

    #[test]
    fn the_judge_gets_each_batch_once_and_never_across_a_gap() {
        let mut fresh = Fresh::default();
        [(0, 4), (4, 9), (9, 12), (20, 22)]
            .into_iter()
            .for_each(|(after, through)| fresh.push(flushed(after, through)));
        let mut taken = fresh.take(6).unwrap();
        assert_eq!(span(&taken), (6, 12, 6));
        assert!(fresh.take(12).is_none() && taken.limit_streams(3).is_none());
        let rest = taken.limit_streams(1).unwrap();
        assert_eq!([span(&taken), span(&rest)], [(6, 8, 2), (8, 12, 4)]);
        assert_eq!(span(&fresh.take(20).unwrap()), (20, 22, 2));

        let full = FULL_FLUSH as i64;
        fresh.push(flushed(0, full));
        fresh.push(flushed(full, full + 1));
        assert_eq!(span(&fresh.take(0).unwrap()), (0, full, FULL_FLUSH));
        assert_eq!(span(&fresh.take(full).unwrap()), (full, full + 1, 1));
    }
}
