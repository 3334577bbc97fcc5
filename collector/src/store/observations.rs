//! Observations and their origins, to and from their tables.

use std::sync::Arc;

use coroner_lifecycle::{
    Bytes, Dialect, ErrorClass, Event, EventName, Failure, Id, Lapse, Method, Observation, Origin, Request, Text, Time,
    Transport, What,
};
use duckdb::arrow::array::{Array, AsArray, StructArray};
use duckdb::arrow::datatypes::{Int64Type, UInt64Type};
use duckdb::{Connection, Params, params};

use super::{Cell, IDS, Result, id, id_list, rows, text};
use crate::read::{Record, Source, details_from_json};

const LIFE: &str = "life";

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

/// The observations that meet an SQL condition, by strand.
pub fn load(connection: &Connection, condition: &str, params: impl Params) -> Result<Strands> {
    let mut statement = connection.prepare(&format!("FROM observations WHERE {condition}"))?;
    drop(statement.query_arrow(params)?);
    let mut chunks = Vec::new();
    while let Some(chunk) = statement.step()? {
        chunks.push(chunk);
    }
    let mut wanted = foldhash::HashSet::default();
    for chunk in &chunks {
        wanted.extend(chunk.column(2).as_primitive::<UInt64Type>().values().iter().copied().map(Id));
    }
    let origins = load_origins(connection, wanted)?;
    let mut strands = Strands::default();
    for chunk in chunks {
        read_chunk(&chunk, &origins, &mut strands);
    }
    Ok(strands)
}

/// Column by column, which is several times faster than asking DuckDB for each value.
fn read_chunk(chunk: &StructArray, origins: &foldhash::HashMap<Id, Arc<Origin>>, strands: &mut Strands) {
    let [batch, began_at, duration, number] =
        [0, 3, 8, 10].map(|index| chunk.column(index).as_primitive::<Int64Type>());
    let [strand, origin, key, reply, fingerprint] =
        [1, 2, 4, 9, 13].map(|index| chunk.column(index).as_primitive::<UInt64Type>());
    let [kind, dialect, tool, error_type, class, error_text, attributes] =
        [5, 6, 7, 12, 14, 15, 16].map(|index| chunk.column(index).as_string::<i32>());
    let failed = chunk.column(11).as_boolean();
    for row in 0..chunk.len() {
        let text =
            |column: &duckdb::arrow::array::StringArray| column.is_valid(row).then(|| Text::new(column.value(row)));
        let what = if let Some((method, dialect)) =
            Method::from_code(kind.value(row)).zip(Dialect::from_code(dialect.value(row)))
        {
            let failure = || Failure {
                kind: text(error_type),
                fingerprint: fingerprint.is_valid(row).then(|| Id(fingerprint.value(row))),
                class: text(class).and_then(|class| ErrorClass::from_code(&class)),
                text: text(error_text),
            };
            What::Request(Request {
                dialect,
                method,
                tool: text(tool),
                duration: Lapse(duration.value(row)),
                reply: reply.is_valid(row).then(|| Bytes(reply.value(row))),
                number: number.is_valid(row).then(|| number.value(row)),
                failure: failed.value(row).then(|| Box::new(failure())),
            })
        } else if let Some(name) = EventName::from_code(kind.value(row)) {
            What::Event(Box::new(Event { name, details: details_from_json(attributes.value(row)) }))
        } else {
            What::Life
        };
        let origin = origins.get(&Id(origin.value(row))).cloned().unwrap_or_default();
        let observation = Observation {
            at: Time(began_at.value(row)),
            key: Id(key.value(row)),
            batch: batch.value(row),
            origin,
            what,
        };
        strands.entry(Id(strand.value(row))).or_default().push(observation);
    }
}

fn load_origins(connection: &Connection, ids: foldhash::HashSet<Id>) -> Result<foldhash::HashMap<Id, Arc<Origin>>> {
    let found = rows(connection, &format!("FROM origins WHERE id IN {IDS}"), [id_list(ids)], |row| {
        let origin = Origin {
            service: text(row, 2)?.unwrap_or_default(),
            version: text(row, 3)?,
            client: text(row, 4)?,
            client_version: text(row, 5)?,
            instance_id: text(row, 6)?,
            session_id: text(row, 7)?,
            machine: id(row, 8)?,
            pid: row.get(9)?,
            parent_pid: row.get(10)?,
            host_pid: row.get(11)?,
            created: text(row, 12)?,
            os: text(row, 13)?,
            transport: text(row, 14)?.and_then(|code| Transport::from_code(&code)),
            anonymous_hour: row.get(15)?,
            log: id(row, 16)?,
        };
        Ok((Id(row.get(0)?), Arc::new(origin)))
    })?;
    Ok(found.into_iter().collect())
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
