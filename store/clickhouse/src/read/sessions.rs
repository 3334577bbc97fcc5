//! The questions about sessions.

use coroner_lifecycle::fleet::{OUTAGE_REACH, Onset};
use coroner_lifecycle::{Bytes, Id, Text, Time};
use coroner_model::row::Kind;
use coroner_model::store::{Column, Delays, LastReply, MeasuredEnding, SessionGroup, SessionItem, SessionQueries};
use coroner_model::{Filter, Result, SessionSearch};

use super::Queries;
use crate::condition::{DIED, KEY, RATED, SESSIONS, UNEXPLAINED, called, on_all_but_the_tool, on_search, on_sessions};
use crate::literal::text;

const LATEST_SESSIONS: usize = 10_000;
const NEWEST_FIRST: &str = "ORDER BY started_at DESC, id DESC";

impl SessionQueries for Queries {
    fn count_sessions(&self, filter: &Filter, search: &SessionSearch, columns: &[Column]) -> Result<Vec<SessionGroup>> {
        self.count(&on_search(filter, search), columns)
    }

    fn each_session(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        columns: &[Column],
        visit: &mut dyn FnMut(Id, Id),
    ) -> Result<()> {
        self.each_with_key(&on_search(filter, search), columns, visit)
    }

    fn sessions(&self, filter: &Filter, search: &SessionSearch) -> Result<Vec<SessionItem>> {
        let limit = search.limit;
        let all = on_search(filter, search);
        if search.prefers_evidence {
            let merit = "basis = 'inferred', confidence != 'high', started_at DESC, id";
            let turn = format!("row_number() OVER (PARTITION BY machine ORDER BY {merit})");
            return self.items(&format!("{all} ORDER BY {turn}, {merit} LIMIT {limit}"));
        }
        // A common tool has millions of calls, and the latest sessions are enough to fill a page. A rare one has few.
        if search.tool.is_some() {
            let others = on_all_but_the_tool(filter, search);
            let source = format!("{SESSIONS} AND {others} {NEWEST_FIRST} LIMIT 1 OFFSET {LATEST_SESSIONS}");
            let earliest = self
                .store
                .rows(&[("started_at", Kind::Int)], &source, |row| row[0].as_int())?;
            if let Some(&Some(earliest)) = earliest.first() {
                let called = called(filter, search, earliest);
                let items = self.items(&format!("{others} AND {called} {NEWEST_FIRST} LIMIT {limit}"))?;
                if items.len() == limit {
                    return Ok(items);
                }
            }
        }
        self.items(&format!("{all} {NEWEST_FIRST} LIMIT {limit}"))
    }

