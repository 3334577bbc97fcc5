//! How often sessions end after replies of each size, under each host.

use std::collections::BTreeMap;

use coroner_lifecycle::fleet::{ReplyEndings, StallComparison, StallSign};
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Bytes, REPLY_BANDS, Text};
use duckdb::Connection;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Filter, Snapshot, sessions_where};
use crate::store::{Result, rows, text};

#[derive(Serialize, JsonSchema)]
pub struct HostStalls {
    pub service: Text,
    pub client: Option<Text>,
    pub sign: StallSign,
    /// Sessions whose reason is `pipe_stall`.
    pub stalls: u64,
    pub bands: Vec<Band>,
}

#[derive(Serialize, JsonSchema)]
pub struct Band {
    pub from_bytes: Bytes,
    /// The replies after which a session ended unexplained or stalled, out of all of this size.
    pub ended: Rate,
}

pub(super) struct Group {
    service: Text,
    client: Option<Text>,
    version: Option<Text>,
    ended: u64,
    stalls: u64,
    pub bands: ReplyEndings,
}

/// `is_ending` is an SQL condition on a session.
pub(super) fn reply_endings(connection: &Connection, filter: &Filter, is_ending: &str) -> Result<Vec<Group>> {
    // What follows an open session's last reply is not known yet, so that reply is left out.
    let band = |band| {
        let [ended, open] =
            [is_ending, "reason IS NULL"].map(|test| sessions_where(&format!("{test} AND last_band = {band}")));
        format!("{ended}, (sum(replies_{band}) - {open})::BIGINT")
    };
    let condition = filter.on_sessions();
    let sql = format!(
        "SELECT service, client, version, {}, {}, {} FROM {} WHERE {} AND NOT shared GROUP BY 1, 2, 3 HAVING sum(sessions) > 0",
        sessions_where("reason IS NOT NULL AND last_band IS NOT NULL"),
        sessions_where("reason = 'pipe_stall'"),
        (0..REPLY_BANDS.len()).map(band).collect::<Vec<_>>().join(", "),
        filter.session_counts(),
        condition.sql
    );
    rows(connection, &sql, condition.params(), |row| {
        let mut bands = ReplyEndings::default();
        for (band, rate) in bands.iter_mut().enumerate() {
            *rate = Rate::new(row.get(5 + 2 * band)?, row.get(6 + 2 * band)?);
        }
        Ok(Group {
            service: text(row, 0)?.unwrap_or_default(),
            client: text(row, 1)?,
            version: text(row, 2)?,
            ended: row.get(3)?,
            stalls: row.get(4)?,
            bands,
        })
    })
}

type Host = (Text, Option<Text>);

/// With the number of sessions that stalled.
fn by_host(connection: &Connection, filter: &Filter) -> Result<Vec<(Host, StallComparison, u64)>> {
    let mut hosts: BTreeMap<Host, Vec<Group>> = BTreeMap::new();
    for group in reply_endings(connection, filter, "abrupt")? {
        hosts.entry((group.service.clone(), group.client.clone())).or_default().push(group);
    }
    let compare = |(host, groups): (Host, Vec<Group>)| {
        let by_version = groups.iter().map(|group| (group.version.clone(), group.bands)).collect();
        (
            host,
            StallComparison::new(&by_version, groups.iter().map(|group| group.ended).sum()),
            groups.iter().map(|group| group.stalls).sum(),
        )
    };
    Ok(hosts.into_iter().map(compare).collect())
}

/// `filter` must name one service.
pub fn by_client(connection: &Connection, filter: &Filter) -> Result<Vec<(Option<Text>, StallComparison)>> {
    Ok(by_host(connection, filter)?.into_iter().map(|((_, client), comparison, _)| (client, comparison)).collect())
}

impl Snapshot {
    /// Hosts with the most stalls come first. Those with no reply sizes and no stalls are left out.
    pub fn stalls(&self, filter: &Filter) -> Result<Vec<HostStalls>> {
        let describe = |((service, client), comparison, stalls): (Host, StallComparison, u64)| {
            let bands = REPLY_BANDS
                .into_iter()
                .zip(comparison.bands)
                .map(|(from_bytes, ended)| Band { from_bytes, ended })
                .collect();
            HostStalls { service, client, sign: comparison.sign, stalls, bands }
        };
        let mut hosts: Vec<_> = by_host(&self.connection, filter)?.into_iter().map(describe).collect();
        hosts.retain(|host| host.stalls > 0 || host.bands.iter().any(|band| band.ended.total > 0));
        hosts.sort_by_key(|host| std::cmp::Reverse(host.stalls));
        Ok(hosts)
    }
}
