//! All that bears on one problem: who has it and who does not, where it clusters, and examples in full.

use coroner_lifecycle::fleet::LimitKind;
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Basis, Confidence, FindingCode, Id, Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Condition;
use super::releases::release_order;
use super::{Filter, HostLimit, NOTHING, Problem, RATED, SessionDetail, SessionItem, Snapshot, Stamp, code};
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

impl Scope {
    /// The sessions that could have been affected, and the test for those that were.
    fn sql(&self, client: Option<&Option<Text>>) -> (Condition, String) {
        let mut condition = self.filter.on_sessions();
        condition.and("coalesce(client, '') = ?", client.map(|name| name.as_deref().unwrap_or_default().to_owned()));
        let own = self.session.map_or("false".into(), |id| format!("id = {}::UBIGINT", id.0));
        let (eligible, affected) = match &self.cause {
            Cause::Ending { reason, signature } => {
                let signature = condition.bind(signature.to_string());
                ("reason IS NOT NULL", format!("death AND reason = '{reason}' AND signature = {signature}"))
            }
            Cause::Finding { finding } => ("true", format!("findings & {} <> 0", finding_bit(*finding))),
            Cause::None {} => ("true", own.clone()),
        };
        condition.sql += &format!(" AND ({eligible} AND {RATED} OR {own})");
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
        // The control needs the other hosts, whichever one the filter names.
        let all_hosts =
            Scope { filter: Filter { client: None, ..scope.filter.clone() }, cause: scope.cause.clone(), ..*scope };
        let hosts = self.affected(&all_hosts, None, "client")?;
        let client = match (&own, &scope.filter.client) {
            (Some(item), _) => item.client.clone(),
            (None, Some(client)) => Some(client.into()),
            (None, None) => hosts.first().and_then(|host| host.name.clone()),
        };
        let by = |column| self.affected(scope, Some(&client), column);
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
            is_partial: scope.filter.version.is_some() || scope.filter.from.or(scope.filter.to).is_some(),
            overall: self.affected(scope, None, NOTHING)?.pop().unwrap_or_default(),
            first_seen_at,
            last_seen_at,
            hosts,
            versions: in_order(by("version")?),
            client_versions: in_order(by("client_version")?),
            operating_systems: by("os")?,
            transports: by("CASE WHEN shared THEN 'network' WHEN telemetry = 'witness' THEN 'stdio' END")?,
            last_tools: by("last_tool")?,
            certainty: self.certainty(scope, &client)?,
            limits: self.limits_behind(scope, &client)?,
            examples: self.examples(scope, &client, own)?,
            client,
        })
    }

    fn affected(&self, scope: &Scope, client: Option<&Option<Text>>, column: &str) -> Result<Vec<Affected>> {
        let (condition, affected) = scope.sql(client);
        let sql = format!(
            "SELECT name, sum(hits)::BIGINT, sum(total)::BIGINT, count(machine) FILTER (hits > 0), count(machine)
             FROM (SELECT {column} AS name, machine, count(*) FILTER ({affected}) AS hits, count(*) AS total FROM sessions WHERE {} GROUP BY 1, 2)
             GROUP BY 1 ORDER BY 2 DESC, 3 DESC, 1 LIMIT {MOST_GROUPS}",
            condition.sql
        );
        rows(&self.connection, &sql, condition.params(), |row| {
            let (sessions, machines) = (Rate::new(row.get(1)?, row.get(2)?), Rate::new(row.get(3)?, row.get(4)?));
            Ok(Affected { name: text(row, 0)?, sessions, machines })
        })
    }

    fn certainty(&self, scope: &Scope, client: &Option<Text>) -> Result<Vec<Certainty>> {
        if !matches!(scope.cause, Cause::Ending { .. }) {
            return Ok(Vec::new());
        }
        let (condition, affected) = scope.sql(Some(client));
        let sql = format!(
            "SELECT basis, confidence, count(*) FROM sessions WHERE {} AND {affected} GROUP BY ALL ORDER BY 3 DESC, 1, 2",
            condition.sql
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
        let mut limits =
            self.host_limits(&Filter { client: client.as_deref().map(Into::into), ..scope.filter.clone() })?;
        limits.retain(|limit| limit.client == *client && limit.limit.kind == kind);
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
        let fleet = self.fleet_for(&scope.filter.service.as_deref().unwrap_or_default().into())?;
        own.into_iter().chain(others).take(EXAMPLES).map(|item| self.detail(item, &fleet)).collect()
    }
}
