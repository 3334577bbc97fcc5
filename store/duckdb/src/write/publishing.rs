//! What has still to be published, and what may leave the folder once it has been.

use std::ops::RangeInclusive;

use coroner_lifecycle::{Gaps, Id, RULES_VERSION, SignedDuration, Time};
use coroner_model::row::{Cell, Row};
use coroner_model::store::{
    Belongings, ObservationRow, OriginRow, Publication, Publishing, SkippedInHour, StoredRows, Transaction,
    Unpublished, VerdictRow, WINDOW_MARGIN,
};
use coroner_model::{Clock, Result, lock};
use duckdb::params;

use super::transaction::among;
use crate::arrow::Columns;
use crate::condition::Condition;
use crate::database::DuckDb;
use crate::lease::{IDS, Lease, MAIN, id_list};
use crate::{outbox, rollups, session_tables};

const HOUR: i64 = SignedDuration::minutes(60).0;

/// The time, so that marks go on rising after all have been removed.
fn next_mark() -> String {
    let now = Clock::system_time().0;
    format!("(SELECT greatest(max(mark) + 1, {now}) FROM unpublished)")
}

fn values(publication: &Publication) -> (u64, i64, i64, bool) {
    let Publication {
        collector,
        batch,
        horizon,
        has_caught_up,
    } = *publication;
    (collector.0, batch, horizon.0, has_caught_up)
}

impl Publishing for DuckDb {
    fn publication(&self) -> Result<Option<Publication>> {
        Ok(self.lease()?.select("publication", [])?.pop())
    }

    fn begin_publishing(&self, publication: &Publication) -> Result<()> {
        let lease = self.transaction()?;
        // Any other set is going to be rebuilt, which marks its streams.
        let current = format!("verdicts_{RULES_VERSION}_");
        for schema in self.sets()?.iter().filter(|schema| schema.starts_with(&current)) {
            lease.run(&format!("USE coroner.{schema}"))?;
            rollups::empty(&lease)?;
            lease.mark_all()?;
        }
        lease.execute("INSERT INTO publication VALUES (?, ?, ?, ?)", values(publication))?;
        lease.run("COMMIT")?;
        *lock(&lease.instance.publishes) = None;
        Ok(())
    }

    fn set_publication(&self, publication: &Publication) -> Result<()> {
        let sql = "UPDATE publication SET collector = ?, batch = ?, horizon = ?, has_caught_up = ?";
        self.lease()?.execute(sql, values(publication)).map(drop)
    }

    fn replace_machine_key(&self, key: [u8; 16], aliases: &[(Id, Option<Id>)]) -> Result<()> {
        let lease = self.transaction()?;
        lease.execute("UPDATE secrets SET value = ? WHERE name = 'machine'", [&key[..]])?;
        let mut columns = Columns::default();
        for (machine, pseudonym) in aliases {
            columns.push(&[&[Cell::id(*machine), Cell::id(*pseudonym)]]);
        }
        lease.append(MAIN, "machine_aliases", columns)?;
        lease.run("COMMIT")
    }

    fn belongings(&self) -> Result<Belongings> {
        outbox::belongings(&self.transaction()?)
    }

    fn batches_of(&self, imports: &[Id]) -> Result<Vec<i64>> {
        let sql = format!("SELECT DISTINCT batch FROM import_batches WHERE import IN {IDS}");
        self.lease()?
            .rows(&sql, [id_list(imports.iter().copied())], |row| row.get(0))
    }
}

impl Lease {
    pub(crate) fn publishes(&self) -> Result<bool> {
        let mut known = lock(&self.instance.publishes);
        if known.is_none() {
            *known = Some(self.value("SELECT EXISTS (FROM publication)", [])?);
        }
        Ok(*known == Some(true))
    }
}

impl Unpublished for Lease {
    fn has_open_import(&self) -> Result<bool> {
        self.value("SELECT EXISTS (FROM imports WHERE NOT is_whole)", [])
    }

    fn stored_rows(&self, batches: RangeInclusive<i64>) -> Result<StoredRows> {
        let observations: Vec<ObservationRow> = self.select(&format!("observations WHERE {}", among(&batches)), [])?;
        let wanted = observations.iter().rev().map(|row| (row.origin, row.batch)).collect();
        let mut origins = Vec::new();
        self.each_origin(wanted, "*", |row| origins.push(OriginRow::read(row)))?;
        Ok(StoredRows { origins, observations })
    }

    fn skipped_since(&self, batch: i64) -> Result<Vec<SkippedInHour>> {
        let totals = format!(
            "(SELECT max(received_at) AS received_at, service, refused, reason, sum(count) AS count FROM skipped s
              WHERE s.received_at >= {} GROUP BY s.received_at // {HOUR}, service, refused, reason)",
            batch / HOUR * HOUR
        );
        self.select(&totals, [])
    }

    fn last_mark(&self) -> Result<i64> {
        self.value("SELECT coalesce(max(mark), 0) FROM unpublished", [])
    }

