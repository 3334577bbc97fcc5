//! Rows gathered column by column. DuckDB takes a lock for each single value, and none for a whole column.

use std::sync::Arc;

use coroner_lifecycle::{Id, Lapse, Time};
use duckdb::Connection;
use duckdb::arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Int64Builder, RecordBatch, StringBuilder, UInt64Builder,
};

use serde::{Deserialize, Serialize};

use super::Result;

#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub enum Cell<'a> {
    Flag(Option<bool>),
    Int(Option<i64>),
    Unsigned(Option<u64>),
    Text(Option<&'a str>),
    Blob(&'a [u8]),
}

impl Cell<'_> {
    pub fn id(value: impl Into<Option<Id>>) -> Self {
        Self::Unsigned(value.into().map(|id| id.0))
    }

    pub fn time(value: impl Into<Option<Time>>) -> Self {
        Self::Int(value.into().map(|time| time.0))
    }

    pub fn lapse(value: Option<Lapse>) -> Self {
        Self::Int(value.map(|lapse| lapse.0))
    }
}

enum Column {
    Flags(BooleanBuilder),
    Ints(Int64Builder),
    Unsigned(UInt64Builder),
    Texts(StringBuilder),
    Blobs(BinaryBuilder),
}

/// The first row gives the columns their types.
#[derive(Default)]
pub struct Columns {
    columns: Vec<Column>,
    rows: usize,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.rows
    }

    /// One row, given in parts.
    pub fn push(&mut self, parts: &[&[Cell]]) {
        let row = parts.iter().copied().flatten();
        if self.columns.is_empty() {
            self.columns = row.clone().map(Column::like).collect();
        }
        self.rows += 1;
        for (column, cell) in self.columns.iter_mut().zip(row) {
            match (column, *cell) {
                (Column::Flags(column), Cell::Flag(value)) => column.append_option(value),
                (Column::Ints(column), Cell::Int(value)) => column.append_option(value),
                (Column::Unsigned(column), Cell::Unsigned(value)) => column.append_option(value),
                (Column::Texts(column), Cell::Text(value)) => column.append_option(value),
                (Column::Blobs(column), Cell::Blob(value)) => column.append_value(value),
                _ => unreachable!("every row of a table is made by the same code"),
            }
        }
    }

    pub fn append_to(self, connection: &Connection, table: &str) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let batch = RecordBatch::try_from_iter(self.columns.into_iter().map(|column| ("", column.finish())));
        let mut appender = connection.appender(table)?;
        appender.append_record_batch(batch.expect("the columns have one length"))?;
        Ok(appender.flush()?)
    }
}

impl Column {
    fn like(cell: &Cell) -> Self {
        match cell {
            Cell::Flag(_) => Self::Flags(BooleanBuilder::new()),
            Cell::Int(_) => Self::Ints(Int64Builder::new()),
            Cell::Unsigned(_) => Self::Unsigned(UInt64Builder::new()),
            Cell::Text(_) => Self::Texts(StringBuilder::new()),
            Cell::Blob(_) => Self::Blobs(BinaryBuilder::new()),
        }
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Flags(mut column) => Arc::new(column.finish()),
            Self::Ints(mut column) => Arc::new(column.finish()),
            Self::Unsigned(mut column) => Arc::new(column.finish()),
            Self::Texts(mut column) => Arc::new(column.finish()),
            Self::Blobs(mut column) => Arc::new(column.finish()),
        }
    }
}
