//! The small things that collectors share, as JSON under a topic and a key. The last write counts.

use coroner_lifecycle::SignedDuration;
use coroner_model::row::{Cell, Kind, row};
use coroner_model::{Result, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::ClickHouse;
use crate::formats::Block;
use crate::literal::{list, text};

/// Their names are stored.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Schema,
    MachineKey,
    MachineAlias,
    Member,
    Claim,
    Position,
    Deletion,
    Decision,
    Schedule,
    Alert,
    Message,
    Deliveries,
}

pub struct Change {
    topic: String,
    key: String,
    value: String,
}

row! {
    pub struct Stored {
        pub kind: coroner_lifecycle::Text,
        pub key: coroner_lifecycle::Text,
        pub value: coroner_lifecycle::Text,
        pub age: SignedDuration,
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| StoreError::History(format!("a row of `state` is damaged: {cause}")))
}

impl Change {
    pub fn set(topic: Topic, key: impl ToString, value: &impl Serialize) -> Self {
        Self {
            value: json(value),
            ..Self::remove(topic, key)
        }
    }

    /// Its kind and its key, as SQL.
    pub fn name(&self) -> String {
        format!("('{}', {})", self.topic, text(&self.key))
    }

    pub fn remove(topic: Topic, key: impl ToString) -> Self {
        Self {
            topic: format!("{topic:?}"),
            key: key.to_string(),
            value: String::new(),
        }
    }
}

impl Stored {
    pub fn is_of(&self, topic: Topic) -> bool {
        self.kind == format!("{topic:?}")
    }
}

impl ClickHouse {
    /// All or none.
    pub(crate) fn change(&self, changes: &[Change]) -> Result<()> {
        let mut block = Block::new(&[&[("kind", Kind::Text), ("key", Kind::Text), ("value", Kind::Text)]]);
        for Change { topic, key, value } in changes {
            block.push(&[&[topic, key, value].map(|text| Cell::Text(Some(text)))]);
        }
        self.briefly().insert("state", block)
    }

    /// Only those whose keys are new.
    pub(crate) fn add(&self, mut changes: Vec<Change>) -> Result<()> {
        let name = |row: &[Cell]| [row[0], row[1]].map(|cell| cell.as_str().unwrap_or_default().to_owned());
        let known = self.rows(&[("kind", Kind::Text), ("key", Kind::Text)], "state", name)?;
        let known = foldhash::HashSet::from_iter(known);
        changes.retain(|change| !known.contains(&[change.topic.clone(), change.key.clone()]));
        self.change(&changes)
    }

    /// `rest` follows a WHERE.
    pub(crate) fn stored(&self, topics: &[Topic], rest: &str) -> Result<Vec<Stored>> {
        let kinds = list(topics.iter().map(|topic| format!("'{topic:?}'")));
        self.briefly().select(
            &[("age", "toUnixTimestamp64Micro(now64(6)) - toInt64(revision)")],
            &format!("state FINAL WHERE kind IN {kinds} AND value != '' {rest}"),
        )
    }

    pub(crate) fn values<T: DeserializeOwned>(&self, topic: Topic, rest: &str) -> Result<Vec<T>> {
        self.stored(&[topic], rest)?
            .iter()
            .map(|row| parse(&row.value))
            .collect()
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, topic: Topic, key: impl ToString) -> Result<Option<T>> {
        Ok(self
            .values(topic, &format!("AND key = {}", text(&key.to_string())))?
            .pop())
    }
}
