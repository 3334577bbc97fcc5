//! Calls added up ahead of time, so that no query joins all of them with their sessions.
//!
//! A rollup's rows add up to its query over the batches up to `progress.rolled_up`, under the present verdicts. Rows are
//! only appended, with negative counts to take calls back, and are merged now and then. Queries add the later batches.

use coroner_lifecycle::{Id, SignedDuration};
use coroner_model::Result;
use coroner_model::store::BUCKET_WIDTH;

use crate::lease::{Lease, few, id_list};
use crate::session_tables;

/// Low, since until they are merged the rows of each checkpoint take a block of their own in each table.
const FEWEST_ROWS_TO_MERGE: u64 = 5000;
/// Of the two tables that grow the fastest.
const ROWS: &str = "(SELECT count(*) FROM call_durations) + (SELECT count(*) FROM session_counts)";

pub struct Rollup {
    pub table: &'static str,
    /// Its column `period` is the start of one of these.
    pub period: SignedDuration,
    /// What it has a histogram of, in its column `bucket`.
    measure: Option<&'static str>,
    /// A column's name, and what it adds up.
    sums: &'static [(&'static str, &'static str)],
}

pub const COUNTS: Rollup = Rollup {
    table: "call_counts",
    period: SignedDuration::minutes(60),
    measure: None,
    sums: &[("calls", "count(*)"), ("errors", "sum(failed::INTEGER)")],
};

pub const DURATIONS: Rollup = Rollup {
    table: "call_durations",
    measure: Some("duration"),
    ..SIZES
};

pub const SIZES: Rollup = Rollup {
    table: "reply_sizes",
    period: SignedDuration::days(1),
    measure: Some("reply_bytes"),
    sums: &[("calls", "count(*)")],
};

pub const ALL: [Rollup; 3] = [COUNTS, DURATIONS, SIZES];

/// The calls among the observations that meet one SQL condition, and that the verdicts that meet another count.
/// Those verdicts should be few. They are fetched first, since DuckDB may otherwise join all of them before it filters.
pub fn counted_calls(observations: &str, verdicts: &str) -> String {
    counted(observations, verdicts, "MATERIALIZED")
}

pub fn all_counted_calls() -> String {
    counted("true", "true", "NOT MATERIALIZED")
}

fn counted(observations: &str, verdicts: &str, how: &str) -> String {
    // A table or a log that gives no duration is stored with 0.
    format!(
        "(WITH chosen_calls AS NOT MATERIALIZED (
              SELECT stream AS call_stream, dialect AS call_dialect, origin, began_at, tool, nullif(duration, 0) AS duration,
                     reply_bytes, failed, error_type, error_text
              FROM observations WHERE kind = 'tools/call' AND {observations}),
          chosen_verdicts AS {how} (
              SELECT id, stream, session, shared, session_id, service, version, client, call_stream, call_dialect, first_call_at, last_call_at,
                     death, confidence, healthy
              FROM verdicts WHERE {verdicts}),
          {})",
        include_str!("counted_calls.sql")
    )
}

/// Where few observations meet the condition. All of them began `before` a time.
pub fn counted_among(observations: &str, before: i64) -> String {
    let source = format!("observations WHERE {observations}");
    // The bounds let DuckDB skip the rest of the history.
    let verdicts = format!(
        "last_call_at >= (SELECT min(began_at) FROM {source}) AND first_call_at < {before} AND call_stream IN {}",
        few("stream", &source)
    );
    counted_calls(observations, &verdicts)
}

impl Rollup {
    /// The rows that some counted calls add or, with a sign of -1, take back.
    pub fn rows_of(&self, calls: &str, sign: i8) -> String {
        let sums: Vec<_> = self
            .sums
            .iter()
            .map(|(name, sum)| format!("({sign} * {sum})::BIGINT AS {name}"))
            .collect();
        format!(
            "SELECT service, version, client, tool, began_at // {0} * {0} AS period, {1} {2} FROM {calls} GROUP BY ALL",
            self.period.0,
            self.measure
                .map(|amount| format!(
                    "floor(ln(if({amount} < 1, 0.1, {amount})) / {BUCKET_WIDTH})::SMALLINT AS bucket,"
                ))
                .unwrap_or_default(),
            sums.join(", ")
        )
    }

