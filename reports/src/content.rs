//! What a report holds. Every figure comes from the query that the dashboard uses for it.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::{EarlyDeaths, Rate};
use coroner_lifecycle::{SignedDuration, Time};
use coroner_model::analysis::{
    Coverage, GroupHealth, HostLimit, PeriodHealth, Problem, Process, Snapshot, Summary, Trend,
};
use coroner_model::store::{Column, State};
use coroner_model::{Filter, SessionSearch, StoreError, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

const DEFAULT_PERIOD: SignedDuration = SignedDuration::days(1);
/// A problem is worse when it reaches this many times the share of machines, beyond chance.
const WORSE_BY: f64 = 1.5;
const FALSE_ALARMS: f64 = 0.01;

#[derive(Serialize, JsonSchema)]
pub struct Report {
    pub service: Option<String>,
    pub version: Option<String>,
    pub client: Option<String>,
    /// As in the status.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sampled: BTreeMap<String, f64>,
    pub trend: Trend,
    /// Problems that are resolved or ignored are in none of these lists.
    pub regressions: Vec<Problem>,
    /// New to the collector, even if their sessions ended earlier and arrived late.
    pub new_problems: Vec<Problem>,
    pub worse_problems: Vec<Worse>,
    pub other_problems: Vec<Problem>,
    /// Each service's highest version that ran in the period, judged on all the data up to the period's end.
    pub latest_releases: Vec<GroupHealth>,
    /// Those that the data before this period did not show.
    pub new_limits: Vec<HostLimit>,
    /// A remote server's processes that died, or that have a finding outside sessions.
    pub troubled_processes: Vec<Process>,
    pub summary: Summary,
    pub early_deaths: EarlyDeaths,
    pub coverage: Coverage,
}

#[derive(Serialize, JsonSchema)]
pub struct Worse {
    #[serde(flatten)]
    pub problem: Problem,
    pub sessions_before: u64,
}

impl Report {
    /// Without a start, the period is the 24 hours before its end.
    pub fn of(data: &Snapshot, filter: &Filter) -> Result<Self, StoreError> {
        let from = filter.from.unwrap_or(filter.to.unwrap_or(data.now) - DEFAULT_PERIOD);
        let period = filter.during(Some(from), filter.to);
        let of_all_time = |data: &Snapshot| {
            let releases = data.releases(&filter.during(None, filter.to))?;
            Ok((releases, new_limits(data, filter, from)?))
        };
        let of_the_period = || {
            let trend = data.trend(&period)?;
            let problems = ProblemLists::of(data, filter, from, &trend)?;
            Ok((
                trend,
                problems,
                data.summary(&period)?,
                data.early_death_table(&period)?,
            ))
        };
        let ((mut latest_releases, new_limits), (trend, problems, summary, early_deaths)) =
            data.both(of_all_time, of_the_period)?;
        let latest = data.latest_releases(&period)?;
        latest_releases.retain(|release| latest.get(&release.service) == Some(&release.name));
        Ok(Self {
            service: filter.service.clone(),
            version: filter.version.clone(),
            client: filter.client.clone(),
            sampled: data.sampled(filter),
            trend,
            regressions: problems.regressions,
            new_problems: problems.new,
            worse_problems: problems.worse,
            other_problems: problems.other,
            latest_releases,
            new_limits,
            troubled_processes: data
                .processes(&period)?
                .into_iter()
                .filter(Process::needs_attention)
                .collect(),
            summary,
            early_deaths,
            coverage: data.coverage(&period)?,
        })
    }
}

#[derive(Default)]
struct ProblemLists {
    regressions: Vec<Problem>,
    new: Vec<Problem>,
    worse: Vec<Worse>,
    other: Vec<Problem>,
}

impl ProblemLists {
    fn of(data: &Snapshot, filter: &Filter, from: Time, trend: &Trend) -> Result<Self, StoreError> {
        let to = filter.to.unwrap_or(data.now);
        let earlier_times = filter.during(None, Some(from));
        let before = data.problem_totals(
            &filter.during(Some(trend.previous.from.0), Some(from)),
            &[Column::Machines],
        )?;
        let old = data.problem_totals(&earlier_times, &[])?;
        // The report before this one was written a silence after its period. History that was imported since is not late.
        let silence = data.reader.progress()?.silence;
        let was_listening = data.count_matches(
            &Filter::default(),
            &SessionSearch {
                decided: Some((Time(0), from)),
                ..SessionSearch::default()
            },
        )? > 0;
        let is_late = |found_at: Option<Timestamp>| {
            was_listening && found_at.is_some_and(|at| (from + silence..to + silence).contains(&at.0))
        };
        let mut problems = data.problems(&filter.during(Some(from), filter.to))?;
        let mut missing = data.first_found(filter)?;
        missing.retain(|id, found_at| is_late(*found_at) && problems.iter().all(|problem| problem.id != *id));
        if !missing.is_empty() {
            let earlier = data.problems(&earlier_times)?.into_iter();
            problems.extend(earlier.filter(|problem| missing.contains_key(&problem.id)));
        }
        let mut lists = Self::default();
        for problem in problems.into_iter().filter(Problem::needs_work) {
            let earlier = before.get(&problem.id).cloned().unwrap_or_default();
            // By machines where those are known, so that one noisy machine does not make a problem worse.
            let reach = |sessions, machines, period: &PeriodHealth| match problem.machines {
                0 => Rate::new(sessions, period.sessions_free_of_deaths.at_most.total),
                _ => Rate::new(machines, period.machines_free_of_deaths.at_most.total),
            };
            let ours = reach(problem.sessions, problem.machines, &trend.current);
            let theirs = reach(earlier.sessions, earlier.machines, &trend.previous);
            if problem.state == State::Regressed {
                lists.regressions.push(problem);
            } else if is_late(problem.first_found_at) || !old.contains_key(&problem.id) {
                lists.new.push(problem);
            } else if ours.is_at_least_times(WORSE_BY, theirs) && ours.chance_of_excess_over(theirs) < FALSE_ALARMS {
                lists.worse.push(Worse {
                    sessions_before: earlier.sessions,
                    problem,
                });
            } else {
                lists.other.push(problem);
            }
        }
        Ok(lists)
    }
}

fn new_limits(data: &Snapshot, filter: &Filter, from: Time) -> Result<Vec<HostLimit>, StoreError> {
    let mut limits = data.host_limits(&filter.during(None, filter.to))?;
    let known = if limits.is_empty() {
        Vec::new()
    } else {
        data.host_limits(&filter.during(None, Some(from)))?
    };
    let is_same = |a: &HostLimit, b: &HostLimit| a.client == b.client && a.limit.agrees_with(&b.limit);
    limits.retain(|limit| !known.iter().any(|known| is_same(known, limit)));
    Ok(limits)
}
