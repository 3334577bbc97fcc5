//! Reports and alerts, with their deliveries. Only the collector that sends a name's messages changes them.

use std::collections::BTreeMap;

use coroner_lifecycle::Time;
use coroner_model::outbox::{Delivery, Message, Outbox, Posted, Progress, Step, is_about};
use coroner_model::store::{Belongings, MOST_MESSAGES};
use coroner_model::{Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::connection::ClickHouse;
use crate::state::{Change, Topic, json, parse};

/// Follows a WHERE on `Topic::Deliveries`.
const IS_DUE: &str = "arrayExists(item -> JSONType(item, 'due_at') != 'Null', JSONExtractArrayRaw(value, 'items'))";

/// A message without its bodies, and how far it has got.
#[derive(Serialize, Deserialize)]
struct Deliveries {
    id: i64,
    kind: String,
    name: String,
    subject: String,
    items: Vec<Item>,
}

#[derive(Default, Serialize, Deserialize)]
struct Item {
    destination: String,
    attempts: u32,
    due_at: Option<Time>,
    delivered_at: Option<Time>,
    error: Option<String>,
    settled: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Raised {
    name: String,
    key: String,
    subject: String,
}

/// In order of time.
fn key(message: i64) -> String {
    format!("{message:020}")
}

impl Item {
    fn of(delivery: &Delivery) -> Self {
        Self {
            destination: delivery.destination.clone(),
            attempts: delivery.attempts,
            due_at: delivery.next_attempt_at.map(|at| at.0),
            delivered_at: delivery.delivered_at.map(|at| at.0),
            error: delivery.error.clone(),
            settled: delivery.settled.clone(),
        }
    }

    fn delivery(self, message: i64) -> Delivery {
        Delivery {
            message,
            destination: self.destination,
            attempts: self.attempts,
            next_attempt_at: self.due_at.map(Timestamp),
            delivered_at: self.delivered_at.map(Timestamp),
            error: self.error,
            settled: self.settled,
        }
    }
}

fn posted(message: &Message, items: impl Iterator<Item = Item>) -> [Change; 2] {
    let mut deliveries = Deliveries {
        id: message.id,
        kind: message.kind.clone(),
        name: message.name.clone(),
        subject: message.subject.clone(),
        items: items.collect(),
    };
    deliveries.items.sort_by(|a, b| a.destination.cmp(&b.destination));
    [
        Change::set(Topic::Message, key(message.id), message),
        Change::set(Topic::Deliveries, key(message.id), &deliveries),
    ]
}

fn removed(message: i64) -> [Change; 2] {
    [Topic::Message, Topic::Deliveries].map(|topic| Change::remove(topic, key(message)))
}

fn stepped(name: &str, step: Step) -> Change {
    match step {
        Step::Ran(progress) => Change::set(Topic::Schedule, name, &progress),
        Step::Raised { key, subject } => {
            let raised = Raised {
                name: name.into(),
                key: key.into(),
                subject: subject.into(),
            };
            Change::set(Topic::Alert, json(&[name, key]), &raised)
        }
        Step::Cleared { key } => Change::remove(Topic::Alert, json(&[name, key])),
    }
}

pub fn changes_for(belongings: &Belongings) -> impl Iterator<Item = Change> {
    let messages = belongings.messages.iter().flat_map(|message| {
        let own = belongings.deliveries.iter().filter(|sent| sent.message == message.id);
        posted(message, own.map(Item::of))
    });
    let schedules = belongings.schedules.iter();
    let alerts = belongings.raised.iter();
    messages
        .chain(schedules.map(|(name, progress)| stepped(name, Step::Ran(*progress))))
        .chain(alerts.map(|(name, key, subject)| stepped(name, Step::Raised { key, subject })))
}

impl Outbox for ClickHouse {
    fn schedule_progress(&self, schedule: &str) -> Result<Option<Progress>> {
        self.get(Topic::Schedule, schedule)
    }

    fn raised(&self, alert: &str) -> Result<BTreeMap<String, String>> {
        let all: Vec<Raised> = self.values(Topic::Alert, "")?;
        let own = all.into_iter().filter(|raised| raised.name == alert);
        Ok(own.map(|raised| (raised.key, raised.subject)).collect())
    }

    fn post(&self, name: &str, step: Step, message: Option<(&Message, &[String])>, now: Time) -> Result<()> {
        let mut changes = vec![stepped(name, step)];
        if let Some((message, destinations)) = message {
            let last: Option<Deliveries> = self.values(Topic::Deliveries, "ORDER BY key DESC LIMIT 1")?.pop();
            let message = Message {
                id: last.map_or(now.0, |last| now.0.max(last.id + 1)),
                name: name.into(),
                ..message.clone()
            };
            let item = |destination: &String| Item {
                destination: destination.clone(),
                due_at: Some(now),
                ..Item::default()
            };
            changes.extend(posted(&message, destinations.iter().map(item)));
        }
        self.change(&changes)
    }

    fn due(&self, now: Time) -> Result<Vec<Delivery>> {
        let mut due = Vec::new();
        let mut waiting = foldhash::HashSet::default();
        for message in self.values::<Deliveries>(Topic::Deliveries, &format!("AND {IS_DUE} ORDER BY key"))? {
            for item in message.items.into_iter().filter(|item| item.due_at.is_some()) {
                let is_first = waiting.insert((item.destination.clone(), message.name.clone()));
                if item.due_at <= Some(now) && (is_first || message.kind == "report") {
                    due.push(item.delivery(message.id));
                }
            }
        }
        Ok(due)
    }

    fn record(&self, delivery: &Delivery) -> Result<()> {
        let Some(mut message) = self.get::<Deliveries>(Topic::Deliveries, key(delivery.message))? else {
            return Ok(());
        };
        let own = message
            .items
            .iter_mut()
            .filter(|item| item.destination == delivery.destination);
        own.for_each(|item| *item = Item::of(delivery));
        self.change(&[Change::set(Topic::Deliveries, key(message.id), &message)])
    }
}

impl ClickHouse {
    pub(crate) fn message(&self, id: i64) -> Result<Option<Message>> {
        self.get(Topic::Message, key(id))
    }

    pub(crate) fn messages(&self) -> Result<Vec<Posted>> {
        let listed = |message: Deliveries| Posted {
            id: message.id.to_string(),
            written_at: Timestamp(Time(message.id)),
            kind: message.kind,
            name: message.name,
            subject: message.subject,
            deliveries: message
                .items
                .into_iter()
                .map(|item| item.delivery(message.id))
                .collect(),
        };
        let latest = self.values(Topic::Deliveries, &format!("ORDER BY key DESC LIMIT {MOST_MESSAGES}"))?;
        Ok(latest.into_iter().map(listed).collect())
    }

    pub(crate) fn messages_naming(&self, service: &str) -> Result<Vec<i64>> {
        let all: Vec<Message> = self.values(Topic::Message, "")?;
        let named = all.iter().filter(|message| message.names(service));
        Ok(named.map(|message| message.id).collect())
    }

    /// With the alerts about it that have not cleared, or their all-clears would name it again.
    pub(crate) fn removals_for_service(&self, service: &str) -> Result<Vec<Change>> {
        let mut changes: Vec<_> = self.messages_naming(service)?.into_iter().flat_map(removed).collect();
        for row in self.stored(&[Topic::Alert], "")? {
            if is_about(&parse::<Raised>(&row.value)?.subject, service) {
                changes.push(Change::remove(Topic::Alert, row.key));
            }
        }
        Ok(changes)
    }

    pub(crate) fn removals_before(&self, at: Time) -> Result<Vec<Change>> {
        let expired = format!("AND key < '{}' AND NOT {IS_DUE}", key(at.0));
        let messages: Vec<Deliveries> = self.values(Topic::Deliveries, &expired)?;
        Ok(messages.iter().flat_map(|message| removed(message.id)).collect())
    }
}
