//! Observations and their origins, to and from their tables.

use std::sync::Arc;

use coroner_lifecycle::{
    Bytes, Dialect, ErrorClass, Event, EventName, Failure, Id, Lapse, Method, Observation, Origin, Request, Time,
    Transport, What,
};
use duckdb::{Connection, ToSql, params};

use super::{Cell, IDS, Result, each_row, id_list, rows};
use crate::read::{Record, Source, details_from_json};

const LIFE: &str = "life";
/// An origin's row is written with its first observation, so the search begins near there and seldom covers the history.
const LOOK_BACKS: [Lapse; 4] = [Lapse::ZERO, Lapse::minutes(5), Lapse::days(1), Lapse(i64::MAX)];

/// Without its batch, as is a record's row.
pub fn origin_row(Source { id, origin, .. }: &Source) -> [Cell<'_>; 16] {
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
        Cell::id(source.strand),
        Cell::id(source.id),
        Cell::time(record.at),
        Cell::id(record.key),
        Cell::Text(Some(kind)),
        Cell::Text(request.map(|request| request.dialect.code())),
        Cell::Text(request.and_then(|request| request.tool.as_deref())),
        Cell::lapse(request.map(|request| request.duration)),
        Cell::Unsigned(request.and_then(|request| request.reply).map(|size| size.0)),
        Cell::Int(request.and_then(|request| request.number)),
        Cell::Flag(request.map(|request| request.failure.is_some())),
        Cell::Text(failure.and_then(|failure| failure.kind.as_deref())),
        Cell::id(failure.and_then(|failure| failure.fingerprint)),
        Cell::Text(failure.and_then(|failure| failure.class).map(ErrorClass::code)),
        Cell::Text(failure.and_then(|failure| failure.text.as_deref())),
        Cell::Text(record.attributes.as_deref()),
    ]
}

pub type Strands = foldhash::HashMap<Id, Vec<Observation>>;

/// Turns rows back into observations. An origin's row must come before those that refer to it.
#[derive(Default)]
pub struct Loader {
    origins: foldhash::HashMap<Id, Arc<Origin>>,
    pub strands: Strands,
}

impl Loader {
    pub fn add_origin(&mut self, row: &[Cell; 16]) {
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
        };
        self.origins.entry(id.as_id().unwrap_or_default()).or_insert_with(|| Arc::new(origin()));
    }

    pub fn add_record(&mut self, batch: i64, row: &[Cell; 16]) {
        let [strand, origin, began_at, key, content @ ..] = row;
        self.strands.entry(strand.as_id().unwrap_or_default()).or_default().push(Observation {
            at: Time(began_at.as_int().unwrap_or_default()),
            key: key.as_id().unwrap_or_default(),
            batch,
            origin: origin.as_id().and_then(|id| self.origins.get(&id)).cloned().unwrap_or_default(),
            what: what(content),
        });
    }
}

fn what(content: &[Cell; 12]) -> What {
    let [kind, dialect, tool, duration, reply, number, failed, error_type, fingerprint, class, text, attributes] =
        *content;
    let kind = kind.as_str().unwrap_or_default();
    if let Some((method, dialect)) = Method::from_code(kind).zip(dialect.as_str().and_then(Dialect::from_code)) {
        let failure = || Failure {
            kind: error_type.to_text(),
            fingerprint: fingerprint.as_id(),
            class: class.as_str().and_then(ErrorClass::from_code),
            text: text.to_text(),
        };
        return What::Request(Request {
            dialect,
            method,
            tool: tool.to_text(),
            duration: Lapse(duration.as_int().unwrap_or_default()),
            reply: reply.as_unsigned().map(Bytes),
            number: number.as_int(),
            failure: matches!(failed, Cell::Flag(Some(true))).then(|| Box::new(failure())),
        });
    }
    let event = |name| Event { name, details: details_from_json(attributes.as_str().unwrap_or_default()) };
    EventName::from_code(kind).map_or(What::Life, |name| What::Event(Box::new(event(name))))
}

/// The observations that meet an SQL condition, by strand.
pub fn load(connection: &Connection, condition: &str, params: &[&dyn ToSql]) -> Result<Strands> {
    let mut loader = Loader::default();
    let sql = format!("SELECT origin, min(batch) FROM observations WHERE {condition} GROUP BY 1");
    let mut wanted: Vec<(Id, i64)> = rows(connection, &sql, params, |row| Ok((Id(row.get(0)?), row.get(1)?)))?;
    for look_back in LOOK_BACKS {
        let Some(oldest) = wanted.iter().map(|(_, batch)| *batch).min() else { break };
        let sql = format!("SELECT * EXCLUDE (batch) FROM origins WHERE batch >= ? AND id IN {IDS}");
        let params = params![oldest.saturating_sub(look_back.0), id_list(wanted.iter().map(|(id, _)| *id))];
        each_row(connection, &sql, params, |row| loader.add_origin(row.try_into().expect("an origin's columns")))?;
        wanted.retain(|(id, _)| !loader.origins.contains_key(id));
    }
    each_row(connection, &format!("FROM observations WHERE {condition}"), params, |row| {
        loader.add_record(row[0].as_int().unwrap_or_default(), row[1..].try_into().expect("an observation's columns"));
    })?;
    Ok(loader.strands)
}

/// Each repeat comes with its strand.
pub fn delete(connection: &Connection, repeats: &[(Id, Observation)]) -> Result<()> {
    let Some(oldest) = repeats.iter().map(|(_, repeat)| repeat.batch).min() else { return Ok(()) };
    let list = |part: fn(&(Id, Observation)) -> u64| id_list(repeats.iter().map(|repeat| Id(part(repeat))));
    connection.execute(
        "DELETE FROM observations USING (
             SELECT unnest(string_split(?, ','))::BIGINT AS b, unnest(string_split(?, ','))::UBIGINT AS s,
                    unnest(string_split(?, ','))::BIGINT AS t, unnest(string_split(?, ','))::UBIGINT AS k)
         WHERE batch >= ? AND batch = b AND strand = s AND began_at = t AND key = k",
        params![
            list(|(_, repeat)| repeat.batch as u64),
            list(|(strand, _)| strand.0),
            list(|(_, repeat)| repeat.at.0 as u64),
            list(|(_, repeat)| repeat.key.0),
            oldest
        ],
    )?;
    Ok(())
}
