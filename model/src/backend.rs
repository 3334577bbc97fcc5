//! What the dashboard and the reports need of a running collector.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::net::IpAddr;

use coroner_lifecycle::{Id, SignedDuration};

use crate::analysis::Snapshot;
use crate::outbox::Outbox;
use crate::store::{Decision, Erased, Export, SqlResult};
use crate::{Clock, ImportError, Imported, Result};

/// Verdicts that are this far behind are reported, on the pages and in the log.
pub const NOTABLE_LAG: SignedDuration = SignedDuration::secs(5);

/// The listener adds it to each request's extensions.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Peer {
    /// One subscriber has a whole /64 of IPv6.
    pub fn network(self) -> IpAddr {
        match self.0.to_canonical() {
            IpAddr::V6(address) if !address.is_loopback() => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            address => address,
        }
    }
}

pub enum DeleteRequest {
    Service(String),
    /// By its `host.id` or `host.name`, or by the hash that the dashboard shows.
    Machine(String),
    Import(Id),
    /// A customer, by the `user.id` that was sent.
    User(String),
}

/// What a collector knows without asking a store. The fields are as in [`crate::analysis::Status`].
#[derive(Clone)]
pub struct Health {
    pub pending: u64,
    pub lag: SignedDuration,
    pub fault: Option<&'static str>,
    pub deferred: BTreeMap<&'static str, u64>,
    pub database_bytes: u64,
}

/// Any of these may block. The files that they give have no name any more.
pub trait Backend: Send + Sync {
    fn snapshot(&self) -> Result<Snapshot>;
    /// The one that all collectors share.
    fn outbox(&self) -> &dyn Outbox;
    fn own_outbox(&self) -> &dyn Outbox;
    /// Whether this is the one collector that writes and delivers the messages of a schedule or an alert.
    fn sends(&self, name: &str) -> bool;
    /// Whether this is the one collector that judges a service.
    fn judges(&self, service: &str) -> bool;
    fn decide(&self, decision: &Decision) -> Result<()>;
    fn clock(&self) -> &Clock;
    fn silence(&self) -> SignedDuration;
    /// Why nothing can be stored at present. This one and the next wait for no store.
    fn fault(&self) -> Option<&'static str>;
    fn health(&self) -> Health;
    /// `options` are named as the flags of `coroner import`.
    fn import(&self, input: &mut dyn Read, options: &[(String, String)]) -> Result<Imported, ImportError>;
    /// What `coroner explain` prints. None if the text shows no launch, unless it `is_a_paste`. Nothing is stored.
    fn explain(&self, text: &str, options: &[(String, String)], is_a_paste: bool) -> Option<String>;
    fn sql(&self, query: &str) -> Result<SqlResult>;
    fn export(&self, export: &Export) -> Result<File>;
    fn backup(&self) -> Result<File>;
    /// What `delete` would erase.
    fn preview(&self, request: &DeleteRequest) -> Result<Erased>;
    fn delete(&self, request: &DeleteRequest) -> Result<Erased>;
}
