//! Deletes what is older than the folder's retention.

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use coroner_lifecycle::{SignedDuration, Time};
use coroner_model::Result;
use coroner_model::store::{Cut, DeleteScope};
use serde::Deserialize;

use super::Maintenance;
use crate::pipeline::Pipeline;

const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
/// What expired while the folder was not being served goes at this many times the pace of the clock. So opening an
/// old backup, or setting the clock forward, empties nothing.
const CATCH_UP: i64 = 10;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// None keeps the folder's own.
    #[serde(with = "humantime_serde")]
    pub keep: Option<Duration>,
    pub max_size: Option<ByteSize>,
    pub min_free: Option<ByteSize>,
}

pub struct Expiry {
    keep: Option<SignedDuration>,
    deleted_before: Time,
    swept: Instant,
    due: Instant,
}

impl Expiry {
    /// A setting takes the place of the folder's own, and one that is shorter applies at once.
    pub fn open(Pipeline { store, clock, .. }: &Pipeline, setting: Option<Duration>) -> Result<Self> {
        let (own, deleted_before) = store.retention()?;
        let keep = setting.map(SignedDuration::from).or(own);
        let is_shortened = setting.is_some() && own.is_none_or(|own| keep < Some(own));
        let expired_before = keep.map_or(Time(0), |keep| clock.now() - keep);
        let deleted_before = deleted_before
            .filter(|_| !is_shortened)
            .map_or(expired_before, |at| expired_before.min(at));
        store.set_retention(keep, deleted_before)?;
        if keep.is_none() {
            tracing::warn!(
                "This folder has not recorded its retention, so it keeps everything until [retention] keep is set."
            );
        }
        let mut expiry = Self {
            keep,
            deleted_before,
            swept: Instant::now(),
            due: Instant::now(),
        };
        if !is_shortened {
            // Sooner than later ones, for a server that never runs for long.
            expiry.due += expiry.interval().min(LONGEST_BETWEEN_SWEEPS / 6);
        }
        Ok(expiry)
    }

    fn interval(&self) -> Duration {
        Duration::from_micros(self.keep.map_or(u64::MAX, |keep| keep.0.unsigned_abs() / 10)).min(LONGEST_BETWEEN_SWEEPS)
    }

    pub(super) fn sweep_if_due(&mut self, maintenance: &Maintenance) -> Result<()> {
        let Pipeline {
            store, backlog, clock, ..
        } = &*maintenance.pipeline;
        let now = clock.now();
        // The verdicts that a rebuild keeps on show would lose their records.
        let Some(keep) = self
            .keep
            .filter(|_| Instant::now() >= self.due && backlog.state().rebuild.is_none())
        else {
            return Ok(());
        };
        // The cause has been logged, and a history that fails is not asked again at once.
        if let Some(publisher) = &maintenance.publisher {
            if publisher.membership.check().is_err() {
                return Ok(());
            }
            self.due = Instant::now() + self.interval() / 10;
        }
        let began = Instant::now();
        let at = (now - keep).min(self.deleted_before + SignedDuration::from(began - self.swept) * CATCH_UP);
        maintenance.erase(&DeleteScope::ReceivedBefore(Cut {
            at,
            grace: SignedDuration(keep.0 / 10),
        }))?;
        let is_expired =
            |modified: std::time::SystemTime| modified.elapsed().is_ok_and(|age| now - SignedDuration::from(age) < at);
        maintenance
            .pipeline
            .remove_damaged_files(|path| path.metadata().and_then(|file| file.modified()).is_ok_and(is_expired))?;
        store.set_retention(self.keep, at)?;
        self.deleted_before = at;
        self.swept = began;
        self.due = Instant::now() + self.interval();
        Ok(())
    }
}
