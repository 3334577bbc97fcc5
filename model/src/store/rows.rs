//! What a store's answers are made of.

use coroner_lifecycle::{
    Basis, Bytes, CUT_OFF_BAND, Cause, Confidence, FindingCode, Id, Reason, SignedDuration, Telemetry, Text, Time,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::row::row;

row! {
    /// Sessions that share some keys. See `Column`.
    #[derive(Clone, Default)]
    pub struct SessionGroup {
        pub sessions: u64,
        pub service: Text,
        pub version: Option<Text>,
        pub client: Option<Text>,
        pub client_version: Option<Text>,
        pub os: Option<Text>,
        pub telemetry: Option<Telemetry>,
        pub shared: bool,
        pub has_machine: bool,
        pub has_host_pid: bool,
        pub has_calls: bool,
        pub has_sizes: bool,
        pub restarted: bool,
        pub reason: Option<Reason>,
        pub basis: Option<Basis>,
        pub confidence: Option<Confidence>,
        pub death: bool,
        pub findings: Vec<FindingCode>,
        pub is_open: bool,
        pub is_early: bool,
        pub problem: Text,
        pub problem_confidence: Option<Confidence>,
        pub problem_tool: Option<Text>,
        pub group_key: Id,
        pub calls: u64,
        pub healthy: bool,
        pub abrupt: bool,
        pub last_band: Option<u32>,
        pub last_tool: Option<Text>,
        pub host_process: Id,
        pub age_s: f64,
        pub ended_in: i64,
        pub is_marked: bool,
        pub total_calls: u64,
        pub errors: u64,
        pub span: SignedDuration,
        pub replies_0: u64,
        pub replies_1: u64,
        pub replies_2: u64,
        pub replies_3: u64,
        pub replies_4: u64,
        pub machines: u64,
        pub customers: u64,
        pub refused: u64,
        pub smallest_reply: Option<Bytes>,
        pub largest_reply: Option<Bytes>,
        pub first_decided_at: Time,
        pub last_decided_at: Time,
        pub first_started_at: Time,
        pub last_started_at: Time,
        pub last_seen_at: Time,
        pub first_ended_at: Time,
        pub last_ended_at: Time,
        pub latest_session: Id,
    }
}

/// How a group counts in a rate. These read its reason, its confidence and whether it is a death.
impl SessionGroup {
    /// Health checks are left out of every rate, unless that is only a guess.
    pub fn is_rated(&self) -> bool {
        self.reason != Some(Reason::HealthCheck) || self.is_unexplained()
    }

    pub fn is_a_rated_ending(&self) -> bool {
        self.reason.is_some() && self.is_rated()
    }

    /// An ending of low confidence is, whether it is good or bad. So is every `unknown`.
    pub fn is_unexplained(&self) -> bool {
        self.confidence == Some(Confidence::Low)
    }

    pub fn died(&self) -> bool {
        self.death && !self.is_unexplained()
    }

    pub fn replies(&self) -> [u64; CUT_OFF_BAND + 1] {
        // A reply that was cut off is always the last.
        let is_cut_off = self.last_band == Some(CUT_OFF_BAND as u32);
        [
            self.replies_0,
            self.replies_1,
            self.replies_2,
            self.replies_3,
            self.replies_4,
            if is_cut_off { self.sessions } else { 0 },
        ]
    }
}

row! {
    #[derive(Clone, Serialize, JsonSchema)]
    pub struct SessionItem {
        pub id: Id,
        pub service: Text,
        pub version: Option<Text>,
        pub client: Option<Text>,
        pub client_version: Option<Text>,
        pub instance_id: Option<Text>,
        pub session_id: Option<Text>,
        /// A keyed hash.
        pub machine: Option<Id>,
        pub pid: Option<u32>,
        pub host_pid: Option<u32>,
        /// The process that the host started, which may be a launcher or the witness.
        pub launch_pid: Option<u32>,
        /// A keyed hash of `user.id`.
        pub customer: Option<Id>,
        pub telemetry: Option<Telemetry>,
        pub started_at: Timestamp,
        pub last_seen_at: Timestamp,
        pub ended_at: Option<Timestamp>,
        pub calls: u64,
        pub errors: u64,
        /// `open` or `ended`.
        pub state: Text,
        pub reason: Option<Reason>,
        pub basis: Option<Basis>,
        pub confidence: Option<Confidence>,
        pub death: bool,
        /// Why it failed, where its ending or a finding shows that.
        pub cause: Option<Cause>,
        pub findings: Vec<FindingCode>,
        pub last_tool: Option<Text>,
        pub last_reply_bytes: Option<u64>,
        pub os: Option<Text>,
        /// A remote server's process that opened it.
        pub process: Option<Id>,
        /// Its POSTs that got an HTTP status of 400 or more.
        pub refused: u64,
        #[serde(skip)]
        pub problems: Text,
    }
}

row! {
    pub struct MeasuredEnding {
        pub id: Id,
        pub client: Option<Text>,
        pub client_version: Option<Text>,
        pub machine: Option<Id>,
        pub idle: Option<SignedDuration>,
        pub age: Option<SignedDuration>,
        pub stall: Option<SignedDuration>,
        pub restart_delay: Option<SignedDuration>,
        pub call_wait: Option<SignedDuration>,
        pub startup_wait: Option<SignedDuration>,
        pub grace: Option<SignedDuration>,
        pub fatal_frame: Option<Bytes>,
        pub stream_cut: Option<SignedDuration>,
        /// Older endings under its host may have been left out.
        pub is_cut_off: bool,
    }
}

row! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    pub struct LastReply {
        pub last_reply: u64,
        pub id: Id,
    }
}

