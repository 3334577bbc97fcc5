//! One round: observations, then verdicts, then what is added up from those.

use std::time::Instant;

use coroner_lifecycle::{Id, Text};
use coroner_model::store::{Duty, Position};
use coroner_model::{Result, StoreError, fleet, lock};
use foldhash::{HashMap, HashSet};

use super::join::other_key;
use super::membership::Holder;
use super::{Publisher, Turn};

const MOST_OBSERVATIONS: u64 = 100_000;
/// That one round fetches back in order to judge them again.
const MOST_TO_JUDGE_AGAIN: usize = 4000;
/// Adding up costs the same for one record as for many, so while data keeps coming it gets only a share of the time.
const RESTS: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    Done,
    HasMore,
    /// For the folder's own rebuild, or for an import.
    Waits,
}

impl Publisher {
    pub(super) fn round(&self, turn: &mut Turn) -> Result<Round> {
        let Self { pipeline, history, .. } = self;
        if turn.position.is_none() {
            self.connect(turn)?;
        }
        self.membership.check()?;
        self.delete_what_is_owed(turn)?;
        let transaction = pipeline.store.begin()?;
        // Half of either would be published as wrong verdicts.
        if pipeline.backlog.state().rebuild.is_some() || transaction.has_open_import()? {
            return Ok(Round::Waits);
        }
        let progress = transaction.progress()?;
        let runs = transaction.runs()?;
        let mut last_mark = transaction.last_mark()?;
        drop(transaction);

        self.publish_observations(turn, progress.batch)?;
        let services = self.take_up_services(turn)?;
        let handed_over = history.handed_over(&services, MOST_TO_JUDGE_AGAIN)?;
        let mut again = Vec::from_iter(handed_over.iter().map(|handed| handed.stream));
        if turn.may_have_outdated {
            let (outdated, done) = history.outdated(&services, self.author, MOST_TO_JUDGE_AGAIN)?;
            *lock(&self.rebuilt) = (done < 1.0).then_some(done);
            turn.may_have_outdated = !outdated.is_empty();
            again.extend(outdated);
        }
        let cut = handed_over.iter().filter(|handed| handed.is_cut);
        let cut = Vec::from_iter(cut.map(|handed| handed.stream));
        if !again.is_empty() {
            self.judge.drop_copies(&cut, turn.publication.batch)?;
            self.recall(turn, &again, &HashSet::default())?;
            last_mark = self.judge.mark(&again)?;
            turn.changed
                .extend(handed_over.iter().map(|handed| handed.service.clone()));
        }
        self.publish_verdicts(
            turn,
            last_mark,
            again.iter().copied().collect(),
            &cut.into_iter().collect(),
        )?;
        history.took_over(&handed_over)?;

        let is_quiet = again.is_empty() && pipeline.backlog.unjudged() == 0;
        if is_quiet || turn.summed.0.elapsed() >= turn.summed.1 * RESTS || !turn.publication.has_caught_up {
            self.add_up(turn)?;
        }
        let inherited_gaps = pipeline.store.begin()?.gaps()?.inherited;
        self.set_position(turn, |position| {
            position.progress = progress;
            position.runs = runs;
            position.inherited_gaps = inherited_gaps;
        })?;
        if !std::mem::replace(&mut turn.publication.has_caught_up, true) {
            pipeline.store.set_publication(&turn.publication)?;
        }
        let is_done = again.is_empty() && turn.changed.is_empty();
        Ok(if is_done { Round::Done } else { Round::HasMore })
    }

    pub(super) fn connect(&self, turn: &mut Turn) -> Result<()> {
        let store = &self.pipeline.store;
        self.history.prepare()?;
        let key = store.machine_key([0; 16])?;
        if self.history.machine_key(key)? != key {
            return Err(other_key());
        }
        self.history.machine_aliases(&store.machine_aliases()?)?;
        self.membership.renew()?;
        let position = self.history.position(self.author.collector)?.unwrap_or_default();
        if position.batch < turn.publication.batch {
            tracing::warn!(
                "ClickHouse has lost some of what was published. What this folder still holds is sent again."
            );
            self.judge.mark_all()?;
            turn.publication.batch = position.batch;
            turn.publication.has_caught_up = false;
        } else if position.batch > turn.publication.batch {
            // The folder may be an older copy.
            turn.publication.horizon = self.pipeline.clock.now();
        }
        store.set_publication(&turn.publication)?;
        turn.services.clear();
        turn.position = Some(position);
        Ok(())
    }

