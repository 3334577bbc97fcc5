//! Finds stored verdicts, and the facts that they were made from.

use std::sync::Arc;

use coroner_lifecycle::{Facts, Gaps, Time};
use coroner_model::store::{Entries, Entry, JudgeProgress, Reader, Transaction, VerdictQueries, Windows};
use coroner_model::{Result, StoreError};
use duckdb::params;

use crate::condition::Condition;
use crate::lease::{Lease, id_list, select};

impl Reader for Lease {
    fn fork(&self) -> Option<Box<dyn Reader>> {
        let other = Self::new(Arc::clone(&self.instance), self.schema.clone()).ok()?;
        other.run("BEGIN TRANSACTION READ ONLY").ok()?;
        (other.progress().ok()? == self.progress().ok()?).then(|| Box::new(other) as _)
    }
}

impl VerdictQueries for Lease {
    fn progress(&self) -> Result<JudgeProgress> {
        self.select("progress", [])?.pop().ok_or(StoreError::Unavailable)
    }

    fn judge_of(&self, _: &str) -> Result<(JudgeProgress, Gaps)> {
        Ok((self.progress()?, self.gaps()?))
    }

    fn entries(&self, which: Entries) -> Result<Vec<Entry>> {
        match which {
            // A session's times cover those of all its parts.
            Entries::OfSession(item) => self.select(
                "verdicts WHERE session = ? AND last_seen_at >= ? AND started_at <= ?",
                params![item.id.0, item.started_at.0.0, item.last_seen_at.0.0],
            ),
            Entries::Within(windows) => self.within(windows),
        }
    }

    fn facts(&self, entries: &[Entry]) -> Result<Vec<Facts>> {
        let Some(condition) = Condition::exactly(entries) else {
            return Ok(Vec::new());
        };
        let sql = format!("SELECT facts FROM verdicts WHERE {condition}");
        let decoded = self.rows(&sql, condition.params(), |row| {
            Ok(postcard::from_bytes(row.get_ref(0)?.as_blob()?))
        })?;
        Ok(decoded.into_iter().collect::<postcard::Result<_>>()?)
    }
}

impl Lease {
    fn within(&self, windows: &Windows) -> Result<Vec<Entry>> {
        let Some(earliest) = windows.values().map(|window| window.0).min() else {
            return Ok(Vec::new());
        };
        let latest = windows.values().map(|window| window.1).fold(earliest, Time::max);
        let times = |pick: fn(&(Time, Time)) -> Time| {
            windows
                .values()
                .map(|window| pick(window).0.to_string())
                .collect::<Vec<_>>()
                .join(",")
        };
        let by = |column: &str| {
            select::<Entry>(&format!(
                "verdicts JOIN windows ON {column} = place
                 WHERE last_seen_at >= $4 AND started_at <= $5 AND last_seen_at >= opens AND started_at <= closes"
            ))
        };
        let sql = format!(
            "WITH windows AS (SELECT unnest(string_split($1, ','))::UBIGINT AS place,
                 unnest(string_split($2, ','))::BIGINT AS opens, unnest(string_split($3, ','))::BIGINT AS closes)
             {} UNION ALL {}",
            by("machine_place"),
            by("session_place"),
        );
        let params = params![
            id_list(windows.keys().copied()),
            times(|window| window.0),
            times(|window| window.1),
            earliest.0,
            latest.0
        ];
        let mut entries = Vec::new();
        self.each_row(&sql, params, |row| entries.push(coroner_model::row::Row::read(row)))?;
        Ok(entries)
    }
}
