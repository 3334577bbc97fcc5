//! What the replies tell witnesses: how often to beat, and which machines are to report.

use std::collections::BTreeMap;
use std::time::Duration;

use coroner_lifecycle::SignedDuration;
use coroner_lifecycle::pacing::Pace;
use serde::Deserialize;

/// With three missed ones, a machine that vanishes is noticed within 20 minutes.
const HEARTBEAT: Duration = Duration::from_secs(6 * 60);
/// So that a late heartbeat or two is no silence.
const HEARTBEATS_IN_A_SILENCE: u32 = 4;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Witnesses {
    #[serde(with = "humantime_serde")]
    heartbeat: Duration,
    /// By service. The others report in full.
    pub shares: BTreeMap<String, f64>,
}

impl Default for Witnesses {
    fn default() -> Self {
        Self {
            heartbeat: HEARTBEAT,
            shares: BTreeMap::new(),
        }
    }
}

impl Witnesses {
    pub(crate) fn within(mut self, silence: SignedDuration) -> Self {
        self.heartbeat = self
            .heartbeat
            .min(Duration::from_micros(silence.0.unsigned_abs()) / HEARTBEATS_IN_A_SILENCE);
        self
    }

    pub(super) fn pace(&self, service: &str) -> Pace {
        Pace {
            heartbeat: self.heartbeat,
            share: self.shares.get(service).copied().unwrap_or(1.0),
        }
    }
}
