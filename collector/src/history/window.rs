//! Takes out of the folder what has been published and has gone quiet.

use std::time::{Duration, Instant};

use coroner_lifecycle::Time;
use coroner_model::{Result, lock};

use super::Publisher;

const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
/// A rebuild fetches all of the history back, and must not leave it in the folder.
const MOST_RECALLED: usize = 2_000_000;
const FEWEST_WORTH_A_REWRITE: u64 = 100_000;

impl Publisher {
    pub(super) fn sweep_if_due(&self) -> Result<()> {
        let interval = Duration::from_secs_f64(self.keeps.as_secs_f64() / 10.0).min(LONGEST_BETWEEN_SWEEPS);
        let turn = lock(&self.turn);
        if turn.swept.elapsed() < interval && turn.recalled < MOST_RECALLED {
            return Ok(());
        }
        drop(turn);
        let evicted = self.evict(self.pipeline.clock.now() - self.keeps)?;
        // The file gives space back only when it is rewritten, which pays after a folder has moved in.
        if evicted > FEWEST_WORTH_A_REWRITE
            && evicted > self.pipeline.store.begin()?.count_observations(0..=i64::MAX)?
        {
            self.pipeline.compact()?;
        }
        Ok(())
    }

    /// Returns how many observations it took out.
    pub fn evict(&self, before: Time) -> Result<u64> {
        let mut turn = lock(&self.turn);
        turn.swept = Instant::now();
        turn.recalled = 0;
        let mut evicted = 0;
        while !self.pipeline.backlog.state().stopping
            && self.pipeline.backlog.state().rebuild.is_none()
            && let Some(records) = self.judge.evict(before, &mut turn.publication)?
        {
            evicted += records;
        }
        if evicted > 0 {
            self.pipeline.store.forget_senders()?;
        }
        Ok(evicted)
    }
}
