//! A user's read-only SQL, within limits on time and size.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use duckdb::arrow::array::{Array, ArrayRef, AsArray};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Queries, View, sql_guard};
use crate::store::StoreError;

const LONGEST_RUN: Duration = Duration::from_secs(10);
const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 32 << 20;
const LONGEST_CELL: usize = 1 << 14;

#[derive(Default, Serialize, JsonSchema)]
pub struct SqlResult {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// There were more rows than the limit allows.
    pub truncated: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    #[error("{0}")]
    Query(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<duckdb::Error> for SqlError {
    /// What follows the first paragraph quotes the query that wraps the user's.
    fn from(error: duckdb::Error) -> Self {
        Self::Query(error.to_string().split("\n\n").next().unwrap_or_default().to_owned())
    }
}

impl Queries {
    pub fn sql(&self, query: &str) -> Result<SqlResult, SqlError> {
        let connection = self.store.connection()?;
        let parsed: String =
            connection.query_row("SELECT json_serialize_sql(?::VARCHAR)::VARCHAR", [query], |row| row.get(0))?;
        let parsed =
            serde_json::from_str(&parsed).map_err(|_| SqlError::Query("the query is nested too deeply".into()))?;
        sql_guard::check(&parsed).map_err(SqlError::Query)?;
        for view in View::ALL {
            connection.execute_batch(&format!("CREATE TEMP VIEW {view} AS {}", view.select("true")))?;
        }
        connection.execute_batch("BEGIN TRANSACTION READ ONLY")?;
        let (interrupt, (running, watch)) = (connection.interrupt_handle(), mpsc::sync_channel::<()>(0));
        let watchdog = std::thread::spawn(move || {
            let timed_out = watch.recv_timeout(LONGEST_RUN) == Err(RecvTimeoutError::Timeout);
            // Starting to execute clears an interruption that came during planning.
            while watch.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                interrupt.interrupt();
            }
            timed_out
        });
        let outcome = run(&connection, query);
        drop(running);
        match (outcome, watchdog.join()) {
            (Err(_), Ok(true)) => Err(SqlError::Query(format!(
                "the query was stopped after {} s. For heavy work, use `coroner export`",
                LONGEST_RUN.as_secs()
            ))),
            (outcome, _) => outcome,
        }
    }
}

fn run(connection: &duckdb::Connection, query: &str) -> Result<SqlResult, SqlError> {
    let sql = format!(
        "SELECT left(to_json(COLUMNS(*))::VARCHAR, {LONGEST_CELL}) FROM query(?::VARCHAR) LIMIT {}",
        MOST_ROWS + 1
    );
    let mut statement = connection.prepare(&sql)?;
    // Streamed, so that the limit on bytes applies before the whole result is in memory.
    drop(statement.stream_arrow([query])?);
    let (mut result, mut bytes) = (SqlResult { columns: statement.column_names(), ..SqlResult::default() }, 0);
    while let Some(chunk) = statement.step()? {
        for row in 0..chunk.len() {
            if result.rows.len() == MOST_ROWS || bytes > MOST_BYTES {
                return Ok(SqlResult { truncated: true, ..result });
            }
            let cell = |column: &ArrayRef| {
                let json = if column.is_null(row) { "null" } else { column.as_string::<i32>().value(row) };
                bytes += json.len();
                // JSON has no NaN, and a cell that was cut is not JSON any more.
                serde_json::from_str(json).unwrap_or_else(|_| json.into())
            };
            result.rows.push(chunk.columns().iter().map(cell).collect());
        }
    }
    Ok(result)
}
