//! A bounded sketch of a process's memory over its life.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Time};

const MOST_SAMPLES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// Evenly spaced: every second one is dropped whenever there are too many.
    pub samples: Vec<(Time, Bytes)>,
    pub latest: Option<Bytes>,
    seen: u64,
    halvings: u32,
}

impl Memory {
    pub fn add(&mut self, at: Time, size: Bytes) {
        if self.seen.is_multiple_of(1 << self.halvings) {
            self.samples.push((at, size));
        }
        self.seen += 1;
        self.latest = Some(size);
        if self.samples.len() > MOST_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }
}
