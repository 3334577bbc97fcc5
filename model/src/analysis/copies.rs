//! The copies of a server that piled up under one host, for drawing on one timeline.

use std::cmp::Reverse;

use coroner_lifecycle::{FindingCode, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::Snapshot;
use crate::store::{Column, SessionItem};
use crate::{Filter, Result, SessionSearch, Timestamp};

const MOST_GROUPS: usize = 8;
/// Of a larger pile-up, the oldest and the newest are drawn.
const MOST_LANES: usize = 40;
const MOST_COPIES: usize = 10_000;
const MOST_CALLS_PER_LANE: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct CopyGroup {
    pub service: Text,
    pub left_running: u64,
    pub lanes: Vec<Lane>,
    /// From the middle, by their start.
    pub lanes_left_out: u64,
    /// The smaller pile-ups that follow the last one listed.
    pub groups_left_out: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Lane {
    pub session: SessionItem,
    /// The latest of them.
    pub call_times: Vec<Timestamp>,
}

impl Snapshot {
    /// The largest pile-ups, each with its copies, oldest first.
    pub fn pile_ups(&self, filter: &Filter) -> Result<Vec<CopyGroup>> {
        use Column::*;
        let left_running = SessionSearch {
            findings: vec![FindingCode::RespawnWithoutReap],
            ..SessionSearch::default()
        };
        let mut hosts = self.count_sessions(
            filter,
            &left_running,
            &[Service, HostProcess, FirstStartedAt, LastSeenAt],
        )?;
        hosts.sort_by_key(|host| (Reverse((host.sessions, host.last_seen_at)), host.host_process));
        let groups_left_out = hosts.len().saturating_sub(MOST_GROUPS);
        let mut groups = Vec::new();
        for host in hosts.into_iter().take(MOST_GROUPS) {
            let period = Filter {
                from: Some(host.first_started_at),
                to: Some(host.last_seen_at),
                ..Filter::default()
            };
            let search = SessionSearch {
                host_process: Some(host.host_process),
                limit: MOST_COPIES,
                ..SessionSearch::default()
            };
            let mut copies = self.reader.sessions(&period, &search)?;
            if copies.len() > MOST_LANES {
                copies.drain(MOST_LANES / 2..copies.len() - MOST_LANES / 2);
            }
            let lanes_left_out = self.count_matches(&period, &search)? - copies.len() as u64;
            let lanes = copies
                .into_iter()
                .rev()
                .map(|session| Lane {
                    session,
                    call_times: Vec::new(),
                })
                .collect();
            groups.push(CopyGroup {
                service: host.service,
                left_running: host.sessions,
                lanes,
                lanes_left_out,
                groups_left_out,
            });
        }
        let Some(earliest) = groups
            .iter()
            .flat_map(|group| &group.lanes)
            .map(|lane| lane.session.started_at.0)
            .min()
        else {
            return Ok(groups);
        };
        let ids: Vec<_> = groups
            .iter()
            .flat_map(|group| &group.lanes)
            .map(|lane| lane.session.id)
            .collect();
        let calls = self.reader.call_times(&ids, earliest, MOST_CALLS_PER_LANE)?;
        for lane in groups.iter_mut().flat_map(|group| &mut group.lanes) {
            lane.call_times = calls
                .iter()
                .filter(|(session, _)| *session == lane.session.id)
                .map(|(_, at)| Timestamp(*at))
                .collect();
        }
        Ok(groups)
    }
}
