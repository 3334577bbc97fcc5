//! The filters that apply everywhere, as an SQL condition with bound values.

use coroner_lifecycle::{Lapse, Text, Time};
use duckdb::types::Value;

use crate::judge::session_counts::LABELS;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub service: Option<String>,
    pub version: Option<String>,
    pub client: Option<String>,
    /// A session matches if any part of its life lies in the period.
    pub from: Option<Time>,
    pub to: Option<Time>,
    /// An ended session matches only the period that it was last seen in, so that it counts in one.
    pub by_ending: bool,
}

/// Its parameters are numbered, so its text can be used more than once in a query.
#[derive(Clone)]
pub(super) struct Condition {
    pub sql: String,
    values: Vec<Value>,
}

impl Condition {
    /// `test` has a `?` where the value goes.
    pub fn and(&mut self, test: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            let test = test.replace('?', &self.bind(value));
            self.sql += &format!(" AND {test}");
        }
    }

    /// Gives the placeholder for a value, to use anywhere in the query.
    pub fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("${}", self.values.len())
    }

    pub fn params(&self) -> impl duckdb::Params {
        duckdb::params_from_iter(&self.values)
    }
}

impl Filter {
    /// For periods that follow each other.
    pub fn during(&self, from: Option<Time>, to: Option<Time>) -> Self {
        Self { from, to, by_ending: true, ..self.clone() }
    }

    pub(super) fn has_period(&self) -> bool {
        self.from.or(self.to).is_some()
    }

    pub(super) fn on_sessions(&self) -> Condition {
        self.between(
            "last_seen_at",
            if self.by_ending { "if(reason IS NULL, started_at, last_seen_at)" } else { "started_at" },
        )
    }

    pub(super) fn on_calls(&self) -> Condition {
        self.between("began_at", "began_at")
    }

    /// The rows to add up, each of which stands for its `sessions`.
    pub(super) fn session_counts(&self) -> &'static str {
        if self.has_period() { "single_sessions" } else { "session_counts" }
    }

    /// One row for each cohort that matches, with its `sessions`. It takes the parameters of the condition on sessions.
    pub(super) fn cohorts(&self) -> String {
        format!(
            "(SELECT cohort, sum(sessions)::BIGINT AS sessions, {LABELS},
                     any_value(calls > 0) AS has_calls, any_value(last_band IS NOT NULL) AS has_sizes
              FROM {} counts WHERE {} GROUP BY 1 HAVING sum(counts.sessions) > 0)",
            self.session_counts(),
            self.on_sessions().sql
        )
    }

    /// Without the period.
    pub(super) fn on_labels(&self) -> Condition {
        Self { from: None, to: None, ..self.clone() }.on_sessions()
    }

    /// The period in microseconds. An open end is a midnight beyond any time that a record can carry.
    pub(super) fn bounds(&self) -> (i64, i64) {
        const NEVER: i64 = Lapse::days(1 << 24).0;
        (self.from.map_or(-NEVER, |time| time.0), self.to.map_or(NEVER, |time| time.0))
    }

    /// For the sessions under one host, which may have no name.
    pub(super) fn under(&self, client: &Option<Text>) -> Self {
        Self { client: Some(client.as_deref().unwrap_or_default().into()), ..self.clone() }
    }

    pub(super) fn on_last_calls(&self) -> Condition {
        self.between("last_call_at", "last_call_at")
    }

    pub(super) fn on_skipped(&self) -> Condition {
        Self { version: None, client: None, ..self.clone() }.between("received_at", "received_at")
    }

    fn between(&self, end: &str, start: &str) -> Condition {
        let mut condition = Condition { sql: "true".into(), values: Vec::new() };
        condition.and("service = ?", self.service.clone());
        condition.and("version = ?", self.version.clone());
        let is_unnamed = self.client.as_deref() == Some("");
        condition.and(if is_unnamed { "coalesce(client, '') = ?" } else { "client = ?" }, self.client.clone());
        condition.and(&format!("{end} >= ?"), self.from.map(|time| time.0));
        condition.and(&format!("{start} < ?"), self.to.map(|time| time.0));
        condition
    }
}
