//! Everything that pages, reports and the API show. They all get a given number from the same function.

mod answers;
mod copies;
mod coverage;
mod death_rates;
mod early_deaths;
mod host_limits;
mod machines;
mod problems;
mod processes;
mod releases;
mod session_detail;
mod sessions;
mod stalls;
mod status;
mod summary;
mod tools;
mod trend;
mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use copies::{CopyGroup, Lane};
use coroner_lifecycle::fleet::Fleet;
use coroner_lifecycle::{Habits, SignedDuration, Time};
pub use coverage::{Coverage, Gap};
pub use death_rates::Measure;
pub use early_deaths::{EarlyDeathReport, Split, Survival};
pub use host_limits::{HostLimit, NearTool};
pub use problems::{Affected, Certainty, FirstVersion, Kind, Problem, ProblemDetail, Subject};
pub use processes::Process;
pub use releases::{Comparisons, GroupHealth};
pub use session_detail::SessionDetail;
pub use sessions::SessionPage;
pub use stalls::HostStalls;
pub use status::{Choices, Status};
pub use summary::{DeathFree, HostReasons, Summary};
pub use tools::ToolStats;
pub use trend::{Bucket, EndingsOverTime, PeriodHealth, Trend};

use crate::store::{Reader, SessionGroup};
use crate::{Health, Result};

/// Gives the hashes under which a machine or a customer with this id would be stored.
pub type Hashes = Arc<dyn Fn(&str) -> Vec<coroner_lifecycle::Id> + Send + Sync>;

/// The stored data and the collector's state, at one moment.
pub struct Snapshot {
    pub reader: Box<dyn Reader>,
    pub answers: answers::Answers,
    pub now: Time,
    /// What the judge has learned, for each service that it has learned since the start.
    pub fleet: Arc<Fleet>,
    /// The reader has verdicts that this collector's judge does not.
    pub has_history: bool,
    pub habits: fn(&str) -> Habits,
    pub hashes: Hashes,
    /// By service, the share of machines whose witnesses are told to report.
    pub shares: BTreeMap<String, f64>,
    pub health: Health,
    /// These are as in [`Status`].
    pub rebuild_progress: Option<f64>,
    pub clickhouse_errors: Vec<String>,
}

impl Snapshot {
    /// Whether the verdicts reflect everything but the last few seconds.
    pub fn is_current(&self) -> Result<bool> {
        let lately = self.now - SignedDuration::secs(10);
        Ok(self.health.pending == 0 || (self.rebuild_progress.is_none() && self.reader.progress()?.batch >= lately.0))
    }

    /// Works out two parts of a page at once. One query at a time leaves a quarter of two cores idle.
    pub fn both<A: Send, B>(
        &self,
        first: impl FnOnce(&Self) -> Result<A> + Send,
        second: impl FnOnce() -> Result<B>,
    ) -> Result<(A, B)> {
        let Some(reader) = self.reader.fork() else {
            return Ok((first(self)?, second()?));
        };
        let other = Self {
            reader,
            answers: self.answers.clone(),
            fleet: Arc::clone(&self.fleet),
            hashes: Arc::clone(&self.hashes),
            shares: self.shares.clone(),
            health: self.health.clone(),
            clickhouse_errors: self.clickhouse_errors.clone(),
            ..*self
        };
        let (first, second) = on_two_threads(move || first(&other), second);
        Ok((first?, second?))
    }
}

fn on_two_threads<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (
            first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            second,
        )
    })
}

fn sessions_where<'a>(groups: impl IntoIterator<Item = &'a SessionGroup>, test: impl Fn(&SessionGroup) -> bool) -> u64 {
    groups
        .into_iter()
        .filter(|group| test(group))
        .map(|group| group.sessions)
        .sum()
}

/// Of the ended sessions, health checks left out.
fn unexplained(groups: &[SessionGroup]) -> coroner_lifecycle::stats::Rate {
    let ended = sessions_where(groups, SessionGroup::is_a_rated_ending);
    coroner_lifecycle::stats::Rate::new(sessions_where(groups, SessionGroup::is_unexplained), ended)
}
