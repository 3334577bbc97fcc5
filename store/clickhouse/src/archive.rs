//! Observations and verdicts on their way in, and on their way back to a judge.

use std::collections::BTreeSet;

use coroner_lifecycle::{Id, Observation, Text, Time};
use coroner_model::Result;
use coroner_model::row::{Cell, Kind, Row};
use coroner_model::store::{
    Archive, Author, DeleteScope, Erased, HandedOver, ObservationRow, OriginRow, Published, SkippedInHour, StoredRows,
    VerdictRow,
};
use foldhash::{HashMap, HashSet};

use crate::calls::{self, hour_of, session_hash};
use crate::condition::{VERDICTS, few};
use crate::connection::ClickHouse;
use crate::deletion;
use crate::formats::Block;
use crate::literal::{ids, list, text, texts};

/// Published with each observation, for its key and for the joins.
const DERIVED: [(&str, Kind); 4] = [
    ("service", Kind::Text),
    ("hour", Kind::Int),
    ("session_hash", Kind::Unsigned),
    ("is_unchanged", Kind::Flag),
];
const AUTHORSHIP: [(&str, Kind); 5] = [
    ("call_owner", Kind::Unsigned),
    ("collector", Kind::Unsigned),
    ("rules_version", Kind::Unsigned32),
    ("silence", Kind::Int),
    ("is_gone", Kind::Flag),
];

/// A service, and the first and the last of some hours.
type Hours<'a> = (&'a str, i64, i64);

fn block_of<T: Row>(rows: &[T]) -> Block {
    let mut block = Block::new(&[T::COLUMNS]);
    rows.iter().for_each(|row| block.push(&[row.cells().as_ref()]));
    block
}

/// The hours in which a row's replacement, or its coming or going, makes calls count differently.
fn recounted<'a>(earlier: &'a [Published], rows: &'a [VerdictRow]) -> BTreeSet<Hours<'a>> {
    let mut hours = BTreeSet::new();
    let mut add = |service: &'a Text, a: Option<Time>, b: Option<Time>| {
        let between = |(a, b): (Time, Time)| (service.as_str(), hour_of(a.min(b).0), hour_of(a.max(b).0));
        hours.extend(a.zip(b).map(between));
    };
    let mut replaced: HashMap<Id, &Published> = earlier.iter().map(|row| (row.id, row)).collect();
    for row in rows {
        let is_alike =
            |old: &&Published| old.labels == row.labels && old.first_call_at.is_some() == row.first_call_at.is_some();
        let Some(old) = replaced.get(&row.id).copied().filter(is_alike) else {
            add(&row.service, row.first_call_at, row.last_call_at);
            continue;
        };
        replaced.remove(&row.id);
        for (before, after) in [
            (old.first_call_at, row.first_call_at),
            (old.last_call_at, row.last_call_at),
        ] {
            add(&row.service, before.filter(|_| before != after), after);
        }
    }
    for old in replaced.into_values() {
        add(&old.service, old.first_call_at, old.last_call_at);
    }
    hours
}

impl Archive for ClickHouse {
    fn add_observations(&self, rows: &StoredRows) -> Result<()> {
        let origins: HashMap<Id, (&str, u64)> = rows
            .origins
            .iter()
            .map(|origin| {
                (
                    origin.id,
                    (&*origin.service, session_hash(origin.session_id.as_deref())),
                )
            })
            .collect();
        let mut hours = HashSet::default();
        let mut observations = Block::new(&[ObservationRow::COLUMNS, &DERIVED]);
        for row in &rows.observations {
            let (service, session) = origins.get(&row.origin).copied().unwrap_or_default();
            let hour = hour_of(row.began_at.0);
            let is_unchanged = row.key == Observation::UNCHANGED && row.kind == "life";
            let derived = [
                Cell::Text(Some(service)),
                Cell::Int(Some(hour)),
                Cell::Unsigned(Some(session)),
                Cell::Flag(Some(is_unchanged)),
            ];
            observations.push(&[row.cells().as_ref(), &derived]);
            if row.kind == "tools/call" {
                hours.insert((service, hour));
            }
        }
        let mut changed = Block::new(&[&DERIVED[..2]]);
        for (service, hour) in hours {
            changed.push(&[&[Cell::Text(Some(service)), Cell::Int(Some(hour))]]);
        }
        self.insert("origins", block_of(&rows.origins))?;
        self.insert("observations", observations)?;
        // Another collector's deletion may have taken them for unused in between.
        self.insert("origins", block_of(&rows.origins))?;
        self.insert("changed_hours", changed)
    }

    fn set_skipped(&self, collector: Id, totals: &[SkippedInHour]) -> Result<()> {
        let mut block = Block::new(&[SkippedInHour::COLUMNS, &[("collector", Kind::Unsigned)]]);
        for total in totals {
            block.push(&[total.cells().as_ref(), &[Cell::id(collector)]]);
        }
        self.insert("skipped", block)
    }

