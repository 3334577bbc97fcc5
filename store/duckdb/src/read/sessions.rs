//! The questions about sessions.

use coroner_lifecycle::fleet::{OUTAGE_REACH, Onset};
use coroner_lifecycle::{Bytes, Id, Text, Time};
use coroner_model::row::Row;
use coroner_model::store::{Column, Delays, LastReply, MeasuredEnding, SessionGroup, SessionItem, SessionQueries};
use coroner_model::{Filter, Outcome, Result, SessionSearch};
use duckdb::params;
use foldhash::HashMap;

use crate::condition::Condition;
use crate::lease::{Lease, select, text};
use crate::session_tables::{ENDED, MEASURED, SESSIONS};

const LATEST_SESSIONS: usize = 10_000;

impl SessionQueries for Lease {
    fn count_sessions(&self, filter: &Filter, search: &SessionSearch, columns: &[Column]) -> Result<Vec<SessionGroup>> {
        self.count(&Condition::on_search(filter, search), columns)
    }

    fn each_session(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        columns: &[Column],
        visit: &mut dyn FnMut(Id, Id),
    ) -> Result<()> {
        self.each_with_key(&Condition::on_search(filter, search), columns, visit)
    }

    fn sessions(&self, filter: &Filter, search: &SessionSearch) -> Result<Vec<SessionItem>> {
        let condition = Condition::on_search(filter, search);
        match &search.tool {
            _ if search.prefers_evidence => {
                let merit = "basis = 'inferred', confidence <> 'high', started_at DESC, id";
                let sql = format!(
                    "SELECT id FROM {} WHERE {condition}
                     ORDER BY row_number() OVER (PARTITION BY machine ORDER BY {merit}), {merit} LIMIT {}",
                    condition.sessions, search.limit
                );
                let ids = Some(self.rows(&sql, condition.params(), |row| Ok(Id(row.get(0)?)))?);
                self.sessions(
                    &Filter::default(),
                    &SessionSearch {
                        ids,
                        problem: search.problem.clone(),
                        limit: search.limit,
                        ..SessionSearch::default()
                    },
                )
            }
            Some(_) => self.items_that_called(search, &Condition::on_all_but_the_tool(filter, search)),
            None => self.items(&condition, search.limit),
        }
    }

    fn count_machines(&self, filter: &Filter) -> Result<[u64; 3]> {
        use Column::*;
        // Grouping by machine takes DuckDB three times as long.
        let columns = [GroupKey, HasMachine, Reason, Confidence, Death];
        let rated = SessionSearch {
            outcome: Some(Outcome::Rated),
            ..SessionSearch::default()
        };
        let mut groups = self.count_sessions(&filter.without_period(), &rated, &columns)?;
        groups.retain(|group| group.has_machine);
        let harm = |group: &SessionGroup| u64::from(group.died()) << 1 | u64::from(group.is_unexplained());
        let harms: HashMap<_, _> = groups.iter().map(|group| (group.group_key, harm(group))).collect();
        // Machines are hashes, so their first bits divide them into parts that are counted within the processor's cache.
        let room = groups.iter().map(|group| group.sessions as usize).sum::<usize>() / 30;
        let mut parts = Vec::from_iter((0..32).map(|_| Vec::with_capacity(room)));
        self.each_with_key(&Condition::on_search(filter, &rated), &columns, |machine, key| {
            if let Some(harm) = harms.get(&key) {
                parts[(machine.0 >> 59) as usize].push(machine.0 << 2 | harm);
            }
        })?;
        let mut counts = [0; 3];
        let mut machines = HashMap::<u64, u64>::default();
        for part in parts {
            part.iter()
                .for_each(|session| *machines.entry(session >> 2).or_default() |= session & 3);
            for (_, harms) in machines.drain() {
                counts[0] += 1;
                counts[1] += harms >> 1;
                counts[2] += u64::from(harms > 0);
            }
        }
        Ok(counts)
    }

