//! The one thread that takes exports in.
//!
//! It syncs whatever has queued up to the write-ahead log and only then answers the senders, so an acknowledged record
//! survives `kill -9`. When the flusher falls behind, this thread waits for it, and so the senders slow down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use coroner_model::Result;
use coroner_model::supervisor::{self, Worker};

use super::{EncodedBatch, Pipeline, Room, StorageFault, flusher};

const MOST_QUEUED_EXPORTS: usize = 4096;
const MOST_QUEUED_BYTES: usize = 32 << 20;

/// A sync costs the same for one export as for many.
const BETWEEN_SYNCS: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub enum NotStored {
    QueueFull,
    WriteFailed,
}

struct Job {
    encoded: EncodedBatch,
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
    /// Starts the writer and the flusher.
    pub fn start(pipeline: &Arc<Pipeline>, workers: &mut Vec<Worker>) -> Self {
        let (jobs, mut queued) = mpsc::channel(MOST_QUEUED_EXPORTS);
        let own = Arc::clone(pipeline);
        workers.push(supervisor::spawn("writer", move || run(&own, &mut queued)));
        let own = Arc::clone(pipeline);
        workers.push(supervisor::spawn("flusher", move || flusher::run(&own)));
        Self {
            jobs,
            room: Arc::new(Semaphore::new(MOST_QUEUED_BYTES)),
        }
    }

    pub fn stop(&self) {
        _ = self.jobs.blocking_send(None);
    }

    pub async fn store(&self, encoded: EncodedBatch) -> std::result::Result<(), NotStored> {
        if encoded.frames.is_empty() {
            return Ok(());
        }
        let bytes = encoded.bytes().min(MOST_QUEUED_BYTES) as u32;
        let room = Arc::clone(&self.room)
            .try_acquire_many_owned(bytes)
            .map_err(|_| NotStored::QueueFull)?;
        let (stored, confirmation) = oneshot::channel();
        self.jobs
            .try_send(Some(Job {
                encoded,
                stored,
                _room: Some(room),
            }))
            .map_err(|_| NotStored::QueueFull)?;
        confirmation.await.map_err(|_| NotStored::WriteFailed)
    }

    /// For a sender that has one export under way at a time, and so needs no share of the room.
    pub fn store_blocking(&self, encoded: EncodedBatch) -> std::result::Result<(), NotStored> {
        let (stored, confirmation) = oneshot::channel();
        self.jobs
            .blocking_send(Some(Job {
                encoded,
                stored,
                _room: None,
            }))
            .map_err(|_| NotStored::WriteFailed)?;
        confirmation.blocking_recv().map_err(|_| NotStored::WriteFailed)
    }
}

fn run(pipeline: &Pipeline, queued: &mut mpsc::Receiver<Option<Job>>) {
    let mut group = Vec::new();
    while queued.blocking_recv_many(&mut group, MOST_QUEUED_EXPORTS) > 0 {
        let began = Instant::now();
        let stopping = group.iter().any(Option::is_none);
        let mut jobs: Vec<Job> = group.drain(..).flatten().collect();
        let room = pipeline.room();
        pipeline.health.set_tight(room != Room::Enough);
        if let Room::None(fault) = room {
            pipeline
                .health
                .failed(fault, "too little room is left, by [retention] max_size or min_free");
        } else if let Err(error) = write(pipeline, &mut jobs) {
            pipeline.health.failed(StorageFault::of(&error), error);
        }
        // Those that are left have failed, and the fault is on record before their senders hear of it.
        drop(jobs);
        if stopping {
            return;
        }
        std::thread::sleep(BETWEEN_SYNCS.saturating_sub(began.elapsed()));
    }
}

/// Removes the jobs that it has answered.
fn write(pipeline: &Pipeline, jobs: &mut Vec<Job>) -> Result<()> {
    // While the database cannot be written to, the write-ahead log must not take its place.
    let was_faulty = pipeline.health.fault().is_some();
    if was_faulty {
        pipeline.flush()?;
    }
    let waiting = pipeline
        .wal
        .add(jobs.iter().map(|job| &job.encoded), &pipeline.backlog)?;
    let answer = |job: Job| _ = job.stored.send(());
    // Whoever is told of a refusal finds it counted.
    jobs.extract_if(.., |job| !was_faulty && !job.encoded.has_refusals)
        .for_each(answer);
    if waiting > pipeline.largest_wal_file() || !jobs.is_empty() {
        match pipeline.flush() {
            Ok(()) => pipeline.health.recovered(),
            // These are on disk all the same, and the next are turned away.
            Err(error) => pipeline.health.failed(StorageFault::of(&error), error),
        }
    }
    jobs.drain(..).for_each(answer);
    Ok(())
}