    fn count_machines(&self, filter: &Filter) -> Result<[u64; 3]> {
        let source = format!(
            "(SELECT max(if({DIED}, 2, {UNEXPLAINED})) AS worst FROM {SESSIONS} AND {} AND reason IS NOT NULL AND {RATED}
              AND machine IS NOT NULL GROUP BY assumeNotNull(machine))",
            on_sessions(filter)
        );
        let counts = self
            .store
            .numbers(&["count()", "countIf(worst = 2)", "countIf(worst > 0)"], &source)?;
        Ok([counts[0], counts[1], counts[2]])
    }

    fn measured_endings(
        &self,
        filter: &Filter,
        delays: Delays,
        latest: Option<usize>,
        visit: &mut dyn FnMut(MeasuredEnding),
    ) -> Result<()> {
        let delay = match delays {
            Delays::AfterAnyLargeReply => "restart_delay",
            Delays::AfterStalls => "if(reason = 'pipe_stall', restart_delay, NULL)",
        };
        let measured = format!(
            "{SESSIONS} AND {} AND coalesce(idle, age, stall, {delay}, call_wait, startup_wait, grace, toInt64(fatal_frame), stream_cut) IS NOT NULL",
            on_sessions(filter)
        );
        let mut cut_off = "CAST(NULL, 'Nullable(Int64)')".to_owned();
        if let Some(latest) = latest {
            let nth = format!("-groupArraySorted({latest})(-ended_at)[{latest}]");
            let hosts = format!("{measured} GROUP BY client HAVING count(ended_at) >= {latest}");
            self.store
                .each_row(&[("client", Kind::Text), (&nth, Kind::Int)], &hosts, |row| {
                    let is_host = row[0]
                        .as_str()
                        .map_or("client IS NULL".into(), |host| format!("client = {}", text(host)));
                    cut_off = format!("if({is_host}, {}, {cut_off})", row[1].as_int().unwrap_or_default());
                })?;
        }
        let computed = [
            ("restart_delay", delay),
            ("machine", "if(shared, coalesce(customer, id), machine)"),
            ("is_cut_off", &format!("{cut_off} IS NOT NULL")),
        ];
        let source = format!("{measured} AND ifNull(ended_at >= {cut_off}, true) ORDER BY ended_at DESC, id");
        self.store.select(&computed, &source)?.into_iter().for_each(visit);
        Ok(())
    }

    fn largest_survived_replies(&self, filter: &Filter) -> Result<Vec<(Option<Text>, Bytes)>> {
        let source = format!(
            "(SELECT client, max(survived_reply) AS largest FROM {SESSIONS} AND {} AND survived_reply IS NOT NULL GROUP BY client, machine)
             GROUP BY client",
            on_sessions(filter)
        );
        let ten = "-arrayJoin(groupArraySorted(10)(-toInt128(largest)))";
        self.store
            .rows(&[("client", Kind::Text), (ten, Kind::Unsigned)], &source, |row| {
                (row[0].to_text(), Bytes(row[1].as_unsigned().unwrap_or_default()))
            })
    }

    fn onsets(&self, service: &str) -> Result<Vec<Onset>> {
        let reach = OUTAGE_REACH.0;
        let own = format!("{SESSIONS} AND service = {}", text(service));
        let source = format!(
            "{own} AND worst_error IS NOT NULL AND (assumeNotNull(worst_error), intDiv(assumeNotNull(worst_error_at), 2 * {reach})) IN (
                 SELECT assumeNotNull(outage_error), intDiv(assumeNotNull(outage_at) + arrayJoin([-{reach}, {reach}]), 2 * {reach})
                 FROM {own} AND outage_error IS NOT NULL)"
        );
        // A session on no known machine may be on one of its own, and a doubt must not become an accusation.
        let columns = [
            ("worst_error", Kind::Unsigned),
            ("worst_error_at", Kind::Int),
            ("coalesce(machine, process, id)", Kind::Unsigned),
        ];
        self.store.rows(&columns, &source, |row| Onset {
            error: row[0].as_id().unwrap_or_default(),
            at: Time(row[1].as_int().unwrap_or_default()),
            machine: row[2].as_id().unwrap_or_default(),
        })
    }

    fn last_replies(&self, service: &str, up_to: Id, sizes: &[u64]) -> Result<(Vec<LastReply>, Vec<u64>)> {
        let survivors = format!(
            "{SESSIONS} AND service = {} AND reason IS NOT NULL AND NOT death AND last_reply IS NOT NULL",
            text(service)
        );
        let counts = Vec::from_iter(sizes.iter().map(|size| format!("countIf(last_reply >= {size})")));
        Ok((
            self.store.select(&[], &format!("{survivors} AND id <= {}", up_to.0))?,
            self.store
                .numbers(&Vec::from_iter(counts.iter().map(String::as_str)), &survivors)?,
        ))
    }
}

impl Queries {
    /// `choice` is a condition with an order and a limit. The wide rows are read only for what it leaves.
    fn items(&self, choice: &str) -> Result<Vec<SessionItem>> {
        let computed = [
            ("last_reply_bytes", "last_reply"),
            ("state", "if(reason IS NULL, 'open', 'ended')"),
        ];
        let source = format!("{SESSIONS} AND ({KEY}) IN (SELECT {KEY} FROM {SESSIONS} AND {choice}) {NEWEST_FIRST}");
        self.store.select(&computed, &source)
    }
}
