//! Publishes to a history that collectors share, so that the folder need keep only a recent window.
//!
//! The judge never waits for the history. It marks the streams whose verdicts it changes, and a round publishes what
//! those streams then hold. Every write can be repeated, so after a failure or a kill a round just starts again.

mod deletion;
mod join;
mod membership;
mod round;
mod verdicts;
mod window;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coroner_lifecycle::{RULES_VERSION, SignedDuration, Text};
use coroner_model::store::{Author, History, Position, Publication};
use coroner_model::supervisor::{self, Worker};
use coroner_model::{Result, StoreError, lock};
pub use join::join;
pub use membership::{Holder, Membership};

use self::round::Round;
use crate::judge::Judge;
use crate::pipeline::Pipeline;

/// ClickHouse wants few and large inserts, so while records keep coming they are gathered for this long.
const GATHERING: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct HistorySettings {
    pub store: Arc<dyn History>,
    /// How long the folder keeps what it has published.
    pub window: Duration,
    /// A collector that has not been heard from for this long has given up its duties.
    pub lease: Duration,
}

pub struct Publisher {
    pipeline: Arc<Pipeline>,
    pub history: Arc<dyn History>,
    pub membership: Membership,
    judge: Judge,
    keeps: SignedDuration,
    pub author: Author,
    turn: Mutex<Turn>,
    /// Why the last round failed.
    error: Mutex<Option<String>>,
    /// The share of the history that has been judged again, while that goes on.
    rebuilt: Mutex<Option<f64>>,
}

/// Whoever holds this may publish, fetch back, evict and delete.
struct Turn {
    publication: Publication,
    /// As the history has it. None until that has been read, and after a failure.
    position: Option<Position>,
    /// Those that it holds, and has looked at since it came to.
    services: BTreeSet<Text>,
    /// Those of them that have changed since their calls were rolled up and their profile was learned.
    changed: BTreeSet<Text>,
    /// When that was done, and how long it took.
    summed: (Instant, Duration),
    may_have_outdated: bool,
    swept: Instant,
    /// Observations, since then.
    recalled: usize,
}

impl Publisher {
    pub fn start(
        pipeline: &Arc<Pipeline>,
        judge: &Judge,
        settings: HistorySettings,
        membership: Membership,
        silence: SignedDuration,
        workers: &mut Vec<Worker>,
    ) -> Result<Arc<Self>> {
        let publication = pipeline.store.publication()?.ok_or(StoreError::Unavailable)?;
        let publisher = Arc::new(Self {
            pipeline: Arc::clone(pipeline),
            history: settings.store,
            membership,
            judge: judge.clone(),
            keeps: settings.window.into(),
            author: Author {
                collector: publication.collector,
                rules_version: RULES_VERSION,
                silence,
            },
            turn: Mutex::new(Turn {
                publication,
                position: None,
                services: BTreeSet::new(),
                changed: BTreeSet::new(),
                summed: (Instant::now(), Duration::ZERO),
                may_have_outdated: false,
                swept: Instant::now(),
                recalled: 0,
            }),
            error: Mutex::default(),
            rebuilt: Mutex::default(),
        });
        let own = Arc::clone(&publisher);
        workers.push(supervisor::spawn("publisher", move || own.run()));
        let own = Arc::clone(&publisher);
        // On a thread of its own, so that a long round does not cost the lease.
        workers.push(supervisor::spawn("membership", move || {
            while !own.pipeline.backlog.state().stopping {
                _ = own.membership.renew();
                own.pipeline.backlog.pause(own.membership.interval());
            }
        }));
        Ok(publisher)
    }

    fn run(&self) {
        let backlog = &self.pipeline.backlog;
        while !backlog.state().stopping {
            let changes = backlog.state().changes;
            let outcome = self.sweep_if_due().and_then(|()| self.publish());
            match outcome {
                Ok(Round::Done) => backlog.wait_for_change(changes, self.membership.interval()),
                Ok(Round::HasMore) => {}
                Ok(Round::Waits) => backlog.pause(GATHERING / 5),
                Err(_) => backlog.pause(RETRY),
            }
            backlog.gather(GATHERING, |_| false);
        }
    }

    fn publish(&self) -> Result<Round> {
        let mut turn = lock(&self.turn);
        let backlog = &self.pipeline.backlog;
        let began = (backlog.state().changes, self.pipeline.clock.now());
        let outcome = self.round(&mut turn);
        let mut error = lock(&self.error);
        match &outcome {
            Ok(round) => {
                if *round != Round::Waits {
                    backlog.published(began.0, began.1, *round == Round::Done);
                }
                if error.take().is_some() {
                    tracing::warn!("Publishing to ClickHouse has resumed.");
                }
            }
            Err(StoreError::Unavailable) => {}
            Err(cause) => {
                turn.position = None;
                let words = format!("Nothing is being published, and it waits in this collector's folder. {cause}.");
                if error.replace(words.clone()).is_none() {
                    tracing::warn!("{words}");
                }
            }
        }
        outcome
    }

    pub fn errors(&self) -> Vec<String> {
        let own = lock(&self.error).clone();
        own.into_iter().chain(self.membership.conflicts()).collect()
    }

    pub fn rebuild_progress(&self) -> Option<f64> {
        *lock(&self.rebuilt)
    }

    /// Its duties are free at once. What it has not published waits in its folder.
    pub fn leave(&self) {
        self.membership.leave();
        self.history.hang_up();
    }
}
