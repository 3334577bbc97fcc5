//! The thread that keeps verdicts up to date.
//!
//! It takes the batches that follow its position, so live data, recovery after a kill and a rebuild
//! under new rules all take one path. Each pass is one transaction, which also records how far it got.

mod aggregators;
mod change;
mod erasure;
mod facts_cache;
mod fleet;
mod heartbeats;
mod pass;
mod row;
mod window;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use coroner_lifecycle::{SignedDuration, Time};
use coroner_model::supervisor::{self, Worker};
use coroner_model::{Result, lock, metrics};
use facts_cache::FactsCache;
use pass::{JudgeState, SharedFleet};

use crate::pipeline::{Pipeline, Rebuild, StorageFault};

/// Under load, resting twice as long as a pass took gathers more records into the next, up to this.
const LONGEST_REST: Duration = Duration::from_millis(300);
/// Judging a session takes about 10 KB, so no more streams or stored rows than this start one round of it.
const MOST_AT_ONCE: usize = 8000;
/// So many records wait after a pass only when they come about as fast as they can be judged.
const FLOOD: u64 = 30_000;
const RETRY: Duration = Duration::from_secs(1);
/// How often a running collector records that it is alive. After a kill, a gap starts this much too early at most.
const PULSE: SignedDuration = SignedDuration::secs(5);
/// A wait that overruns by this much means that this machine slept.
const SLEPT: SignedDuration = SignedDuration::secs(30);

/// For other threads, which take turns with its own.
#[derive(Clone)]
pub struct Judge {
    pipeline: Arc<Pipeline>,
    state: Arc<Mutex<JudgeState>>,
    pub fleet: SharedFleet,
}

impl Judge {
    pub fn start(pipeline: &Arc<Pipeline>, silence: SignedDuration, workers: &mut Vec<Worker>) -> Result<Self> {
        let Pipeline {
            store, backlog, clock, ..
        } = &**pipeline;
        store.choose_verdicts(silence, pipeline.has_room_for_a_rebuild())?;
        let through = store.flushed_through()?;
        let transaction = store.begin()?;
        let progress = transaction.progress()?;
        let unjudged = transaction.count_observations(progress.batch + 1..=through)?;
        let judged = if progress.is_whole {
            0
        } else {
            transaction.count_observations(0..=progress.batch)?
        };
        transaction.extend_run(Time(through))?;
        transaction.begin_run(clock.now())?;
        let mut state = JudgeState::new(silence, transaction.gaps()?);
        state.is_told_the_fleet = store
            .publication()?
            .is_some_and(|publication| publication.has_caught_up);
        transaction.commit()?;
        // The judge can do without it, so a row that cannot be read does not stop the start.
        state.cache = FactsCache::load(&*store.begin()?).unwrap_or_default();
        // Even with none, nothing looks settled before the time that has passed is reviewed.
        backlog.committed(through, unjudged.saturating_sub(backlog.state().unjudged));
        match judged + unjudged {
            _ if progress.is_whole => {}
            0 => store.publish_verdicts()?,
            records => backlog.set_rebuild(Some(Rebuild {
                through,
                records,
                judged,
            })),
        }
        let judge = Self {
            pipeline: Arc::clone(pipeline),
            fleet: Arc::clone(&state.shared_fleet),
            state: Arc::new(Mutex::new(state)),
        };
        let own = judge.clone();
        workers.push(supervisor::spawn("judge", move || run(&own.pipeline, &own.state)));
        Ok(judge)
    }
}

fn run(pipeline: &Pipeline, state: &Mutex<JudgeState>) {
    while !pipeline.backlog.state().stopping {
        if let Err(error) = round(pipeline, state) {
            pipeline.health.failed(StorageFault::of(&error), error);
            pipeline.backlog.pause(RETRY);
        }
    }
}

fn round(pipeline: &Pipeline, state: &Mutex<JudgeState>) -> Result<()> {
    let backlog = &pipeline.backlog;
    let began = Instant::now();
    let passed = attempt(state, |state| state.pass(pipeline))?;
    match backlog.state().rebuild {
        Some(rebuild) if passed.through >= rebuild.through && passed.is_conclusive => {
            pipeline.store.publish_verdicts()?;
            backlog.set_rebuild(None);
        }
        None if passed.records > 0 => metrics::JUDGING_LAG.observe(backlog.lag().as_secs_f64()),
        _ => {}
    }
    backlog.judged(passed.through, passed.records, !passed.is_conclusive);
    pipeline.store.tidy(backlog.unjudged() > FLOOD)?;
    if backlog.pending() > 0 && !passed.was_full {
        let rest = (2 * began.elapsed()).min(LONGEST_REST);
        backlog.gather(rest, |waiting| waiting.unjudged >= pass::CHUNK);
    }
    wait(pipeline, state)
}

/// After a failure or a panic, the aggregators hold observations that the store's verdicts do not.
fn attempt<T>(state: &Mutex<JudgeState>, work: impl FnOnce(&mut JudgeState) -> Result<T>) -> Result<T> {
    let mut state = lock(state);
    supervisor::guard("judge", || work(&mut state))
        .flatten()
        .inspect_err(|_| state.forget())
}

/// Until there are new records or a verdict is due for review.
fn wait(pipeline: &Pipeline, state: &Mutex<JudgeState>) -> Result<()> {
    let Pipeline { backlog, clock, .. } = pipeline;
    loop {
        let before = clock.now();
        let patience = lock(state)
            .next_review
            .map_or(PULSE, |review| (review - before).clamp(SignedDuration::ZERO, PULSE));
        backlog.wait_for_work(Duration::from_micros(patience.0.unsigned_abs()));
        let has_slept = clock.now() - before > patience + SLEPT;
        let mut state = lock(state);
        state.was_away |= has_slept;
        let waiting = backlog.state();
        if !waiting.stopping && (waiting.has_work() || state.next_review.is_some_and(|review| review <= clock.now())) {
            return Ok(());
        }
        state.rest(pipeline)?;
        if waiting.stopping {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_costs_one_attempt_and_is_called_a_bug() {
        let state = Mutex::new(JudgeState::new(SignedDuration::ZERO, Default::default()));
        let error = attempt::<()>(&state, |_| panic!("in a rule")).unwrap_err();
        assert!(StorageFault::of(&error).words().contains("hit a bug"));
        assert!(attempt(&state, |state| Ok(state.next_review)).unwrap().is_some());
    }
}
