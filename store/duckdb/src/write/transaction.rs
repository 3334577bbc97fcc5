//! What the judge reads and writes in one transaction.

use std::ops::RangeInclusive;

use coroner_lifecycle::{Gaps, Id, InheritedGaps, Observation, SignedDuration, Time};
use coroner_model::Result;
use coroner_model::records::{Loader, Streams};
use coroner_model::row::Cell;
use coroner_model::store::{DEFERRED, DeleteScope, Entry, FleetUse, ToJudge, Transaction, Unpublished, VerdictRow};
use duckdb::{params, params_from_iter};

use crate::condition::{Condition, FLEET_USE};
use crate::lease::{IDS, Lease, id_list};
use crate::{rollups, session_tables};

/// An origin's row is written with its first observation, so the search begins near there and seldom covers the history.
const LOOK_BACKS: [SignedDuration; 4] = [
    SignedDuration::ZERO,
    SignedDuration::minutes(5),
    SignedDuration::days(1),
    SignedDuration(i64::MAX),
];

pub(super) fn among(batches: &RangeInclusive<i64>) -> String {
    format!("batch BETWEEN {} AND {}", batches.start(), batches.end())
}

fn in_scope(scope: &DeleteScope, through: i64) -> Condition {
    let mut condition = Condition::on_scope(scope);
    condition.and("batch <= ?", Some(through));
    condition
}

impl Lease {
    /// Gives the `columns` of some origins, the first of them the id. Each comes with the first batch that refers to it.
    pub(super) fn each_origin(
        &self,
        mut wanted: foldhash::HashMap<Id, i64>,
        columns: &str,
        mut visit: impl FnMut(&[Cell]),
    ) -> Result<()> {
        for look_back in LOOK_BACKS {
            let Some(oldest) = wanted.values().min() else { break };
            let sql = format!("SELECT {columns} FROM origins WHERE batch >= ? AND id IN {IDS}");
            let params = params![oldest.saturating_sub(look_back.0), id_list(wanted.keys().copied())];
            self.each_row(&sql, params, |row| {
                if wanted.remove(&row[0].as_id().unwrap_or_default()).is_some() {
                    visit(row);
                }
            })?;
        }
        Ok(())
    }
}

impl Transaction for Lease {
    fn observations(&self, batches: RangeInclusive<i64>, streams: Option<&[Id]>) -> Result<Streams> {
        let source = format!(
            "observations WHERE {} {}",
            among(&batches),
            streams.map_or(String::new(), |_| format!("AND stream IN {IDS}"))
        );
        let streams = streams.map(|streams| id_list(streams.iter().copied()));
        let mut loader = Loader::default();
        let sql = format!("SELECT origin, min(batch) FROM {source} GROUP BY 1");
        let wanted = self.rows(&sql, params_from_iter(&streams), |row| {
            Ok((Id(row.get(0)?), row.get(1)?))
        })?;
        self.each_origin(wanted.into_iter().collect(), "* EXCLUDE (batch)", |row| {
            loader.add_origin(row.try_into().expect("an origin's columns"))
        })?;
        self.each_row(&format!("FROM {source}"), params_from_iter(&streams), |row| {
            loader.add_record(
                row[0].as_int().unwrap_or_default(),
                row[1..].try_into().expect("an observation's columns"),
            );
        })?;
        Ok(loader.streams)
    }

