//! Deaths with one cause and signature, grouped.

use std::collections::BTreeSet;

use coroner_lifecycle::{Basis, Confidence, Id, Owner, Reason, Text, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, Snapshot, Stamp, code, sessions_where};
use crate::store::{Result, each_row, rows, text};

const MOST_SHOWN: usize = 200;
const MOST_PROBLEMS: usize = 5000;

#[derive(Clone, Serialize, JsonSchema)]
pub struct Problem {
    pub id: Id,
    pub service: Text,
    pub reason: Reason,
    pub signature: Text,
    pub owner: Option<Owner>,
    /// Of the middle one of its sessions, ranked by that.
    pub basis: Option<Basis>,
    pub confidence: Option<Confidence>,
    pub advice: &'static str,
    pub sessions: u64,
    pub machines: u64,
    pub first_seen_at: Stamp,
    pub last_seen_at: Stamp,
    pub clients: Vec<String>,
    pub versions: Vec<String>,
    pub latest_session: Id,
}

fn problem_id([service, reason, signature]: [&str; 3]) -> Id {
    Id::of(&[service, reason, signature].map(str::as_bytes))
}

impl Snapshot {
    pub fn problem(&self, filter: &Filter, id: Id) -> Result<Option<Problem>> {
        Ok(self.all_problems(filter)?.into_iter().find(|problem| problem.id == id))
    }

    /// Those that hurt the most machines come first.
    pub fn problems(&self, filter: &Filter) -> Result<Vec<Problem>> {
        self.largest_problems(filter, MOST_SHOWN)
    }

    /// A new problem is the smallest, so looking for one takes more than a page shows.
    pub fn all_problems(&self, filter: &Filter) -> Result<Vec<Problem>> {
        self.largest_problems(filter, MOST_PROBLEMS)
    }

    /// The ids of those that are not new at `time`.
    pub fn problems_before(&self, filter: &Filter, time: Time) -> Result<BTreeSet<Id>> {
        let mut condition = filter.on_sessions();
        condition.and("ended_at < ?", Some(time.0));
        let sql = format!("SELECT DISTINCT service, reason, signature FROM sessions WHERE death AND {}", condition.sql);
        let mut ids = BTreeSet::new();
        each_row(&self.connection, &sql, condition.params(), |row| {
            ids.insert(problem_id([0, 1, 2].map(|column| row[column].as_str().unwrap_or_default())));
        })?;
        Ok(ids)
    }

    fn largest_problems(&self, filter: &Filter, most: usize) -> Result<Vec<Problem>> {
        let distinct = |column| {
            format!(
                "to_json(coalesce(list_sort(list(DISTINCT {column}) FILTER ({column} IS NOT NULL))[:20], []))::VARCHAR"
            )
        };
        let middle = |column, [low, medium, high]: [&str; 3]| {
            let up_to = |test: String| format!("2 * {} >= sum(sessions)", sessions_where(&test));
            let (is_low, is_medium) = (up_to(format!("{column} = '{low}'")), up_to(format!("{column} <> '{high}'")));
            format!("CASE WHEN {is_low} THEN '{low}' WHEN {is_medium} THEN '{medium}' ELSE '{high}' END")
        };
        let condition = filter.on_sessions();
        let sql = format!(
            "FROM (SELECT service, reason, signature, {}, {}, {}, {}, sum(sessions)::BIGINT AS deaths FROM {} WHERE death GROUP BY 1, 2, 3)
             JOIN (SELECT service, reason, signature, count(DISTINCT machine) AS machines, min(ended_at), max(ended_at), arg_max(id, (ended_at, id))
                   FROM sessions WHERE {} AND death GROUP BY 1, 2, 3) USING (service, reason, signature)
             ORDER BY machines DESC, deaths DESC, 1, 2, 3 LIMIT {most}",
            middle("basis", ["inferred", "observed", "reported"]),
            middle("confidence", ["low", "medium", "high"]),
            distinct("client"),
            distinct("version"),
            filter.cohorts(),
            condition.sql
        );
        rows(&self.connection, &sql, condition.params(), |row| {
            let (service, signature) = (text(row, 0)?.unwrap_or_default(), text(row, 2)?.unwrap_or_default());
            let reason = code(row, 1, Reason::from_code)?.unwrap_or(Reason::Unknown);
            let list = |index| row.get::<_, String>(index).map(|json| serde_json::from_str(&json).unwrap_or_default());
            Ok(Problem {
                id: problem_id([&service, reason.code(), &signature]),
                service,
                reason,
                signature,
                owner: reason.owner(),
                basis: code(row, 3, Basis::from_code)?,
                confidence: code(row, 4, Confidence::from_code)?,
                advice: reason.advice(),
                clients: list(5)?,
                versions: list(6)?,
                sessions: row.get(7)?,
                machines: row.get(8)?,
                first_seen_at: Stamp::read(row, 9)?,
                last_seen_at: Stamp::read(row, 10)?,
                latest_session: Id(row.get(11)?),
            })
        })
    }
}
