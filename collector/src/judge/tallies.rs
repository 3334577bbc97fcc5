//! Calls added up ahead of time, so that no query joins all of them with their sessions.
//!
//! A tally's rows add up to its query over the batches up to `progress.tallied`, under the present verdicts. Rows are
//! only appended, with negative counts to take calls back, and are merged now and then. Queries add the later batches.

use coroner_lifecycle::{Id, Lapse};
use duckdb::Connection;

use super::session_counts;
use crate::store::{Result, few, id_list};

/// Each bucket is this much wider than the one before, as a power of e. Its middle is within 3.2% of all its values.
pub const BUCKET_WIDTH: f64 = 1.0 / 16.0;
/// Low, since until they are merged the rows of each checkpoint take a block of their own in each table.
const FEWEST_ROWS_TO_MERGE: u64 = 5000;
/// Of the two tables that grow the fastest.
const ROWS: &str = "(SELECT count(*) FROM call_durations) + (SELECT count(*) FROM session_counts)";

pub struct Tally {
    pub table: &'static str,
    /// Its column `period` is the start of one of these.
    pub period: Lapse,
    /// Besides the filters' columns, the tool and the period.
    keys: &'static str,
    /// A column's name, and what it adds up.
    sums: &'static [(&'static str, &'static str)],
}

pub const COUNTS: Tally = Tally {
    table: "call_counts",
    period: Lapse::minutes(60),
    keys: "",
    sums: &[("calls", "count(*)"), ("errors", "sum(failed::INTEGER)"), ("in_sessions", "count(session)")],
};

pub const DURATIONS: Tally = Tally { table: "call_durations", keys: "bucket(duration) AS bucket,", ..SIZES };

pub const SIZES: Tally = Tally {
    table: "reply_sizes",
    period: Lapse::days(1),
    keys: "bucket(reply_bytes) AS bucket,",
    sums: &[("calls", "count(*)")],
};

const ALL: [Tally; 3] = [COUNTS, DURATIONS, SIZES];

/// The calls among the observations that meet one SQL condition, and that the verdicts that meet another count.
/// Those verdicts should be few. They are fetched first, since DuckDB may otherwise join all of them before it filters.
pub fn counted_calls(observations: &str, verdicts: &str) -> String {
    counted(observations, verdicts, "MATERIALIZED")
}

fn counted(observations: &str, verdicts: &str, how: &str) -> String {
    // A table or a log that gives no duration is stored with 0.
    format!(
        "(WITH chosen_calls AS NOT MATERIALIZED (
              SELECT strand AS call_strand, dialect AS call_dialect, origin, began_at, tool, nullif(duration, 0) AS duration,
                     reply_bytes, failed, error_type, error_text
              FROM observations WHERE kind = 'tools/call' AND {observations}),
          chosen_verdicts AS {how} (
              SELECT id, strand, session, shared, session_id, service, version, client, call_strand, call_dialect, first_call_at, last_call_at
              FROM verdicts WHERE {verdicts}),
          {})",
        include_str!("counted_calls.sql")
    )
}

/// Where few observations meet the condition.
pub fn counted_among(observations: &str) -> String {
    let source = format!("observations WHERE {observations}");
    // The bound lets DuckDB skip the rest of the history.
    let verdicts =
        format!("last_call_at >= (SELECT min(began_at) FROM {source}) AND call_strand IN {}", few("strand", &source));
    counted_calls(observations, &verdicts)
}

impl Tally {
    /// The rows that some counted calls add or, with a sign of -1, take back.
    pub fn rows_of(&self, calls: &str, sign: i8) -> String {
        let sums: Vec<_> = self.sums.iter().map(|(name, sum)| format!("({sign} * {sum})::BIGINT AS {name}")).collect();
        format!(
            "SELECT service, version, client, tool, began_at // {0} * {0} AS period, {1} {2} FROM {calls} GROUP BY ALL",
            self.period.0,
            self.keys,
            sums.join(", ")
        )
    }

    fn merge(&self, connection: &Connection) -> Result<()> {
        let names: Vec<_> = self.sums.iter().map(|(name, _)| *name).collect();
        let sums: Vec<_> = names.iter().map(|name| format!("sum({name})::BIGINT AS {name}")).collect();
        Ok(connection.execute_batch(&format!(
            "CREATE OR REPLACE TABLE {0} AS SELECT * EXCLUDE ({1}), {2} FROM {0} GROUP BY ALL HAVING sum({0}.calls) > 0 ORDER BY ALL",
            self.table,
            names.join(", "),
            sums.join(", ")
        ))?)
    }
}

pub fn create(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!(
        "CREATE OR REPLACE VIEW counted_calls AS FROM {};
         CREATE OR REPLACE MACRO bucket(amount) AS floor(ln(CASE WHEN amount < 1 THEN 0.1 ELSE amount END) / {BUCKET_WIDTH})::SMALLINT",
        counted("true", "true", "NOT MATERIALIZED")
    ))?;
    for tally in ALL {
        let rows = tally.rows_of("(FROM counted_calls LIMIT 0)", 1);
        connection.execute_batch(&format!("CREATE OR REPLACE TABLE {} AS {rows}", tally.table))?;
    }
    Ok(())
}

/// The last batch whose calls the tallies hold.
pub fn position(connection: &Connection) -> Result<i64> {
    Ok(connection.query_row("SELECT tallied FROM progress", [], |row| row.get(0))?)
}

/// Adds the batches that have been judged since.
pub fn advance(connection: &Connection) -> Result<()> {
    let sql = format!("SELECT tallied, batch, merged_rows, {ROWS} FROM progress");
    let (tallied, judged, merged, rows): (i64, i64, u64, u64) = connection.query_row(&sql, [], |row| row.try_into())?;
    add(connection, &counted_among(&format!("batch > {tallied} AND batch <= {judged}")), 1)?;
    connection.execute_batch("UPDATE progress SET tallied = batch")?;
    if rows > FEWEST_ROWS_TO_MERGE + 2 * merged { merge(connection) } else { Ok(()) }
}

/// Afterwards no row names what has been taken back.
pub fn merge(connection: &Connection) -> Result<()> {
    ALL.iter().try_for_each(|tally| tally.merge(connection))?;
    session_counts::merge(connection)?;
    Ok(connection.execute_batch(&format!("UPDATE progress SET merged_rows = {ROWS}"))?)
}

/// Around any change to the tallied calls of some strands, or to how they count. Each strand comes with its first batch.
pub fn recount<T>(
    connection: &Connection,
    strands: impl IntoIterator<Item = (Id, i64)>,
    change: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut strands = strands.into_iter().peekable();
    let tallied = if strands.peek().is_some() { position(connection)? } else { 0 };
    let (strands, first_batches): (Vec<Id>, Vec<i64>) = strands.filter(|(_, first)| *first <= tallied).unzip();
    let Some(oldest) = first_batches.into_iter().min() else { return change() };
    let ids = format!("(SELECT unnest(string_split('{}', ','))::UBIGINT)", id_list(strands));
    let calls = counted_calls(
        &format!("batch BETWEEN {oldest} AND {tallied} AND strand IN {ids}"),
        &format!("call_strand IN {ids}"),
    );
    add(connection, &calls, -1)?;
    let outcome = change()?;
    add(connection, &calls, 1)?;
    Ok(outcome)
}

fn add(connection: &Connection, calls: &str, sign: i8) -> Result<()> {
    let insert = |tally: &Tally| format!("INSERT INTO {} {};", tally.table, tally.rows_of(calls, sign));
    Ok(connection.execute_batch(&ALL.each_ref().map(insert).concat())?)
}
