//! Problems: the deaths or findings of one service that share a code and a signature.

mod broken_tools;
mod detail;
mod population;
mod state;
mod title;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use broken_tools::BrokenTool;
use coroner_lifecycle::{Basis, Cause, Confidence, Id, Owner, Reason, SignedDuration, Text};
pub use detail::{Certainty, ProblemDetail, Subject};
pub use population::{Affected, FirstVersion};
use schemars::JsonSchema;
use serde::Serialize;

use super::versions::Ranks;
use super::{Snapshot, sessions_where};
use crate::problem_key::{Code, ProblemKey};
use crate::store::{Column, Decision, SessionGroup, State};
use crate::{Filter, Result, SessionSearch, Timestamp};

const TREND_STEPS: i64 = 14;
const LONGEST_TREND: SignedDuration = SignedDuration::days(28);

coroner_lifecycle::codes! {
    pub enum Kind {
        Death = "death",
        Finding = "finding",
    }
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Problem {
    pub id: Id,
    pub service: Text,
    pub title: String,
    pub state: State,
    pub kind: Kind,
    pub code: Code,
    /// Null for a finding.
    pub reason: Option<Reason>,
    pub signature: String,
    pub cause: Option<Cause>,
    /// The one behind most of its sessions.
    pub tool: Option<Text>,
    pub owner: Option<Owner>,
    /// Of the middle one of its sessions, ranked by that.
    pub basis: Option<Basis>,
    pub confidence: Option<Confidence>,
    /// For a problem that no one session shows.
    pub evidence: Option<String>,
    pub advice: &'static str,
    pub sessions: u64,
    /// Those still running, above low confidence.
    pub open_sessions: u64,
    pub machines: u64,
    /// Those whose `user.id` is known.
    pub customers: u64,
    pub first_seen_at: Timestamp,
    pub last_seen_at: Timestamp,
    /// The commonest first.
    pub clients: Vec<Text>,
    /// The oldest first.
    pub versions: Vec<Text>,
    pub first_version: Option<Text>,
    pub last_version: Option<Text>,
    /// Its sessions in 14 equal steps, the same for all problems in a list.
    pub trend: Vec<u64>,
    pub latest_session: Option<Id>,
    pub resolved_in: Option<Text>,
    /// The latest.
    pub note: Option<Text>,
    /// Oldest first.
    pub history: Vec<Decision>,
    /// When the collector first and last found it above low confidence, under any filter.
    pub first_found_at: Option<Timestamp>,
    pub last_found_at: Option<Timestamp>,
    #[serde(skip)]
    key: ProblemKey,
    /// For its sessions, under any host.
    #[serde(skip)]
    search: SessionSearch,
}

impl Problem {
    pub fn needs_work(&self) -> bool {
        matches!(self.state, State::Open | State::Regressed)
    }

    pub fn is_firm(&self) -> bool {
        self.confidence > Some(Confidence::Low)
    }

    /// Narrows a list to its sessions. A filter that names a host gives the same fault under that one.
    pub fn narrow(&self, filter: &mut Filter, search: &mut SessionSearch) {
        filter.service.get_or_insert(self.service.to_string());
        filter.client = filter.client.take().or(self.key.host.as_deref().map(Into::into));
        *search = narrowed(search, &self.search);
    }
}

/// `problem` is a problem's own search.
fn narrowed(search: &SessionSearch, problem: &SessionSearch) -> SessionSearch {
    SessionSearch {
        problem: problem.problem.clone(),
        versions: problem.versions.clone(),
        tool: problem.tool.clone().or(search.tool.clone()),
        tool_failed: problem.tool_failed,
        ..search.clone()
    }
}

/// By service and the text of the problem's key.
type ByProblem = BTreeMap<(Text, Text), Vec<SessionGroup>>;

/// The value of the middle session, where `values` are in rising order.
fn middle<T: Copy + PartialEq>(
    parts: &[SessionGroup],
    value: fn(&SessionGroup) -> Option<T>,
    values: [T; 3],
) -> Option<T> {
    let total = sessions_where(parts, |_| true);
    let mut so_far = 0;
    let mut present = values
        .into_iter()
        .filter(|candidate| parts.iter().any(|part| value(part) == Some(*candidate)));
    present.find(|candidate| {
        so_far += sessions_where(parts, |part| value(part) == Some(*candidate));
        2 * so_far >= total
    })
}

fn commonest(parts: &[SessionGroup], name: fn(&SessionGroup) -> &Option<Text>) -> Vec<(Text, u64)> {
    let mut counts = BTreeMap::<Text, u64>::new();
    for part in parts {
        name(part)
            .iter()
            .for_each(|name| *counts.entry(name.clone()).or_default() += part.sessions);
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, sessions)| Reverse(*sessions));
    counts
}

