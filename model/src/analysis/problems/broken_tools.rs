//! Finds the tools whose error rate jumped with a release, from the counts of calls.

use std::collections::BTreeMap;

use coroner_lifecycle::broken_tools::{FEWEST_CALLS, confidence, has_jumped};
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Confidence, FindingCode, Signature, Text};

use super::narrowed;
use crate::analysis::Snapshot;
use crate::problem_key::{Code, ProblemKey};
use crate::store::{Column, SessionGroup, ToolCalls};
use crate::{Filter, Result, SessionSearch};

/// When more than this break in one release, they share one fault.
const MOST_APART: usize = 3;

pub struct BrokenTool {
    pub service: Text,
    /// None for many at once.
    pub tool: Option<Text>,
    pub versions: Vec<Text>,
    confidence: Confidence,
    /// Otherwise nothing tells its callers apart.
    has_sessions: bool,
    pub evidence: String,
}

/// A tool's calls in a release in which it fails, and in the last one in which it worked.
type Jump<'a> = (&'a ToolCalls, Option<&'a ToolCalls>);

impl BrokenTool {
    /// Its service, and the text of its key.
    pub fn name(&self) -> (Text, Text) {
        let signature = Signature {
            tool: self.tool.clone(),
            ..Signature::default()
        };
        let key = ProblemKey::new(Code::Finding(FindingCode::ToolBroken), signature, None);
        (self.service.clone(), key.to_string().into())
    }

    /// For the sessions in which it failed.
    pub fn search(&self) -> SessionSearch {
        SessionSearch {
            tool: self.tool.as_deref().map(Into::into),
            tool_failed: true,
            versions: Some(self.versions.clone()),
            ..SessionSearch::default()
        }
    }
}

fn errors(calls: &ToolCalls) -> Rate {
    Rate::new(calls.errors, calls.calls)
}

fn added_up(parts: &[ToolCalls]) -> ToolCalls {
    let sum: Rate = parts.iter().map(errors).sum();
    let first_hour = parts.iter().map(|part| part.first_hour).min().unwrap_or_default();
    ToolCalls {
        calls: sum.total,
        errors: sum.hits,
        first_hour,
        ..parts[0].clone()
    }
}

/// A host that came with the release may be what fails.
fn holds_under_the_same_hosts(&(now, before): &Jump, by_host: &[ToolCalls]) -> bool {
    let Some(before) = before else { return true };
    let [ours, theirs] = [now, before].map(|release| {
        let own = by_host
            .iter()
            .filter(|calls| (&calls.tool, &calls.version) == (&release.tool, &release.version));
        BTreeMap::from_iter(own.map(|calls| (&calls.client, errors(calls))))
    });
    let shared = |side: &BTreeMap<_, Rate>| {
        side.iter()
            .filter(|(host, _)| ours.contains_key(*host) && theirs.contains_key(*host))
            .map(|(_, rate)| *rate)
            .sum()
    };
    // The earlier release may not have named its hosts.
    theirs.keys().all(|host| host.is_none()) || has_jumped(shared(&ours), Some(shared(&theirs)))
}

fn evidence(&(now, before): &Jump) -> String {
    let rate = |calls: &ToolCalls| {
        format!(
            "{} of {} calls in {}",
            calls.errors,
            calls.calls,
            calls.version.as_deref().unwrap_or_default()
        )
    };
    let before = before.map_or("where it is new".into(), |before| format!("against {}", rate(before)));
    format!(
        "{} failed in {}, {before}.",
        now.tool.as_deref().unwrap_or_default(),
        rate(now)
    )
}

impl Snapshot {
    pub(in crate::analysis) fn broken_tools(&self, filter: &Filter) -> Result<Vec<BrokenTool>> {
        let mut calls = self.calls_by_tool(filter)?;
        calls.retain(|calls| calls.tool.is_some() && calls.version.is_some());
        let mut broken = Vec::new();
        for by_host in calls.chunk_by(|a, b| a.service == b.service) {
            let releases: Vec<_> = by_host
                .chunk_by(|a, b| (&a.tool, &a.version) == (&b.tool, &b.version))
                .map(added_up)
                .collect();
            let mut jumps = self.jumps(&releases)?;
            jumps.retain(|jump| holds_under_the_same_hosts(jump, by_host));
            let mut by_tool = BTreeMap::<_, Vec<Jump>>::new();
            for jump in &jumps {
                let together = jumps.iter().filter(|other| other.0.version == jump.0.version).count();
                by_tool
                    .entry(jump.0.tool.clone().filter(|_| together <= MOST_APART))
                    .or_default()
                    .push(*jump);
            }
            for (tool, jumps) in by_tool {
                broken.extend(self.confirm(tool, &jumps)?);
            }
        }
        Ok(broken)
    }