/// A service and a tool.
pub type ToolName = (Text, Option<Text>);

row! {
    #[derive(Clone)]
    pub struct ToolCalls {
        pub service: Text,
        pub tool: Option<Text>,
        pub version: Option<Text>,
        pub client: Option<Text>,
        pub calls: u64,
        pub errors: u64,
        /// The starts of the first and the last hour with a call.
        pub first_hour: Time,
        pub last_hour: Time,
    }
}

row! {
    /// The calls of one kind at one position in their sessions.
    pub struct CallsAtPosition {
        pub service: Text,
        pub tool: Option<Text>,
        /// Its reply's index in `REPLY_BANDS`.
        pub band: Option<u32>,
        pub position: u64,
        pub calls: u64,
        /// Those that came last before a death, and before any ending that is not known to be healthy.
        pub before_death: u64,
        pub before_ending: u64,
    }
}

coroner_lifecycle::codes! {
    pub enum State {
        Open = "open",
        Resolved = "resolved",
        Ignored = "ignored",
        /// Nobody sets this one: it follows from the sessions.
        Regressed = "regressed",
    }
}

row! {
    /// What someone decided about a problem, or noted.
    #[derive(Clone, Serialize, JsonSchema)]
    pub struct Decision {
        #[serde(skip)]
        pub problem: Id,
        #[serde(skip)]
        pub service: Text,
        pub made_at: Timestamp,
        /// Null for a note alone.
        pub state: Option<State>,
        /// The one that it was resolved in.
        pub version: Option<Text>,
        pub note: Option<Text>,
    }
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Percentiles {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Percentiles {
    pub fn in_units_of([p50, p95, p99]: [f64; 3], unit: f64) -> Self {
        Self {
            p50: p50 / unit,
            p95: p95 / unit,
            p99: p99 / unit,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub duration_ms: Option<Percentiles>,
    pub reply_bytes: Option<Percentiles>,
}

#[derive(Serialize, JsonSchema)]
pub struct TimelineEntry {
    pub at: Timestamp,
    /// Since the session's start.
    pub offset_ms: f64,
    /// A request's method, an event's name, or `life` for the last other sign of life.
    pub kind: Text,
    /// Which instrumentation described a request.
    pub source: Option<Text>,
    pub tool: Option<Text>,
    pub duration_ms: Option<f64>,
    pub reply_bytes: Option<u64>,
    pub failed: Option<bool>,
    pub error_type: Option<Text>,
    pub error: Option<Text>,
    pub attributes: serde_json::Map<String, serde_json::Value>,
}

row! {
    /// An observation, with its session's start and how many that has.
    pub struct TimelineRow {
        pub started_at: Time,
        pub entries: u64,
        pub began_at: Time,
        pub kind: Text,
        pub dialect: Option<Text>,
        pub tool: Option<Text>,
        pub duration: Option<i64>,
        pub reply_bytes: Option<u64>,
        pub failed: Option<bool>,
        pub error_type: Option<Text>,
        pub error_text: Option<Text>,
        pub attributes: Text,
    }
}

impl TimelineRow {
    pub fn entries(rows: Vec<Self>) -> (Vec<TimelineEntry>, u64) {
        let total = rows.first().map_or(0, |row| row.entries);
        let entry = |row: Self| TimelineEntry {
            at: Timestamp(row.began_at),
            offset_ms: (row.began_at - row.started_at).0 as f64 / 1e3,
            kind: row.kind,
            source: row.dialect,
            tool: row.tool,
            duration_ms: row.duration.map(|micros| micros as f64 / 1e3),
            reply_bytes: row.reply_bytes,
            failed: row.failed,
            error_type: row.error_type,
            error: row.error_text,
            attributes: serde_json::from_str(&row.attributes).unwrap_or_default(),
        };
        (rows.into_iter().map(entry).collect(), total)
    }
}

row! {
    #[derive(Serialize, JsonSchema)]
    pub struct Skipped {
        pub service: Option<Text>,
        pub refused: bool,
        pub reason: Text,
        pub count: u64,
    }
}

coroner_lifecycle::codes! {
    /// The stable views that users' SQL and the export see.
    pub enum View {
        Sessions = "sessions",
        Calls = "calls",
        Findings = "findings",
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct SqlResult {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<serde_json::Value>>,
    /// There were more rows than the limit allows.
    pub truncated: bool,
}
