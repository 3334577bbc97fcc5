//! Deletes from the history and from every collector's folder.

use std::time::{Duration, Instant};

use coroner_lifecycle::{Id, SignedDuration, Text, Time};
use coroner_model::store::{Cluster, DeleteScope, Erased, OwedDeletion};
use coroner_model::{Result, StoreError, lock};

use super::{Publisher, Turn};

const LONGEST_WAIT: Duration = Duration::from_secs(600);

impl Publisher {
    fn batches(&self, scope: &DeleteScope) -> Result<Vec<i64>> {
        match scope {
            DeleteScope::Imports(imports) => self.pipeline.store.batches_of(imports),
            _ => Ok(Vec::new()),
        }
    }

    pub fn preview(&self, scope: &DeleteScope) -> Result<Erased> {
        self.publish()?;
        let batches = self.batches(scope)?;
        let has_others = self.membership.with_cluster(|cluster| cluster.members.len() > 1);
        if matches!(scope, DeleteScope::Imports(_)) && batches.is_empty() && has_others {
            let words = "This collector has no such import, so nothing was deleted. Ask the one that imported it.";
            return Err(StoreError::Query(words.into()));
        }
        self.history.preview(scope, &batches)
    }

    /// From its own services, and its own folder.
    pub fn erase(&self, scope: &DeleteScope) -> Result<()> {
        let mut turn = lock(&self.turn);
        self.membership.renew()?;
        // Another collector may have taken the service of an import since.
        let is_import = matches!(scope, DeleteScope::Imports(_));
        let services = self
            .membership
            .services(|holder, _| is_import || holder == self.author.collector);
        self.erase_within(&mut turn, scope, &services, SignedDuration::ZERO)
            .map(drop)
    }

    fn erase_published(&self, turn: &mut Turn, scope: &DeleteScope, services: &[Text], until: Time) -> Result<()> {
        if self.history.erase(scope, &self.batches(scope)?, services, until)? {
            self.history.roll_up(services)?;
            turn.changed.extend(services.iter().cloned());
            self.pipeline.backlog.owe_work();
        }
        Ok(())
    }

    /// The history goes first, or what is left in the folder would fetch the rest back. Gives what the folder had.
    /// What has arrived since the request, which is of some `age`, stays.
    fn erase_within(
        &self,
        turn: &mut Turn,
        scope: &DeleteScope,
        services: &[Text],
        age: SignedDuration,
    ) -> Result<u64> {
        self.pipeline.flush()?;
        let newest = Time(self.pipeline.backlog.state().committed);
        let now = self.pipeline.clock.now();
        // After the clock was set back, there is no telling what came later.
        let until = if newest > now + SignedDuration::secs(1) {
            newest
        } else {
            now - age
        };
        self.erase_published(turn, scope, services, until)?;
        let scope = match scope {
            DeleteScope::Customer(customer, _) => {
                DeleteScope::Customer(*customer, self.pipeline.store.streams_of(*customer)?)
            }
            other => other.clone(),
        };
        self.judge.erase_through(&scope, until.0)
    }

    fn carry_out(
        &self,
        turn: &mut Turn,
        deletion: &OwedDeletion,
        services: &[Text],
        age: SignedDuration,
    ) -> Result<()> {
        if self.erase_within(turn, &deletion.scope, services, age)? > 0 || !deletion.matched_nothing {
            self.pipeline.remove_damaged_files(|_| true)?;
        }
        self.pipeline.compact()?;
        self.history.settle(deletion)?;
        self.membership.renew()
    }

    /// Before anything is published, which could bring the deleted back.
    pub(super) fn delete_what_is_owed(&self, turn: &mut Turn) -> Result<()> {
        let next = |cluster: &Cluster| {
            cluster
                .deletions
                .iter()
                .find(|(owed, _)| owed.collector == self.author.collector)
                .cloned()
        };
        while let Some((deletion, age)) = self.membership.with_cluster(next) {
            self.carry_out(turn, &deletion, &self.membership.own_services(), age)?;
        }
        Ok(())
    }

    /// It waits for the collectors that are running. The others erase their folders when they are next started.
    pub fn delete(&self, scope: &DeleteScope, matched_nothing: bool) -> Result<()> {
        let Self {
            membership, pipeline, ..
        } = self;
        let me = self.author.collector;
        let id = Id(getrandom::u64().expect("the system has a source of randomness"));
        let owed_by = |collector| OwedDeletion {
            id,
            collector,
            scope: scope.clone(),
            matched_nothing,
        };
        let asked_at = pipeline.clock.now();
        let mut turn = lock(&self.turn);
        membership.renew()?;
        let mut collectors = membership.with_cluster(|cluster| Vec::from_iter(cluster.members.keys().copied()));
        // Only the folder that an import went into knows of it.
        let is_import = matches!(scope, DeleteScope::Imports(_));
        collectors.retain(|other| *other != me && !is_import);
        let is_alone = collectors.is_empty();
        self.history
            .owe(&Vec::from_iter(collectors.into_iter().chain([me]).map(owed_by)))?;
        let unattended = membership.services(|holder, member| {
            is_import || holder == me || !member.is_some_and(|member| membership.is_alive(member))
        });
        self.carry_out(&mut turn, &owed_by(me), &unattended, SignedDuration::ZERO)?;
        drop(turn);

        let is_awaited = |cluster: &Cluster| {
            let owing = cluster.deletions.iter().filter(|(owed, _)| owed.id == id);
            owing
                .filter_map(|(owed, _)| cluster.members.get(&owed.collector))
                .any(|member| membership.is_alive(member))
        };
        let began = Instant::now();
        while membership.with_cluster(is_awaited) {
            if began.elapsed() > LONGEST_WAIT || pipeline.backlog.state().stopping {
                let words = "Another collector has not finished deleting. It goes on, and its log says if it cannot.";
                return Err(StoreError::Query(words.into()));
            }
            pipeline.backlog.pause(Duration::from_millis(100));
        }
        // One of them may have died at any step, or have just published a backlog.
        if !is_alone {
            let mut services = membership.services(|_, _| true);
            // Its claim may be gone by now.
            if let DeleteScope::Service(name) = scope {
                services.push(name.into());
            }
            self.erase_published(&mut lock(&self.turn), scope, &services, asked_at)?;
        }
        self.publish().map(drop)
    }
}