    fn measured_endings(
        &self,
        filter: &Filter,
        delays: Delays,
        latest: Option<usize>,
        visit: &mut dyn FnMut(MeasuredEnding),
    ) -> Result<()> {
        let condition = Condition::on_sessions(filter);
        let delay = match delays {
            Delays::AfterAnyLargeReply => "restart_delay",
            Delays::AfterStalls => "CASE WHEN reason = 'pipe_stall' THEN restart_delay END",
        };
        let cut_off = latest.map_or("NULL::BIGINT".into(), |latest| {
            format!("max(ended_at, {latest})[{latest}]")
        });
        let source = format!(
            "(WITH measured AS NOT MATERIALIZED (
                  SELECT * REPLACE ({delay} AS restart_delay, if(shared, coalesce(customer, id), machine) AS machine) FROM {MEASURED} WHERE {condition}
                  AND coalesce(idle, age, stall, {delay}, call_wait, startup_wait, grace, fatal_frame::BIGINT, stream_cut) IS NOT NULL),
              hosts AS (SELECT client AS host, {cut_off} AS cut_off FROM measured GROUP BY 1)
              SELECT measured.*, cut_off IS NOT NULL AS is_cut_off FROM measured JOIN hosts ON client IS NOT DISTINCT FROM host
              WHERE coalesce(ended_at >= cut_off, true))
             ORDER BY ended_at DESC, id"
        );
        self.each_row(&select::<MeasuredEnding>(&source), condition.params(), |row| {
            visit(MeasuredEnding::read(row))
        })
    }

    fn largest_survived_replies(&self, filter: &Filter) -> Result<Vec<(Option<Text>, Bytes)>> {
        let condition = Condition::on_sessions(filter);
        let sql = format!(
            "SELECT client, max(survived_reply) AS largest FROM {SESSIONS} WHERE {condition} AND survived_reply IS NOT NULL
             GROUP BY client, machine QUALIFY row_number() OVER (PARTITION BY client ORDER BY largest DESC) <= 10"
        );
        self.rows(&sql, condition.params(), |row| Ok((text(row, 0)?, Bytes(row.get(1)?))))
    }

    fn onsets(&self, service: &str) -> Result<Vec<Onset>> {
        let reach = OUTAGE_REACH.0;
        // A session on no known machine may be on one of its own, and a doubt must not become an accusation.
        let sql = format!(
            "SELECT worst_error, worst_error_at, coalesce(machine, process, id) FROM {SESSIONS} WHERE service = $1
             AND (worst_error, worst_error_at // (2 * {reach}::BIGINT)) IN (
                 SELECT outage_error, unnest([outage_at - {reach}, outage_at + {reach}]) // (2 * {reach}::BIGINT)
                 FROM {SESSIONS} WHERE service = $1 AND outage_error IS NOT NULL)"
        );
        let mut onsets = Vec::new();
        self.each_row(&sql, [service], |row| {
            let [error, machine] = [row[0], row[2]].map(|cell| cell.as_id().unwrap_or_default());
            onsets.extend(row[1].as_int().map(|at| Onset {
                error,
                at: Time(at),
                machine,
            }));
        })?;
        Ok(onsets)
    }

    fn last_replies(&self, service: &str, up_to: Id, sizes: &[u64]) -> Result<(Vec<LastReply>, Vec<u64>)> {
        let survivors = format!("{ENDED} WHERE service = ? AND NOT death AND last_reply IS NOT NULL");
        let sample = self.select(&format!("{survivors} AND id <= ?"), params![service, up_to.0])?;
        let counts: Vec<_> = sizes
            .iter()
            .map(|size| format!("coalesce(count_if(last_reply >= {size}), 0)::UBIGINT"))
            .collect();
        let sql = format!("SELECT {} FROM {survivors}", counts.join(", "));
        Ok((
            sample,
            self.row(&sql, [service], |row| {
                (0..sizes.len()).map(|index| row.get(index)).collect()
            })?,
        ))
    }
}

impl Lease {
    /// A common tool has millions of calls, and the latest sessions are enough to fill a page. A rare one has few.
    fn items_that_called(&self, search: &SessionSearch, condition: &Condition) -> Result<Vec<SessionItem>> {
        let limit = search.limit;
        let since = |earliest: i64| {
            let mut condition = condition.clone();
            condition.called(search, earliest);
            self.items(&condition, limit)
        };
        let sql = format!(
            "SELECT started_at FROM {} WHERE {condition} ORDER BY 1 DESC LIMIT 1 OFFSET {LATEST_SESSIONS}",
            condition.sessions
        );
        let earliest = self.rows(&sql, condition.params(), |row| row.get(0))?.pop();
        earliest
            .map(since)
            .transpose()?
            .filter(|items| items.len() == limit)
            .map_or_else(|| since(i64::MIN + 1), Ok)
    }

    fn items(&self, condition: &Condition, limit: usize) -> Result<Vec<SessionItem>> {
        let source = format!(
            "(SELECT *, last_reply AS last_reply_bytes, if(reason IS NULL, 'open', 'ended') AS state
              FROM {} WHERE {condition} ORDER BY started_at DESC, id DESC LIMIT {limit})",
            condition.sessions
        );
        self.select(&source, condition.params())
    }
}
