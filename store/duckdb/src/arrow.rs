//! Rows that are written and read column by column. DuckDB takes a lock for each single value, and none for a whole column.

use std::sync::Arc;

use coroner_lifecycle::Id;
use coroner_model::row::Cell;
use duckdb::arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, BooleanBuilder, Int64Builder, RecordBatch, StringBuilder, UInt64Builder,
};
use duckdb::arrow::datatypes::{DataType, Float64Type, Int64Type, UInt32Type, UInt64Type};
use duckdb::{Connection, Params, Result};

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

    pub fn append_to(self, connection: &Connection, schema: &str, table: &str) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let batch = RecordBatch::try_from_iter(self.columns.into_iter().map(|column| ("", column.finish())));
        let mut appender = connection.appender_to_db(table, schema)?;
        appender.append_record_batch(batch.expect("the columns have one length"))?;
        appender.flush()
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
            Cell::Float(_) => unreachable!("no table has such a column"),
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

pub fn each_row(connection: &Connection, sql: &str, params: impl Params, mut visit: impl FnMut(&[Cell])) -> Result<()> {
    let mut statement = connection.prepare(sql)?;
    drop(statement.stream_arrow(params)?);
    while let Some(chunk) = statement.step()? {
        let width = chunk.num_columns();
        let mut cells = vec![Cell::Flag(None); width * chunk.len()];
        for (index, column) in chunk.columns().iter().enumerate() {
            read(column, cells.iter_mut().skip(index).step_by(width));
        }
        cells.chunks(width).for_each(&mut visit);
    }
    Ok(())
}

/// For two columns of ids with no nulls, and millions of rows. They come in no order, which lets all threads scan.
pub fn each_pair(connection: &Connection, sql: &str, params: impl Params, mut visit: impl FnMut(Id, Id)) -> Result<()> {
    connection.execute_batch("SET SESSION preserve_insertion_order = false")?;
    let mut statement = connection.prepare(sql)?;
    drop(statement.stream_arrow(params)?);
    while let Some(chunk) = statement.step()? {
        let [first, second] = [0, 1].map(|index| chunk.column(index).as_primitive::<UInt64Type>().values());
        first.iter().zip(second).for_each(|(a, b)| visit(Id(*a), Id(*b)));
    }
    connection.execute_batch("RESET SESSION preserve_insertion_order")
}

fn read<'a: 'c, 'c>(column: &'a ArrayRef, cells: impl Iterator<Item = &'c mut Cell<'a>>) {
    match column.data_type() {
        DataType::Boolean => cells
            .zip(column.as_boolean())
            .for_each(|(cell, value)| *cell = Cell::Flag(value)),
        DataType::Int64 => cells
            .zip(column.as_primitive::<Int64Type>())
            .for_each(|(cell, value)| *cell = Cell::Int(value)),
        DataType::UInt32 => cells
            .zip(column.as_primitive::<UInt32Type>())
            .for_each(|(cell, value)| *cell = Cell::Unsigned(value.map(u64::from))),
        DataType::UInt64 => cells
            .zip(column.as_primitive::<UInt64Type>())
            .for_each(|(cell, value)| *cell = Cell::Unsigned(value)),
        DataType::Utf8 => cells
            .zip(column.as_string::<i32>())
            .for_each(|(cell, value)| *cell = Cell::Text(value)),
        DataType::Float64 => cells
            .zip(column.as_primitive::<Float64Type>())
            .for_each(|(cell, value)| *cell = Cell::Float(value)),
        DataType::Binary => cells
            .zip(column.as_binary::<i32>())
            .for_each(|(cell, value)| *cell = Cell::Blob(value.unwrap_or_default())),
        other => unreachable!("no query that is read this way gives {other}"),
    }
}
