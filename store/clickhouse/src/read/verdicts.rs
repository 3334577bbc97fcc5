//! Finds stored verdicts, and the facts that they were made from.

use coroner_lifecycle::{Facts, Gaps, RULES_VERSION};
use coroner_model::Result;
use coroner_model::row::{Cell, Kind};
use coroner_model::store::{
    Duty, Entries, Entry, JudgeProgress, Position, SessionItem, Sharing, VerdictQueries, Windows,
};

use super::Queries;
use crate::condition::{VERDICTS, few};
use crate::literal::{ids, list};
use crate::state::{Topic, json, parse};

impl VerdictQueries for Queries {
    /// The last export is that of any collector.
    fn progress(&self) -> Result<JudgeProgress> {
        let mut own = JudgeProgress::default();
        let mut last_export = own.last_export;
        for row in self.store.stored(&[Topic::Position], "")? {
            let Position { progress, .. } = parse(&row.value)?;
            last_export = last_export.max(progress.last_export);
            if row.key == json(&self.collector) {
                own = progress;
            }
        }
        Ok(JudgeProgress { last_export, ..own })
    }

    fn judge_of(&self, service: &str) -> Result<(JudgeProgress, Gaps)> {
        let holder = self.store.get(Topic::Claim, json(&Duty::Judging(service.into())))?;
        let position = self
            .store
            .position(holder.unwrap_or(self.collector))?
            .unwrap_or_default();
        Ok((position.progress, position.gaps()))
    }

    fn entries(&self, which: Entries) -> Result<Vec<Entry>> {
        match which {
            Entries::OfSession(SessionItem { id, .. }) => {
                let own = few(&format!("session = {}", id.0));
                self.store.select(&[], &format!("{VERDICTS} AND {own}"))
            }
            Entries::Within(windows) => self.within(windows),
        }
    }

    fn facts(&self, entries: &[Entry]) -> Result<Vec<Facts>> {
        let source = format!(
            "{VERDICTS} AND started_at IN {} AND id IN {} AND rules_version = {RULES_VERSION}",
            list(entries.iter().map(|entry| entry.started_at.0)),
            ids(entries.iter().map(|entry| entry.id)),
        );
        let decode = |row: &[Cell]| postcard::from_bytes(if let Cell::Blob(bytes) = row[0] { bytes } else { &[] });
        let decoded = self.store.rows(&[("facts", Kind::Blob)], &source, decode)?;
        Ok(decoded.into_iter().collect::<postcard::Result<_>>()?)
    }
}

impl Queries {
    fn within(&self, windows: &Windows) -> Result<Vec<Entry>> {
        let earliest = windows.values().map(|window| window.0).min();
        let Some((earliest, latest)) = earliest.zip(windows.values().map(|window| window.1).max()) else {
            return Ok(Vec::new());
        };
        let places = ids(windows.keys().copied());
        let near = few(&format!(
            "last_seen_at >= {} AND started_at <= {} AND (machine_place IN {places} OR session_place IN {places})",
            earliest.0, latest.0
        ));
        let mut entries: Vec<Entry> = self.store.select(&[], &format!("{VERDICTS} AND {near}"))?;
        entries.retain(|entry| {
            let mut own = entry
                .extent()
                .places
                .into_iter()
                .filter_map(|place| windows.get(&place?));
            own.any(|(from, to)| entry.last_seen_at >= *from && entry.started_at <= *to)
        });
        Ok(entries)
    }
}