    fn published(&self, streams: &[Id]) -> Result<Vec<Published>> {
        let own = few(&format!("stream IN {}", ids(streams.iter().copied())));
        self.select(&[], &format!("{VERDICTS} AND {own}"))
    }

    /// The hours are marked first, since a second try would find nothing changed.
    fn replace_verdicts(&self, earlier: &[Published], rows: &[VerdictRow], author: Author) -> Result<()> {
        for own in Vec::from_iter(recounted(earlier, rows)).chunk_by(|a, b| a.0 == b.0) {
            self.run(&format!(
                "INSERT INTO changed_hours (service, hour) SELECT DISTINCT service, hour FROM changed_hours
                 WHERE service = {} AND arrayExists((first, last) -> hour BETWEEN first AND last, {}, {})",
                text(own[0].0),
                list(own.iter().map(|hours| hours.1)),
                list(own.iter().map(|hours| hours.2)),
            ))?;
        }
        let mut block = Block::new(&[VerdictRow::COLUMNS, &AUTHORSHIP]);
        for row in rows {
            let is_one_of_many = row.shared && row.id != row.stream;
            let authorship = [
                Cell::Unsigned(is_one_of_many.then(|| session_hash(row.session_id.as_deref()))),
                Cell::id(author.collector),
                Cell::Unsigned(Some(author.rules_version.into())),
                Cell::duration(Some(author.silence)),
                Cell::Flag(Some(false)),
            ];
            block.push(&[row.cells().as_ref(), &authorship]);
        }
        let kept: HashSet<(Time, Id)> = rows.iter().map(|row| (row.started_at, row.id)).collect();
        for old in earlier.iter().filter(|old| !kept.contains(&(old.started_at, old.id))) {
            block.push_named(&[
                ("service", Cell::Text(Some(&old.service))),
                ("started_at", Cell::time(old.started_at)),
                ("id", Cell::id(old.id)),
                ("stream", Cell::id(old.stream)),
                ("is_gone", Cell::Flag(Some(true))),
            ]);
        }
        self.insert("verdicts", block)
    }

    fn roll_up(&self, services: &[Text]) -> Result<()> {
        calls::roll_up(self, &format!("service IN {}", texts(services)))
    }

    fn observations(&self, streams: &[Id]) -> Result<StoredRows> {
        let own = format!("observations FINAL WHERE stream IN {}", ids(streams.iter().copied()));
        let observations: Vec<ObservationRow> = self.select(&[], &own)?;
        let origins: HashSet<Id> = observations.iter().map(|row| row.origin).collect();
        let origins: Vec<OriginRow> = self.select(&[], &format!("origins FINAL WHERE id IN {}", ids(origins)))?;
        Ok(StoredRows { origins, observations })
    }

    fn hand_over(&self, streams: &[(Text, Id)]) -> Result<()> {
        let mut block = Block::new(&[&HandedOver::COLUMNS[..2]]);
        for (service, stream) in streams {
            block.push(&[&[Cell::Text(Some(service)), Cell::id(*stream)]]);
        }
        self.insert("unjudged", block)
    }

    fn handed_over(&self, services: &[Text], most: usize) -> Result<Vec<HandedOver>> {
        let source = format!(
            "unjudged FINAL WHERE service IN {} AND NOT is_done LIMIT {most}",
            texts(services)
        );
        self.select(&[], &source)
    }

    /// Of two rows with one revision, the later counts.
    fn took_over(&self, streams: &[HandedOver]) -> Result<()> {
        let mut block = Block::new(&[HandedOver::COLUMNS, &[("is_done", Kind::Flag)]]);
        for stream in streams {
            block.push(&[stream.cells().as_ref(), &[Cell::Flag(Some(true))]]);
        }
        self.insert("unjudged", block)
    }

    fn outdated(&self, services: &[Text], author: Author, most: usize) -> Result<(Vec<Id>, f64)> {
        let own = format!("{VERDICTS} AND service IN {}", texts(services));
        let is_alike = format!(
            "(rules_version = {} AND silence = {})",
            author.rules_version, author.silence.0
        );
        let source = format!(
            "{own} AND (NOT {is_alike} OR review_at IS NOT NULL AND collector != {})
             ORDER BY review_at IS NULL, machine_place, session_place, started_at LIMIT {most}",
            author.collector.0
        );
        let streams = self.rows(&[("stream", Kind::Unsigned)], &source, |row| row[0].as_id())?;
        let counts = self.numbers(&[&format!("countIf(NOT {is_alike})"), "count()"], &own)?;
        let share = 1.0 - counts[0] as f64 / counts[1].max(1) as f64;
        Ok((
            Vec::from_iter(streams.into_iter().flatten().collect::<BTreeSet<_>>()),
            share,
        ))
    }

    fn preview(&self, scope: &DeleteScope, batches: &[i64]) -> Result<Erased> {
        deletion::preview(self, scope, batches)
    }

    fn erase(&self, scope: &DeleteScope, batches: &[i64], services: &[Text], until: Time) -> Result<bool> {
        deletion::erase(self, scope, batches, services, until)
    }
}
