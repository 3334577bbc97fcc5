//! One session with its evidence, which is worked out afresh so that its figures are current.

use coroner_lifecycle::fleet::Fleet;
use coroner_lifecycle::{Circumstances, Confidence, FindingCode, Id, Judged, Owner, Text, Time, Verdict, judge};
use serde::Serialize;

use super::{Filter, SessionItem, Snapshot, TimelineEntry};
use crate::judge::{fleet, neighbourhood};
use crate::store::{IDS, Result, id_list, runs};

/// In each direction.
const LONGEST_CHAIN: usize = 10;

#[derive(Serialize)]
pub struct SessionDetail {
    #[serde(flatten)]
    pub item: SessionItem,
    pub owner: Option<Owner>,
    /// Plain sentences: those of the ending, then one for each finding.
    pub evidence: Vec<String>,
    pub advice: Option<&'static str>,
    pub finding_details: Vec<FindingDetail>,
    /// The sessions that one host started one after another, this one among them, oldest first.
    pub chain: Vec<SessionItem>,
    /// Each kind of instrumentation, log or table that describes it.
    pub sources: Vec<Text>,
    pub timeline: Vec<TimelineEntry>,
    /// How many entries from the middle of a long timeline are left out.
    pub timeline_omitted: u64,
}

#[derive(Serialize)]
pub struct FindingDetail {
    pub code: FindingCode,
    pub confidence: Confidence,
    pub owner: Option<Owner>,
    pub evidence: String,
    pub advice: &'static str,
    pub related_session: Option<Id>,
}

impl Snapshot {
    pub fn session(&self, id: Id) -> Result<Option<SessionDetail>> {
        let Some(item) = self.items_by_id(&[id])?.pop() else { return Ok(None) };
        let judged = self.judge_around(&item)?;
        let verdict_of = |id: Id| judged.iter().find(|judged| judged.facts.id == id)?.verdict.as_ref();
        let walk = |step: fn(&Verdict) -> Option<Id>| {
            std::iter::successors(Some(id), move |id| step(verdict_of(*id)?)).take(LONGEST_CHAIN + 1)
        };
        let mut chain = self.items_by_id(
            &walk(|verdict| verdict.predecessor).chain(walk(|verdict| verdict.successor)).collect::<Vec<_>>(),
        )?;
        chain.reverse();

        let verdict = verdict_of(id).cloned().unwrap_or_default();
        let mut evidence = verdict.ending.map(|ending| ending.evidence).unwrap_or_default();
        evidence.extend(verdict.findings.iter().map(|finding| finding.evidence.clone()));
        let detail = |finding: coroner_lifecycle::Finding| FindingDetail {
            code: finding.code,
            confidence: finding.confidence,
            owner: finding.code.owner(),
            evidence: finding.evidence,
            advice: finding.code.advice(),
            related_session: finding.related,
        };
        let (timeline, timeline_omitted) = self.timeline(id)?;
        Ok(Some(SessionDetail {
            owner: item.reason.and_then(|reason| reason.owner()),
            advice: item.reason.map(|reason| reason.advice()),
            finding_details: verdict.findings.into_iter().map(detail).collect(),
            item,
            evidence,
            chain,
            sources: self.sources(id)?,
            timeline,
            timeline_omitted,
        }))
    }

    fn items_by_id(&self, ids: &[Id]) -> Result<Vec<SessionItem>> {
        let mut condition = Filter::default().on_sessions();
        condition.and(&format!("id IN {IDS}"), Some(id_list(ids.iter().copied())));
        self.items(&condition, ids.len())
    }

    fn judge_around(&self, item: &SessionItem) -> Result<Vec<Judged>> {
        let connection = &self.connection;
        let seeds = neighbourhood::entries(connection, "session = ?", [item.id.0])?;
        let entries: Vec<_> = neighbourhood::around(connection, &seeds, std::iter::empty())?
            .into_values()
            .map(|neighbour| neighbour.entry)
            .collect();
        let fleet = Fleet::from([(item.service.clone(), fleet::learn(connection, &item.service)?)]);
        let now = Time(connection.query_row("SELECT judged_at FROM progress", [], |row| row.get(0))?);
        let circumstances = Circumstances { now, silence: self.silence, gaps: &runs::gaps(connection)?, fleet: &fleet };
        Ok(judge(neighbourhood::facts_of(connection, &entries)?, &circumstances))
    }
}