    /// Of one service. Each tool's come oldest first.
    fn jumps<'a>(&self, calls: &'a [ToolCalls]) -> Result<Vec<Jump<'a>>> {
        let service = &calls[0].service;
        let ranks = self.rank_versions(service, None, calls.iter().flat_map(|calls| &calls.version))?;
        let rank = |calls: &ToolCalls| calls.version.as_ref().map(|version| ranks[version]);
        let oldest = calls.iter().filter(|calls| calls.calls >= FEWEST_CALLS).map(rank).min();
        let mut jumps = Vec::new();
        for tool in calls.chunk_by(|a, b| a.tool == b.tool) {
            let mut releases = Vec::from_iter(tool);
            releases.sort_by_key(|calls| rank(calls));
            let is_new = Some(rank(releases[0])) > oldest;
            let mut working = None::<&ToolCalls>;
            for release in releases {
                let is_a_jump = (is_new || working.is_some()) && has_jumped(errors(release), working.map(errors));
                if is_a_jump && !self.also_fails_in(working, release)? {
                    jumps.push((release, working));
                } else if release.calls >= FEWEST_CALLS {
                    working = Some(release);
                }
            }
        }
        Ok(jumps)
    }

    /// What the tool depends on may have gone down as the release came out. Then the earlier one has failed since too.
    fn also_fails_in(&self, earlier: Option<&ToolCalls>, release: &ToolCalls) -> Result<bool> {
        let Some(earlier) = earlier else { return Ok(false) };
        let own = Filter::of_service(&release.service).in_version(earlier.version.as_deref().unwrap_or_default());
        let since = self.calls_by_tool(&own.during(Some(release.first_hour), None))?;
        let since = Some(
            since
                .iter()
                .filter(|calls| calls.tool == release.tool)
                .map(errors)
                .sum(),
        );
        let has_risen = |since: &Rate| since.share() > errors(earlier).share() && since.hits >= FEWEST_CALLS;
        Ok(since
            .filter(has_risen)
            .is_some_and(|since| !has_jumped(errors(release), Some(since))))
    }

    /// Calls are not independent, so it also takes a fair share of those who made them.
    fn confirm(&self, tool: Option<Text>, jumps: &[Jump]) -> Result<Option<BrokenTool>> {
        let mut broken = BrokenTool {
            service: jumps[0].0.service.clone(),
            tool,
            versions: jumps
                .iter()
                .filter_map(|(release, _)| release.version.clone())
                .collect(),
            confidence: Confidence::Low,
            has_sessions: false,
            evidence: jumps
                .iter()
                .take(MOST_APART)
                .map(evidence)
                .collect::<Vec<_>>()
                .join(" "),
        };
        if let more @ 1.. = jumps.len().saturating_sub(MOST_APART) {
            broken.evidence += &format!(" There are {more} more such jumps.");
        }
        let count = |tool_failed| {
            let search = SessionSearch {
                tool_failed,
                only_rated: true,
                ..broken.search()
            };
            let groups = self.count_sessions(&Filter::of_service(&broken.service), &search, &[Column::Machines]);
            groups.map(|mut groups| groups.pop().unwrap_or_default())
        };
        let failed = count(true)?;
        let called = count(false)?;
        let sure = confidence(
            Rate::new(failed.sessions, called.sessions),
            Rate::new(failed.machines, called.machines),
        );
        Ok(sure.map(|confidence| BrokenTool {
            confidence,
            has_sessions: failed.sessions > 0,
            ..broken
        }))
    }

    /// As the store gives them for any other problem. Calls that belong to no session give a group of none.
    pub(super) fn sessions_with(
        &self,
        broken: &BrokenTool,
        filter: &Filter,
        search: &SessionSearch,
        columns: &[Column],
    ) -> Result<Vec<SessionGroup>> {
        let (service, problem) = broken.name();
        let filter = Filter {
            service: Some(service.to_string()),
            ..filter.clone()
        };
        let mut groups = Vec::new();
        if broken.has_sessions {
            let mut columns = columns.to_vec();
            columns.retain(|column| !matches!(column, Column::ProblemConfidence | Column::ProblemTool));
            groups = self.count_sessions(&filter, &narrowed(search, &broken.search()), &columns)?;
        } else if search.term.is_none() {
            let mut calls = self.calls_by_tool(&filter)?;
            calls.retain(|calls| calls.errors > 0 && (broken.tool.is_none() || calls.tool == broken.tool));
            calls.retain(|calls| {
                calls
                    .version
                    .as_ref()
                    .is_some_and(|version| broken.versions.contains(version))
            });
            let first = calls.iter().map(|calls| calls.first_hour).min().unwrap_or_default();
            let last = calls.iter().map(|calls| calls.last_hour).max().unwrap_or_default();
            groups.extend(calls.into_iter().map(|calls| SessionGroup {
                version: calls.version,
                first_started_at: first,
                first_decided_at: first,
                last_started_at: last,
                last_ended_at: last,
                last_decided_at: last,
                ..SessionGroup::default()
            }));
        }
        let name = |group| SessionGroup {
            service: service.clone(),
            problem: problem.clone(),
            problem_confidence: Some(broken.confidence),
            ..group
        };
        Ok(groups.into_iter().map(name).collect())
    }
}
