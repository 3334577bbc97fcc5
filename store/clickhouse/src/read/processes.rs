//! The questions about a remote server's processes.

use coroner_lifecycle::{FindingCode, REACH};
use coroner_model::store::{ProcessQueries, ProcessTotals, Successor};
use coroner_model::{Filter, Result};

use super::{Queries, quantile};
use crate::condition::{SESSIONS, VERDICTS, few, on_service};
use crate::literal::text;

impl ProcessQueries for Queries {
    fn processes(&self, service: Option<&str>) -> Result<Vec<ProcessTotals>> {
        let own = on_service(&service.map(Filter::of_service).unwrap_or_default());
        let own = few(&format!("process IS NOT NULL AND {own}"));
        let kept = "groupArrayIf(started_at, is_kept)";
        let cuts = format!(
            "groupArrayIf(stream_cut, bitAnd(findings, {}) != 0 OR session IS NULL)",
            FindingCode::StreamCut.bit()
        );
        let computed = [
            ("service", "min(service)"),
            ("version", "min(version)"),
            ("instance_id", "min(instance_id)"),
            ("pid", "min(pid)"),
            ("started_at", "min(started_at)"),
            ("last_seen_at", "max(process_seen_at)"),
            ("last_served_at", "max(last_served_at)"),
            ("sessions", "count(session)"),
            ("open", "countIf(session IS NOT NULL AND reason IS NULL)"),
            ("lost", "count(lost_at)"),
            ("kept", "countIf(is_kept)"),
            ("kept_from", &quantile(kept, 25)),
            ("kept_to", &quantile(kept, 75)),
            ("calls", "sum(calls)"),
            ("stateless_calls", "sumIf(calls, session IS NULL)"),
            ("errors", "sum(errors)"),
            ("refused", "sum(refused)"),
            ("cuts", "sum(cuts)"),
            ("cut_after", &quantile(&cuts, 50)),
            ("customers", "uniqExact(customer)"),
            ("clients", "uniqExact(client)"),
            ("survived_idle", "max(survived_idle)"),
            ("lost_idle", "min(lost_idle)"),
            ("memory", "argMax(memory, process_seen_at)"),
            ("memory_rise", "max(memory_rise)"),
            ("ended_at", "maxIf(ended_at, session IS NULL)"),
            ("reason", "argMaxIf(reason, ended_at, session IS NULL)"),
            ("signature", "argMaxIf(signature, ended_at, session IS NULL)"),
            ("findings", "groupBitOr(findings)"),
            ("traffic_findings", "groupBitOrIf(findings, session IS NULL)"),
        ];
        let source = format!("{VERDICTS} AND {own} GROUP BY process ORDER BY min(started_at) DESC, process");
        self.store.select(&computed, &source)
    }

    fn successors(&self, service: &str) -> Result<Vec<Successor>> {
        let remote = format!("{SESSIONS} AND process IS NOT NULL AND service = {}", text(service));
        let who = "coalesce(customer, cityHash64(client), 0) AS who";
        let source = format!(
            "(SELECT id AS lost, assumeNotNull(lost_at) AS since, {who} FROM {remote} AND lost_at IS NOT NULL) AS a
             ASOF JOIN (SELECT {who}, started_at, min(id) AS next FROM {remote} AND last_served_at IS NOT NULL GROUP BY who, started_at) AS b
             ON a.who = b.who AND since < started_at WHERE started_at <= since + {}",
            REACH.0
        );
        self.store.select(&[("id", "next")], &source)
    }
}
