//! Each set of verdicts, with its rollups, is a schema. All of it follows from the observations.

use coroner_lifecycle::{RULES_VERSION, SignedDuration};
use coroner_model::row::{Kind, Row};
use coroner_model::store::{JudgeProgress, Reader, Transaction, VerdictQueries, VerdictRow, Verdicts};
use coroner_model::{Result, lock};
use duckdb::params;

use crate::database::{DuckDb, Schemas};
use crate::lease::{Lease, MAIN, sql_type};
use crate::{rollups, session_tables};

impl Verdicts for DuckDb {
    fn stored_silence(&self) -> Result<Option<SignedDuration>> {
        let mut sets = Vec::new();
        for schema in self.sets()? {
            sets.push(
                self.lease_on(schema)?
                    .row("SELECT is_whole, silence FROM progress", [], |row| {
                        <(bool, i64)>::try_from(row)
                    })?,
            );
        }
        Ok(sets.into_iter().min().map(|(_, silence)| SignedDuration(silence)))
    }

    fn choose_verdicts(&self, silence: SignedDuration, may_keep_two: bool) -> Result<()> {
        let written = format!("verdicts_{RULES_VERSION}_{}", silence.0);
        let mut others = self.sets()?;
        if !others.contains(&written) {
            create(self.lease_on(MAIN.into())?, &written, silence)?;
        }
        others.retain(|schema| *schema != written);
        let is_whole = |schema: &String| self.lease_on(schema.clone()).is_ok_and(|lease| can_be_shown(&lease));
        let kept = others
            .iter()
            .find(|schema| may_keep_two && !is_whole(&written) && is_whole(schema));
        for schema in others.iter().filter(|schema| Some(*schema) != kept) {
            self.lease_on(MAIN.into())?
                .run(&format!("BEGIN; {}; COMMIT", drop_set(schema)))?;
        }
        for schema in kept.into_iter().chain([&written]) {
            let lease = self.lease_on(schema.clone())?;
            add_missing_columns(&lease)?;
            session_tables::prepare(&lease)?;
        }
        *lock(&self.schemas) = Schemas {
            shown: kept.unwrap_or(&written).clone(),
            written,
        };
        Ok(())
    }

    fn publish_verdicts(&self) -> Result<()> {
        let lease = self.transaction()?;
        let mut schemas = lock(&self.schemas);
        if schemas.shown != schemas.written {
            lease.run(&drop_set(&schemas.shown))?;
        }
        lease.run("UPDATE progress SET is_whole = true; COMMIT")?;
        schemas.shown = schemas.written.clone();
        Ok(())
    }

    fn read(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(self.snapshot()?))
    }

    fn begin(&self) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(self.transaction()?))
    }
}

impl DuckDb {
    pub(super) fn sets(&self) -> Result<Vec<String>> {
        let sql = "SELECT schema_name FROM duckdb_tables() WHERE database_name = current_database() AND table_name = 'progress'";
        self.lease_on(MAIN.into())?.rows(sql, [], |row| row.get(0))
    }
}

/// So that another release's verdicts can be shown while new ones are made.
fn add_missing_columns(lease: &Lease) -> Result<()> {
    let sql = "SELECT column_name FROM duckdb_columns() WHERE database_name = current_database() AND schema_name = ? AND table_name = 'verdicts'";
    let present: Vec<String> = lease.rows(sql, [&lease.schema], |row| row.get(0))?;
    let mut missing = VerdictRow::COLUMNS
        .iter()
        .filter(|(name, _)| !present.iter().any(|own| own == name));
    missing
        .try_for_each(|(name, kind)| lease.run(&format!("ALTER TABLE verdicts ADD COLUMN {name} {}", sql_type(*kind))))
}

/// One from another release may lack a table, or a label in its counts.
fn can_be_shown(lease: &Lease) -> bool {
    lease
        .run(&format!(
            "SELECT {} FROM session_counts WHERE false",
            session_tables::LABELS
        ))
        .is_ok()
        && rollups::ALL
            .iter()
            .all(|rollup| lease.run(&format!("FROM {} LIMIT 0", rollup.table)).is_ok())
        && lease.progress().is_ok_and(|progress| progress.is_whole)
}

fn columns<T: Row>() -> String {
    let column = |&(name, kind): &(&str, Kind)| {
        format!(
            "{name} {}{}",
            sql_type(kind),
            if matches!(kind, Kind::Blob) {
                " USING COMPRESSION zstd"
            } else {
                ""
            }
        )
    };
    T::COLUMNS.iter().map(column).collect::<Vec<_>>().join(", ")
}

fn create(lease: Lease, schema: &str, silence: SignedDuration) -> Result<()> {
    // `rolled_up` is the last batch whose calls are in the rollups.
    lease.run(&format!(
        "BEGIN; CREATE SCHEMA {schema}; USE coroner.{schema}; CREATE TABLE verdicts ({});
         CREATE TABLE progress ({}, rolled_up BIGINT DEFAULT 0, merged_rows BIGINT DEFAULT 0)",
        columns::<VerdictRow>(),
        columns::<JudgeProgress>(),
    ))?;
    let sql = "INSERT INTO progress (rules_version, silence, batch, last_export, judged_at, is_whole) VALUES (?, ?, 0, 0, 0, false)";
    lease.execute(sql, params![RULES_VERSION, silence.0])?;
    rollups::create(&lease)?;
    lease.run("COMMIT")
}

/// Up to schema 3, the one set was among the other tables.
fn drop_set(schema: &str) -> String {
    let tables = rollups::ALL
        .map(|rollup| rollup.table)
        .into_iter()
        .chain(session_tables::ALL)
        .chain(["verdicts", "progress"]);
    match schema {
        MAIN => tables
            .map(|table| format!("DROP TABLE IF EXISTS coroner.main.{table}"))
            .collect::<Vec<_>>()
            .join("; "),
        _ => format!("DROP SCHEMA coroner.{schema} CASCADE"),
    }
}