    fn marked(&self, through: i64, most: usize) -> Result<Vec<Id>> {
        let sql = format!("SELECT DISTINCT stream FROM (FROM unpublished WHERE mark <= {through} LIMIT {most})");
        self.rows(&sql, [], |row| Ok(Id(row.get(0)?)))
    }

    fn mark(&self, streams: &[Id]) -> Result<()> {
        if streams.is_empty() || !self.publishes()? {
            return Ok(());
        }
        let sql = format!("INSERT INTO unpublished SELECT DISTINCT *, {} FROM {IDS}", next_mark());
        self.execute(&sql, [id_list(streams.iter().copied())]).map(drop)
    }

    fn mark_all(&self) -> Result<()> {
        self.run(&format!(
            "INSERT INTO unpublished SELECT stream, {} FROM verdicts GROUP BY stream ORDER BY min(first_batch)",
            next_mark()
        ))
    }

    fn unmark(&self, streams: &[Id], through: i64) -> Result<()> {
        let sql = format!("DELETE FROM unpublished WHERE mark <= {through} AND stream IN {IDS}");
        self.execute(&sql, [id_list(streams.iter().copied())]).map(drop)
    }

    fn verdict_rows(&self, streams: &[Id]) -> Result<Vec<VerdictRow>> {
        // The bounds let DuckDB skip the rest of the wide rows.
        let found = self.first_batches(streams)?;
        let batches = || found.iter().map(|(_, first_batch)| *first_batch);
        let Some((oldest, newest)) = batches().min().zip(batches().max()) else {
            return Ok(Vec::new());
        };
        self.select(
            &format!("verdicts WHERE first_batch BETWEEN {oldest} AND {newest} AND stream IN {IDS}"),
            [id_list(streams.iter().copied())],
        )
    }

    fn restore(&self, rows: &StoredRows) -> Result<()> {
        let streams: foldhash::HashSet<Id> = rows.observations.iter().map(|row| row.stream).collect();
        let mut held = foldhash::HashSet::default();
        let sql = format!("SELECT batch, stream, began_at, key FROM observations WHERE stream IN {IDS}");
        self.each_row(&sql, [id_list(streams)], |row| {
            held.insert((row[0].as_int(), row[1].as_id(), row[2].as_int(), row[3].as_id()));
        })?;
        let is_new = |row: &&ObservationRow| {
            held.insert((Some(row.batch), Some(row.stream), Some(row.began_at.0), Some(row.key)))
        };
        self.append_rows(MAIN, "origins", rows.origins.iter())?;
        self.append_rows(MAIN, "observations", rows.observations.iter().filter(is_new))
    }

    fn evictable(&self, before: Time, most: usize) -> Result<Vec<Id>> {
        let sql = format!(
            "WITH placed AS NOT MATERIALIZED (
                 SELECT stream, first_batch, started_at, last_seen_at, machine_place, session_place,
                     greatest(last_seen_at, first_batch) >= $1 OR review_at IS NOT NULL AS is_recent FROM verdicts),
             in_use AS (SELECT place, min(started_at) - {} AS since
                        FROM (SELECT unnest([machine_place, session_place]) AS place, started_at FROM placed WHERE is_recent) GROUP BY 1)
             SELECT stream FROM placed LEFT JOIN in_use a ON a.place = machine_place LEFT JOIN in_use b ON b.place = session_place
             WHERE first_batch < $1 AND stream NOT IN (
                 SELECT stream FROM unpublished UNION ALL SELECT stream FROM observations WHERE batch > (SELECT batch FROM publication))
             GROUP BY 1 HAVING NOT bool_or(is_recent OR coalesce(last_seen_at >= least(a.since, b.since), false))
             ORDER BY min(first_batch) LIMIT {most}",
            WINDOW_MARGIN.0
        );
        self.rows(&sql, [before.0], |row| Ok(Id(row.get(0)?)))
    }

    fn evict(&self, streams: &[Id]) -> Result<(u64, Time)> {
        let mut own = Condition::new();
        own.and(&format!("stream IN {IDS}"), Some(id_list(streams.iter().copied())));
        let sql = format!("SELECT coalesce(max(last_seen_at), 0) FROM verdicts WHERE {own}");
        let last_seen_at = Time(self.value(&sql, own.params())?);
        session_tables::delete(self, &own)?;
        let records = self.execute(&format!("DELETE FROM observations WHERE {own}"), own.params())?;
        Ok((records, last_seen_at))
    }

    fn inherit_gaps(&self, service: &str, gaps: &[(Time, Time)]) -> Result<()> {
        let service = Gaps::key(service).0;
        self.execute("DELETE FROM inherited_gaps WHERE service = ?", [service])?;
        for (from, to) in gaps {
            self.execute(
                "INSERT INTO inherited_gaps VALUES (?, ?, ?)",
                params![service, from.0, to.0],
            )?;
        }
        Ok(())
    }
}
