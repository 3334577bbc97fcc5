//! All that bears on one problem: who has it and who does not, where it clusters, and examples in full.

use std::cmp::Reverse;

use coroner_lifecycle::fleet::LimitKind;
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Basis, Confidence, FindingCode, Id, Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Condition;
use super::machines::{CohortQuery, Machines, Reach};
use super::releases::release_order;
use super::{Filter, HostLimit, Problem, RATED, SessionDetail, SessionItem, Snapshot, Stamp, code};
use crate::judge::row::finding_bit;
use crate::store::{Result, rows, text};

const EXAMPLES: usize = 3;
const MOST_GROUPS: usize = 2000;

/// What the affected sessions have in common.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Cause {
    Ending {
        reason: Reason,
        signature: Text,
    },
    Finding {
        finding: FindingCode,
    },
    /// A session with nothing to accuse anyone of stands for itself alone.
    None {},
}

#[derive(Serialize, JsonSchema)]
pub struct Dossier {
    pub service: Text,
    pub cause: Cause,
    /// A filter on version or time leaves some sessions out.
    pub is_partial: bool,
    pub overall: Affected,
    pub first_seen_at: Stamp,
    pub last_seen_at: Stamp,
    /// The host of the session that was asked about, or else the one with the most affected sessions.
    pub client: Option<Text>,
    /// The most affected come first. The others are the control.
    pub hosts: Vec<Affected>,
    /// Under `client`, oldest first, as are `client_versions`.
    pub versions: Vec<Affected>,
    pub client_versions: Vec<Affected>,
    pub operating_systems: Vec<Affected>,
    pub transports: Vec<Affected>,
    pub last_tools: Vec<Affected>,
    pub certainty: Vec<Certainty>,
    /// Those of `client` that bear on the cause.
    pub limits: Vec<HostLimit>,
    pub examples: Vec<SessionDetail>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Affected {
    pub name: Option<Text>,
    pub sessions: Rate,
    pub machines: Rate,
}

#[derive(Serialize, JsonSchema)]
pub struct Certainty {
    pub basis: Option<Basis>,
    pub confidence: Option<Confidence>,
    pub sessions: u64,
}

struct Scope {
    filter: Filter,
    cause: Cause,
    session: Option<Id>,
}

/// Sessions that could have been affected.
struct Candidate {
    client: Option<Text>,
    /// The server's version, the host's, the operating system, the transport and the last tool.
    traits: [Option<Text>; 5],
    is_affected: bool,
}

/// The most affected come first. `name` gives a cohort's group, if it is in one.
fn affected<'a>(
    machines: &'a Machines<Candidate>,
    name: impl Fn(&'a Candidate) -> Option<&'a Option<Text>>,
) -> Vec<Affected> {
    let mut groups = Vec::from_iter(machines.reach(|cohort| Some((name(cohort)?, cohort.is_affected))));
    groups.sort_by_key(|(name, Reach { sessions, .. })| {
        (Reverse((sessions.hits, sessions.total)), name.is_none(), *name)
    });
    let group =
        |(name, Reach { sessions, machines }): (&Option<Text>, _)| Affected { name: name.clone(), sessions, machines };
    groups.into_iter().take(MOST_GROUPS).map(group).collect()
}

impl Scope {
    fn is_own(&self) -> String {
        self.session.map_or("false".into(), |id| format!("id IS NOT DISTINCT FROM {}::UBIGINT", id.0))
    }

    /// The test for the sessions that could have been affected.
    fn is_eligible(&self) -> String {
        let is_due = if matches!(self.cause, Cause::Ending { .. }) { "reason IS NOT NULL" } else { "true" };
        format!("({is_due} AND {RATED} OR {})", self.is_own())
    }

    /// The sessions that could have been affected, and the test for those that were.
    fn sql(&self, client: Option<&Option<Text>>) -> (Condition, String) {
        let mut condition = client.map_or(self.filter.clone(), |client| self.filter.under(client)).on_sessions();
        let affected = match &self.cause {
            Cause::Ending { reason, signature } => {
                format!("death AND reason = '{reason}' AND signature = {}", condition.bind(signature.to_string()))
            }
            Cause::Finding { finding } => format!("findings & {} <> 0", finding_bit(*finding)),
            Cause::None {} => self.is_own(),
        };
        condition.sql += &format!(" AND {}", self.is_eligible());
        (condition, format!("({affected})"))
    }
}

impl Snapshot {
    pub fn problem_dossier(&self, filter: &Filter, problem: &Problem) -> Result<Dossier> {
        let filter = Filter { service: Some(problem.service.to_string()), ..filter.clone() };
        let cause = Cause::Ending { reason: problem.reason, signature: problem.signature.clone() };
        self.dossier(&Scope { filter, cause, session: None }, None)
    }

    /// It covers every session that shares this one's cause of death or, failing that, its first finding.
    pub fn session_dossier(&self, id: Id) -> Result<Option<Dossier>> {
        let Some(item) = self.items_by_id(&[id])?.pop() else { return Ok(None) };
        let cause = match (item.reason, item.findings.iter().find(|finding| finding.owner().is_some())) {
            (Some(reason), _) if item.death => {
                let sql = "SELECT signature FROM sessions WHERE id = ?";
                let signature = self.connection.query_row(sql, [id.0], |row| text(row, 0))?.unwrap_or_default();
                Cause::Ending { reason, signature }
            }
            (_, Some(finding)) => Cause::Finding { finding: *finding },
            _ => Cause::None {},
        };
        let filter = Filter { service: Some(item.service.to_string()), ..Filter::default() };
        self.dossier(&Scope { filter, cause, session: Some(id) }, Some(item)).map(Some)
    }

