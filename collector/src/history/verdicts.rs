//! Publishes the verdicts of marked streams, each made from all that the history has of it and around it.

use std::collections::BTreeSet;

use coroner_lifecycle::{Id, Text, Time};
use coroner_model::store::{Published, VerdictRow, WINDOW_MARGIN};
use coroner_model::{Result, neighbourhood};
use foldhash::{HashMap, HashSet};

use super::{Publisher, Turn};

const MOST_MARKS: usize = 20_000;
/// Their observations are in memory together.
const MOST_RECALLED: usize = 1000;

impl Publisher {
    /// Those with marks up to `through`. The `whole` ones have just been fetched back, and the `cut` ones lost records there.
    pub(super) fn publish_verdicts(
        &self,
        turn: &mut Turn,
        through: i64,
        mut whole: HashSet<Id>,
        cut: &HashSet<Id>,
    ) -> Result<()> {
        let mut surrounded = HashSet::default();
        loop {
            let transaction = self.pipeline.store.begin()?;
            let streams = transaction.marked(through, MOST_MARKS)?;
            if streams.is_empty() {
                return Ok(());
            }
            let seen = transaction.last_mark()?;
            let mut rows = transaction.verdict_rows(&streams)?;
            drop(transaction);
            let mut earlier = self.history.published(&streams)?;
            let foreign = self.set_aside_foreign(&mut rows, &mut earlier)?;

            let mut partial = self.partial(&rows, &earlier);
            partial.retain(|stream| whole.insert(*stream));
            if !partial.is_empty() {
                self.recall(turn, &partial, &HashSet::default())?;
                continue;
            }
            let is_exposed = |row: &&VerdictRow| {
                row.started_at < turn.publication.horizon + WINDOW_MARGIN && !surrounded.contains(&row.stream)
            };
            let exposed: Vec<_> = rows.iter().filter(is_exposed).collect();
            surrounded.extend(exposed.iter().map(|row| row.stream));
            if self.recall_neighbours(turn, &exposed)? {
                continue;
            }

            self.keep_times(&mut rows, &earlier, cut);
            self.history.hand_over(&foreign)?;
            self.history.replace_verdicts(&earlier, &rows, self.author)?;
            let services = rows
                .iter()
                .map(|row| &row.service)
                .chain(earlier.iter().map(|old| &old.service));
            turn.changed.extend(services.cloned());
            self.judge.unmark(&streams, seen)?;
        }
    }

    /// So that history is neither alerted on nor forwarded again.
    fn keep_times(&self, rows: &mut [VerdictRow], earlier: &[Published], cut: &HashSet<Id>) {
        let earlier: HashMap<Id, &Published> = earlier.iter().map(|old| (old.id, old)).collect();
        for row in rows {
            let is_rebuilt = |old: &Published| {
                !old.is_judged_like(self.author) && old.ended_at.is_some() && old.last_seen_at == row.last_seen_at
            };
            row.decided_at = match earlier.get(&row.id) {
                Some(old) if old.verdict_digest == row.verdict_digest || is_rebuilt(old) => old.decided_at,
                None if cut.contains(&row.stream) => row
                    .decided_at
                    .min(row.last_seen_at.max(Time(row.first_batch)) + self.author.silence),
                _ => row.decided_at,
            };
        }
    }

    /// Takes out and gives the streams of the services that another collector judges.
    fn set_aside_foreign(&self, rows: &mut Vec<VerdictRow>, earlier: &mut Vec<Published>) -> Result<Vec<(Text, Id)>> {
        let own = rows.iter().map(|row| (row.service.clone(), row.stream));
        let streams: BTreeSet<_> = own
            .chain(earlier.iter().map(|old| (old.service.clone(), old.stream)))
            .collect();
        let mut foreign = Vec::new();
        for of_service in Vec::from_iter(streams).chunk_by(|a, b| a.0 == b.0) {
            let service = &of_service[0].0;
            if !self.holds(service)? {
                rows.retain(|row| row.service != *service);
                earlier.retain(|old| old.service != *service);
                foreign.extend_from_slice(of_service);
            }
        }
        Ok(foreign)
    }

    /// The streams of which the history may have observations that the folder lacks.
    fn partial(&self, rows: &[VerdictRow], earlier: &[Published]) -> Vec<Id> {
        let mut held = HashMap::<Id, (i64, Time)>::default();
        for row in rows {
            let (_, last_seen_at) = held.entry(row.stream).or_insert((row.first_batch, row.last_seen_at));
            *last_seen_at = row.last_seen_at.max(*last_seen_at);
        }
        let has_more = |old: &&Published| {
            let lacks = |(first_batch, last_seen_at): &(i64, Time)| {
                old.first_batch < *first_batch || old.last_seen_at > *last_seen_at
            };
            old.collector != self.author.collector || held.get(&old.stream).is_none_or(lacks)
        };
        earlier.iter().filter(has_more).map(|old| old.stream).collect()
    }

    /// Returns whether the folder lacked any.
    fn recall_neighbours(&self, turn: &mut Turn, rows: &[&VerdictRow]) -> Result<bool> {
        let extents = rows.iter().map(|row| row.entry().extent());
        let around = neighbourhood::around(&*self.history.read(self.author.collector), &[], extents)?.rows;
        let mut missing: HashSet<Id> = around.values().map(|neighbour| neighbour.entry.stream).collect();
        let held = self
            .pipeline
            .store
            .begin()?
            .first_batches(&Vec::from_iter(missing.iter().copied()))?;
        held.iter().for_each(|(stream, _)| _ = missing.remove(stream));
        // The further ones are judged without their own neighbours, so what the history says of them stands.
        let mut only_read = missing.clone();
        for neighbour in around.values().filter(|neighbour| neighbour.steps <= 1) {
            only_read.remove(&neighbour.entry.stream);
        }
        self.recall(turn, &Vec::from_iter(missing.iter().copied()), &only_read)?;
        if missing.is_empty() {
            return Ok(false);
        }
        // One that has not changed would fetch its own neighbours back, and so on along the whole machine.
        missing.retain(|stream| !only_read.contains(stream));
        let transaction = self.pipeline.store.begin()?;
        let seen = transaction.last_mark()?;
        let near = transaction.verdict_rows(&Vec::from_iter(missing.iter().copied()))?;
        drop(transaction);
        for row in near {
            if around.get(&row.id).is_none_or(|old| old.entry.digest != row.digest) {
                missing.remove(&row.stream);
            }
        }
        self.judge.unmark(&Vec::from_iter(missing), seen).map(|()| true)
    }

    pub(super) fn recall(&self, turn: &mut Turn, streams: &[Id], only_read: &HashSet<Id>) -> Result<()> {
        for some in streams.chunks(MOST_RECALLED) {
            let rows = self.history.observations(some)?;
            turn.recalled += rows.observations.len();
            self.judge.restore(rows, turn.publication.batch, only_read)?;
        }
        Ok(())
    }
}