    fn merge(&self, lease: &Lease) -> Result<()> {
        let names: Vec<_> = self.sums.iter().map(|(name, _)| *name).collect();
        let sums: Vec<_> = names
            .iter()
            .map(|name| format!("sum({name})::BIGINT AS {name}"))
            .collect();
        lease.run(&format!(
            "CREATE OR REPLACE TABLE {0} AS SELECT * EXCLUDE ({1}), {2} FROM {0} GROUP BY ALL HAVING sum({0}.calls) > 0 ORDER BY ALL",
            self.table,
            names.join(", "),
            sums.join(", ")
        ))
    }
}

pub fn create(lease: &Lease) -> Result<()> {
    for rollup in ALL {
        let rows = rollup.rows_of(&format!("(FROM {} LIMIT 0)", all_counted_calls()), 1);
        lease.run(&format!("CREATE TABLE {} AS {rows}", rollup.table))?;
    }
    Ok(())
}

/// Afterwards they cover no batch.
pub fn empty(lease: &Lease) -> Result<()> {
    let tables = ALL.map(|rollup| format!("DELETE FROM {};", rollup.table));
    lease.run(&(tables.concat() + "UPDATE progress SET rolled_up = 0"))
}

/// Adds the batches that have been judged since. A folder that publishes leaves its calls to ClickHouse.
pub fn advance(lease: &Lease) -> Result<()> {
    let sql = format!("SELECT rolled_up, batch, merged_rows, {ROWS} FROM progress");
    let (rolled_up, judged, merged, rows): (i64, i64, u64, u64) = lease.row(&sql, [], |row| row.try_into())?;
    if !lease.publishes()? {
        let calls = counted_among(&format!("batch > {rolled_up} AND batch <= {judged}"), i64::MAX);
        add(lease, &calls, 1)?;
        lease.run("UPDATE progress SET rolled_up = batch")?;
    }
    session_tables::pack(lease)?;
    if rows > FEWEST_ROWS_TO_MERGE + 2 * merged {
        merge(lease)
    } else {
        Ok(())
    }
}

/// Afterwards no row names what has been taken back.
pub fn merge(lease: &Lease) -> Result<()> {
    ALL.iter().try_for_each(|rollup| rollup.merge(lease))?;
    session_tables::merge(lease)?;
    lease.run(&format!("UPDATE progress SET merged_rows = {ROWS}"))
}

/// Around any change to the calls of some streams, or to how they count. Each stream comes with its first batch.
pub fn recount<T>(lease: &Lease, streams: &[(Id, i64)], change: impl FnOnce() -> Result<T>) -> Result<T> {
    let rolled_up = if streams.is_empty() {
        0
    } else {
        lease.value("SELECT rolled_up FROM progress", [])?
    };
    let (streams, first_batches): (Vec<Id>, Vec<i64>) =
        streams.iter().copied().filter(|(_, first)| *first <= rolled_up).unzip();
    let Some(oldest) = first_batches.into_iter().min() else {
        return change();
    };
    let ids = format!("(SELECT unnest(string_split('{}', ','))::UBIGINT)", id_list(streams));
    let calls = counted_calls(
        &format!("batch BETWEEN {oldest} AND {rolled_up} AND stream IN {ids}"),
        &format!("call_stream IN {ids}"),
    );
    add(lease, &calls, -1)?;
    let outcome = change()?;
    add(lease, &calls, 1)?;
    Ok(outcome)
}

/// In one query, since finding the calls takes longer than adding them up in every way.
fn add(lease: &Lease, calls: &str, sign: i8) -> Result<()> {
    let rows = |rollup: &Rollup| {
        format!(
            "SELECT '{}' AS target, * FROM ({})",
            rollup.table,
            rollup.rows_of("calls", sign)
        )
    };
    let insert = |rollup: &Rollup| {
        format!(
            "INSERT INTO {0} BY NAME SELECT service, version, client, tool, period, {1} {2} FROM sums WHERE target = '{0}';",
            rollup.table,
            rollup.measure.map_or("", |_| "bucket,"),
            Vec::from_iter(rollup.sums.iter().map(|(name, _)| *name)).join(", ")
        )
    };
    lease.run(&format!(
        "CREATE TEMP TABLE sums AS WITH calls AS MATERIALIZED (
             SELECT service, version, client, tool, began_at, failed, duration, reply_bytes FROM {calls})
         {}; {} DROP TABLE sums",
        ALL.each_ref().map(rows).join(" UNION ALL BY NAME "),
        ALL.each_ref().map(insert).concat()
    ))
}
