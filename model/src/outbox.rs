//! Reports and alerts. Each is stored with the step that caused it, in one transaction, and delivered from here.

use std::collections::BTreeMap;

use coroner_lifecycle::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Result, Timestamp};

/// Of the log records that are sent to another back end. A shared pipeline may bring them back, and they are no sign of life.
pub const FORWARDED_SCOPE: &str = "coroner-verdicts";

pub trait Outbox {
    fn schedule_progress(&self, schedule: &str) -> Result<Option<Progress>>;
    /// Subjects by key.
    fn raised(&self, alert: &str) -> Result<BTreeMap<String, String>>;
    /// A message comes with its destinations.
    fn post(&self, name: &str, step: Step, message: Option<(&Message, &[String])>, now: Time) -> Result<()>;
    /// An all-clear waits for the alerts before it, so that it never overtakes its own.
    fn due(&self, now: Time) -> Result<Vec<Delivery>>;
    fn record(&self, delivery: &Delivery) -> Result<()>;
}

/// In every form that a destination may want.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Message {
    pub id: i64,
    pub kind: String,
    pub name: String,
    pub format: String,
    pub subject: String,
    pub markdown: String,
    pub html: String,
    pub json: String,
    pub slack: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub ran_for: Time,
    pub covered_until: Time,
}

pub enum Step<'a> {
    Ran(Progress),
    Raised { key: &'a str, subject: &'a str },
    Cleared { key: &'a str },
}

#[derive(Serialize, JsonSchema)]
pub struct Posted {
    pub id: String,
    pub written_at: Timestamp,
    /// `report`, `alert` or `all_clear`.
    pub kind: String,
    pub name: String,
    pub subject: String,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Delivery {
    #[serde(skip)]
    pub message: i64,
    pub destination: String,
    pub attempts: u32,
    /// Null once it is delivered or given up.
    pub next_attempt_at: Option<Timestamp>,
    pub delivered_at: Option<Timestamp>,
    /// Of the last attempt that failed.
    pub error: Option<String>,
    /// The recipients of a mail that need no further try.
    #[serde(skip)]
    pub settled: Vec<String>,
}

impl Message {
    /// A report does so in its data, and an alert in its title.
    pub fn names(&self, service: &str) -> bool {
        let field = format!("\"service\":{}", serde_json::Value::from(service));
        let title = self.markdown.lines().next().filter(|_| self.kind != "report");
        self.json.contains(&field) || title.is_some_and(|title| is_about(title, service))
    }
}

/// Whether an alert names a service, by the ways in which an alert's title ends. Escapes are left out on both sides.
pub fn is_about(title: &str, service: &str) -> bool {
    let bare = |text: &str| {
        text.replace(
            |c: char| c == '\\' || c == '\u{2060}' || c.is_control() || c.is_whitespace(),
            "",
        )
    };
    let endings = [
        ("in", ""),
        ("of", "is worse"),
        ("of", "is wedged"),
        ("from", "has stopped"),
    ];
    endings
        .iter()
        .any(|(before, after)| bare(title).ends_with(&bare(&format!("{before}{service}{after}"))))
}
