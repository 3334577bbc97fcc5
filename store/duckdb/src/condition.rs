//! Filters, searches and scopes as SQL conditions with bound values.

use std::fmt;

use coroner_lifecycle::SignedDuration;
use coroner_lifecycle::fleet::LimitKind;
use coroner_model::store::{Cut, DeleteScope, Entry};
use coroner_model::{Cursor, Filter, Outcome, SessionSearch, Term, UNNAMED};
use duckdb::types::Value;

use crate::lease::{IDS, id_list};
use crate::rollups::counted_among;
use crate::session_tables::{ENDED, SESSIONS, WITH_PROBLEMS};

const DAY: SignedDuration = SignedDuration::days(1);

/// These three say what the methods of `SessionGroup` do.
const RATED: &str = "(reason IS DISTINCT FROM 'health_check' OR confidence = 'low')";
const UNEXPLAINED: &str = "confidence = 'low'";
pub const DIED: &str = "(death AND confidence <> 'low')";
pub const HOST_PROCESS: &str = "hash(service, coalesce(machine_place, session_place), coalesce(CASE WHEN machine IS NOT NULL THEN host_pid END, 0))";
pub const FLEET_USE: &str = "hash(service, client, host_digest, outage_digest, process_digest, process, asked_at, if(asked_at IS NOT NULL, id, NULL))";

/// Its parameters are numbered, so its text can be used more than once in a query.
#[derive(Clone)]
pub struct Condition {
    sql: String,
    /// The tests that a `group_key` decides and that are slow on each row. They have no parameters.
    pub on_labels: String,
    values: Vec<Value>,
    /// The sessions that it is for.
    pub sessions: &'static str,
    /// It reads only what `session_counts` has.
    pub is_on_counts: bool,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.sql, self.on_labels)
    }
}

impl Condition {
    pub fn new() -> Self {
        Self {
            sql: "true".into(),
            on_labels: String::new(),
            values: Vec::new(),
            sessions: SESSIONS,
            is_on_counts: false,
        }
    }

    /// Without `on_labels`.
    pub fn on_rows(&self) -> &str {
        &self.sql
    }

    pub fn require(&mut self, test: &str) {
        self.sql += &format!(" AND {test}");
    }

