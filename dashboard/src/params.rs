//! Query parameters, read with errors that name them, and links that keep the filters.

use std::collections::BTreeMap;

use axum::http::Uri;
use chrono::DateTime;
use coroner_collector::queries::{Filter, SessionSearch};
use coroner_lifecycle::{FindingCode, Lapse, Reason, Time};

use crate::failure::Failure;

const FILTERS: [&str; 6] = ["service", "version", "client", "from", "to", "since"];
const DEFAULT_LIMIT: usize = 100;
const MOST_ITEMS: usize = 1000;

pub struct Params(BTreeMap<String, String>);

impl Params {
    /// A form sends its empty fields too, and they mean nothing.
    pub fn of(uri: &Uri) -> Self {
        Self::parse_pairs(uri.query().unwrap_or_default())
    }

    pub fn parse_pairs(encoded: &str) -> Self {
        Self(Self::pairs(encoded).collect())
    }

    pub fn pairs(encoded: &str) -> impl Iterator<Item = (String, String)> + use<> {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(encoded).unwrap_or_default();
        pairs.into_iter().filter(|(_, value)| !value.is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn parse<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Failure> {
        self.get(name).map(|value| parse(value).ok_or_else(|| Failure::parameter(name, expected))).transpose()
    }

    pub fn filter(&self) -> Result<Filter, Failure> {
        let text = |name| self.get(name).map(str::to_owned);
        // An offset's `+` arrives as a space unless the caller escaped it.
        let rfc3339 = |value: &str| {
            DateTime::parse_from_rfc3339(value).or_else(|_| DateTime::parse_from_rfc3339(&value.replace(' ', "+"))).ok()
        };
        let time = |name| {
            self.parse(name, "an RFC 3339 time such as 2026-01-31T14:05:00Z", |value| {
                rfc3339(value).map(|time| Time(time.timestamp_micros()))
            })
        };
        let since =
            self.parse("since", "a duration such as 24h or 7d", |value| humantime::parse_duration(value).ok())?;
        let from = time("from")?.max(since.map(|since| coroner_collector::now() - Lapse::from(since)));
        Ok(Filter { service: text("service"), version: text("version"), client: text("client"), from, to: time("to")? })
    }

    pub fn search(&self) -> Result<SessionSearch, Failure> {
        let state = |value: &str| matches!(value, "open" | "ended").then(|| value == "open");
        let limit = |value: &str| value.parse().ok().filter(|limit| (1..=MOST_ITEMS).contains(limit));
        Ok(SessionSearch {
            reason: self.parse("reason", "a reason code such as pipe_stall", Reason::from_code)?,
            finding: self.parse("finding", "a finding code such as wedged", FindingCode::from_code)?,
            open: self.parse("state", "open or ended", state)?,
            death: self.parse("death", "true or false", |value| value.parse().ok())?,
            calls: self.parse("calls", "a whole number", |value| value.parse().ok())?,
            signature: self.get("signature").map(str::to_owned),
            cursor: self.parse("cursor", "the `next` of an earlier reply", |value| value.parse().ok())?,
            limit: self.parse("limit", &format!("a number from 1 to {MOST_ITEMS}"), limit)?.unwrap_or(DEFAULT_LIMIT),
        })
    }

    /// A link that keeps the current filters, unless `extra` replaces them.
    pub fn link(&self, path: &str, extra: &[(&str, &str)]) -> String {
        let mut pairs: BTreeMap<&str, &str> = self.all().filter(|(name, _)| FILTERS.contains(name)).collect();
        pairs.extend(extra.iter().copied().filter(|(_, value)| !value.is_empty()));
        match serde_urlencoded::to_string(pairs) {
            Ok(query) if !query.is_empty() => format!("{path}?{query}"),
            _ => path.to_owned(),
        }
    }
}
