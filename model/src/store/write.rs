//! What a collector asks of the store that it owns.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use coroner_lifecycle::{Id, Observation, SignedDuration, Text, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::publishing::{Publishing, Unpublished};
use super::read::Reader;
use super::rows::{SqlResult, View};
use super::verdicts::{Entry, FleetUse, VerdictRow};
use crate::outbox::Outbox;
use crate::records::{ClockOffset, StoredRow, Streams};
use crate::{Filter, Result, StoreError};

pub trait Store: Verdicts + Records + Deletion + Files + Outbox + Publishing + Send + Sync {}

/// Each pair of a rules version and a silence has its own set of verdicts.
pub trait Verdicts {
    /// Of the set that was last asked for.
    fn stored_silence(&self) -> Result<Option<SignedDuration>>;
    /// Chooses the set that is written to. Until that is whole, readers get the last one that was, if `may_keep_two`.
    fn choose_verdicts(&self, silence: SignedDuration, may_keep_two: bool) -> Result<()>;
    /// Marks the chosen set as whole, shows it, and drops the other.
    fn publish_verdicts(&self) -> Result<()>;
    fn read(&self) -> Result<Box<dyn Reader>>;
    fn begin(&self) -> Result<Box<dyn Transaction>>;
}

/// The judge's work. Dropped without a commit, it changes nothing.
pub trait Transaction: Reader + Unpublished {
    /// Of some streams, or of all.
    fn observations(&self, batches: RangeInclusive<i64>, streams: Option<&[Id]>) -> Result<Streams>;
    fn entries_to_judge(&self, which: ToJudge) -> Result<Vec<Entry>>;
    fn count_observations(&self, batches: RangeInclusive<i64>) -> Result<u64>;
    /// The last of the `batches` that holds any of their first so many `records`.
    fn last_batch_of(&self, batches: RangeInclusive<i64>, records: u64) -> Result<i64>;
    /// Those of some streams that have a verdict, each with its first batch.
    fn first_batches(&self, streams: &[Id]) -> Result<Vec<(Id, i64)>>;
    /// Of the heartbeats with no news in these batches, it keeps each stream's latest.
    fn merge_heartbeats(&self, batches: RangeInclusive<i64>) -> Result<()>;
    /// Each comes with its stream.
    fn delete_repeats(&self, repeats: &[(Id, Observation)]) -> Result<()>;
    /// `relabelled` are the streams whose calls may count differently afterwards, each with its first batch.
    fn replace_verdicts(&self, outdated: &[Entry], rows: &[VerdictRow], relabelled: &[(Id, i64)]) -> Result<()>;
    fn defer(&self, entries: &[Entry]) -> Result<()>;
    fn fleet_uses(&self) -> Result<Vec<FleetUse>>;
    fn next_review(&self) -> Result<Option<Time>>;
    fn set_progress(&self, batch: i64, had_records: bool, now: Time) -> Result<()>;
    /// Adds the batches that have been judged since to the rollups.
    fn roll_up(&self) -> Result<()>;
    fn runs(&self) -> Result<Vec<(Time, Time)>>;
    fn gaps(&self) -> Result<coroner_lifecycle::Gaps>;
    fn begin_run(&self, now: Time) -> Result<()>;
    fn extend_run(&self, until: Time) -> Result<()>;
    /// At most so many streams with records in the scope up to a batch, which hold about so many of those.
    fn streams_in(&self, scope: &DeleteScope, through: i64, streams: usize, records: u64) -> Result<Vec<Id>>;
    /// Those records of those streams, which must have been judged. `known` are the streams with their first batches.
    fn delete(&self, scope: &DeleteScope, through: i64, streams: &[Id], known: &[(Id, i64)]) -> Result<u64>;
    fn commit(self: Box<Self>) -> Result<()>;
}

pub enum ToJudge<'a> {
    /// Each with its first batch.
    OfStreams(&'a [(Id, i64)]),
    /// These three give at most so many, the earliest to start.
    DueForReview(Time, usize),
    Deferred(usize),
    /// By the keys of their [`FleetUse`]s, and not deferred.
    Using(&'a [Id], usize),
}

/// It shows each row, with its batch, to the function that it is given. Rows are too large to be passed along cheaply.
pub type Rows<'f, 'a> = &'f mut dyn FnMut(&mut dyn FnMut(i64, &StoredRow<'a>)) -> Result<()>;