    fn entries_to_judge(&self, which: ToJudge) -> Result<Vec<Entry>> {
        let earliest =
            |test: String, most: usize| format!("verdicts WHERE {test} ORDER BY started_at, id LIMIT {most}");
        let deferred = DEFERRED.0;
        match which {
            ToJudge::OfStreams(streams) => {
                let Some(oldest) = streams.iter().map(|(_, first_batch)| *first_batch).min() else {
                    return Ok(Vec::new());
                };
                let ids = id_list(streams.iter().map(|(stream, _)| *stream));
                self.select(
                    &format!("verdicts WHERE first_batch >= ? AND stream IN {IDS}"),
                    params![oldest, ids],
                )
            }
            ToJudge::DueForReview(now, most) => self.select(
                &earliest(format!("review_at > {deferred} AND review_at <= {}", now.0), most),
                [],
            ),
            ToJudge::Deferred(most) => self.select(&earliest(format!("review_at = {deferred}"), most), []),
            ToJudge::Using(keys, most) => {
                let test = format!("{FLEET_USE} IN {IDS} AND review_at IS DISTINCT FROM {deferred}");
                self.select(&earliest(test, most), [id_list(keys.iter().copied())])
            }
        }
    }

    fn count_observations(&self, batches: RangeInclusive<i64>) -> Result<u64> {
        self.value(
            &format!("SELECT count(*) FROM observations WHERE {}", among(&batches)),
            [],
        )
    }

    fn last_batch_of(&self, batches: RangeInclusive<i64>, records: u64) -> Result<i64> {
        let first = format!(
            "(SELECT batch FROM observations WHERE {} LIMIT {records})",
            among(&batches)
        );
        self.value(
            &format!(
                "SELECT if(count(*) < {records}, {}, max(batch)) FROM {first}",
                batches.end()
            ),
            [],
        )
    }

    fn first_batches(&self, streams: &[Id]) -> Result<Vec<(Id, i64)>> {
        if streams.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT stream, min(first_batch) FROM verdicts WHERE stream IN {IDS} GROUP BY 1");
        self.rows(&sql, [id_list(streams.iter().copied())], |row| {
            Ok((Id(row.get(0)?), row.get(1)?))
        })
    }

    fn merge_heartbeats(&self, batches: RangeInclusive<i64>) -> Result<()> {
        let unchanged = format!(
            "{} AND key = {} AND kind = 'life'",
            among(&batches),
            Observation::UNCHANGED.0
        );
        self.run(&format!(
            "DELETE FROM observations USING (SELECT stream AS own, max(began_at) AS latest FROM observations WHERE {unchanged} GROUP BY 1)
             WHERE {unchanged} AND stream = own AND began_at < latest"
        ))
    }

