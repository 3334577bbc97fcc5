//! What a collector asks of the store that several of them publish to. Any write may be repeated.

use std::fs::File;

use coroner_lifecycle::{Id, SignedDuration, Text, Time};

use super::cluster::{Cluster, Duty, Member, OwedDeletion, Position};
use super::publishing::{Belongings, SkippedInHour, StoredRows};
use super::read::Reader;
use super::rows::Decision;
use super::verdicts::VerdictRow;
use super::write::{DeleteScope, Erased, Export};
use crate::Result;
use crate::outbox::Outbox;
use crate::row::row;

pub trait History: Sharing + Archive + Outbox + Send + Sync {
    /// Makes or upgrades its tables.
    fn prepare(&self) -> Result<()>;
    /// Its answers may come from different moments. Its progress is that collector's.
    fn read(&self, collector: Id) -> Box<dyn Reader>;
    fn export(&self, export: &Export, to: &mut File) -> Result<()>;
    /// Whatever is under way fails at once, and so does all that follows.
    fn hang_up(&self);
}

pub trait Sharing {
    /// The first that was offered.
    fn machine_key(&self, offered: [u8; 16]) -> Result<[u8; 16]>;
    /// It adds those that are `known`, and gives all. They are as in [`super::Records::machine_aliases`].
    fn machine_aliases(&self, known: &[(Id, Option<Id>)]) -> Result<Vec<(Id, Option<Id>)>>;
    fn cluster(&self) -> Result<Cluster>;
    fn announce(&self, collector: Id, member: &Member) -> Result<()>;
    fn claim(&self, duty: &Duty, collector: Id) -> Result<()>;
    fn position(&self, collector: Id) -> Result<Option<Position>>;
    fn set_position(&self, collector: Id, position: &Position) -> Result<()>;
    fn owe(&self, deletions: &[OwedDeletion]) -> Result<()>;
    fn settle(&self, deletion: &OwedDeletion) -> Result<()>;
    fn add_decision(&self, decision: &Decision) -> Result<()>;
    /// What it has already is left as it is.
    fn move_in(&self, belongings: &Belongings) -> Result<()>;
}

pub trait Archive {
    fn add_observations(&self, rows: &StoredRows) -> Result<()>;
    fn set_skipped(&self, collector: Id, totals: &[SkippedInHour]) -> Result<()>;
    fn published(&self, streams: &[Id]) -> Result<Vec<Published>>;
    /// `earlier` is all that it has of those streams, and of any that have no rows now.
    fn replace_verdicts(&self, earlier: &[Published], rows: &[VerdictRow], author: Author) -> Result<()>;
    /// Adds up the calls of the hours that have changed.
    fn roll_up(&self, services: &[Text]) -> Result<()>;
    fn observations(&self, streams: &[Id]) -> Result<StoredRows>;
    /// Asks whoever judges their services to judge these streams again.
    fn hand_over(&self, streams: &[(Text, Id)]) -> Result<()>;
    fn handed_over(&self, services: &[Text], most: usize) -> Result<Vec<HandedOver>>;
    /// One that has been handed over again since then stays so.
    fn took_over(&self, streams: &[HandedOver]) -> Result<()>;
    /// Some streams that were judged in another way, or that another collector left open, those of a place together.
    /// With them comes the share of the rows that were judged in this way.
    fn outdated(&self, services: &[Text], author: Author, most: usize) -> Result<(Vec<Id>, f64)>;
    /// `batches` are those of the scope's imports.
    fn preview(&self, scope: &DeleteScope, batches: &[i64]) -> Result<Erased>;
    /// Of what some services received `until` a time. The streams that are left to be judged again are handed over.
    /// False if nothing had expired.
    fn erase(&self, scope: &DeleteScope, batches: &[i64], services: &[Text], until: Time) -> Result<bool>;
}

/// Who makes verdicts, and with what.
#[derive(Clone, Copy)]
pub struct Author {
    pub collector: Id,
    pub rules_version: u32,
    pub silence: SignedDuration,
}

row! {
    /// The part of a published verdict that its replacement is compared with.
    pub struct Published {
        pub id: Id,
        pub stream: Id,
        pub service: Text,
        pub started_at: Time,
        pub last_seen_at: Time,
        pub first_batch: i64,
        pub labels: u32,
        pub first_call_at: Option<Time>,
        pub last_call_at: Option<Time>,
        pub ended_at: Option<Time>,
        pub verdict_digest: Id,
        pub decided_at: Time,
        pub collector: Id,
        pub rules_version: u32,
        pub silence: SignedDuration,
    }
}

impl Published {
    pub fn is_judged_like(&self, author: Author) -> bool {
        (self.rules_version, self.silence) == (author.rules_version, author.silence)
    }
}

row! {
    pub struct HandedOver {
        pub service: Text,
        pub stream: Id,
        /// It has lost observations, and its verdicts with them.
        pub is_cut: bool,
        pub revision: u64,
    }
}