fn is_firm(part: &SessionGroup) -> bool {
    part.problem_confidence > Some(Confidence::Low)
}

/// `whole` has the problem's totals, and `parts` divide it. It is open, and has no history yet.
fn problem(key: ProblemKey, whole: &SessionGroup, parts: &[SessionGroup], ranks: &Ranks) -> Problem {
    let reason = key.code.reason();
    let mut tools = commonest(parts, |part| &part.problem_tool).into_iter();
    let tool = tools
        .find(|(_, sessions)| 2 * sessions > whole.sessions)
        .map(|(tool, _)| tool)
        .or(key.signature.tool.clone());
    let is_one_tool =
        10 * sessions_where(parts, |part| part.problem_tool.is_some() && part.problem_tool != tool) <= whole.sessions;
    let mut versions: Vec<_> = commonest(parts, |part| &part.version)
        .into_iter()
        .map(|(version, _)| version)
        .collect();
    versions.sort_by_key(|version| ranks.get(version));
    Problem {
        id: key.id(&whole.service),
        service: whole.service.clone(),
        title: title::of(
            &key,
            tool.as_deref().filter(|_| is_one_tool),
            whole.smallest_reply.zip(whole.largest_reply),
        ),
        state: State::Open,
        kind: if reason.is_some() { Kind::Death } else { Kind::Finding },
        code: key.code,
        reason,
        signature: key.signature.to_string(),
        cause: key.signature.cause,
        tool,
        owner: key.code.owner(),
        basis: reason.and(middle(
            parts,
            |part| part.basis,
            [Basis::Inferred, Basis::Observed, Basis::Reported],
        )),
        confidence: middle(
            parts,
            |part| part.problem_confidence,
            [Confidence::Low, Confidence::Medium, Confidence::High],
        ),
        evidence: None,
        advice: key.advice(),
        sessions: whole.sessions,
        open_sessions: sessions_where(parts, |part| part.is_open && is_firm(part)),
        machines: whole.machines,
        customers: whole.customers,
        first_seen_at: Timestamp(if reason.is_some() {
            whole.first_ended_at
        } else {
            whole.first_started_at
        }),
        last_seen_at: Timestamp(whole.last_ended_at),
        clients: commonest(parts, |part| &part.client)
            .into_iter()
            .map(|(client, _)| client)
            .collect(),
        first_version: versions.first().cloned(),
        last_version: versions.last().cloned(),
        versions,
        trend: Vec::new(),
        latest_session: (whole.sessions > 0).then_some(whole.latest_session),
        resolved_in: None,
        note: None,
        history: Vec::new(),
        first_found_at: None,
        last_found_at: None,
        search: SessionSearch {
            problem: Some(key.prefix()),
            ..SessionSearch::default()
        },
        key,
    }
}

impl Snapshot {
    pub fn problem(&self, filter: &Filter, id: Id) -> Result<Option<Problem>> {
        Ok(self.problems(filter)?.into_iter().find(|problem| problem.id == id))
    }

    /// Those that hurt the most machines come first.
    pub fn problems(&self, filter: &Filter) -> Result<Vec<Problem>> {
        self.problems_among(filter, &SessionSearch::default())
    }

    /// Only each one's sessions, and some `totals` of those.
    pub fn problem_totals(&self, filter: &Filter, totals: &[Column]) -> Result<BTreeMap<Id, SessionGroup>> {
        self.each_problem(filter, totals, |mut whole| whole.swap_remove(0))
    }

    /// The `first_found_at` of each problem of the filter's service.
    pub fn first_found(&self, filter: &Filter) -> Result<BTreeMap<Id, Option<Timestamp>>> {
        self.each_problem(&filter.whole_service(), &state::COLUMNS, |past| {
            state::first_found_at(&past)
        })
    }

    fn each_problem<T>(
        &self,
        filter: &Filter,
        columns: &[Column],
        figure: impl Fn(Vec<SessionGroup>) -> T,
    ) -> Result<BTreeMap<Id, T>> {
        let broken = self.broken_tools(&filter.whole_service())?;
        let problems = self.by_problem(filter, &SessionSearch::default(), &broken, columns)?;
        let by_id =
            |((service, key), groups): ((Text, Text), _)| Some((ProblemKey::parse(&key)?.id(&service), figure(groups)));
        Ok(problems.into_iter().filter_map(by_id).collect())
    }