    /// `test` has a `?` where the value goes.
    pub fn and(&mut self, test: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            let test = test.replace('?', &self.bind(value));
            self.require(&test);
        }
    }

    fn named(&mut self, column: &str, name: &Option<String>) {
        if let Some(name) = name {
            let test = self.has_name(column, name);
            self.require(&test);
        }
    }

    fn has_name(&mut self, column: &str, name: &str) -> String {
        if name == UNNAMED {
            format!("{column} IS NULL")
        } else {
            format!("{column} = {}", self.bind(name.to_owned()))
        }
    }

    /// On sessions: those that called the search's tool from that time on.
    pub fn called(&mut self, search: &SessionSearch, earliest: i64) {
        let failed = search
            .tool_failed
            .then(|| "failed AND error_type IS DISTINCT FROM 'cancelled'".to_owned());
        let tests: Vec<_> = failed
            .into_iter()
            .chain(search.tool.as_ref().map(|tool| self.has_name("tool", tool)))
            .collect();
        if !tests.is_empty() {
            let calls = counted_among(&format!("began_at >= {earliest} AND {}", tests.join(" AND ")), i64::MAX);
            self.require(&format!(
                "started_at >= {earliest} AND id IN (SELECT session FROM {calls})"
            ));
            self.is_on_counts = false;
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

    /// `start` and `end` are the times that a row lies between.
    pub fn between(filter: &Filter, start: &str, end: &str) -> Self {
        let mut condition = Self::new();
        condition.and("service = ?", filter.service.clone());
        condition.named("version", &filter.version);
        condition.named("client", &filter.client);
        condition.and(&format!("{end} >= ?"), filter.from.map(|time| time.0));
        condition.and(&format!("{start} < ?"), filter.to.map(|time| time.0));
        condition
    }

    pub fn on_sessions(filter: &Filter) -> Self {
        let start = if filter.by_ending {
            "if(reason IS NULL, started_at, last_seen_at)"
        } else {
            "started_at"
        };
        Self::between(filter, start, "last_seen_at")
    }

    pub fn on_labels(filter: &Filter) -> Self {
        Self::on_sessions(&filter.without_period())
    }

    /// For some rows of `verdicts`. Its bounds let DuckDB skip the rest of the history.
    pub fn exactly(entries: &[Entry]) -> Option<Self> {
        let batches = || entries.iter().map(|entry| entry.first_batch);
        let mut condition = Self::new();
        condition.require(&format!(
            "first_batch BETWEEN {} AND {}",
            batches().min()?,
            batches().max()?
        ));
        condition.require(&format!(
            "last_seen_at >= {}",
            entries.iter().map(|entry| entry.last_seen_at.0).min()?
        ));
        condition.and(
            &format!("id IN {IDS}"),
            Some(id_list(entries.iter().map(|entry| entry.id))),
        );
        Some(condition)
    }

    pub fn on_search(filter: &Filter, search: &SessionSearch) -> Self {
        let mut condition = Self::on_all_but_the_tool(filter, search);
        condition.called(search, i64::MIN + 1);
        condition
    }

    pub fn on_all_but_the_tool(filter: &Filter, search: &SessionSearch) -> Self {
        let mut condition = Self::on_sessions(filter);
        let reasons = search
            .reasons
            .iter()
            .map(|reason| format!("'{reason}'"))
            .collect::<Vec<_>>()
            .join(", ");
        let findings = search.findings.iter().map(|finding| finding.bit()).reduce(|a, b| a | b);
        if !reasons.is_empty() {
            condition.require(&format!("reason IN ({reasons})"));
        }
        for (applies, test) in [
            (search.outcome == Some(Outcome::Died), DIED),
            (search.outcome == Some(Outcome::Unexplained), UNEXPLAINED),
            (search.only_rated || search.outcome == Some(Outcome::Rated), RATED),
            (search.outcome == Some(Outcome::Rated), "reason IS NOT NULL"),
            (search.no_health_checks, "reason IS DISTINCT FROM 'health_check'"),
        ] {
            if applies {
                condition.on_labels += &format!(" AND {test}");
            }
        }
        condition.and("findings & ? <> 0", findings);
        condition.and("(reason IS NULL) = ?", search.open);
        condition.and("death = ?", search.death);
        condition.and("calls = ?", search.calls);
        condition.named("client_version", &search.client_version);
        let versions = search
            .versions
            .as_ref()
            .map(|versions| serde_json::json!(versions).to_string());
        condition.and("list_contains(from_json(?, '[\"VARCHAR\"]'), version)", versions);

        if search.open == Some(false) || search.outcome.is_some() || search.ended_from.is_some() {
            condition.sessions = ENDED;
        }

        let on_counts = condition.sql.len();
        condition.and("signature = ?", search.signature.clone());
        if search.problem.is_some() {
            condition.sessions = WITH_PROBLEMS;
            condition.and("contains(chr(10) || problems, chr(10) || ?)", search.problem.clone());
        }
        condition.and("decided_at > ?", search.decided.map(|(after, _)| after.0));
        condition.and("decided_at <= ?", search.decided.map(|(_, through)| through.0));
        condition.and(&format!("id IN {IDS}"), search.ids.clone().map(id_list));
        condition.and(&format!("{HOST_PROCESS} = ?"), search.host_process.map(|host| host.0));
        condition.and("process = ?", search.process.map(|process| process.0));
        condition.named("last_tool", &search.last_tool);
        condition.and("ended_at >= ?", search.ended_from.map(|time| time.0));
        condition.and("ended_at < ?", search.ended_to.map(|time| time.0));

        if let Some((kind, low, high)) = search.measure {
            condition.and(&format!("{} >= ?", measure(kind)), Some(low));
            condition.and(&format!("{} <= ?", measure(kind)), Some(high));
        }
        if let Some(term) = &search.term {
            let test = condition.term(term);
            condition.require(&format!("({test})"));
        }
        if let Some(Cursor(started_at, id)) = search.cursor {
            condition.require(&format!(
                "started_at <= {0} AND (started_at < {0} OR id < {1}::UBIGINT)",
                started_at.0, id.0
            ));
        }
        condition.is_on_counts = !filter.has_period() && condition.sql.len() == on_counts;
        condition
    }

    fn term(&mut self, term: &Term) -> String {
        let (name, hashes) = match term {
            Term::AliveDuring(from, to) => return format!("started_at < {} AND last_seen_at >= {}", to.0, from.0),
            Term::LastSeenAt(clock) => {
                let shift = (Term::AROUND - *clock).0.rem_euclid(DAY.0);
                return format!(
                    "(last_seen_at % {0} + {shift}) % {0} <= {1}",
                    DAY.0,
                    (Term::AROUND * 2).0
                );
            }
            Term::Name(name, hashes) => (name, hashes),
        };
        let text = self.bind(name.clone());
        // A short number is a pid, and would be the start of many ids by chance.
        let mut test = match name.parse::<u32>() {
            Ok(pid) => format!("{pid} IN (pid, host_pid, launch_pid) OR {text} IN (instance_id, session_id)"),
            Err(_) => format!("starts_with(instance_id, {text}) OR starts_with(session_id, {text})"),
        };
        for hash in hashes {
            test += &format!(" OR {}::UBIGINT IN (machine, customer)", hash.0);
        }
        let Some((low, high)) = Term::ids_starting_with(name) else {
            return test;
        };
        let within = format!("BETWEEN {}::UBIGINT AND {}::UBIGINT", low.0, high.0);
        format!("{test} OR id {within} OR machine {within} OR customer {within}")
    }

    /// On observations.
    pub fn on_scope(scope: &DeleteScope) -> Self {
        let mut condition = Self::new();
        let (test, value) = match scope {
            DeleteScope::ReceivedBefore(Cut { at, grace }) => (
                format!(
                    "batch < {0} AND (batch < ?::BIGINT OR stream NOT IN (SELECT stream FROM verdicts WHERE first_batch < {0} AND last_seen_at >= {0}))",
                    at.0
                ),
                (*at - *grace).0.to_string(),
            ),
            DeleteScope::Oldest(cuts) => {
                let latest = cuts.iter().map(|(_, cut)| cut.at.0).max().unwrap_or_default();
                let test = format!(
                    "batch < {latest} AND EXISTS (
                         FROM (SELECT stream AS own, min(if(last_seen_at >= cut, cut - leeway, cut)) AS until FROM verdicts
                               JOIN (SELECT value ->> 0 AS service, (value -> 1 ->> 'at')::BIGINT AS cut, (value -> 1 ->> 'grace')::BIGINT AS leeway
                                     FROM json_each(?::JSON)) USING (service)
                               WHERE first_batch < {latest} GROUP BY 1)
                         WHERE own = stream AND batch < until)"
                );
                (test, serde_json::json!(cuts).to_string())
            }
            DeleteScope::Service(name) => (
                "origin IN (SELECT id FROM origins WHERE service = ?)".into(),
                name.clone(),
            ),
            DeleteScope::Machine(machines) => (
                format!("origin IN (SELECT id FROM origins WHERE machine IN {IDS})"),
                id_list(machines.iter().copied()),
            ),
            DeleteScope::Customer(customer, streams) => (
                format!(
                    "(origin IN (SELECT id FROM origins WHERE customer = {}::UBIGINT)
                      OR stream IN {IDS} AND origin IN (SELECT id FROM origins WHERE customer IS NULL))",
                    customer.0
                ),
                id_list(streams.iter().copied()),
            ),
            DeleteScope::Imports(imports) => (
                format!("batch IN (SELECT batch FROM import_batches WHERE import IN {IDS})"),
                id_list(imports.iter().copied()),
            ),
        };
        condition.and(&test, Some(value));
        condition
    }
}

fn measure(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Idle => "idle / 1e6",
        LimitKind::Stall => "coalesce(stall, CASE WHEN reason = 'pipe_stall' THEN restart_delay END) / 1e6",
        LimitKind::Age => "age / 1e6",
        LimitKind::Call => "call_wait / 1e6",
        LimitKind::Startup => "startup_wait / 1e6",
        LimitKind::Grace => "grace / 1e6",
        LimitKind::ReplySize => "fatal_frame",
        LimitKind::StreamCut => "stream_cut / 1e6",
    }
}
