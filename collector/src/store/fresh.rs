//! What was filed last, kept as observations so that a judge that keeps up need not read it back.

use std::collections::VecDeque;

use super::observations::Strands;

/// In records. The database has them all, so the oldest can be dropped.
const MOST_HELD: u64 = 130_000;

#[derive(Default)]
pub struct Fresh(VecDeque<Filing>);

/// Every observation of the batches after `after`, up to `through`.
pub struct Filing {
    pub after: i64,
    pub through: i64,
    pub records: u64,
    pub strands: Strands,
}

impl Fresh {
    pub fn push(&mut self, filing: Filing) {
        self.0.push_back(filing);
        while self.0.iter().map(|filing| filing.records).sum::<u64>() > MOST_HELD {
            self.0.pop_front();
        }
    }

    /// What follows the batch `judged` without a gap, and the batch that it goes up to.
    pub fn take(&mut self, judged: i64) -> Option<(i64, Strands)> {
        self.0.retain(|filing| filing.through > judged);
        let Filing { mut through, mut strands, .. } = self.0.pop_front_if(|first| first.after <= judged)?;
        strands.retain(|_, observations| {
            observations.retain(|observation| observation.batch > judged);
            !observations.is_empty()
        });
        while let Some(next) = self.0.pop_front_if(|next| next.after == through) {
            through = next.through;
            for (strand, observations) in next.strands {
                strands.entry(strand).or_default().extend(observations);
            }
        }
        Some((through, strands))
    }
}
