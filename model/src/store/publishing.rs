//! What a collector asks of its own store in order to publish it, and to keep only a recent part.

use std::ops::RangeInclusive;

use coroner_lifecycle::{Id, SignedDuration, Text, Time};

use super::rows::Decision;
use super::verdicts::VerdictRow;
use crate::Result;
use crate::outbox::{Delivery, Message, Progress};
use crate::row::row;

/// A session that began this long after the horizon has all its neighbours in the folder. So a stream stays while a
/// recent one in its place began this soon after it, or it would soon be fetched back.
pub const WINDOW_MARGIN: SignedDuration = SignedDuration::days(1);

pub trait Publishing {
    fn publication(&self) -> Result<Option<Publication>>;
    /// From now on a change to a verdict marks its stream, and all are marked to begin with. The judge must not be at work.
    fn begin_publishing(&self, publication: &Publication) -> Result<()>;
    fn set_publication(&self, publication: &Publication) -> Result<()>;
    /// Only while nothing has been hashed. The aliases are as in [`super::Records::machine_aliases`].
    fn replace_machine_key(&self, key: [u8; 16], aliases: &[(Id, Option<Id>)]) -> Result<()>;
    fn belongings(&self) -> Result<Belongings>;
    fn batches_of(&self, imports: &[Id]) -> Result<Vec<i64>>;
}

/// A part of a transaction.
pub trait Unpublished {
    /// It has not been finished or undone.
    fn has_open_import(&self) -> Result<bool>;
    fn stored_rows(&self, batches: RangeInclusive<i64>) -> Result<StoredRows>;
    /// The totals of the hour that a batch is in, and of all later ones.
    fn skipped_since(&self, batch: i64) -> Result<Vec<SkippedInHour>>;
    /// The latest mark, or 0.
    fn last_mark(&self) -> Result<i64>;
    /// Some of the streams with a mark up to that one.
    fn marked(&self, through: i64, most: usize) -> Result<Vec<Id>>;
    fn mark(&self, streams: &[Id]) -> Result<()>;
    /// Marks them all.
    fn mark_all(&self) -> Result<()>;
    fn unmark(&self, streams: &[Id], through: i64) -> Result<()>;
    fn verdict_rows(&self, streams: &[Id]) -> Result<Vec<VerdictRow>>;
    /// Adds those that it lacks.
    fn restore(&self, rows: &StoredRows) -> Result<()>;
    /// Streams that have been published whole, have ended, and have had nothing new or near them since that time.
    fn evictable(&self, before: Time, most: usize) -> Result<Vec<Id>>;
    /// Removes them with no effect on other verdicts. Gives how many observations they had, and when the last was seen.
    fn evict(&self, streams: &[Id]) -> Result<(u64, Time)>;
    /// They replace those that the service had.
    fn inherit_gaps(&self, service: &str, gaps: &[(Time, Time)]) -> Result<()>;
}

row! {
    #[derive(Clone, Copy)]
    pub struct Publication {
        pub collector: Id,
        /// The last whose observations have been published.
        pub batch: i64,
        /// No session that only the history has was seen after this.
        pub horizon: Time,
        /// All that the folder held when it began to publish has been published.
        pub has_caught_up: bool,
    }
}

/// Observations, with the origins that they refer to.
#[derive(Default)]
pub struct StoredRows {
    pub origins: Vec<OriginRow>,
    pub observations: Vec<ObservationRow>,
}

row! {
    /// This and the next have the order of their tables.
    pub struct OriginRow {
        pub id: Id,
        pub batch: i64,
        pub service: Text,
        pub version: Option<Text>,
        pub client: Option<Text>,
        pub client_version: Option<Text>,
        pub instance_id: Option<Text>,
        pub session_id: Option<Text>,
        pub machine: Option<Id>,
        pub pid: Option<u32>,
        pub parent_pid: Option<u32>,
        pub host_pid: Option<u32>,
        pub created: Option<Text>,
        pub os: Option<Text>,
        pub transport: Option<Text>,
        pub anonymous_hour: Option<i64>,
        pub log: Option<Id>,
        pub customer: Option<Id>,
        pub launch_pid: Option<u32>,
    }
}

row! {
    pub struct ObservationRow {
        pub batch: i64,
        pub stream: Id,
        pub origin: Id,
        pub began_at: Time,
        pub key: Id,
        pub kind: Text,
        pub dialect: Option<Text>,
        pub tool: Option<Text>,
        pub duration: Option<i64>,
        pub reply_bytes: Option<u64>,
        pub request_number: Option<i64>,
        pub failed: Option<bool>,
        pub error_type: Option<Text>,
        pub error_fingerprint: Option<Id>,
        pub error_class: Option<Text>,
        pub error_text: Option<Text>,
        pub attributes: Option<Text>,
    }
}

row! {
    pub struct SkippedInHour {
        /// The last.
        pub received_at: Time,
        pub service: Option<Text>,
        pub refused: bool,
        pub reason: Text,
        pub count: u64,
    }
}

/// What a folder holds that does not follow from its observations.
#[derive(Default)]
pub struct Belongings {
    pub decisions: Vec<Decision>,
    pub messages: Vec<Message>,
    pub deliveries: Vec<Delivery>,
    pub schedules: Vec<(String, Progress)>,
    /// Each alert's name, key and subject.
    pub raised: Vec<(String, String, String)>,
}
