//! Appends what has been received. The tables have no keys, which would halve the rate: repeats are the judge's to remove.

use std::collections::BTreeMap;

use coroner_lifecycle::{Id, SignedDuration, Time};
use coroner_model::records::{ClockOffset, StoredRow};
use coroner_model::row::Cell;
use coroner_model::store::{Decision, ImportRecord, Names, Records, Rows, State};
use coroner_model::{Result, lock};
use duckdb::params;

use crate::arrow::Columns;
use crate::database::{Appended, DuckDb};
use crate::lease::{IDS, Lease, MAIN, id, id_list};

const MOST_REMEMBERED: usize = 200_000;
const SKIPPED_ROWS_BETWEEN_MERGES: usize = 10_000;

impl Records for DuckDb {
    fn add_decision(&self, decision: &Decision) -> Result<()> {
        let values = params![
            decision.problem.0,
            decision.service.as_str(),
            decision.made_at.0.0,
            decision.state.map(State::code),
            decision.version.as_deref(),
            decision.note.as_deref()
        ];
        self.lease()?
            .execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", values)
            .map(drop)
    }

    fn flushed_through(&self) -> Result<i64> {
        self.lease()?.value("SELECT batch FROM flushed", [])
    }

    fn append<'a>(&self, through: i64, rows: Rows<'_, 'a>) -> Result<()> {
        let mut remembered = lock(&self.appended);
        // After a failure it would name rows that were not written.
        let mut appended = std::mem::take(&mut *remembered);
        let mut tables = Tables::default();
        rows(&mut |batch, row| tables.add(batch, row, &mut appended))?;
        let lease = self.transaction()?;
        tables.append_to(&lease, &mut appended)?;
        lease.run(&format!("UPDATE flushed SET batch = {through}; COMMIT"))?;
        if appended.origins.len().max(appended.clock_offsets.len()) <= MOST_REMEMBERED {
            *remembered = appended;
        }
        Ok(())
    }

    fn machine_key(&self, fresh: [u8; 16]) -> Result<[u8; 16]> {
        let lease = self.lease()?;
        lease.execute(
            "INSERT INTO secrets SELECT 'machine', ? WHERE NOT EXISTS (FROM secrets WHERE name = 'machine')",
            [&fresh[..]],
        )?;
        let stored: Vec<u8> = lease.value("SELECT value FROM secrets WHERE name = 'machine'", [])?;
        Ok(stored.try_into().unwrap_or(fresh))
    }

    fn machine_aliases(&self) -> Result<Vec<(Id, Option<Id>)>> {
        self.lease()?
            .rows("SELECT machine, pseudonym FROM machine_aliases", [], |row| {
                Ok((Id(row.get(0)?), id(row, 1)?))
            })
    }

    fn add_machine_aliases(&self, aliases: &[(Id, Id)]) -> Result<()> {
        for (machine, pseudonym) in aliases {
            self.lease()?.execute(
                "UPDATE machine_aliases SET pseudonym = ? WHERE machine = ?",
                [pseudonym.0, machine.0],
            )?;
        }
        Ok(())
    }

    fn names(&self, visit: &mut dyn FnMut(Names)) -> Result<()> {
        let sql = "SELECT DISTINCT service, version, NULL::VARCHAR FROM origins
                   UNION ALL SELECT DISTINCT service, NULL, tool FROM call_counts
                   UNION ALL SELECT DISTINCT service, NULL, last_tool FROM verdicts WHERE EXISTS (FROM publication)";
        self.snapshot()?.each_row(sql, [], |row| {
            visit(Names {
                service: row[0].as_str().unwrap_or_default(),
                version: row[1].as_str(),
                tool: row[2].as_str(),
            });
        })
    }

    fn clock_offsets(&self, most: usize) -> Result<Vec<ClockOffset>> {
        let sql = "SELECT sender, since, shift FROM (FROM clock_offsets ORDER BY batch DESC LIMIT ?) ORDER BY batch";
        self.lease()?.rows(sql, [most], |row| {
            Ok(ClockOffset {
                sender: Id(row.get(0)?),
                since: Time(row.get(1)?),
                shift: SignedDuration(row.get(2)?),
            })
        })
    }

    fn imports(&self, is_whole: bool) -> Result<Vec<ImportRecord>> {
        self.lease()?.select("imports WHERE is_whole = ?", [is_whole])
    }

    fn begin_import(&self, import: &ImportRecord, now: Time) -> Result<()> {
        let [server, service] = [import.server, import.service].map(|hash| hash.map(|hash| hash.0));
        let values = params![
            import.id.0,
            now.0,
            import.length,
            import.content.0,
            server,
            service,
            import.options.0
        ];
        self.lease()?
            .execute("INSERT INTO imports VALUES (?, ?, ?, ?, ?, ?, ?, false)", values)
            .map(drop)
    }

    fn finish_import(&self, import: Id, absorbed: &[Id]) -> Result<()> {
        let lease = self.transaction()?;
        let absorbed = id_list(absorbed.iter().copied());
        lease.execute(
            &format!("UPDATE import_batches SET import = ? WHERE import IN {IDS}"),
            params![import.0, absorbed],
        )?;
        lease.execute(&format!("DELETE FROM imports WHERE id IN {IDS}"), [absorbed])?;
        lease.execute("UPDATE imports SET is_whole = true WHERE id = ?", [import.0])?;
        lease.run("COMMIT")
    }
}