    fn set_position(&self, turn: &mut Turn, change: impl FnOnce(&mut Position)) -> Result<()> {
        let mut position = turn.position.clone().unwrap_or_default();
        change(&mut position);
        if turn.position.as_ref() != Some(&position) {
            self.history.set_position(self.author.collector, &position)?;
            turn.position = Some(position);
        }
        Ok(())
    }

    fn publish_observations(&self, turn: &mut Turn, judged: i64) -> Result<()> {
        let store = &self.pipeline.store;
        while turn.publication.batch < judged {
            let first = turn.publication.batch + 1;
            let transaction = store.begin()?;
            let last = transaction.last_batch_of(first..=judged, MOST_OBSERVATIONS)?;
            let rows = transaction.stored_rows(first..=last)?;
            let skipped = transaction.skipped_since(first)?;
            drop(transaction);
            let services: HashSet<&Text> = rows.origins.iter().map(|origin| &origin.service).collect();
            let mut foreign = HashMap::<Id, &Text>::default();
            for service in services {
                self.membership.want(&Duty::Judging(service.clone()));
                if self.take(turn, service)? {
                    turn.changed.insert(service.clone());
                } else {
                    let own = rows.origins.iter().filter(|origin| origin.service == *service);
                    foreign.extend(own.map(|origin| (origin.id, service)));
                }
            }
            self.history.add_observations(&rows)?;
            let handed = rows
                .observations
                .iter()
                .filter_map(|row| Some((foreign.get(&row.origin)?, row.stream)));
            let handed: HashSet<(Text, Id)> = handed.map(|(service, stream)| ((*service).clone(), stream)).collect();
            self.history.hand_over(&Vec::from_iter(handed))?;
            self.history.set_skipped(self.author.collector, &skipped)?;
            self.set_position(turn, |position| position.batch = last)?;
            turn.publication.batch = last;
            store.set_publication(&turn.publication)?;
        }
        Ok(())
    }

    /// Claims a service if it is free. Returns whether it is this collector's.
    fn take(&self, turn: &mut Turn, service: &Text) -> Result<bool> {
        let duty = Duty::Judging(service.clone());
        let inherit = |last: Id| {
            let now = self.pipeline.clock.now();
            let position = self.history.position(last)?.unwrap_or_default();
            self.judge.inherit_gaps(service, &position.gaps_until(now, service))?;
            turn.publication.horizon = now;
            self.pipeline.store.set_publication(&turn.publication)
        };
        if self.membership.holder(&duty) == Holder::Nobody {
            self.membership.claim(&duty, inherit)?;
        }
        self.holds(service)
    }

    pub(super) fn holds(&self, service: &Text) -> Result<bool> {
        let duty = Duty::Judging(service.clone());
        if self.membership.holder(&duty) == Holder::Unknown {
            self.membership.renew()?;
        }
        match self.membership.holder(&duty) {
            Holder::Unknown => Err(StoreError::Unavailable),
            holder => Ok(holder == Holder::Me),
        }
    }

    /// Gives those that it holds. Retention and rebuilds must also reach those of a collector that is gone for good.
    fn take_up_services(&self, turn: &mut Turn) -> Result<Vec<Text>> {
        let is_gone = |member: &_| self.membership.may_adopt_from(member, self.keeps);
        let me = self.author.collector;
        for service in self
            .membership
            .services(|holder, member| holder != me && member.is_none_or(is_gone))
        {
            self.take(turn, &service)?;
        }
        let services = self.membership.own_services();
        turn.services.retain(|service| services.contains(service));
        turn.changed.retain(|service| services.contains(service));
        for service in &services {
            if !turn.services.contains(service) {
                // Before that, the history has only a part of the fleet.
                if turn.publication.has_caught_up {
                    self.learn(service)?;
                }
                turn.may_have_outdated = true;
                turn.changed.insert(service.clone());
                turn.services.insert(service.clone());
            }
        }
        Ok(services)
    }

    fn learn(&self, service: &Text) -> Result<()> {
        let profile = fleet::learn(&*self.history.read(self.author.collector), service)?;
        self.judge.adopt(service, profile)
    }

    fn add_up(&self, turn: &mut Turn) -> Result<()> {
        let began = Instant::now();
        let changed = Vec::from_iter(turn.changed.iter().cloned());
        if !changed.is_empty() {
            self.history.roll_up(&changed)?;
            changed.iter().try_for_each(|service| self.learn(service))?;
            turn.changed.clear();
            turn.summed = (Instant::now(), began.elapsed());
        }
        Ok(())
    }
}