pub trait Records {
    fn add_decision(&self, decision: &super::Decision) -> Result<()>;
    /// The last batch that has been appended.
    fn flushed_through(&self) -> Result<i64>;
    /// All or none. Each row comes with its batch.
    fn append<'a>(&self, through: i64, rows: Rows<'_, 'a>) -> Result<()>;
    /// Kept with the data, so that a machine has one hash for as long as the data lives.
    fn machine_key(&self, if_there_is_none: [u8; 16]) -> Result<[u8; 16]>;
    /// Each machine that was stored under the hash of its raw id, with the hash of its pseudonym if that is known.
    fn machine_aliases(&self) -> Result<Vec<(Id, Option<Id>)>>;
    fn add_machine_aliases(&self, aliases: &[(Id, Id)]) -> Result<()>;
    /// Each service with each of its versions, and with each of its tools.
    fn names(&self, visit: &mut dyn FnMut(Names)) -> Result<()>;
    /// The latest, oldest first.
    fn clock_offsets(&self, most: usize) -> Result<Vec<ClockOffset>>;
    fn imports(&self, is_whole: bool) -> Result<Vec<ImportRecord>>;
    fn begin_import(&self, import: &ImportRecord, now: Time) -> Result<()>;
    /// What the `absorbed` ones added counts as this one's from now on, since it holds all of that too.
    fn finish_import(&self, import: Id, absorbed: &[Id]) -> Result<()>;
}

pub trait Deletion {
    /// Those of the customer's sessions, unless they also hold other sessions.
    fn streams_of(&self, customer: Id) -> Result<Vec<Id>>;
    /// How long records are kept, and up to when they have been deleted.
    fn retention(&self) -> Result<(Option<SignedDuration>, Option<Time>)>;
    fn set_retention(&self, keep: Option<SignedDuration>, deleted_before: Time) -> Result<()>;
    /// In some thousands of parts, in order of arrival: a service, the last arrival, and the room taken, in records.
    fn arrivals(&self) -> Result<Vec<(Text, Time, u64)>>;
    fn preview(&self, scope: &DeleteScope) -> Result<Erased>;
    /// Afterwards no rollup names what has been deleted. The judge must not be at work.
    fn merge_rollups(&self) -> Result<()>;
    /// Removes what is known of senders whose records have all been deleted.
    fn forget_senders(&self) -> Result<()>;
    /// Removes what else is in a scope whose records are gone. Returns how many messages expired.
    fn forget(&self, scope: &DeleteScope) -> Result<u64>;
}

pub trait Files {
    fn folder(&self) -> &Path;
    /// One in that folder and one elsewhere, which may not exist yet. The store writes copies only under these.
    fn scratch_folders(&self) -> &[PathBuf; 2];
    /// In bytes: on disk, and without the free space inside its files.
    fn size(&self) -> u64;
    fn used(&self) -> u64;
    /// Does what is due after some writes. While it `is_flooded`, it leaves a core to the receiver.
    fn tidy(&self, is_flooded: bool) -> Result<()>;
    /// Frees some deleted rows, and needs little room to do so.
    fn vacuum_step(&self) -> Result<()>;
    /// Whether enough deleted rows still take up room to be worth waiting for.
    fn has_deleted_rows(&self) -> Result<bool>;
    /// Rewrites the store, which gives space back and leaves no trace of deleted rows.
    fn compact(&self, scratch: &Path) -> Result<()>;
    /// Changes nothing, and fails if writing is impossible.
    fn try_a_write(&self) -> Result<()>;
    fn recover_from(&self, error: &StoreError) -> Result<()>;
    fn backup(&self, to: &Path) -> Result<()>;
    fn export(&self, export: &Export, to: &Path) -> Result<()>;
    /// A user's read-only query.
    fn sql(&self, query: &str, is_stopping: &dyn Fn() -> bool) -> Result<SqlResult>;
    fn close(&self) -> Result<()>;
}

pub struct Names<'a> {
    pub service: &'a str,
    pub version: Option<&'a str>,
    pub tool: Option<&'a str>,
}

/// One day of a view.
pub struct Export {
    pub view: View,
    pub filter: Filter,
    pub day: NaiveDate,
    pub format: ExportFormat,
}

coroner_lifecycle::codes! {
    pub enum ExportFormat {
        Parquet = "parquet",
        Csv = "csv",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum DeleteScope {
    ReceivedBefore(Cut),
    /// Each service up to a time of its own.
    Oldest(Vec<(Text, Cut)>),
    Service(String),
    /// A machine is asked for by its name or by its hash, so there may be several.
    Machine(Vec<Id>),
    Imports(Vec<Id>),
    /// With the streams that are that customer's alone.
    Customer(Id, Vec<Id>),
}

/// A session that was still heard from `at` that time is kept whole, back to `grace` before it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cut {
    pub at: Time,
    pub grace: SignedDuration,
}

/// What a deletion erases.
#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    pub records: u64,
    /// Those that lose a record.
    pub sessions: u64,
    /// Reports and alerts that name the service.
    pub messages: u64,
    /// Counts of what the service sent and could not be read.
    pub skipped: u64,
}

crate::row::row! {
    /// By this an import is undone, and its file is known again.
    #[derive(Clone, Copy)]
    pub struct ImportRecord {
        pub id: Id,
        /// Of the file, once it is decompressed.
        pub length: u64,
        /// This and the rest are hashes.
        pub content: Id,
        pub server: Option<Id>,
        pub service: Option<Id>,
        pub options: Id,
    }
}
