//! Keeps each service's profile current, and finds the verdicts that used an older one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use coroner_lifecycle::fleet::{Fleet, ProcessQuestion, ServiceProfile};
use coroner_lifecycle::{Id, Judged, Text};
use coroner_model::Result;
use coroner_model::fleet::learn;
use coroner_model::store::{Entry, ToJudge, Transaction};

use super::MOST_AT_ONCE;

/// In one pass, however many services there are.
pub const LONGEST_LEARNING: Duration = Duration::from_millis(300);

/// Brings `fleet` up to date for some of the `unlearned` services, or of all, and leaves the others there.
/// One that `is_told` the profiles learns none, since its store has only a part of the fleet.
/// Gives some of the verdicts that are now outdated, and none only if there are none.
pub fn outdated(
    transaction: &dyn Transaction,
    unlearned: &mut Option<BTreeSet<Text>>,
    fleet: &mut Fleet,
    is_told: bool,
) -> Result<Vec<Entry>> {
    if unlearned.as_ref().is_some_and(BTreeSet::is_empty) {
        return Ok(Vec::new());
    }
    let mut uses = transaction.fleet_uses()?;
    uses.retain(|used| {
        unlearned
            .as_ref()
            .is_none_or(|services| services.contains(&used.service))
            && (!is_told || fleet.contains_key(&used.service))
    });
    let mut owed: BTreeSet<Text> = uses
        .iter()
        .filter(|_| !is_told)
        .map(|used| used.service.clone())
        .collect();
    let began = Instant::now();
    while began.elapsed() < LONGEST_LEARNING
        && let Some(service) = owed.pop_first()
    {
        fleet.insert(service.clone(), learn(transaction, &service)?);
    }
    let mut digests = Digests::new(fleet);
    uses.retain(|used| {
        let (host, outages) = digests.current(&used.service, &used.client);
        let process = used.question().map(|question| digests.process(&used.service, question));
        let differs = used.process_digest != process
            || used.host_digest.is_some_and(|digest| digest != host)
            || used.outage_digest.is_some_and(|digest| digest != outages);
        differs && !owed.contains(&used.service)
    });
    owed.extend(uses.iter().map(|used| used.service.clone()));
    *unlearned = Some(owed);
    let keys: Vec<_> = uses.iter().map(|used| used.key).collect();
    if keys.is_empty() {
        Ok(Vec::new())
    } else {
        transaction.entries_to_judge(ToJudge::Using(&keys, MOST_AT_ONCE / 2))
    }
}

/// The digests of a host's profile and of its service's outages, each worked out once.
pub struct Digests<'a> {
    fleet: &'a Fleet,
    known: BTreeMap<(Text, Option<Text>), (Id, Id)>,
}

impl<'a> Digests<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            known: BTreeMap::new(),
        }
    }

    fn current(&mut self, service: &Text, client: &Option<Text>) -> (Id, Id) {
        *self.known.entry((service.clone(), client.clone())).or_insert_with(|| {
            let unknown = ServiceProfile::default();
            let profile = self.fleet.get(service).unwrap_or(&unknown);
            (
                profile.hosts.get(client).cloned().unwrap_or_default().digest(),
                profile.outage_digest(),
            )
        })
    }

    fn process(&self, service: &Text, question: ProcessQuestion) -> Id {
        let unknown = ServiceProfile::default();
        self.fleet.get(service).unwrap_or(&unknown).process_digest(question)
    }

    pub fn of_process(&self, judged: &Judged) -> Option<Id> {
        Some(self.process(&judged.facts.origin.service, judged.any_verdict()?.uses_process?))
    }

    /// Each only if the verdict uses it.
    pub fn of(&mut self, judged: &Judged) -> (Option<Id>, Option<Id>) {
        let Some(verdict) = judged
            .any_verdict()
            .filter(|verdict| verdict.uses_host_profile || verdict.uses_outages.is_some())
        else {
            return (None, None);
        };
        let (host, outages) = self.current(&judged.facts.origin.service, &judged.facts.origin.client);
        (
            verdict.uses_host_profile.then_some(host),
            verdict.uses_outages.and(Some(outages)),
        )
    }
}
