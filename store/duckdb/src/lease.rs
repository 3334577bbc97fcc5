//! A connection for one piece of work, and the ways to run SQL on it.

use std::fs::File;
use std::sync::{Arc, Mutex};

use coroner_lifecycle::{Id, Text};
use coroner_model::row::{Cell, Kind, Row};
use coroner_model::{Result, StoreError, lock};
use duckdb::{Connection, Params};

use crate::arrow::{self, Columns};

/// A subquery that gives the ids in one parameter made by [`id_list`].
pub const IDS: &str = "(SELECT unnest(string_split(nullif(?, ''), ','))::UBIGINT)";
/// The schema of everything but the sets of verdicts.
pub const MAIN: &str = "main";

pub struct Instance {
    pub connection: Mutex<Connection>,
    /// Closing any descriptor of the file gives up its lock, so this one lasts as long as the connection.
    pub file: File,
    /// The rows in a full one.
    pub row_group: u64,
    /// The folder has a row in `publication`, once that has been looked up.
    pub publishes: Mutex<Option<bool>>,
}

/// It keeps the database from being reopened.
pub struct Lease {
    pub connection: Connection,
    pub instance: Arc<Instance>,
    /// The set of verdicts that it sees.
    pub schema: String,
}

pub fn failed(error: duckdb::Error) -> StoreError {
    StoreError::Database(error.to_string())
}

impl Lease {
    pub fn new(instance: Arc<Instance>, schema: String) -> Result<Self> {
        let connection = lock(&instance.connection).try_clone().map_err(failed)?;
        connection
            .execute_batch(&format!("USE coroner.{schema}"))
            .map_err(failed)?;
        Ok(Self {
            connection,
            instance,
            schema,
        })
    }

    pub fn run(&self, statements: &str) -> Result<()> {
        self.connection.execute_batch(statements).map_err(failed)
    }

    /// Returns how many rows it changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<u64> {
        Ok(self.connection.execute(sql, params).map_err(failed)? as u64)
    }

    /// Of a query with one row and one column.
    pub fn value<T: duckdb::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.row(sql, params, |row| row.get(0))
    }

    pub fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&duckdb::Row) -> duckdb::Result<T>,
    ) -> Result<T> {
        self.connection.query_row(sql, params, read).map_err(failed)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&duckdb::Row) -> duckdb::Result<T>,
    ) -> Result<Vec<T>> {
        self.connection
            .prepare(sql)
            .and_then(|mut statement| statement.query_map(params, read)?.collect())
            .map_err(failed)
    }

    /// For results with many rows.
    pub fn each_row(&self, sql: &str, params: impl Params, visit: impl FnMut(&[Cell])) -> Result<()> {
        arrow::each_row(&self.connection, sql, params, visit).map_err(failed)
    }

    /// `source` is all that follows FROM. Columns are matched by name.
    pub fn select<T: Row>(&self, source: &str, params: impl Params) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each_row(&select::<T>(source), params, |cells| rows.push(T::read(cells)))?;
        Ok(rows)
    }

    pub fn append_rows<'a, T: Row + 'a>(
        &self,
        schema: &str,
        table: &str,
        rows: impl Iterator<Item = &'a T>,
    ) -> Result<()> {
        let mut columns = Columns::default();
        rows.for_each(|row| columns.push(&[row.cells().as_ref()]));
        self.append(schema, table, columns)
    }

    pub fn append(&self, schema: &str, table: &str, columns: Columns) -> Result<()> {
        columns.append_to(&self.connection, schema, table).map_err(failed)
    }
}

pub fn select<T: Row>(source: &str) -> String {
    let columns: Vec<_> = T::COLUMNS
        .iter()
        .map(|(name, kind)| format!("{name}::{}", sql_type(*kind)))
        .collect();
    format!("SELECT {} FROM {source}", columns.join(", "))
}

pub fn sql_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Flag => "BOOLEAN",
        Kind::Int => "BIGINT",
        Kind::Unsigned => "UBIGINT",
        Kind::Unsigned32 => "UINTEGER",
        Kind::Float => "DOUBLE",
        Kind::Text => "VARCHAR",
        Kind::Blob => "BLOB",
    }
}

/// A subquery that gives a column's distinct values. DuckDB takes it for one row, and so looks a large table up in it,
/// where it would otherwise build a hash table of all the history.
pub fn few(column: &str, source: &str) -> String {
    format!("(SELECT unnest(list(DISTINCT {column})) FROM {source})")
}

/// One text parameter is much cheaper than thousands of literals or parameters.
pub fn id_list(ids: impl IntoIterator<Item = Id>) -> String {
    ids.into_iter().map(|id| id.0.to_string()).collect::<Vec<_>>().join(",")
}

pub fn text(row: &duckdb::Row, index: usize) -> duckdb::Result<Option<Text>> {
    Ok(row.get_ref(index)?.as_str().ok().map(Into::into))
}

pub fn id(row: &duckdb::Row, index: usize) -> duckdb::Result<Option<Id>> {
    Ok(row.get::<_, Option<u64>>(index)?.map(Id))
}