    fn dossier(&self, scope: &Scope, own: Option<SessionItem>) -> Result<Dossier> {
        let machines = self.who_is_affected(scope)?;
        let hosts = affected(&machines, |cohort| Some(&cohort.client));
        let client = match (&own, &scope.filter.client) {
            (Some(item), _) => item.client.clone(),
            (None, Some(client)) => Some(client.into()),
            (None, None) => hosts.first().and_then(|host| host.name.clone()),
        };
        let [versions, client_versions, operating_systems, transports, last_tools] = std::array::from_fn(|index| {
            affected(&machines, |cohort| (cohort.client == client).then_some(&cohort.traits[index]))
        });
        let in_filter = |cohort: &Candidate| {
            scope.filter.client.is_none() || scope.filter.client.as_deref() == cohort.client.as_deref()
        };
        let overall = affected(&machines, |cohort| in_filter(cohort).then_some(&None)).pop().unwrap_or_default();
        let in_order = |mut groups: Vec<Affected>| {
            groups.sort_by_cached_key(|group| group.name.as_deref().map(release_order));
            groups
        };
        let (condition, affected) = scope.sql(None);
        let sql = format!(
            "SELECT coalesce(min(started_at), 0), coalesce(max(last_seen_at), 0) FROM sessions WHERE {} AND {affected}",
            condition.sql
        );
        let (first_seen_at, last_seen_at) = self
            .connection
            .query_row(&sql, condition.params(), |row| Ok((Stamp::read(row, 0)?, Stamp::read(row, 1)?)))?;
        Ok(Dossier {
            service: scope.filter.service.as_deref().unwrap_or_default().into(),
            cause: scope.cause.clone(),
            is_partial: scope.filter.version.is_some() || scope.filter.has_period(),
            overall,
            first_seen_at,
            last_seen_at,
            hosts,
            versions: in_order(versions),
            client_versions: in_order(client_versions),
            operating_systems,
            transports,
            last_tools,
            certainty: self.certainty(scope, &client)?,
            limits: self.limits_behind(scope, &client)?,
            examples: self.examples(scope, &client, own)?,
            client,
        })
    }

    /// Under all hosts, whichever one the filter names, since the others are the control.
    fn who_is_affected(&self, scope: &Scope) -> Result<Machines<Candidate>> {
        let scope =
            Scope { filter: Filter { client: None, ..scope.filter.clone() }, cause: scope.cause.clone(), ..*scope };
        let (condition, affected) = scope.sql(None);
        let split = format!("last_tool, CASE WHEN {} THEN id END AS id", scope.is_own());
        let columns = format!(
            "client, version, client_version, os, CASE WHEN shared THEN 'network' WHEN telemetry = 'witness' THEN 'stdio' END, last_tool, {affected}"
        );
        self.machines(
            &scope.filter,
            CohortQuery { split: Some(&split), columns: &columns, test: &scope.is_eligible(), condition: &condition },
            |row| {
                let traits = [text(row, 1)?, text(row, 2)?, text(row, 3)?, text(row, 4)?, text(row, 5)?];
                Ok(Candidate { client: text(row, 0)?, traits, is_affected: row.get(6)? })
            },
        )
    }

    fn certainty(&self, scope: &Scope, client: &Option<Text>) -> Result<Vec<Certainty>> {
        if !matches!(scope.cause, Cause::Ending { .. }) {
            return Ok(Vec::new());
        }
        let (condition, affected) = scope.sql(Some(client));
        let sql = format!(
            "SELECT basis, confidence, sum(sessions)::BIGINT FROM {} WHERE {affected} GROUP BY ALL ORDER BY 3 DESC, 1, 2",
            scope.filter.under(client).cohorts()
        );
        rows(&self.connection, &sql, condition.params(), |row| {
            let (basis, confidence) = (code(row, 0, Basis::from_code)?, code(row, 1, Confidence::from_code)?);
            Ok(Certainty { basis, confidence, sessions: row.get(2)? })
        })
    }

    fn limits_behind(&self, scope: &Scope, client: &Option<Text>) -> Result<Vec<HostLimit>> {
        let Cause::Ending { reason, .. } = scope.cause else { return Ok(Vec::new()) };
        let kind = match reason {
            Reason::PipeStall => LimitKind::Stall,
            Reason::IdleTimeout => LimitKind::Idle,
            Reason::HostTerminated => LimitKind::Age,
            Reason::CallTimeout => LimitKind::Call,
            Reason::StartupTimeout => LimitKind::Startup,
            Reason::MessageTooLarge => LimitKind::ReplySize,
            _ => return Ok(Vec::new()),
        };
        let mut limits = self.host_limits(&scope.filter.under(client))?;
        limits.retain(|limit| limit.limit.kind == kind);
        Ok(limits)
    }

    /// The session that was asked about, and then the best attested ones, from different machines where there are some.
    fn examples(&self, scope: &Scope, client: &Option<Text>, own: Option<SessionItem>) -> Result<Vec<SessionDetail>> {
        let (condition, affected) = scope.sql(Some(client));
        let merit = "basis = 'inferred', confidence <> 'high', started_at DESC, id";
        let sql = format!(
            "SELECT id FROM sessions WHERE {} AND {affected}
             ORDER BY row_number() OVER (PARTITION BY machine ORDER BY {merit}), {merit} LIMIT {EXAMPLES}",
            condition.sql
        );
        let ids = rows(&self.connection, &sql, condition.params(), |row| Ok(Id(row.get(0)?)))?;
        let others = self.items_by_id(&ids)?.into_iter().filter(|item| Some(item.id) != scope.session);
        self.details(own.into_iter().chain(others).take(EXAMPLES).collect())
    }
}
