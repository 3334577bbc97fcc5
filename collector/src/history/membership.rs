//! Which collector does what. A duty goes to the first to claim it, for as long as that one is alive and has use for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coroner_lifecycle::{Id, SignedDuration, Text};
use coroner_model::store::{Cluster, Duty, History, Member};
use coroner_model::{Result, StoreError, lock};

use super::HistorySettings;
use crate::pipeline::Pipeline;

const RENEWALS_IN_A_LEASE: u32 = 10;
/// A duty that has had no use for this many leases is free, so that a service can move to another collector.
const IDLE_LEASES: u32 = 20;

pub struct Membership {
    pipeline: Arc<Pipeline>,
    history: Arc<dyn History>,
    id: Id,
    location: String,
    lease: Duration,
    keep: Option<SignedDuration>,
    shares: BTreeMap<String, f64>,
    view: Mutex<View>,
    /// Held during a renewal, so that an older view never replaces a newer one. True once it has left.
    renewing: Mutex<bool>,
}

#[derive(Default)]
struct View {
    cluster: Cluster,
    /// The first and the last of an unbroken run of renewals.
    contact: Option<(Instant, Instant)>,
    /// Why the history could not be read.
    error: Option<String>,
    /// When each duty was last of use. None until it has seen which it held before this start.
    used: Option<BTreeMap<Id, Instant>>,
    /// When it was last sent a service that another collector judges.
    conflicts: BTreeMap<Text, Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Me,
    Other,
    Nobody,
    /// The history has just come back, or cannot be reached, so a holder's silence means nothing.
    Unknown,
}

impl Membership {
    pub fn new(
        pipeline: &Arc<Pipeline>,
        settings: &HistorySettings,
        id: Id,
        keep: Option<SignedDuration>,
        shares: BTreeMap<String, f64>,
    ) -> Self {
        Self {
            pipeline: Arc::clone(pipeline),
            history: Arc::clone(&settings.store),
            id,
            location: format!(
                "{} on {}",
                pipeline.store.folder().display(),
                rustix::system::uname().nodename().to_string_lossy()
            ),
            lease: settings.lease,
            keep,
            shares,
            view: Mutex::default(),
            renewing: Mutex::default(),
        }
    }

    pub fn interval(&self) -> Duration {
        self.lease / RENEWALS_IN_A_LEASE
    }

    fn member(&self, active: impl Iterator<Item = Id>, has_stopped: bool) -> Member {
        let share = |(service, share): (&String, &f64)| (Duty::Judging(service.into()).id(), *share);
        Member {
            location: self.location.clone(),
            active: active.collect(),
            has_stopped,
            is_behind: self.pipeline.backlog.is_behind(),
            keep: self.keep,
            shares: self.shares.iter().map(share).collect(),
        }
    }

    pub fn renew(&self) -> Result<()> {
        let has_left = lock(&self.renewing);
        if *has_left {
            return Err(StoreError::Unavailable);
        }
        let began = Instant::now();
        let cluster = self.history.cluster();
        let member = {
            let mut view = lock(&self.view);
            view.error = cluster.as_ref().err().map(|error| match error {
                StoreError::History(cause) => cause.clone(),
                other => other.to_string(),
            });
            let View {
                cluster: known, used, ..
            } = &mut *view;
            *known = cluster?;
            let own = known.claims.iter().filter(|(_, (holder, _))| *holder == self.id);
            let services = own.filter(|(duty, _)| matches!(duty, Duty::Judging(_)));
            let used = used.get_or_insert_with(|| services.map(|(duty, _)| (duty.id(), began)).collect());
            used.retain(|_, at| at.elapsed() < self.lease * IDLE_LEASES);
            self.member(used.keys().copied(), false)
        };
        self.history.announce(self.id, &member)?;
        let contact = &mut lock(&self.view).contact;
        let unbroken = contact.filter(|(_, last)| began - *last < self.lease / 2);
        *contact = Some((unbroken.map_or(began, |(first, _)| first), began));
        Ok(())
    }

    pub fn leave(&self) {
        // A history that has stopped answering must not hold up the exit.
        if self.check().is_ok() && self.is_in_contact(&lock(&self.view)) {
            *lock(&self.renewing) = true;
            _ = self.history.announce(self.id, &self.member(std::iter::empty(), true));
        }
    }

    /// Fails at once where a query would wait in vain.
    pub fn check(&self) -> Result<()> {
        lock(&self.view)
            .error
            .clone()
            .map_or(Ok(()), |cause| Err(StoreError::History(cause)))
    }

    fn is_in_contact(&self, view: &View) -> bool {
        view.contact.is_some_and(|(_, last)| last.elapsed() < self.lease / 2)
    }

    /// Any other that is running has had time to renew since the history came back.
    fn has_heard_all(&self, view: &View) -> bool {
        view.contact.is_some_and(|(first, last)| last - first >= self.lease / 3)
    }

    pub fn is_alive(&self, (member, age): &(Member, SignedDuration)) -> bool {
        !member.has_stopped && *age < self.lease.into()
    }

    /// Not from one that kept more, since that would then be deleted.
    pub fn may_adopt_from(&self, other: &(Member, SignedDuration), after: SignedDuration) -> bool {
        let keeps_as_much = self
            .keep
            .is_none_or(|own| other.0.keep.is_some_and(|theirs| theirs <= own));
        other.1 > after && !self.is_alive(other) && keeps_as_much
    }

