//! One session with its evidence, which is worked out afresh so that its figures are current.

use std::sync::Arc;

use coroner_lifecycle::fleet::Fleet;
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{
    Bytes, Check, Confidence, FindingCode, Id, Judged, Owner, RULES_VERSION, RuleContext, Text, Verdict, checks, judge,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Snapshot, sessions_where};
use crate::store::{Column, Entries, Entry, SessionItem, TimelineEntry};
use crate::{Filter, Result, SessionSearch, Timestamp, fleet, neighbourhood};

/// The end of a long session says the most about how it ended.
const FIRST_ENTRIES: u64 = 100;
const LAST_ENTRIES: u64 = 900;
const OUTDATED: &str = "What is known of the fleet has changed since this verdict was made, and would now give another. \
    Do not cite it.";
const NO_EVIDENCE_YET: &str =
    "An earlier release made this verdict. Its evidence returns once the verdicts have been rebuilt.";

/// In each direction.
const LONGEST_CHAIN: usize = 10;
/// Above twice this many sessions, a median comes from about this many. Ids are hashes, so the lowest are a fair sample.
const MEDIAN_SAMPLE: u64 = 20_000;

#[derive(Serialize, JsonSchema)]
pub struct SessionDetail {
    #[serde(flatten)]
    pub item: SessionItem,
    /// Its ending, in plain words.
    pub title: String,
    /// Those that its death and its findings belong to.
    pub problems: Vec<Id>,
    pub owner: Option<Owner>,
    /// Plain sentences: those of the ending, then one for each finding.
    pub evidence: Vec<String>,
    pub advice: Option<&'static str>,
    pub finding_details: Vec<FindingDetail>,
    /// The other causes of death: ruled out, or not observable.
    pub checks: Vec<Check>,
    pub last_reply: Option<LastReply>,
    /// How the sessions of this service ended that did not die, if this one's last reply has a known size.
    pub usual_last_reply: Option<UsualReply>,
    pub predecessor: Option<Id>,
    pub successor: Option<Id>,
    /// The sessions that one host started one after another, this one among them, oldest first.
    pub chain: Vec<SessionItem>,
    /// Each kind of instrumentation, log or table that describes it.
    pub sources: Vec<Text>,
    pub timeline: Vec<TimelineEntry>,
    /// How many entries from the middle of a long timeline are left out. One that began a finding never is.
    pub timeline_omitted: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct FindingDetail {
    pub code: FindingCode,
    pub confidence: Confidence,
    pub owner: Option<Owner>,
    pub evidence: String,
    pub advice: &'static str,
    pub related_session: Option<Id>,
    /// The start of the call that began it.
    pub began_at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
pub struct LastReply {
    pub tool: Option<Text>,
    pub bytes: Option<Bytes>,
    /// In place of `bytes`, if its end was not seen.
    pub at_least_bytes: Option<Bytes>,
}

#[derive(Serialize, JsonSchema)]
pub struct UsualReply {
    pub median_bytes: u64,
    /// Those whose last reply was at least as large as this one's.
    pub as_large: Rate,
}

impl Snapshot {
    pub fn session(&self, id: Id) -> Result<Option<SessionDetail>> {
        Ok(self.details(self.items_by_id(&[id])?)?.pop())
    }

    /// Of sessions of one service.
    pub(super) fn details(&self, items: Vec<SessionItem>) -> Result<Vec<SessionDetail>> {
        let Some(first) = items.first() else {
            return Ok(Vec::new());
        };
        let parts_of = |item: &SessionItem| self.reader.entries(Entries::OfSession(item));
        let parts = items.iter().map(parts_of).collect::<Result<Vec<_>>>()?;
        let judged = self.judge_around(&parts.concat(), &first.service)?;
        let usual = self.usual_last_replies(&items)?;
        let all = items.into_iter().zip(parts).zip(usual);
        all.map(|((item, parts), usual)| self.detail(item, &parts, &judged, usual))
            .collect()
    }

    /// Once nothing is pending, the judge has learned each service in which a verdict leans on the fleet.
    fn fleet_for(&self, service: &Text) -> Result<Arc<Fleet>> {
        let has_learned_all = self.health.pending == 0 && !self.has_history;
        if has_learned_all || (self.rebuild_progress.is_none() && self.fleet.contains_key(service)) {
            return Ok(Arc::clone(&self.fleet));
        }
        Ok(Arc::new(Fleet::from([(
            service.clone(),
            fleet::learn(&*self.reader, service)?,
        )])))
    }

    fn detail(
        &self,
        item: SessionItem,
        parts: &[Entry],
        judged: &[Judged],
        usual_last_reply: Option<UsualReply>,
    ) -> Result<SessionDetail> {
        let id = item.id;
        let verdict_of = |id: Id| judged.iter().find(|judged| judged.facts.id == id)?.verdict.as_ref();
        let walk = |step: fn(&Verdict) -> Option<Id>| {
            std::iter::successors(Some(id), move |id| step(verdict_of(*id)?)).take(LONGEST_CHAIN + 1)
        };
        let chain: Vec<_> = walk(|verdict| verdict.predecessor)
            .chain(walk(|verdict| verdict.successor))
            .collect();
        let mut chain = if chain.iter().all(|link| *link == id) {
            vec![item.clone()]
        } else {
            self.items_by_id(&chain)?
        };
        chain.reverse();

        let says_the_same = |verdict: &Verdict| {
            let codes = || verdict.findings.iter().map(|finding| finding.code);
            verdict.ending.as_ref().map(|ending| ending.reason) == item.reason
                && codes().all(|code| item.findings.contains(&code))
                && item.findings.iter().all(|code| codes().any(|own| own == *code))
        };
        let is_outdated = self.has_history && verdict_of(id).is_some_and(|verdict| !says_the_same(verdict));
        let verdict = verdict_of(id).filter(|_| !is_outdated).cloned().unwrap_or_default();
        let advice = verdict.advice().or(item.reason.map(|reason| reason.advice()));
        let own = judged.iter().find(|judged| judged.facts.id == id);
        let mut evidence = verdict.ending.map(|ending| ending.evidence).unwrap_or_default();
        evidence.extend(verdict.findings.iter().map(|finding| finding.evidence.clone()));
        evidence.extend(judged.is_empty().then(|| NO_EVIDENCE_YET.into()));
        evidence.extend(is_outdated.then(|| OUTDATED.into()));
        let detail = |finding: coroner_lifecycle::Finding| FindingDetail {
            code: finding.code,
            confidence: finding.confidence,
            owner: finding.code.owner(),
            advice: finding.advice(),
            evidence: finding.evidence,
            related_session: finding.related,
            began_at: finding.began_at.map(Timestamp),
        };
        let deciding = verdict.findings.iter().filter_map(|finding| finding.began_at);
        let deciding: Vec<_> = deciding.chain(item.ended_at.map(|at| at.0)).collect();
        let (timeline, entries) = self
            .reader
            .timeline(&item, parts, (FIRST_ENTRIES, LAST_ENTRIES), &deciding)?;
        Ok(SessionDetail {
            title: item.title(),
            problems: item.problem_keys().map(|key| key.id(&item.service)).collect(),
            checks: own.map(checks).unwrap_or_default(),
            last_reply: own.and_then(|own| own.facts.last_reply()).map(|last| LastReply {
                tool: last.tool,
                bytes: last.reply,
                at_least_bytes: last.at_least,
            }),
            usual_last_reply,
            predecessor: verdict.predecessor,
            successor: verdict.successor,
            owner: item.reason.and_then(|reason| reason.owner()),
            advice,
            finding_details: verdict.findings.into_iter().map(detail).collect(),
            item,
            evidence,
            chain,
            sources: self.reader.sources(parts)?,
            timeline_omitted: entries - timeline.len() as u64,
            timeline,
        })
    }

    fn usual_last_replies(&self, items: &[SessionItem]) -> Result<Vec<Option<UsualReply>>> {
        let service = &items[0].service;
        let survivors = SessionSearch {
            open: Some(false),
            death: Some(false),
            ..SessionSearch::default()
        };
        let groups = self.count_sessions(&Filter::of_service(service), &survivors, &[Column::HasSizes])?;
        let total = sessions_where(&groups, |group| group.has_sizes);
        let sizes: Vec<_> = items
            .iter()
            .map(|item| item.last_reply_bytes.unwrap_or_default())
            .collect();
        let (mut sample, as_large) =
            self.reader
                .last_replies(service, Id(u64::MAX / (total / MEDIAN_SAMPLE).max(1)), &sizes)?;
        sample.sort_unstable();
        let usual = |(item, as_large): (&SessionItem, u64)| {
            let own = u64::from(item.last_reply_bytes.is_some() && item.reason.is_some() && !item.death);
            let others: Vec<_> = sample.iter().filter(|reply| reply.id != item.id).collect();
            let median = item
                .last_reply_bytes
                .and(others.get(others.len().saturating_sub(1) / 2))?;
            Some(UsualReply {
                median_bytes: median.last_reply,
                as_large: Rate::new(as_large, total) - Rate::new(own, own),
            })
        };
        Ok(items.iter().zip(as_large).map(usual).collect())
    }

    pub(super) fn items_by_id(&self, ids: &[Id]) -> Result<Vec<SessionItem>> {
        let search = SessionSearch {
            ids: Some(ids.into()),
            limit: ids.len(),
            ..SessionSearch::default()
        };
        self.reader.sessions(&Filter::default(), &search)
    }

    /// Nothing, if the facts were stored by other rules.
    fn judge_around(&self, parts: &[Entry], service: &Text) -> Result<Vec<Judged>> {
        let (progress, gaps) = self.reader.judge_of(service)?;
        if progress.rules_version != RULES_VERSION {
            return Ok(Vec::new());
        }
        let neighbours = neighbourhood::around(&*self.reader, parts, std::iter::empty())?.rows;
        let entries: Vec<_> = neighbours.into_values().map(|neighbour| neighbour.entry).collect();
        let context = RuleContext {
            now: progress.judged_at,
            silence: progress.silence,
            gaps: &gaps,
            fleet: &*self.fleet_for(service)?,
            habits: self.habits,
        };
        let facts = self.reader.facts(&entries)?;
        Ok(if facts.len() < entries.len() {
            Vec::new()
        } else {
            judge(facts, &context)
        })
    }
}
