//! Tables that follow from `verdicts`, so that neither pages nor learning the fleet's habits read every session.
//!
//! The rows of `session_counts` add up to the sessions. They are only appended, with negative counts for sessions that
//! were replaced, and are merged along with the rollups of calls. The other two are copies of a few sessions' rows.

use coroner_model::Result;
use coroner_model::store::VerdictRow;

use crate::condition::Condition;
use crate::lease::Lease;

pub const SESSIONS: &str = "(FROM verdicts WHERE session = id)";
/// Quicker to scan. A row that was joined into another has no reason.
pub const ENDED: &str = "(FROM verdicts WHERE session IS NOT NULL AND reason IS NOT NULL)";
pub const COUNTS: &str = "session_counts";
/// A row for each problem of each session.
pub const PROBLEMS: &str = "problem_sessions";
pub const WITH_PROBLEMS: &str = "(FROM problem_sessions WHERE is_first)";
/// The endings that may show a host's limit.
pub const MEASURED: &str = "measured_sessions";
pub const ALL: [&str; 3] = [COUNTS, PROBLEMS, MEASURED];

/// The columns in which a `group_key` has one value.
pub const LABELS: &str = "any_value(COLUMNS([
    'service', 'version', 'client', 'client_version', 'os', 'telemetry', 'shared', 'is_placed', 'has_host_pid', 'restarted',
    'reason', 'basis', 'confidence', 'death', 'findings']))";
const KEYS: &str = "group_key, calls, healthy, abrupt, last_band, last_tool";
const MEASURES: &str = "idle, age, stall, restart_delay, call_wait, startup_wait, grace, fatal_frame, stream_cut";

/// Each of some sessions as a count of one.
pub fn singly(sessions: &str) -> String {
    format!(
        "(SELECT *, machine IS NOT NULL AS is_placed, host_pid IS NOT NULL AS has_host_pid,
            1 AS sessions, coalesce(last_call_at - first_call_at, 0) AS span FROM {sessions})"
    )
}

fn added_up(source: &str, sign: i8) -> String {
    format!(
        "SELECT {KEYS}, {LABELS}, {sign} * sum(COLUMNS('^(sessions|errors|span|replies_.)$')) FROM {source} GROUP BY {KEYS}"
    )
}

/// What a table holds of the sessions that meet a condition.
fn rows_of(table: &str, condition: &Condition, is_packed: bool) -> String {
    match table {
        COUNTS => added_up(&format!("{} WHERE {condition}", singly(SESSIONS)), 1),
        PROBLEMS => format!(
            r"SELECT * EXCLUDE (facts, line), regexp_extract(line, '^[^\t]*\t[^\t]*\t[^\t]*') AS problem,
                  split_part(line, chr(9), 4) AS problem_confidence, nullif(split_part(line, chr(9), 5), '') AS problem_tool,
                  line = split_part(problems, chr(10), 1) AS is_first, {is_packed} AS is_packed
              FROM (SELECT *, unnest(string_split(problems, chr(10))) AS line FROM {SESSIONS} WHERE problems IS NOT NULL AND {condition})"
        ),
        _ => format!(
            "SELECT id, stream, first_batch, service, version, client, client_version, machine, shared, customer,
                 started_at, last_seen_at, ended_at, reason, {MEASURES}, {is_packed} AS is_packed
             FROM {SESSIONS} WHERE coalesce({MEASURES}) IS NOT NULL AND {condition}"
        ),
    }
}

/// Makes each that is missing, or that another release made with other columns.
pub fn prepare(lease: &Lease) -> Result<()> {
    let columns = |query: &str| lease.rows(&format!("DESCRIBE {query}"), [], |row| row.get::<_, String>(0));
    for table in ALL {
        let rows = rows_of(table, &Condition::new(), true);
        // A bare name would also find the table of an earlier set, in the main schema.
        if columns(&format!("FROM {}.{table}", lease.schema)).ok() != Some(columns(&rows)?) {
            lease.run(&format!("CREATE OR REPLACE TABLE {table} AS {rows}"))?;
        }
    }
    Ok(())
}

/// After `rows`, and no others that meet the condition, have been appended to `verdicts`.
pub fn add(lease: &Lease, rows: &[VerdictRow], condition: &Condition) -> Result<()> {
    let has_problems = rows.iter().any(|row| row.problems.is_some());
    for table in ALL.into_iter().filter(|table| *table != PROBLEMS || has_problems) {
        let sql = format!("INSERT INTO {table} {}", rows_of(table, condition, false));
        lease.execute(&sql, condition.params())?;
    }
    Ok(())
}

/// From these tables, and from `verdicts`.
pub fn delete(lease: &Lease, condition: &Condition) -> Result<()> {
    let taken_back = added_up(&format!("{} WHERE {condition}", singly(SESSIONS)), -1);
    lease.execute(&format!("INSERT INTO {COUNTS} {taken_back}"), condition.params())?;
    for table in [PROBLEMS, MEASURED, "verdicts"] {
        lease.execute(&format!("DELETE FROM {table} WHERE {condition}"), condition.params())?;
    }
    Ok(())
}

/// Each checkpoint leaves a row group of a few rows in each copy, and those take three times as long to scan.
/// So the latest rows are written again together, and a checkpoint drops the groups that this empties.
pub fn pack(lease: &Lease) -> Result<()> {
    for table in [PROBLEMS, MEASURED] {
        let loose = format!("FROM {table} WHERE NOT is_packed");
        if lease.value::<u64>(&format!("SELECT count(*) {loose}"), [])? >= lease.instance.row_group / 8 {
            lease.run(&format!(
                "INSERT INTO {table} SELECT * REPLACE (true AS is_packed) {loose}; DELETE {loose}"
            ))?;
        }
    }
    Ok(())
}

pub fn merge(lease: &Lease) -> Result<()> {
    lease.run(&format!(
        "CREATE OR REPLACE TABLE {COUNTS} AS FROM ({}) WHERE sessions > 0",
        added_up(COUNTS, 1)
    ))
}
