//! What a store's answers are made of.

use coroner_lifecycle::fleet::ProcessQuestion;
use coroner_lifecycle::{
    Basis, Bytes, CUT_OFF_BAND, Cause, Confidence, Dialect, Facts, FindingCode, Id, Reason, SignedDuration, Telemetry,
    Text, Time,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::row::row;

row! {
    /// One for each process or session id in a stream. Most are sessions.
    #[derive(Hash)]
    pub struct VerdictRow {
        pub id: Id,
        pub stream: Id,
        /// Of the stream, to narrow the search for its history.
        pub first_batch: i64,
        pub machine_place: Option<Id>,
        pub session_place: Option<Id>,
        pub started_at: Time,
        pub last_seen_at: Time,
        /// Hashes of the whole row, of the part that other verdicts read, and of the part that calls are rolled up by.
        pub digest: Id,
        pub outcome: Id,
        pub labels: u32,
        /// Its own, before any were joined into them.
        pub facts: Vec<u8>,
        /// Itself, the session that it was joined into, or none.
        pub session: Option<Id>,
        pub shared: bool,
        pub service: Text,
        pub version: Option<Text>,
        pub client: Option<Text>,
        pub client_version: Option<Text>,
        pub instance_id: Option<Text>,
        pub session_id: Option<Text>,
        pub machine: Option<Id>,
        pub pid: Option<u32>,
        pub host_pid: Option<u32>,
        pub launch_pid: Option<u32>,
        pub customer: Option<Id>,
        pub os: Option<Text>,
        pub telemetry: Option<Telemetry>,
        pub calls: i64,
        pub errors: i64,
        /// A row that was joined into another leaves its calls to that one.
        pub call_stream: Option<Id>,
        pub call_dialect: Option<Dialect>,
        pub first_call_at: Option<Time>,
        pub last_call_at: Option<Time>,
        pub last_tool: Option<Text>,
        pub last_reply: Option<Bytes>,
        pub last_band: Option<u32>,
        pub replies_0: i64,
        pub replies_1: i64,
        pub replies_2: i64,
        pub replies_3: i64,
        pub replies_4: i64,
        pub survived_reply: Option<Bytes>,
        pub worst_error: Option<Id>,
        pub worst_error_at: Option<Time>,
        /// None while it is open.
        pub reason: Option<Reason>,
        pub basis: Option<Basis>,
        pub confidence: Option<Confidence>,
        pub death: bool,
        pub healthy: bool,
        pub ended_at: Option<Time>,
        pub signature: Option<Text>,
        pub cause: Option<Cause>,
        pub findings: Vec<FindingCode>,
        /// As `problem_key::lines` writes them.
        pub problems: Option<Text>,
        /// A hash of its ending and findings, and when the collector first reached those.
        pub verdict_digest: Id,
        pub decided_at: Time,
        pub predecessor: Option<Id>,
        pub successor: Option<Id>,
        pub restarted: bool,
        pub abrupt: bool,
        pub idle: Option<SignedDuration>,
        pub age: Option<SignedDuration>,
        pub stall: Option<SignedDuration>,
        pub restart_delay: Option<SignedDuration>,
        pub call_wait: Option<SignedDuration>,
        pub startup_wait: Option<SignedDuration>,
        pub grace: Option<SignedDuration>,
        pub fatal_frame: Option<Bytes>,
        pub stream_cut: Option<SignedDuration>,
        /// From here to `memory_rise`, what it adds to the figures of a remote server's process. See `RemoteFigures`.
        pub process: Option<Id>,
        pub process_seen_at: Option<Time>,
        pub last_served_at: Option<Time>,
        pub refused: u64,
        pub cuts: u64,
        pub is_kept: bool,
        pub lost_at: Option<Time>,
        pub survived_idle: Option<SignedDuration>,
        pub lost_idle: Option<SignedDuration>,
        pub memory: Option<Bytes>,
        pub memory_rise: Option<Bytes>,
        /// `DEFERRED` for a row whose verdict is still to be made.
        pub review_at: Option<Time>,
        /// Hashes of the fleet statistics that the verdict used.
        pub host_digest: Option<Id>,
        pub outage_digest: Option<Id>,
        pub process_digest: Option<Id>,
        /// As in `ProcessQuestion::after`.
        pub asked_at: Option<Time>,
        /// A hash of its codes and labels, which is quicker to group by than they are.
        pub group_key: Id,
        /// The failure that an outage would explain, and when that began.
        pub outage_error: Option<Id>,
        pub outage_at: Option<Time>,
    }
}

pub const DEFERRED: Time = Time(0);

row! {
    /// The part of a [`VerdictRow`] by which it is found and compared.
    #[derive(Clone, Copy)]
    pub struct Entry {
        pub id: Id,
        pub stream: Id,
        pub first_batch: i64,
        pub machine_place: Option<Id>,
        pub session_place: Option<Id>,
        pub started_at: Time,
        pub last_seen_at: Time,
        pub digest: Id,
        pub outcome: Id,
        pub labels: u32,
        pub call_stream: Option<Id>,
        pub verdict_digest: Id,
        pub decided_at: Time,
    }
}

/// Where and when a row lies.
#[derive(Clone, Copy)]
pub struct Extent {
    pub id: Id,
    pub places: [Option<Id>; 2],
    pub from: Time,
    pub to: Time,
}

impl VerdictRow {
    pub fn entry(&self) -> Entry {
        Entry {
            id: self.id,
            stream: self.stream,
            first_batch: self.first_batch,
            machine_place: self.machine_place,
            session_place: self.session_place,
            started_at: self.started_at,
            last_seen_at: self.last_seen_at,
            digest: self.digest,
            outcome: self.outcome,
            labels: self.labels,
            call_stream: self.call_stream,
            verdict_digest: self.verdict_digest,
            decided_at: self.decided_at,
        }
    }
}

impl Entry {
    pub fn extent(&self) -> Extent {
        Extent {
            id: self.id,
            places: [self.machine_place, self.session_place],
            from: self.started_at,
            to: self.last_seen_at,
        }
    }

    /// Whether the calls that an earlier form of this row counted still count as they did.
    pub fn counts_like(&self, earlier: &Self) -> bool {
        self.labels == earlier.labels
            && self.started_at <= earlier.started_at
            && self.last_seen_at >= earlier.last_seen_at
    }
}

impl Extent {
    pub fn of(facts: &Facts) -> Self {
        Self {
            id: facts.id,
            places: facts.places(),
            from: facts.started_at,
            to: facts.last_seen_at,
        }
    }
}

row! {
    /// What a set of verdicts was made with, and how far it has got.
    #[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
    pub struct JudgeProgress {
        pub rules_version: u32,
        pub silence: SignedDuration,
        /// The last that the verdicts reflect.
        pub batch: i64,
        pub last_export: Time,
        pub judged_at: Time,
        /// False until it has caught up for the first time.
        pub is_whole: bool,
    }
}

row! {
    /// Some verdicts used the fleet statistics that had these hashes.
    pub struct FleetUse {
        pub key: Id,
        pub service: Text,
        pub client: Option<Text>,
        pub host_digest: Option<Id>,
        pub outage_digest: Option<Id>,
        pub process_digest: Option<Id>,
        /// These are set as far as that digest has use for them.
        pub asked_process: Option<Id>,
        pub asked_at: Option<Time>,
        pub asker: Option<Id>,
    }
}

impl FleetUse {
    pub fn question(&self) -> Option<ProcessQuestion> {
        Some(ProcessQuestion {
            process: self.asked_process?,
            after: self.asked_at.zip(self.asker),
        })
    }
}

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
