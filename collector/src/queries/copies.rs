//! The copies of a server that piled up under one host, for drawing on one timeline.

use coroner_lifecycle::{FindingCode, Id, Text, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, SessionItem, Snapshot, Stamp};
use crate::judge::row::finding_bit;
use crate::judge::tallies::counted_calls;
use crate::store::{IDS, Result, id_list, rows, text};

const MOST_GROUPS: usize = 8;
const MOST_LANES: usize = 24;
const MOST_CALLS_PER_LANE: usize = 200;
const HOST: &str = "hash(service, coalesce(machine_place, session_place), coalesce(CASE WHEN machine IS NOT NULL THEN host_pid END, 0))";

#[derive(Serialize, JsonSchema)]
pub struct CopyGroup {
    pub service: Text,
    pub left_running: u64,
    pub lanes: Vec<Lane>,
}

#[derive(Serialize, JsonSchema)]
pub struct Lane {
    pub session: SessionItem,
    /// The latest of them.
    pub call_times: Vec<Stamp>,
}

impl Snapshot {
    /// The largest pile-ups, each with its most recent copies, oldest first.
    pub fn pile_ups(&self, filter: &Filter) -> Result<Vec<CopyGroup>> {
        let condition = filter.on_sessions();
        let sql = format!(
            "SELECT service, {HOST} AS host, count(*) AS copies, min(started_at), max(last_seen_at) AS latest FROM sessions
             WHERE {} AND findings & {} <> 0 GROUP BY 1, 2 ORDER BY copies DESC, latest DESC, host LIMIT {MOST_GROUPS}",
            condition.sql,
            finding_bit(FindingCode::RespawnWithoutReap)
        );
        let hosts = rows(&self.connection, &sql, condition.params(), |row| {
            Ok((
                text(row, 0)?.unwrap_or_default(),
                row.get::<_, u64>(1)?,
                row.get(2)?,
                Time(row.get(3)?),
                Time(row.get(4)?),
            ))
        })?;
        let mut groups = Vec::new();
        for (service, host, left_running, from, to) in hosts {
            let mut condition = Filter { from: Some(from), to: Some(to), ..Filter::default() }.on_sessions();
            condition.and(&format!("{HOST} = ?"), Some(host));
            let lanes = self
                .items(&condition, MOST_LANES)?
                .into_iter()
                .rev()
                .map(|session| Lane { session, call_times: Vec::new() })
                .collect();
            groups.push(CopyGroup { service, left_running, lanes });
        }
        let Some(earliest) = groups.iter().flat_map(|group| &group.lanes).map(|lane| lane.session.started_at.0).min()
        else {
            return Ok(groups);
        };
        let counted =
            counted_calls(&format!("began_at >= {}", earliest.0), &format!("id IN {}", IDS.replace('?', "$1")));
        let sql = format!(
            "SELECT id, began_at FROM {counted} QUALIFY row_number() OVER (PARTITION BY id ORDER BY began_at DESC) <= {MOST_CALLS_PER_LANE} ORDER BY began_at"
        );
        let ids = id_list(groups.iter().flat_map(|group| &group.lanes).map(|lane| lane.session.id));
        let calls = rows(&self.connection, &sql, [ids], |row| Ok((Id(row.get(0)?), Stamp::read(row, 1)?)))?;
        for lane in groups.iter_mut().flat_map(|group| &mut group.lanes) {
            lane.call_times =
                calls.iter().filter(|(session, _)| *session == lane.session.id).map(|(_, at)| *at).collect();
        }
        Ok(groups)
    }
}
