//! The rows that an export adds, as the write-ahead log and the store hold them. Their form belongs to the schema version.

use std::sync::Arc;

use coroner_lifecycle::{
    Bytes, CallError, Cause, Dialect, ErrorClass, Event, EventName, Id, Method, Observation, Origin, Request,
    SignedDuration, Time, Transport, What,
};
use coroner_lifecycle::{Details, Scalar};
use serde::{Deserialize, Serialize};

use crate::row::Cell;

/// In the data folder.
pub const WAL_FILES: [&str; 2] = ["inbox-1", "inbox-2"];
const LIFE: &str = "life";

/// Stored in postcard's encoding, so variants keep their order. A row's batch is that of its frame in the log.
#[derive(Serialize, Deserialize)]
pub enum StoredRow<'a> {
    /// As schema 2 wrote an origin. [`StoredRow::make_current`] gives its present form.
    Schema2Origin(#[serde(borrow)] [Cell<'a>; 16]),
    Observation(#[serde(borrow)] [Cell<'a>; 16]),
    Skipped {
        service: Option<&'a str>,
        refused: bool,
        reason: &'a str,
        count: u64,
    },
    ClockOffset(ClockOffset),
    /// The batch is a part of this import.
    Import(Id),
    Origin(#[serde(borrow)] [Cell<'a>; 18]),
}

impl StoredRow<'_> {
    pub fn make_current(&mut self) {
        if let Self::Schema2Origin(cells) = self {
            *self = Self::Origin(std::array::from_fn(|index| {
                cells.get(index).copied().unwrap_or(Cell::Unsigned(None))
            }));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockOffset {
    /// A machine or a stream.
    pub sender: Id,
    /// It applies to records from this time on, by the sender's clock.
    pub since: Time,
    pub shift: SignedDuration,
}

pub struct Source {
    pub id: Id,
    pub stream: Id,
    pub origin: Origin,
}

pub struct Record {
    /// An index into its export's origins.
    pub origin: usize,
    pub at: Time,
    pub key: Id,
    pub what: What,
    /// A JSON object.
    pub attributes: Option<String>,
}

impl Source {
    pub fn of(origin: Origin) -> Self {
        // Only ever compared with ids in the same store, so this encoding is free to change.
        let id = Id::of(&[&postcard::to_stdvec(&origin).expect("an origin is plain data")]);
        Self {
            id,
            stream: origin.stream(),
            origin,
        }
    }
}

impl Record {
    pub fn duration(&self) -> SignedDuration {
        if let What::Request(request) = &self.what {
            request.duration
        } else {
            SignedDuration::ZERO
        }
    }
}

pub fn origin_row(Source { id, origin, .. }: &Source) -> [Cell<'_>; 18] {
    let pid = |pid: Option<u32>| Cell::Unsigned(pid.map(u64::from));
    [
        Cell::id(*id),
        Cell::Text(Some(&origin.service)),
        Cell::Text(origin.version.as_deref()),
        Cell::Text(origin.client.as_deref()),
        Cell::Text(origin.client_version.as_deref()),
        Cell::Text(origin.instance_id.as_deref()),
        Cell::Text(origin.session_id.as_deref()),
        Cell::id(origin.machine),
        pid(origin.pid),
        pid(origin.parent_pid),
        pid(origin.host_pid),
        Cell::Text(origin.created.as_deref()),
        Cell::Text(origin.os.as_deref()),
        Cell::Text(origin.transport.map(Transport::code)),
        Cell::Int(origin.anonymous_hour),
        Cell::id(origin.log),
        Cell::id(origin.customer),
        pid(origin.launch_pid),
    ]
}

pub fn record_row<'a>(source: &Source, record: &'a Record) -> [Cell<'a>; 16] {
    let (kind, request) = match &record.what {
        What::Life => (LIFE, None),
        What::Event(event) => (event.name.code(), None),
        What::Request(request) => (request.method.code(), Some(request)),
    };
    let failure = request.and_then(|request| request.failure.as_deref());
    [
        Cell::id(source.stream),
        Cell::id(source.id),
        Cell::time(record.at),
        Cell::id(record.key),
        Cell::Text(Some(kind)),
        Cell::Text(request.map(|request| request.dialect.code())),
        Cell::Text(request.and_then(|request| request.tool.as_deref())),
        Cell::duration(request.map(|request| request.duration)),
        Cell::Unsigned(request.and_then(|request| request.reply).map(|size| size.0)),
        Cell::Int(request.and_then(|request| request.number)),
        Cell::Flag(request.map(|request| request.failure.is_some())),
        Cell::Text(failure.and_then(|failure| failure.kind.as_deref())),
        Cell::id(failure.and_then(|failure| failure.fingerprint)),
        Cell::Text(failure.and_then(|failure| failure.class.map(ErrorClass::code).or(failure.cause.map(Cause::code)))),
        Cell::Text(failure.and_then(|failure| failure.text.as_deref())),
        Cell::Text(record.attributes.as_deref()),
    ]
}

pub type Streams = foldhash::HashMap<Id, Vec<Observation>>;

/// Turns rows back into observations. An origin's row must come before those that refer to it.
#[derive(Default)]
pub struct Loader {
    origins: foldhash::HashMap<Id, Arc<Origin>>,
    pub streams: Streams,
}

impl Loader {
    pub fn add_origin(&mut self, row: &[Cell; 18]) {
        let [
            id,
            service,
            version,
            client,
            client_version,
            instance,
            session,
            machine,
            pids @ ..,
            created,
            os,
            transport,
            hour,
            log,
            customer,
            launch_pid,
        ] = *row;
        let [pid, parent_pid, host_pid] = pids.map(|pid| pid.as_unsigned().map(|pid| pid as u32));
        let origin = || Origin {
            service: service.to_text().unwrap_or_default(),
            version: version.to_text(),
            client: client.to_text(),
            client_version: client_version.to_text(),
            instance_id: instance.to_text(),
            session_id: session.to_text(),
            machine: machine.as_id(),
            pid,
            parent_pid,
            host_pid,
            created: created.to_text(),
            os: os.to_text(),
            transport: transport.as_str().and_then(Transport::from_code),
            anonymous_hour: hour.as_int(),
            log: log.as_id(),
            customer: customer.as_id(),
            launch_pid: launch_pid.as_unsigned().map(|pid| pid as u32),
        };
        self.origins
            .entry(id.as_id().unwrap_or_default())
            .or_insert_with(|| Arc::new(origin()));
    }

    pub fn add_record(&mut self, batch: i64, row: &[Cell; 16]) {
        let [stream, origin, began_at, key, content @ ..] = row;
        self.streams
            .entry(stream.as_id().unwrap_or_default())
            .or_default()
            .push(Observation {
                at: Time(began_at.as_int().unwrap_or_default()),
                key: key.as_id().unwrap_or_default(),
                batch,
                origin: origin
                    .as_id()
                    .and_then(|id| self.origins.get(&id))
                    .cloned()
                    .unwrap_or_default(),
                what: what(content),
            });
    }
}

fn what(content: &[Cell; 12]) -> What {
    let [
        kind,
        dialect,
        tool,
        duration,
        reply,
        number,
        failed,
        error_type,
        fingerprint,
        class,
        text,
        attributes,
    ] = *content;
    let kind = kind.as_str().unwrap_or_default();
    if let Some((method, dialect)) = Method::from_code(kind).zip(dialect.as_str().and_then(Dialect::from_code)) {
        let failure = || CallError {
            kind: error_type.to_text(),
            fingerprint: fingerprint.as_id(),
            class: class.as_str().and_then(ErrorClass::from_code),
            cause: class.as_str().and_then(Cause::from_code),
            text: text.to_text(),
        };
        return What::Request(Request {
            dialect,
            method,
            tool: tool.to_text(),
            duration: SignedDuration(duration.as_int().unwrap_or_default()),
            reply: reply.as_unsigned().map(Bytes),
            number: number.as_int(),
            failure: matches!(failed, Cell::Flag(Some(true))).then(|| Box::new(failure())),
        });
    }
    let event = |name| Event {
        name,
        details: details_from_json(attributes.as_str().unwrap_or_default()),
    };
    EventName::from_code(kind).map_or(What::Life, |name| What::Event(Box::new(event(name))))
}

fn details_from_json(stored: &str) -> Details {
    let mut details = Details::default();
    for (name, value) in serde_json::from_str::<serde_json::Map<_, _>>(stored).unwrap_or_default() {
        let scalar = value
            .as_str()
            .map(Scalar::Text)
            .or(value.as_i64().map(Scalar::Int))
            .or(value.as_bool().map(Scalar::Bool));
        if let Some(scalar) = scalar {
            details.set(&name, scalar);
        }
    }
    details
}
