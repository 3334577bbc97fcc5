//! Moves what waits in the write-ahead log into the store, where a commit costs far more than a sync.

use std::time::Duration;

use coroner_model::records::{Loader, StoredRow};
use coroner_model::{Result, lock, supervisor};

use super::backlog::State;
use super::fresh::Batches;
use super::wal::Frames;
use super::{Pipeline, StorageFault};

/// A commit costs much the same for one export as for thousands, so while more keep coming they are gathered for this long.
const GATHERING: Duration = Duration::from_millis(400);
const LOST: &str = "a damaged part of the write-ahead log, whose records are lost; the log names the file";
const RETRY: Duration = Duration::from_secs(1);

pub fn run(pipeline: &Pipeline) {
    while pipeline.backlog.wait_for_unflushed() {
        match pipeline.flush() {
            Ok(()) => pipeline.backlog.gather(GATHERING, State::has_a_full_flush),
            Err(error) => {
                pipeline.health.failed(StorageFault::of(&error), error);
                pipeline.backlog.pause(RETRY);
            }
        }
    }
}

impl Pipeline {
    /// After this, everything that was acknowledged before it is in the store.
    pub fn flush(&self) -> Result<()> {
        self.wal.drain(&self.backlog, |frames| {
            supervisor::guard("flusher", || self.commit(frames))?
        })
    }

    fn commit(&self, frames: &Frames) -> Result<()> {
        let after = self.store.flushed_through()?;

        // After a crash, or a commit that reported a failure and landed, some are in the store already.
        let new = frames.whole.iter().filter(|(batch, _)| *batch > after);
        let through = new.clone().map(|(batch, _)| *batch).fold(after, i64::max);
        let lost = StoredRow::Skipped {
            service: None,
            refused: true,
            reason: LOST,
            count: frames.damaged,
        };
        let mut loader = Loader::default();
        self.store.append(through, &mut |add| {
            for &(batch, mut bytes) in new.clone() {
                while !bytes.is_empty() {
                    let (mut row, rest) = postcard::take_from_bytes::<StoredRow>(bytes)?;
                    bytes = rest;
                    row.make_current();
                    match &row {
                        StoredRow::Origin(cells) => loader.add_origin(cells),
                        StoredRow::Observation(cells) => loader.add_record(batch, cells),
                        _ => {}
                    }
                    add(batch, &row);
                }
            }
            if frames.damaged > 0 {
                add(self.clock.now().0, &lost);
            }
            Ok(())
        })?;
        let batches = Batches {
            after,
            through,
            streams: loader.streams,
        };
        let records = batches.records();
        lock(&self.fresh).push(batches);
        self.backlog.committed(through, records);
        Ok(())
    }
}
