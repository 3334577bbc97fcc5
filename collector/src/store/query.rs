//! Passing lists into a query, and reading its rows.

use coroner_lifecycle::{Id, Text};
use duckdb::Connection;

use super::Result;

/// A subquery that gives the ids in one parameter made by [`id_list`].
pub const IDS: &str = "(SELECT unnest(string_split(nullif(?, ''), ','))::UBIGINT)";

/// A subquery that gives a column's distinct values. DuckDB takes it for one row, and so looks a large table up in it,
/// where it would otherwise build a hash table of all the history.
pub fn few(column: &str, source: &str) -> String {
    format!("(SELECT unnest(list(DISTINCT {column})) FROM {source})")
}

/// One text parameter is much cheaper than thousands of literals or parameters.
pub fn id_list(ids: impl IntoIterator<Item = Id>) -> String {
    ids.into_iter().map(|id| id.0.to_string()).collect::<Vec<_>>().join(",")
}

pub fn rows<T>(
    connection: &Connection,
    sql: &str,
    params: impl duckdb::Params,
    read: impl FnMut(&duckdb::Row) -> duckdb::Result<T>,
) -> Result<Vec<T>> {
    Ok(connection.prepare(sql)?.query_map(params, read)?.collect::<duckdb::Result<_>>()?)
}

pub fn text(row: &duckdb::Row, index: usize) -> duckdb::Result<Option<Text>> {
    Ok(row.get_ref(index)?.as_str().ok().map(Into::into))
}

pub fn id(row: &duckdb::Row, index: usize) -> duckdb::Result<Option<Id>> {
    Ok(row.get::<_, Option<u64>>(index)?.map(Id))
}