#[derive(Default)]
struct Tables<'a> {
    origins: Columns,
    observations: Columns,
    clock_offsets: Columns,
    import_batches: Columns,
    /// The last batch and the count, by service, whether they were refused, and reason.
    skipped: BTreeMap<(Option<&'a str>, bool, &'a str), (i64, u64)>,
}

impl<'a> Tables<'a> {
    fn add(&mut self, batch: i64, row: &StoredRow<'a>, appended: &mut Appended) {
        let batch_cell = [Cell::Int(Some(batch))];
        match row {
            StoredRow::Schema2Origin(_) => unreachable!("the log's reader gives rows their present form"),
            StoredRow::Origin(cells) => {
                if appended.origins.insert(cells[0].as_id()) {
                    self.origins.push(&[&cells[..1], &batch_cell, &cells[1..]]);
                }
            }
            StoredRow::Observation(cells) => self.observations.push(&[&batch_cell, cells]),
            &StoredRow::Skipped {
                service,
                refused,
                reason,
                count,
            } => {
                let total = self.skipped.entry((service, refused, reason)).or_default();
                *total = (batch, total.1 + count);
            }
            &StoredRow::ClockOffset(offset) => {
                if appended.clock_offsets.insert(offset.sender, offset) != Some(offset) {
                    let cells = [
                        Cell::id(offset.sender),
                        Cell::time(offset.since),
                        Cell::duration(Some(offset.shift)),
                    ];
                    self.clock_offsets.push(&[&batch_cell, &cells]);
                }
            }
            &StoredRow::Import(import) => self.import_batches.push(&[&[Cell::id(import)], &batch_cell]),
        }
    }

    fn append_to(self, lease: &Lease, appended: &mut Appended) -> Result<()> {
        let mut skipped = Columns::default();
        for ((service, refused, reason), (batch, count)) in self.skipped {
            let what = [Cell::Text(service), Cell::Flag(Some(refused)), Cell::Text(Some(reason))];
            skipped.push(&[&[Cell::Int(Some(batch))], &what, &[Cell::Unsigned(Some(count))]]);
        }
        let room = appended.room_in_skipped.checked_sub(skipped.len());
        appended.room_in_skipped = room.unwrap_or(SKIPPED_ROWS_BETWEEN_MERGES);
        lease.append(MAIN, "origins", self.origins)?;
        lease.append(MAIN, "observations", self.observations)?;
        lease.append(MAIN, "skipped", skipped)?;
        lease.append(MAIN, "clock_offsets", self.clock_offsets)?;
        lease.append(MAIN, "import_batches", self.import_batches)?;
        if room.is_some() {
            return Ok(());
        }
        // Leaves one row for each hour, service and reason.
        lease.run(
            "CREATE TEMP TABLE merged AS
                 SELECT max(received_at), service, refused, reason, sum(count) FROM skipped
                 GROUP BY received_at // 3600000000, service, refused, reason;
             DELETE FROM skipped;
             INSERT INTO skipped FROM merged;
             DROP TABLE merged",
        )
    }
}
