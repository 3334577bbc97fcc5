//! All that bears on one problem: who has it and who does not, where it clusters, and examples in full.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use coroner_lifecycle::fleet::LimitKind;
use coroner_lifecycle::{Basis, Confidence, FindingCode, Id, Reason, Telemetry, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Affected, FirstVersion, Problem};
use crate::analysis::versions::Ranks;
use crate::analysis::{HostLimit, SessionDetail, Snapshot, sessions_where};
use crate::problem_key::Code;
use crate::store::{Column, SessionGroup, SessionItem};
use crate::{Filter, Result, SessionSearch, Timestamp, UNNAMED};

const EXAMPLES: usize = 3;

/// What the affected sessions have in common.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Subject {
    Ending {
        reason: Reason,
        signature: String,
    },
    Finding {
        finding: FindingCode,
        signature: String,
    },
    /// A session with nothing to accuse anyone of stands for itself alone.
    None {},
}

#[derive(Serialize, JsonSchema)]
pub struct ProblemDetail {
    #[serde(skip)]
    pub problem: Option<Problem>,
    pub service: Text,
    pub cause: Subject,
    /// A filter on version or time leaves some sessions out.
    pub is_partial: bool,
    /// Here and below, a rate is of the sessions whose telemetry could show the problem.
    pub overall: Affected,
    /// Those whose telemetry could not.
    pub sessions_left_out: u64,
    pub first_seen_at: Timestamp,
    pub last_seen_at: Timestamp,
    /// The host of the session that was asked about, or else the one with the most affected sessions.
    pub client: Option<Text>,
    /// The most affected come first. The others are the control.
    pub hosts: Vec<Affected>,
    /// Under `client`, oldest first, as are `client_versions`.
    pub versions: Vec<Affected>,
    pub client_versions: Vec<Affected>,
    /// Of the server under any host, and of `client`.
    pub first_affected_version: Option<FirstVersion>,
    pub first_affected_client_version: Option<FirstVersion>,
    pub operating_systems: Vec<Affected>,
    pub transports: Vec<Affected>,
    pub last_tools: Vec<Affected>,
    pub certainty: Vec<Certainty>,
    /// Those of `client` that bear on the cause.
    pub limits: Vec<HostLimit>,
    pub examples: Vec<SessionDetail>,
}

#[derive(Serialize, JsonSchema)]
pub struct Certainty {
    pub basis: Option<Basis>,
    pub confidence: Option<Confidence>,
    pub sessions: u64,
}

fn transport(group: &SessionGroup) -> Option<&str> {
    if group.shared {
        Some("network")
    } else {
        (group.telemetry == Some(Telemetry::Witness)).then_some("stdio")
    }
}

/// The commonest first.
fn certainty<'a>(groups: impl Iterator<Item = &'a SessionGroup>) -> Vec<Certainty> {
    let mut counts = BTreeMap::new();
    for group in groups {
        let codes = (group.basis.map(Basis::code), group.confidence.map(Confidence::code));
        let none = Certainty {
            basis: group.basis,
            confidence: group.confidence,
            sessions: 0,
        };
        counts.entry(codes).or_insert(none).sessions += group.sessions;
    }
    let mut counts = Vec::from_iter(counts.into_values());
    counts.sort_by_key(|count| Reverse(count.sessions));
    counts
}

impl Snapshot {
    pub fn problem_detail(&self, filter: &Filter, problem: Problem) -> Result<ProblemDetail> {
        let mut filter = filter.clone();
        let mut search = SessionSearch::default();
        problem.narrow(&mut filter, &mut search);
        self.describe(&filter, &search, Some(problem), None)
    }

    /// It covers every session that shares this one's death or, failing that, its first finding.
    pub fn problem_of_session(&self, id: Id) -> Result<Option<ProblemDetail>> {
        let Some(item) = self.items_by_id(&[id])?.pop() else {
            return Ok(None);
        };
        let filter = Filter::of_service(&item.service);
        let problem = item
            .problem_keys()
            .next()
            .map(|key| self.problem(&filter, key.id(&item.service)))
            .transpose()?
            .flatten();
        let alone = || SessionSearch {
            ids: Some(vec![id]),
            ..SessionSearch::default()
        };
        let search = problem.as_ref().map_or_else(alone, |problem| problem.search.clone());
        self.describe(&filter, &search, problem, Some(item)).map(Some)
    }

