//! Keeps the store usable: within its retention and its cap, and open after a failed write.

mod on_request;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use coroner_lifecycle::{Lapse, Time};
use serde::Deserialize;

use crate::judge::{Doomed, Eraser};
use crate::now;
use crate::read::Rules;
use crate::store::{Fault, Result, Store};

const ROUND: Duration = Duration::from_secs(1);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
/// A small write can succeed where senders' would not, so alone it ends a fault only after this long.
const FAULT_LINGERS: Duration = Duration::from_secs(10);
/// As shares of the cap: where deleting begins, what it leaves, and where the file is rewritten.
const FULL: f64 = 0.7;
const AFTER_DELETING: f64 = 0.45;
const OVERGROWN: f64 = 0.82;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub keep: Duration,
    pub max_size: Option<ByteSize>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { keep: Duration::from_secs(90 * 86_400), max_size: None }
    }
}

#[derive(Clone)]
pub struct Upkeep {
    pub(crate) store: Arc<Store>,
    pub(crate) eraser: Eraser,
    pub(crate) rules: Arc<Rules>,
}

impl Upkeep {
    pub(crate) fn run(&self, keep: Duration) {
        let backlog = &self.store.backlog;
        let (mut sweep_at, mut awaits_space) = (Instant::now(), false);
        while !backlog.state().stopping {
            let mut round = || {
                self.heal()?;
                if Instant::now() >= sweep_at {
                    let keep_for = Lapse::from(keep);
                    self.eraser
                        .erase(&Doomed::ReceivedBefore { at: now() - keep_for, grace: Lapse(keep_for.0 / 10) })?;
                    sweep_at = Instant::now() + (keep / 10).min(LONGEST_BETWEEN_SWEEPS);
                }
                self.store.cap.map_or(Ok(()), |cap| self.stay_under(cap as f64, &mut awaits_space))
            };
            // A fault has been logged already, and would fail each round.
            if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(&mut round))
                && self.store.health.fault().is_none()
                && !backlog.state().stopping
            {
                tracing::warn!(%error, "upkeep will try again");
            }
            backlog.pause(ROUND);
        }
    }

    fn heal(&self) -> Result<()> {
        let Some((fault, since)) = self.store.health.fault() else { return Ok(()) };
        let write = || -> Result<()> { Ok(self.store.connection()?.execute_batch("UPDATE secrets SET name = name")?) };
        if let Err(error) = write() {
            self.store.health.failed(Fault::of(&error), &error);
            // A plain failure to write leaves the database usable, and reopening it would only make it read-only.
            if Fault::of(&error) != Fault::DiskFull || error.to_string().contains("FATAL") {
                self.store.reopen()?;
            }
        } else if since > FAULT_LINGERS || (fault == Fault::AtTheCap && since > 2 * ROUND) {
            self.store.health.recovered();
        }
        Ok(())
    }

    /// A long query keeps deleted rows alive. While it `awaits_space` from the last deletion, deleting more gains nothing.
    fn stay_under(&self, cap: f64, awaits_space: &mut bool) -> Result<()> {
        let on_disk = || self.store.size() as f64;
        if on_disk() <= FULL * cap && !*awaits_space {
            return Ok(());
        }
        if !*awaits_space && (self.in_use()? > FULL * cap || on_disk() > OVERGROWN * cap) {
            self.store.vacuum()?;
            self.delete_oldest(1.0 - AFTER_DELETING * cap / self.in_use()?)?;
            *awaits_space = true;
            self.store.vacuum()?;
        }
        if on_disk() > OVERGROWN * cap || self.in_use()? > FULL * cap {
            self.store.compact()?;
        }
        *awaits_space = false;
        Ok(())
    }

    fn in_use(&self) -> Result<f64> {
        let sql = "SELECT (used_blocks * block_size)::DOUBLE FROM pragma_database_size() WHERE database_name = current_database()";
        Ok(self.store.connection()?.query_row(sql, [], |row| row.get(0))?)
    }

    fn delete_oldest(&self, share: f64) -> Result<()> {
        let sql = "SELECT min(batch), min(batch) FILTER (so_far >= ? * total) + 1
                   FROM (SELECT batch, sum(count(*)) OVER (ORDER BY batch) AS so_far, sum(count(*)) OVER () AS total FROM observations GROUP BY batch)";
        let span: (Option<i64>, Option<i64>) =
            self.store.connection()?.query_row(sql, [share], |row| row.try_into())?;
        if let (Some(oldest), Some(cut), true) = (span.0, span.1, share > 0.0) {
            let deleted =
                self.eraser.erase(&Doomed::ReceivedBefore { at: Time(cut), grace: Lapse((cut - oldest) / 10) })?;
            tracing::info!(deleted, "the oldest records were deleted to stay under the cap");
        }
        Ok(())
    }
}