    fn delete_repeats(&self, repeats: &[(Id, Observation)]) -> Result<()> {
        let Some(oldest) = repeats.iter().map(|(_, repeat)| repeat.batch).min() else {
            return Ok(());
        };
        let list = |part: fn(&(Id, Observation)) -> u64| id_list(repeats.iter().map(|repeat| Id(part(repeat))));
        let sql = "DELETE FROM observations USING (
                       SELECT unnest(string_split(?, ','))::BIGINT AS b, unnest(string_split(?, ','))::UBIGINT AS s,
                              unnest(string_split(?, ','))::BIGINT AS t, unnest(string_split(?, ','))::UBIGINT AS k)
                   WHERE batch >= ? AND batch = b AND stream = s AND began_at = t AND key = k";
        let params = params![
            list(|(_, repeat)| repeat.batch as u64),
            list(|(stream, _)| stream.0),
            list(|(_, repeat)| repeat.at.0 as u64),
            list(|(_, repeat)| repeat.key.0),
            oldest
        ];
        // A fuller record of a call takes the place of one that may have been rolled up.
        let streams: Vec<_> = repeats.iter().map(|(stream, repeat)| (*stream, repeat.batch)).collect();
        rollups::recount(self, &streams, || self.execute(sql, params).map(drop))
    }

    fn replace_verdicts(&self, outdated: &[Entry], rows: &[VerdictRow], relabelled: &[(Id, i64)]) -> Result<()> {
        rollups::recount(self, relabelled, || {
            if let Some(condition) = Condition::exactly(outdated) {
                session_tables::delete(self, &condition)?;
            }
            self.append_rows(&self.schema, "verdicts", rows.iter())?;
            let entries: Vec<_> = rows.iter().map(VerdictRow::entry).collect();
            self.mark(&Vec::from_iter(
                entries.iter().chain(outdated).map(|entry| entry.stream),
            ))?;
            Condition::exactly(&entries).map_or(Ok(()), |condition| session_tables::add(self, rows, &condition))
        })
    }

    fn defer(&self, entries: &[Entry]) -> Result<()> {
        let Some(condition) = Condition::exactly(entries) else {
            return Ok(());
        };
        let sql = format!(
            "UPDATE verdicts SET review_at = {0}, digest = 0 WHERE review_at IS DISTINCT FROM {0} AND {condition}",
            DEFERRED.0
        );
        self.execute(&sql, condition.params()).map(drop)
    }

    fn fleet_uses(&self) -> Result<Vec<FleetUse>> {
        let uses = format!(
            "(SELECT DISTINCT {FLEET_USE} AS key, service, client, host_digest, outage_digest, process_digest,
                if(process_digest IS NOT NULL, process, NULL) AS asked_process, asked_at, if(asked_at IS NOT NULL, id, NULL) AS asker
              FROM verdicts WHERE host_digest IS NOT NULL OR outage_digest IS NOT NULL OR process_digest IS NOT NULL)"
        );
        self.select(&uses, [])
    }

    fn next_review(&self) -> Result<Option<Time>> {
        Ok(self
            .value::<Option<i64>>("SELECT min(review_at) FROM verdicts", [])?
            .map(Time))
    }

    fn set_progress(&self, batch: i64, had_records: bool, now: Time) -> Result<()> {
        let sql = "UPDATE progress SET batch = $1, last_export = if($2, $1, last_export), judged_at = $3";
        self.execute(sql, params![batch, had_records, now.0]).map(drop)
    }

    fn roll_up(&self) -> Result<()> {
        rollups::advance(self)
    }

    fn runs(&self) -> Result<Vec<(Time, Time)>> {
        let sql = "SELECT started_at, alive_at FROM runs ORDER BY 1";
        self.rows(sql, [], |row| Ok((Time(row.get(0)?), Time(row.get(1)?))))
    }

    fn gaps(&self) -> Result<Gaps> {
        let mut inherited = InheritedGaps::new();
        let sql = "SELECT service, began_at, ended_at FROM inherited_gaps ORDER BY ended_at";
        for (service, from, to) in self.rows(sql, [], |row| row.try_into())? {
            inherited.entry(Id(service)).or_default().push((Time(from), Time(to)));
        }
        Ok(Gaps::between(&self.runs()?, inherited))
    }

    fn begin_run(&self, now: Time) -> Result<()> {
        self.execute("INSERT INTO runs VALUES ($1, $1)", [now.0]).map(drop)
    }

    fn extend_run(&self, until: Time) -> Result<()> {
        let sql =
            "UPDATE runs SET alive_at = $1 WHERE alive_at < $1 AND started_at = (SELECT max(started_at) FROM runs)";
        self.execute(sql, [until.0]).map(drop)
    }

    fn streams_in(&self, scope: &DeleteScope, through: i64, streams: usize, records: u64) -> Result<Vec<Id>> {
        let condition = in_scope(scope, through);
        let sql = format!(
            "SELECT DISTINCT stream FROM (SELECT stream FROM observations WHERE {condition} LIMIT {records}) LIMIT {streams}"
        );
        self.rows(&sql, condition.params(), |row| Ok(Id(row.get(0)?)))
    }

    fn delete(&self, scope: &DeleteScope, through: i64, streams: &[Id], known: &[(Id, i64)]) -> Result<u64> {
        let mut condition = in_scope(scope, through);
        condition.and(&format!("stream IN {IDS}"), Some(id_list(streams.iter().copied())));
        rollups::recount(self, known, || {
            self.execute(
                &format!("DELETE FROM observations WHERE {condition}"),
                condition.params(),
            )
        })
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.run("COMMIT")
    }
}