    /// `search` is for the affected sessions.
    fn describe(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        problem: Option<Problem>,
        own: Option<SessionItem>,
    ) -> Result<ProblemDetail> {
        let service = filter.service.as_deref().unwrap_or_default();
        let code = problem.as_ref().map(|problem| problem.code);
        let reason = code.and_then(Code::reason);
        let client = match (&own, filter.client.as_deref()) {
            (Some(item), _) => item.client.clone(),
            (None, Some(client)) => (client != UNNAMED).then(|| client.into()),
            (None, None) => self.most_affected_host(filter, search)?,
        };
        let under = filter.under(&client);
        let ((limits, examples), population) = self.both(
            |data| {
                Ok((
                    data.limits_behind(&under, reason)?,
                    data.examples(&under, search, own.clone())?,
                ))
            },
            || self.population(filter, search, code),
        )?;
        let by_host = population.divided(|group| Some(&group.client));
        let is_under = |group: &SessionGroup| group.client == client;
        let under_host = population.divided(|group| {
            let names = (&group.version, &group.client_version, &group.os);
            is_under(group).then(|| (names, transport(group)))
        });
        let by = |name: fn(&SessionGroup) -> Option<&str>| under_host.by(name);
        let wanted = if filter.client.is_some() { &under_host } else { &by_host };
        let groups = || population.all.groups.iter().chain(&population.affected.groups);
        let ranks = self.rank_versions(service, None, groups().flat_map(|group| &group.version))?;
        let host_ranks = self.rank_versions(
            service,
            Some(&client),
            groups()
                .filter(|group| is_under(group))
                .flat_map(|group| &group.client_version),
        )?;
        let in_order = |mut groups: Vec<Affected>, ranks: &Ranks| {
            groups.sort_by_key(|group| group.name.as_ref().map(|name| ranks[name]));
            groups
        };
        let (first_seen_at, last_seen_at) = match (&problem, &own) {
            (Some(problem), _) => (problem.first_seen_at, problem.last_seen_at),
            (None, item) => item
                .as_ref()
                .map(|item| (item.started_at, item.last_seen_at))
                .unwrap_or_default(),
        };
        let signature = problem
            .as_ref()
            .map(|problem| problem.signature.clone())
            .unwrap_or_default();
        Ok(ProblemDetail {
            service: service.into(),
            cause: match code {
                Some(Code::Death(reason)) => Subject::Ending { reason, signature },
                Some(Code::Finding(finding)) => Subject::Finding { finding, signature },
                None => Subject::None {},
            },
            is_partial: filter.version.is_some() || filter.has_period(),
            overall: wanted.by(|_| None).pop().unwrap_or_default(),
            sessions_left_out: sessions_where(&population.all.groups, |group| !population.could_show(group)),
            first_seen_at,
            last_seen_at,
            hosts: by_host.by(|group| group.client.as_deref()),
            versions: in_order(by(|group| group.version.as_deref()), &ranks),
            client_versions: in_order(by(|group| group.client_version.as_deref()), &host_ranks),
            first_affected_version: population.first_version(
                &ranks,
                |group| &group.version,
                |group| &group.client,
                |_| true,
            ),
            first_affected_client_version: population.first_version(
                &host_ranks,
                |group| &group.client_version,
                |group| &group.version,
                is_under,
            ),
            operating_systems: by(|group| group.os.as_deref()),
            transports: by(transport),
            last_tools: population
                .divided(|group| is_under(group).then_some(&group.last_tool))
                .by(|group| group.last_tool.as_deref()),
            certainty: certainty(
                population
                    .affected
                    .groups
                    .iter()
                    .filter(|group| reason.is_some() && is_under(group)),
            ),
            limits,
            examples,
            client,
            problem,
        })
    }

    /// Of two that are as affected, the one with more sessions.
    fn most_affected_host(&self, filter: &Filter, search: &SessionSearch) -> Result<Option<Text>> {
        let hosts = self.count_sessions(filter, search, &[Column::Client])?.into_iter();
        let all = self.by_labels(filter)?;
        let first = hosts.min_by_key(|host| {
            let size = sessions_where(&all, |group| group.client == host.client);
            (
                Reverse((host.sessions, size)),
                host.client.is_none(),
                host.client.clone(),
            )
        });
        Ok(first.and_then(|host| host.client))
    }

    fn limits_behind(&self, filter: &Filter, reason: Option<Reason>) -> Result<Vec<HostLimit>> {
        let kind = match reason {
            Some(Reason::PipeStall) => LimitKind::Stall,
            Some(Reason::IdleTimeout) => LimitKind::Idle,
            Some(Reason::HostTerminated) => LimitKind::Age,
            Some(Reason::CallTimeout) => LimitKind::Call,
            Some(Reason::StartupTimeout) => LimitKind::Startup,
            Some(Reason::MessageTooLarge) => LimitKind::ReplySize,
            _ => return Ok(Vec::new()),
        };
        let mut limits = self.host_limits(filter)?;
        limits.retain(|limit| limit.limit.kind == kind);
        Ok(limits)
    }

    /// The session that was asked about, and then the best attested ones, from different machines where there are some.
    fn examples(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        own: Option<SessionItem>,
    ) -> Result<Vec<SessionDetail>> {
        let search = SessionSearch {
            limit: EXAMPLES,
            prefers_evidence: true,
            ..search.clone()
        };
        let mut others = self.reader.sessions(filter, &search)?;
        others.retain(|item| Some(item.id) != own.as_ref().map(|own| own.id));
        self.details(own.into_iter().chain(others).take(EXAMPLES).collect())
    }
}