    pub fn problems_among(&self, filter: &Filter, search: &SessionSearch) -> Result<Vec<Problem>> {
        use Column::*;
        let service = filter.whole_service();
        let broken = self.broken_tools(&service)?;
        let totals = [
            Machines,
            Customers,
            SmallestReply,
            LargestReply,
            FirstStartedAt,
            FirstEndedAt,
            LastEndedAt,
            LatestSession,
        ];
        let wholes = self.by_problem(filter, search, &broken, &totals)?;
        if wholes.is_empty() {
            return Ok(Vec::new());
        }
        let parts = self.by_problem(
            filter,
            search,
            &broken,
            &[Basis, ProblemConfidence, ProblemTool, Client, Version, IsOpen],
        )?;
        // A problem's state is the same under every filter.
        let pasts = self.by_problem(&service, &SessionSearch::default(), &broken, &state::COLUMNS)?;
        let mut decisions = BTreeMap::<Id, Vec<Decision>>::new();
        let mut versions = BTreeMap::<Text, BTreeSet<Text>>::new();
        let mut announced = BTreeMap::new();
        for decision in self.reader.decisions()? {
            announced.extend(decision.version.clone().map(|version| (version, decision.made_at.0)));
            versions
                .entry(decision.service.clone())
                .or_default()
                .extend(decision.version.clone());
            decisions.entry(decision.problem).or_default().push(decision);
        }
        for part in pasts.values().flatten() {
            versions
                .entry(part.service.clone())
                .or_default()
                .extend(part.version.clone());
        }
        let rank = |(service, names): (Text, _)| {
            Ok((
                service.clone(),
                self.rank_announced(&service, None, &names, &announced)?,
            ))
        };
        let ranks = versions.into_iter().map(rank).collect::<Result<BTreeMap<_, _>>>()?;

        let describe = |(name, whole): (&(Text, Text), &Vec<SessionGroup>)| {
            let ranks = ranks.get(&name.0)?;
            let mut problem = problem(ProblemKey::parse(&name.1)?, &whole[0], parts.get(name)?, ranks);
            if let Some(tool) = broken.iter().find(|tool| tool.name() == *name) {
                problem.evidence = Some(tool.evidence.clone());
                problem.search = tool.search();
            }
            let decisions = decisions.remove(&problem.id).unwrap_or_default();
            state::apply(&mut problem, decisions, pasts.get(name)?, ranks);
            Some(problem)
        };
        let mut problems: Vec<_> = wholes.iter().filter_map(describe).collect();
        problems.sort_by_key(|problem| {
            let users = if problem.machines > 0 {
                problem.machines
            } else {
                problem.customers
            };
            Reverse((users, problem.sessions))
        });
        self.add_trends(&mut problems, filter, search, &broken)?;
        Ok(problems)
    }

    fn by_problem(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        broken: &[BrokenTool],
        columns: &[Column],
    ) -> Result<ByProblem> {
        let mut groups =
            self.count_sessions(filter, search, &[&[Column::Service, Column::Problem], columns].concat())?;
        for tool in broken {
            groups.extend(self.sessions_with(tool, filter, search, columns)?);
        }
        let mut problems = ByProblem::new();
        for group in groups {
            problems
                .entry((group.service.clone(), group.problem.clone()))
                .or_default()
                .push(group);
        }
        Ok(problems)
    }

    fn add_trends(
        &self,
        problems: &mut [Problem],
        filter: &Filter,
        search: &SessionSearch,
        broken: &[BrokenTool],
    ) -> Result<()> {
        let last = problems
            .iter()
            .map(|problem| problem.last_seen_at.0)
            .max()
            .unwrap_or_default()
            .min(self.now);
        let first = problems
            .iter()
            .map(|problem| problem.first_seen_at.0)
            .min()
            .unwrap_or_default()
            .max(last - LONGEST_TREND);
        let step = SignedDuration((last - first).0 / (TREND_STEPS - 1) + 1).max(SignedDuration::minutes(1));
        let steps = self.by_problem(filter, search, broken, &[Column::EndedIn(step)])?;
        for problem in problems {
            let own = steps.get(&(problem.service.clone(), problem.key.to_string().into()));
            let count = |back| {
                sessions_where(own.into_iter().flatten(), |group| {
                    group.ended_in == last.0 / step.0 - back
                })
            };
            problem.trend = (0..TREND_STEPS).rev().map(count).collect();
        }
        Ok(())
    }
}
