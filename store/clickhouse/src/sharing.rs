//! What collectors tell each other.

use std::collections::BTreeMap;
use std::time::Duration;

use coroner_lifecycle::{Id, Text, Time};
use coroner_model::store::{Belongings, Cluster, Decision, Duty, Member, OwedDeletion, Position, Sharing, State};
use coroner_model::{Result, StoreError, Timestamp};
use serde::{Deserialize, Serialize};

use crate::connection::ClickHouse;
use crate::outbox;
use crate::state::{Change, Topic, json, parse};

/// A key that was offered just before one's own has been stored by then.
const OFFERS_SETTLE: Duration = Duration::from_millis(300);

#[derive(Serialize, Deserialize)]
struct StoredDecision {
    problem: Id,
    service: Text,
    made_at: Time,
    state: Option<State>,
    version: Option<Text>,
    note: Option<Text>,
}

pub fn decision_key(decision: &Decision) -> String {
    format!("{:020} {}", decision.made_at.0.0, decision.problem)
}

fn decided(decision: &Decision) -> Change {
    let stored = StoredDecision {
        problem: decision.problem,
        service: decision.service.clone(),
        made_at: decision.made_at.0,
        state: decision.state,
        version: decision.version.clone(),
        note: decision.note.clone(),
    };
    Change::set(Topic::Decision, decision_key(decision), &stored)
}

pub fn deletion_key(deletion: &OwedDeletion) -> String {
    format!("{} {}", deletion.id, deletion.collector)
}

impl ClickHouse {
    pub(crate) fn decisions(&self) -> Result<Vec<Decision>> {
        let decision = |stored: StoredDecision| Decision {
            problem: stored.problem,
            service: stored.service,
            made_at: Timestamp(stored.made_at),
            state: stored.state,
            version: stored.version,
            note: stored.note,
        };
        Ok(self
            .values(Topic::Decision, "ORDER BY key")?
            .into_iter()
            .map(decision)
            .collect())
    }
}

impl Sharing for ClickHouse {
    fn machine_key(&self, offered: [u8; 16]) -> Result<[u8; 16]> {
        let first = || {
            self.values(Topic::MachineKey, "ORDER BY revision, key LIMIT 1")
                .map(|mut keys| keys.pop())
        };
        if let Some(key) = first()? {
            return Ok(key);
        }
        self.change(&[Change::set(Topic::MachineKey, Id::of(&[&offered]), &offered)])?;
        std::thread::sleep(OFFERS_SETTLE);
        first()?.ok_or(StoreError::History("it has lost a row that it had just taken".into()))
    }

    fn machine_aliases(&self, known: &[(Id, Option<Id>)]) -> Result<Vec<(Id, Option<Id>)>> {
        let mut all = BTreeMap::<Id, Option<Id>>::from_iter(self.values(Topic::MachineAlias, "")?);
        let is_news = |(machine, pseudonym): &&(Id, Option<Id>)| all.get(machine) < Some(pseudonym);
        let news = Vec::from_iter(known.iter().filter(is_news).copied());
        self.change(&Vec::from_iter(
            news.iter()
                .map(|alias| Change::set(Topic::MachineAlias, alias.0, alias)),
        ))?;
        all.extend(news);
        Ok(all.into_iter().collect())
    }

    fn cluster(&self) -> Result<Cluster> {
        let mut cluster = Cluster::default();
        for row in self.stored(&[Topic::Member, Topic::Claim, Topic::Deletion], "ORDER BY revision")? {
            if row.is_of(Topic::Member) {
                cluster.members.insert(parse(&row.key)?, (parse(&row.value)?, row.age));
            } else if row.is_of(Topic::Claim) {
                cluster.claims.insert(parse(&row.key)?, (parse(&row.value)?, row.age));
            } else {
                cluster.deletions.push((parse(&row.value)?, row.age));
            }
        }
        Ok(cluster)
    }

    fn announce(&self, collector: Id, member: &Member) -> Result<()> {
        self.change(&[Change::set(Topic::Member, json(&collector), member)])
    }

    fn claim(&self, duty: &Duty, collector: Id) -> Result<()> {
        self.change(&[Change::set(Topic::Claim, json(duty), &collector)])
    }

    fn position(&self, collector: Id) -> Result<Option<Position>> {
        self.get(Topic::Position, json(&collector))
    }

    fn set_position(&self, collector: Id, position: &Position) -> Result<()> {
        self.change(&[Change::set(Topic::Position, json(&collector), position)])
    }

    fn owe(&self, deletions: &[OwedDeletion]) -> Result<()> {
        let owed = |deletion| Change::set(Topic::Deletion, deletion_key(deletion), deletion);
        self.change(&Vec::from_iter(deletions.iter().map(owed)))
    }

    fn settle(&self, deletion: &OwedDeletion) -> Result<()> {
        self.purge(vec![Change::remove(Topic::Deletion, deletion_key(deletion))])
    }

    fn add_decision(&self, decision: &Decision) -> Result<()> {
        self.change(&[decided(decision)])
    }

    fn move_in(&self, belongings: &Belongings) -> Result<()> {
        let decisions = belongings.decisions.iter().map(decided);
        self.add(decisions.chain(outbox::changes_for(belongings)).collect())
    }
}