    fn holder_in(&self, view: &View, duty: &Duty) -> Holder {
        if !self.is_in_contact(view) {
            return Holder::Unknown;
        }
        let claimant = view.cluster.claims.get(duty).map(|(collector, _)| collector);
        let member = claimant.and_then(|collector| view.cluster.members.get(collector));
        match member.filter(|(member, _)| member.active.contains(&duty.id())) {
            _ if claimant == Some(&self.id) => Holder::Me,
            Some(member) if self.is_alive(member) => Holder::Other,
            Some(_) if !self.has_heard_all(view) => Holder::Unknown,
            _ => Holder::Nobody,
        }
    }

    pub fn holder(&self, duty: &Duty) -> Holder {
        self.holder_in(&lock(&self.view), duty)
    }

    /// Notes that it has use for the duty.
    pub fn want(&self, duty: &Duty) -> Holder {
        let mut view = lock(&self.view);
        view.used
            .iter_mut()
            .for_each(|used| _ = used.insert(duty.id(), Instant::now()));
        let holder = self.holder_in(&view, duty);
        if let (Holder::Other, Duty::Judging(service)) = (holder, duty)
            && view.conflicts.insert(service.clone(), Instant::now()).is_none()
        {
            tracing::error!("{}", conflict(&view.cluster, service));
        }
        holder
    }

    /// `inherit` is given the last holder, before that is forgotten.
    pub fn claim(&self, duty: &Duty, inherit: impl FnOnce(Id) -> Result<()>) -> Result<()> {
        self.renew()?;
        if self.holder(duty) == Holder::Nobody {
            let last = self.with_cluster(|cluster| cluster.claims.get(duty).map(|(collector, _)| *collector));
            last.map_or(Ok(()), inherit)?;
            self.history.claim(duty, self.id)?;
            self.renew()?;
        }
        Ok(())
    }

    /// Of two that claim it at once, the later wins. So a claim counts only when any such other would have shown.
    pub fn sends(&self, name: &str) -> bool {
        let duty = Duty::Sending(name.into());
        if self.want(&duty) == Holder::Nobody {
            _ = self.claim(&duty, |_| Ok(()));
        }
        let view = lock(&self.view);
        let is_settled = view
            .cluster
            .claims
            .get(&duty)
            .is_some_and(|(_, age)| *age > self.interval().into());
        // After a start, its old claim looks free to the others until it has said that it has use for it.
        let own = view.cluster.members.get(&self.id);
        let is_announced = own.is_some_and(|(member, _)| member.active.contains(&duty.id()));
        // A message would be wrong without what another has still to publish.
        let mut others = view.cluster.members.iter().filter(|(id, _)| **id != self.id);
        let has_all = others.all(|(_, member)| match self.is_alive(member) {
            true => !member.0.is_behind,
            false => member.0.has_stopped || self.has_heard_all(&view),
        });
        self.holder_in(&view, &duty) == Holder::Me && is_settled && is_announced && has_all
    }

    pub fn with_cluster<T>(&self, read: impl FnOnce(&Cluster) -> T) -> T {
        read(&lock(&self.view).cluster)
    }

    /// Those whose last claimant meets a test.
    pub fn services(&self, test: impl Fn(Id, Option<&(Member, SignedDuration)>) -> bool) -> Vec<Text> {
        self.with_cluster(|cluster| {
            let chosen = cluster
                .claims
                .iter()
                .filter(|(_, (holder, _))| test(*holder, cluster.members.get(holder)));
            let service = |(duty, _): (&Duty, _)| match duty {
                Duty::Judging(service) => Some(service.clone()),
                Duty::Sending(_) => None,
            };
            chosen.filter_map(service).collect()
        })
    }

    pub fn has_claimed(&self, service: &str) -> bool {
        let duty = Duty::Judging(service.into());
        self.with_cluster(|cluster| cluster.claims.get(&duty).is_some_and(|(holder, _)| *holder == self.id))
    }

    pub fn own_services(&self) -> Vec<Text> {
        self.services(|holder, _| holder == self.id)
    }

    /// Each service's is that of the collector that judges it.
    pub fn shares(&self) -> BTreeMap<String, f64> {
        let mut shares = self.shares.clone();
        self.with_cluster(|cluster| {
            for (duty, (holder, _)) in cluster.claims.iter().filter(|(_, (holder, _))| *holder != self.id) {
                if let (Duty::Judging(service), Some((member, _))) = (duty, cluster.members.get(holder)) {
                    shares.insert(
                        service.to_string(),
                        member.shares.get(&duty.id()).copied().unwrap_or(1.0),
                    );
                }
            }
        });
        shares
    }

    pub fn conflicts(&self) -> Vec<String> {
        let mut view = lock(&self.view);
        let mut conflicts = std::mem::take(&mut view.conflicts);
        conflicts.retain(|service, at| {
            let holder = self.holder_in(&view, &Duty::Judging(service.clone()));
            at.elapsed() < self.lease * IDLE_LEASES && matches!(holder, Holder::Other | Holder::Unknown)
        });
        view.conflicts = conflicts;
        view.conflicts
            .keys()
            .map(|service| conflict(&view.cluster, service))
            .collect()
    }
}

fn conflict(cluster: &Cluster, service: &Text) -> String {
    let claim = cluster.claims.get(&Duty::Judging(service.clone()));
    let holder = claim.and_then(|(holder, _)| cluster.members.get(holder));
    let location = holder.map_or("", |(member, _)| &member.location);
    format!(
        "Another collector judges the service {service:?}, so this one refuses it. Unless that one is gone and its lease runs out, send all of it to the one at {location:?}."
    )
}
