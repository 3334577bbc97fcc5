//! Deletes observations, and leaves the verdicts as a rebuild from the rest would.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use coroner_lifecycle::{Id, Lapse, Time};
use duckdb::{Connection, params};

use super::pass::{Bench, CHUNK, position};
use super::{MOST_AT_ONCE, attempt, tallies};
use crate::now;
use crate::store::{IDS, Result, Store, StoreError, Written, id_list, lock, rows};

pub enum Doomed {
    /// A session that was still heard from at that time is kept whole, back to `grace` before it.
    ReceivedBefore {
        at: Time,
        grace: Lapse,
    },
    Service(String),
    /// A machine is asked for by its name or by its hash, so there may be two.
    Machine(Vec<Id>),
}

#[derive(Clone)]
pub struct Eraser {
    pub(super) store: Arc<Store>,
    pub(super) bench: Arc<Mutex<Bench>>,
}

impl Doomed {
    /// A deletion on request may be the second try of one that was cut short.
    fn may_have_left_traces(&self, deleted: u64) -> bool {
        deleted > 0 || !matches!(self, Self::ReceivedBefore { .. })
    }

    /// A condition on observations, with one parameter.
    fn condition(&self) -> (String, String) {
        match self {
            Self::ReceivedBefore { at, grace } => (
                format!(
                    "batch < {0} AND (batch < ?::BIGINT OR strand NOT IN (SELECT strand FROM verdicts WHERE first_batch < {0} AND last_seen_at >= {0}))",
                    at.0
                ),
                (*at - *grace).0.to_string(),
            ),
            Self::Service(name) => ("origin IN (SELECT id FROM origins WHERE service = ?)".into(), name.clone()),
            Self::Machine(ids) => {
                (format!("origin IN (SELECT id FROM origins WHERE machine IN {IDS})"), id_list(ids.iter().copied()))
            }
        }
    }
}

impl Eraser {
    /// In steps, between which the judge has its turn. Returns how many observations it deleted.
    pub fn erase(&self, doomed: &Doomed) -> Result<u64> {
        let (newest, mut deleted) = (self.store.backlog.state().committed, 0);
        while !self.store.backlog.state().stopping {
            let (records, judged) = attempt(&self.bench, |bench| self.step(bench, doomed))?;
            deleted += records;
            if records == 0 && (judged >= newest || matches!(doomed, Doomed::ReceivedBefore { .. })) {
                if doomed.may_have_left_traces(deleted) {
                    attempt(&self.bench, |_| tallies::merge(&*self.store.connection()?))?;
                }
                self.sweep(doomed, deleted)?;
                return Ok(deleted);
            } else if records == 0 && self.store.health.fault().is_some() {
                break;
            }
            self.store.backlog.pause(Duration::from_millis(5));
        }
        Err(StoreError::Unavailable)
    }

    /// Only what has been judged is deleted, so that the count of pending records stays true.
    fn step(&self, bench: &mut Bench, doomed: &Doomed) -> Result<(u64, i64)> {
        let mut connection = self.store.connection()?;
        let transaction = connection.transaction()?;
        let (judged, (condition, value)) = (position(&transaction)?, doomed.condition());
        let source = format!("FROM observations WHERE batch <= {judged} AND {condition}");
        let sql = format!("SELECT DISTINCT strand FROM (SELECT strand {source} LIMIT {CHUNK}) LIMIT {MOST_AT_ONCE}");
        let strands = rows(&transaction, &sql, [&value], |row| Ok(Id(row.get(0)?)))?;
        if strands.is_empty() {
            return Ok((0, judged));
        }
        let ids = id_list(strands.iter().copied());
        let delete = |connection: &Connection| {
            Ok(connection.execute(&format!("DELETE {source} AND strand IN {IDS}"), [value, ids])?)
        };
        Ok((bench.refold(transaction, strands, delete, now())? as u64, judged))
    }

    /// The filer is held back meanwhile, or it could refer to an origin that is just being deleted.
    fn sweep(&self, doomed: &Doomed, deleted: u64) -> Result<()> {
        let mut written = lock(&self.store.written);
        let connection = self.store.connection()?;
        if doomed.may_have_left_traces(deleted) {
            *written = Written::default();
            connection
                .execute_batch("DELETE FROM origins WHERE id NOT IN (SELECT DISTINCT origin FROM observations)")?;
        }
        match doomed {
            Doomed::ReceivedBefore { at, .. } => connection.execute_batch(&format!(
                "DELETE FROM skipped WHERE received_at < {0}; DELETE FROM deliveries WHERE message < {0} AND due_at IS NULL;
                 DELETE FROM messages WHERE id < {0} AND id NOT IN (SELECT message FROM deliveries)",
                at.0
            ))?,
            Doomed::Service(name) => _ = connection.execute("DELETE FROM skipped WHERE service = ?", params![name])?,
            Doomed::Machine(_) => {}
        }
        Ok(())
    }
}
