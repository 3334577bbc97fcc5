//! The thread that keeps verdicts up to date.
//!
//! It reads new observations back from the store, so live data, recovery after a kill and a rebuild
//! under new rules all take one path. Each pass is one transaction, which also records how far it got.

pub mod fleet;
mod ledgers;
pub mod neighbourhood;
mod pass;
pub mod row;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use coroner_lifecycle::{Id, Lapse, Time};
use duckdb::{Connection, params};
use pass::Bench;

use crate::now;
use crate::store::{Backlog, Result, Store, runs};

const DERIVED_SCHEMA: &str = include_str!("derived.sql");
/// A hash of the code that verdicts derive from, made by the build script.
const RULES: &str = env!("CORONER_RULES_DIGEST");
/// Resting as long as a pass took gathers more records into the next, up to this.
const LONGEST_REST: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);
/// A wait that overruns by this much means that this machine slept.
const SLEPT: Lapse = Lapse::secs(30);

pub struct Judge {
    backlog: Arc<Backlog>,
    thread: JoinHandle<()>,
}

impl Judge {
    pub fn start(store: &Store, backlog: &Arc<Backlog>, silence: Lapse) -> Result<Self> {
        let connection = store.connection()?;
        let judged = prepare(&connection, silence)?;
        let (newest, unjudged): (Option<i64>, u64) =
            connection.query_row("SELECT max(batch), count(*) FROM observations WHERE batch > ?", [judged], |row| {
                Ok((row.get(0)?, row.get(1)?))
            })?;
        runs::extend(&connection, Time(newest.unwrap_or_default()))?;
        runs::begin(&connection, now())?;
        // One more, so that nothing looks settled before the time that has passed is reviewed.
        backlog.committed(newest.unwrap_or(judged), unjudged + 1);
        let mut bench = Bench::new(judged, silence, runs::gaps(&connection)?);
        let shared = Arc::clone(backlog);
        let thread = std::thread::spawn(move || run(connection, &mut bench, &shared));
        Ok(Self { backlog: Arc::clone(backlog), thread })
    }

    pub fn stored_silence(store: &Store) -> Result<Option<Lapse>> {
        Ok(store.connection()?.query_row("SELECT silence FROM progress", [], |row| row.get(0)).ok().map(Lapse))
    }

    pub fn stop(self) {
        self.backlog.stop();
        if self.thread.join().is_err() {
            tracing::error!("the judge had stopped early");
        }
    }
}

/// Starts the derived tables afresh if they were made by other rules. Returns the last judged batch.
fn prepare(connection: &Connection, silence: Lapse) -> Result<i64> {
    let rules = Id::of(&[RULES.as_bytes(), &silence.0.to_le_bytes()]).to_string();
    if let Ok(batch) = connection.query_row("SELECT batch FROM progress WHERE rules = ?", [&rules], |row| row.get(0)) {
        return Ok(batch);
    }
    let transaction = connection.unchecked_transaction()?;
    transaction.execute_batch(DERIVED_SCHEMA)?;
    transaction.execute("UPDATE progress SET rules = ?, silence = ?", params![rules, silence.0])?;
    transaction.commit()?;
    Ok(0)
}

fn run(mut connection: Connection, bench: &mut Bench, backlog: &Backlog) {
    let mut owed_at_start = 1;
    while !backlog.state().stopping {
        let began = Instant::now();
        match catch_unwind(AssertUnwindSafe(|| bench.pass(&mut connection, backlog.state(), now()))) {
            Ok(Ok(records)) => {
                backlog.judged(records + std::mem::take(&mut owed_at_start));
                if records < pass::CHUNK {
                    backlog.pause(began.elapsed().min(LONGEST_REST));
                }
            }
            failure => {
                tracing::error!(error = ?failure.ok(), "judging failed and will be tried again");
                bench.forget();
                backlog.pause(RETRY);
            }
        }
        if let Err(error) = wait(&connection, bench, backlog) {
            tracing::error!(%error, "the collector could not record that it is running");
            backlog.pause(RETRY);
        }
    }
}

/// Until there are new records or a verdict is due for review.
fn wait(connection: &Connection, bench: &mut Bench, backlog: &Backlog) -> Result<()> {
    loop {
        let before = now();
        let patience =
            bench.next_review.map_or(runs::PULSE, |review| (review - before).clamp(Lapse::ZERO, runs::PULSE));
        backlog.wait_for_work(Duration::from_micros(patience.0.unsigned_abs()));
        if now() - before > patience + SLEPT {
            runs::begin(connection, now())?;
            bench.gaps = runs::gaps(connection)?;
        }
        let state = backlog.state();
        if !state.stopping && (state.pending > 0 || bench.next_review.is_some_and(|review| review <= now())) {
            return Ok(());
        }
        runs::extend(connection, now())?;
        bench.rest();
        if state.stopping {
            return Ok(());
        }
    }
}
