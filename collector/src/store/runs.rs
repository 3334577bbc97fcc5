//! When this collector was listening, and the gaps in between.

use coroner_lifecycle::{Lapse, Time};
use duckdb::Connection;

use super::{Result, rows};

/// How often a running collector records that it is alive. After a kill, a gap starts this much too early at most.
pub const PULSE: Lapse = Lapse::secs(5);

pub fn begin(connection: &Connection, now: Time) -> Result<()> {
    connection.execute("INSERT INTO runs VALUES ($1, $1)", [now.0])?;
    Ok(())
}

pub fn extend(connection: &Connection, until: Time) -> Result<()> {
    connection.execute(
        "UPDATE runs SET alive_at = $1 WHERE alive_at < $1 AND started_at = (SELECT max(started_at) FROM runs)",
        [until.0],
    )?;
    Ok(())
}

pub fn gaps(connection: &Connection) -> Result<Vec<(Time, Time)>> {
    let sql = "SELECT lag(alive_at) OVER (ORDER BY started_at) AS stopped_at, started_at FROM runs QUALIFY stopped_at < started_at ORDER BY started_at";
    rows(connection, sql, [], |row| Ok((Time(row.get(0)?), Time(row.get(1)?))))
}
