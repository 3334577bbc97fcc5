//! Retention, and what goes with deleted records.

use coroner_lifecycle::{Id, SignedDuration, Text, Time};
use coroner_model::store::{Cut, DeleteScope, Deletion, Erased};
use coroner_model::{Result, lock};

use crate::condition::Condition;
use crate::database::{Appended, DuckDb};
use crate::lease::{IDS, id_list, text};
use crate::{outbox, rollups};

impl Deletion for DuckDb {
    fn streams_of(&self, customer: Id) -> Result<Vec<Id>> {
        let sql = "SELECT DISTINCT stream FROM verdicts
                   WHERE session IN (SELECT session FROM verdicts WHERE customer = ?) AND (NOT shared OR id = stream)";
        self.lease()?.rows(sql, [customer.0], |row| Ok(Id(row.get(0)?)))
    }

    fn retention(&self) -> Result<(Option<SignedDuration>, Option<Time>)> {
        self.lease()?
            .row("SELECT keep, deleted_before FROM retention", [], |row| {
                Ok((
                    row.get::<_, Option<i64>>(0)?.map(SignedDuration),
                    row.get::<_, Option<i64>>(1)?.map(Time),
                ))
            })
    }

    fn set_retention(&self, keep: Option<SignedDuration>, deleted_before: Time) -> Result<()> {
        let sql = "UPDATE retention SET keep = ?, deleted_before = ?";
        self.lease()?
            .execute(sql, [keep.map(|keep| keep.0), Some(deleted_before.0)])
            .map(drop)
    }

    fn arrivals(&self) -> Result<Vec<(Text, Time, u64)>> {
        // A session takes the room of about ten records.
        let sql = "SELECT service, max(batch) AS last, (count(*) + 10 * count(DISTINCT stream) FILTER (batch = first_batch))::UBIGINT
                   FROM observations JOIN (SELECT DISTINCT stream, service, first_batch FROM verdicts) USING (stream)
                   GROUP BY service, observations.rowid // (SELECT 1 + count(*) // 2000 FROM observations) ORDER BY last";
        self.lease()?.rows(sql, [], |row| {
            Ok((text(row, 0)?.unwrap_or_default(), Time(row.get(1)?), row.get(2)?))
        })
    }

    fn preview(&self, scope: &DeleteScope) -> Result<Erased> {
        let lease = self.snapshot()?;
        let condition = Condition::on_scope(scope);
        let sql = format!(
            "SELECT (SELECT count(*) FROM observations WHERE {condition}), count(DISTINCT session)
             FROM verdicts WHERE stream IN (SELECT stream FROM observations WHERE {condition})"
        );
        let (records, sessions) = lease.row(&sql, condition.params(), |row| row.try_into())?;
        let mut erased = Erased {
            records,
            sessions,
            ..Erased::default()
        };
        if let DeleteScope::Service(name) = scope {
            erased.messages = outbox::naming(&lease, name)?.len() as u64;
            erased.skipped = lease.value("SELECT count(*) FROM skipped WHERE service = ?", [name])?;
        }
        Ok(erased)
    }

    fn merge_rollups(&self) -> Result<()> {
        rollups::merge(&self.lease()?)
    }

    fn forget_senders(&self) -> Result<()> {
        // Appends wait meanwhile, or one could refer to an origin that is just being deleted.
        let mut appended = lock(&self.appended);
        *appended = Appended::default();
        self.lease()?.run(
            "DELETE FROM origins WHERE id NOT IN (SELECT DISTINCT origin FROM observations);
             DELETE FROM machine_aliases WHERE machine NOT IN (SELECT machine FROM origins WHERE machine IS NOT NULL)
                 AND NOT EXISTS (FROM publication);
             DELETE FROM clock_offsets WHERE batch <= (SELECT batch FROM progress)
                 AND sender NOT IN (SELECT stream FROM verdicts UNION ALL SELECT machine FROM origins WHERE machine IS NOT NULL)",
        )
    }

    fn forget(&self, scope: &DeleteScope) -> Result<u64> {
        let _appends_wait = lock(&self.appended);
        let lease = self.lease()?;
        match scope {
            DeleteScope::ReceivedBefore(Cut { at, grace }) => {
                lease.run(&format!(
                    "DELETE FROM skipped WHERE received_at < {0}; DELETE FROM deliveries WHERE message < {0} AND due_at IS NULL;
                     DELETE FROM imports WHERE imported_at < {1} AND is_whole; DELETE FROM import_batches WHERE batch < {1}",
                    at.0,
                    (*at - *grace).0
                ))?;
                return lease.execute(
                    "DELETE FROM messages WHERE id < ? AND id NOT IN (SELECT message FROM deliveries)",
                    [at.0],
                );
            }
            DeleteScope::Service(name) => {
                lease.execute("DELETE FROM skipped WHERE service = ?", [name])?;
                lease.execute("DELETE FROM decisions WHERE service = ?", [name])?;
                outbox::forget(&lease, name)?;
            }
            DeleteScope::Imports(imports) => {
                let ids = id_list(imports.iter().copied());
                lease.execute(&format!("DELETE FROM import_batches WHERE import IN {IDS}"), [&ids])?;
                lease.execute(&format!("DELETE FROM imports WHERE id IN {IDS}"), [&ids])?;
            }
            DeleteScope::Machine(machines) => {
                let sql = format!("DELETE FROM machine_aliases WHERE machine IN {IDS}");
                lease.execute(&sql, [id_list(machines.iter().copied())])?;
            }
            DeleteScope::Oldest(_) | DeleteScope::Customer(..) => {}
        }
        Ok(0)
    }
}
