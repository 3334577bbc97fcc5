//! A verdict as a store holds it.

use coroner_lifecycle::fleet::ProcessQuestion;
use coroner_lifecycle::{
    Basis, Bytes, Cause, Confidence, Dialect, Facts, FindingCode, Id, Reason, SignedDuration, Telemetry, Text, Time,
};
use serde::{Deserialize, Serialize};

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
