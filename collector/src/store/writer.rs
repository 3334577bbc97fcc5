//! The one thread that adds observations.
//!
//! It commits whatever has queued up as one transaction and only then answers the senders, so an
//! acknowledged record survives `kill -9`. It never reads: repeats are the judge's to remove.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use coroner_lifecycle::Text;
use duckdb::{Connection, params};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::{Backlog, Fault, Result, Store, lock, observations};
use crate::read::{Export, Skip};

const MOST_QUEUED_EXPORTS: usize = 4096;
const MOST_QUEUED_RECORDS: usize = 250_000;
/// Forgetting an origin only means that its row is written again.
const MOST_REMEMBERED_ORIGINS: usize = 200_000;
const LONGEST_GATHERING: Duration = Duration::from_millis(3);
const SKIPPED_ROWS_BETWEEN_MERGES: usize = 10_000;

#[derive(Debug)]
pub enum NotStored {
    QueueFull,
    WriteFailed,
}

struct Job {
    export: Export,
    stored: oneshot::Sender<()>,
    _room: Option<OwnedSemaphorePermit>,
}

#[derive(Clone)]
pub struct Queue {
    /// None stops the writer.
    jobs: mpsc::Sender<Option<Job>>,
    room: Arc<Semaphore>,
}

impl Queue {
    pub async fn store(&self, export: Export) -> std::result::Result<(), NotStored> {
        if export.records.is_empty() && export.skipped.is_empty() {
            return Ok(());
        }
        let records = export.records.len().min(MOST_QUEUED_RECORDS) as u32;
        let room = Arc::clone(&self.room).try_acquire_many_owned(records).map_err(|_| NotStored::QueueFull)?;
        let (stored, confirmation) = oneshot::channel();
        self.jobs.try_send(Some(Job { export, stored, _room: Some(room) })).map_err(|_| NotStored::QueueFull)?;
        confirmation.await.map_err(|_| NotStored::WriteFailed)
    }

    /// For a sender that has one export under way at a time, and so needs no share of the room.
    pub fn store_blocking(&self, export: Export) -> std::result::Result<(), NotStored> {
        let (stored, confirmation) = oneshot::channel();
        self.jobs.blocking_send(Some(Job { export, stored, _room: None })).map_err(|_| NotStored::WriteFailed)?;
        confirmation.blocking_recv().map_err(|_| NotStored::WriteFailed)
    }
}

pub struct Writer {
    queue: Queue,
    thread: JoinHandle<()>,
}

impl Writer {
    pub fn start(store: &Arc<Store>, backlog: &Arc<Backlog>) -> Self {
        let (jobs, inbox) = mpsc::channel(MOST_QUEUED_EXPORTS);
        let scribe = Scribe {
            store: Arc::clone(store),
            backlog: Arc::clone(backlog),
            skipped_rows: SKIPPED_ROWS_BETWEEN_MERGES,
        };
        let thread = std::thread::spawn(move || scribe.run(inbox));
        Self { queue: Queue { jobs, room: Arc::new(Semaphore::new(MOST_QUEUED_RECORDS)) }, thread }
    }

    pub fn queue(&self) -> Queue {
        self.queue.clone()
    }

    pub fn stop(self) {
        if self.queue.jobs.blocking_send(None).is_err() || self.thread.join().is_err() {
            tracing::error!("the writer had stopped early");
        }
    }
}

struct Scribe {
    store: Arc<Store>,
    backlog: Arc<Backlog>,
    skipped_rows: usize,
}

impl Scribe {
    fn run(mut self, mut inbox: mpsc::Receiver<Option<Job>>) {
        let (mut group, mut senders) = (Vec::new(), 0);
        while inbox.blocking_recv_many(&mut group, MOST_QUEUED_EXPORTS) > 0 {
            // A commit costs much the same for one export as for all, so it waits a moment for those just answered.
            let began = Instant::now();
            while group.len() < senders && began.elapsed() < LONGEST_GATHERING {
                std::thread::sleep(LONGEST_GATHERING / 16);
                group.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            }
            let stopping = group.iter().any(Option::is_none);
            let jobs: Vec<Job> = group.drain(..).flatten().collect();
            let is_stored = self.try_to_commit(&jobs);
            senders = jobs.len() + inbox.len();
            if is_stored {
                // A sender that has hung up needs no answer.
                jobs.into_iter().for_each(|job| _ = job.stored.send(()));
            }
            if stopping {
                return;
            }
        }
    }

    fn try_to_commit(&mut self, jobs: &[Job]) -> bool {
        let store = Arc::clone(&self.store);
        if store.cap.is_some_and(|cap| store.size() >= cap - cap / 10) {
            store.health.failed(Fault::AtTheCap, "data arrives faster than it is deleted");
            return false;
        }
        match catch_unwind(AssertUnwindSafe(|| self.commit(jobs))) {
            Ok(Ok(())) => {
                store.health.recovered();
                return true;
            }
            Ok(Err(error)) => store.health.failed(Fault::of(&error), error),
            Err(_) => store.health.failed(Fault::WriteFailed, "the writer panicked"),
        }
        lock(&store.written_origins).clear();
        false
    }

    fn commit(&mut self, jobs: &[Job]) -> Result<()> {
        let mut origins = lock(&self.store.written_origins);
        if origins.len() > MOST_REMEMBERED_ORIGINS {
            origins.clear();
        }
        let batch = crate::now().0.max(self.backlog.state().committed + 1);
        let exports = || jobs.iter().map(|job| &job.export);
        let mut connection = self.store.connection()?;
        let transaction = connection.transaction()?;
        let records = observations::append(&transaction, batch, exports(), &mut origins)?;
        self.skipped_rows += count_skipped(&transaction, batch, exports())?;
        if self.skipped_rows > SKIPPED_ROWS_BETWEEN_MERGES {
            merge_skipped(&transaction)?;
            self.skipped_rows = 0;
        }
        transaction.commit()?;
        if records > 0 {
            self.backlog.committed(batch, records);
        }
        Ok(())
    }
}

fn count_skipped<'a>(connection: &Connection, batch: i64, exports: impl Iterator<Item = &'a Export>) -> Result<usize> {
    let mut counts: BTreeMap<&(Option<Text>, Skip), u64> = BTreeMap::new();
    for (key, count) in exports.flat_map(|export| &export.skipped) {
        *counts.entry(key).or_default() += count;
    }
    if !counts.is_empty() {
        let mut appender = connection.appender("skipped")?;
        for ((service, skip), count) in &counts {
            appender.append_row(params![batch, service.as_deref(), skip.is_refusal(), skip.reason(), count])?;
        }
        appender.flush()?;
    }
    Ok(counts.len())
}

/// Leaves one row for each hour, service and reason.
fn merge_skipped(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "CREATE TEMP TABLE merged AS
             SELECT max(received_at), service, refused, reason, sum(count) FROM skipped
             GROUP BY received_at // 3600000000, service, refused, reason;
         DELETE FROM skipped;
         INSERT INTO skipped FROM merged;
         DROP TABLE merged",
    )?)
}
