//! Deaths with one cause and signature, grouped.

use coroner_lifecycle::{Basis, Confidence, Id, Owner, Reason, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, Snapshot, Stamp, code};
use crate::store::{Result, rows, text};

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

    fn largest_problems(&self, filter: &Filter, most: usize) -> Result<Vec<Problem>> {
        let distinct = |column| {
            format!(
                "to_json(coalesce(list_sort(list(DISTINCT {column}) FILTER ({column} IS NOT NULL))[:20], []))::VARCHAR"
            )
        };
        let middle = |column, ranked: &str| format!("{ranked}[quantile_disc(list_position({ranked}, {column}), 0.5)]");
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT service, reason, signature, {}, {}, count(*) AS deaths, count(DISTINCT machine) AS machines,
                    min(ended_at), max(ended_at), {}, {}, arg_max(id, (ended_at, id))
             FROM sessions WHERE {} AND death GROUP BY 1, 2, 3 ORDER BY machines DESC, deaths DESC, 1, 2, 3 LIMIT {most}",
            middle("basis", "['inferred', 'observed', 'reported']"),
            middle("confidence", "['low', 'medium', 'high']"),
            distinct("client"),
            distinct("version"),
            condition.sql
        );
        rows(&self.connection, &sql, condition.params(), |row| {
            let (service, signature) = (text(row, 0)?.unwrap_or_default(), text(row, 2)?.unwrap_or_default());
            let reason = code(row, 1, Reason::from_code)?.unwrap_or(Reason::Unknown);
            let list = |index| row.get::<_, String>(index).map(|json| serde_json::from_str(&json).unwrap_or_default());
            Ok(Problem {
                id: Id::of(&[service.as_bytes(), reason.code().as_bytes(), signature.as_bytes()]),
                service,
                reason,
                signature,
                owner: reason.owner(),
                basis: code(row, 3, Basis::from_code)?,
                confidence: code(row, 4, Confidence::from_code)?,
                advice: reason.advice(),
                sessions: row.get(5)?,
                machines: row.get(6)?,
                first_seen_at: Stamp::read(row, 7)?,
                last_seen_at: Stamp::read(row, 8)?,
                clients: list(9)?,
                versions: list(10)?,
                latest_session: Id(row.get(11)?),
            })
        })
    }
}
