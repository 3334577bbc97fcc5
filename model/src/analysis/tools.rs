//! Each tool's use, speed, reply size, and how often it comes last.

use std::collections::BTreeMap;

use coroner_lifecycle::Text;
use coroner_lifecycle::stats::{CallsAt, LastShare, Rate, last_shares};
use schemars::JsonSchema;
use serde::Serialize;

use super::Snapshot;
use crate::store::{CallsAtPosition, Column, Measured, Percentiles, ToolName};
use crate::{Filter, Result, SessionSearch};

/// What comes last is compared among the calls of so many of the latest sessions.
const SAMPLED_SESSIONS: usize = 20_000;

/// Above this many calls, percentiles come from histograms.
pub(super) const MOST_MEASURED_EXACTLY: u64 = 400_000;

#[derive(Serialize, JsonSchema)]
pub struct ToolStats {
    pub service: Text,
    pub tool: Option<Text>,
    pub calls: u64,
    pub errors: Rate,
    pub duration_ms: Option<Percentiles>,
    pub reply_bytes: Option<Percentiles>,
    pub last_before_death: LastShare,
    /// Any ending that is not known to be healthy.
    pub last_before_ending: LastShare,
}

pub(super) fn shares_by<K: Ord + Clone>(
    calls: &[CallsAtPosition],
    kind: impl Fn(&CallsAtPosition) -> Option<K>,
    last: fn(&CallsAtPosition) -> u64,
) -> BTreeMap<K, LastShare> {
    let mut kinds = BTreeMap::<K, CallsAt>::new();
    for (kind, calls) in calls.iter().filter_map(|calls| Some((kind(calls)?, calls))) {
        let sum = kinds.entry(kind).or_default().entry(calls.position).or_default();
        *sum = *sum + Rate::new(last(calls), calls.calls);
    }
    last_shares(&kinds)
}

impl Snapshot {
    /// The most used come first.
    pub fn tools(&self, filter: &Filter) -> Result<Vec<ToolStats>> {
        let mut tools = self.tool_use(filter, &self.positions(filter)?)?;
        let exact = tools.iter().map(|tool| tool.calls).sum::<u64>() <= MOST_MEASURED_EXACTLY;
        let measured = self.reader.percentiles(filter, false, exact)?;
        for tool in &mut tools {
            Measured {
                duration_ms: tool.duration_ms,
                reply_bytes: tool.reply_bytes,
            } = measured
                .get(&(None, (tool.service.clone(), tool.tool.clone())))
                .copied()
                .unwrap_or_default();
        }
        Ok(tools)
    }

    pub(super) fn positions(&self, filter: &Filter) -> Result<Vec<CallsAtPosition>> {
        let mut calls = self.reader.calls_by_position(filter, SAMPLED_SESSIONS)?;
        calls.sort_by(|a, b| a.service.cmp(&b.service));
        Ok(calls)
    }

    /// Without the percentiles. A tool is compared with the other tools of its own service.
    pub(super) fn tool_use(&self, filter: &Filter, positions: &[CallsAtPosition]) -> Result<Vec<ToolStats>> {
        let last = self.last_calls(filter)?;
        let by_tool = |last: fn(&CallsAtPosition) -> u64| {
            let services = positions.chunk_by(|a, b| a.service == b.service);
            BTreeMap::from_iter(
                services
                    .flat_map(|own| shares_by(own, |calls| Some((calls.service.clone(), calls.tool.clone())), last)),
            )
        };
        let shares = [
            by_tool(|calls| calls.before_death),
            by_tool(|calls| calls.before_ending),
        ];
        let mut tools = Vec::new();
        for versions in self
            .calls_by_tool(filter)?
            .chunk_by(|a, b| (&a.service, &a.tool) == (&b.service, &b.tool))
        {
            let name = (versions[0].service.clone(), versions[0].tool.clone());
            let errors: Rate = versions.iter().map(|calls| Rate::new(calls.errors, calls.calls)).sum();
            let [last_before_death, last_before_ending] = [0, 1].map(|which| {
                let share = shares[which].get(&name).copied().unwrap_or_default();
                share.scaled_to(last.get(&name).map_or(0, |last| last[which]))
            });
            tools.push(ToolStats {
                service: name.0,
                tool: name.1,
                calls: errors.total,
                errors,
                duration_ms: None,
                reply_bytes: None,
                last_before_death,
                last_before_ending,
            });
        }
        tools.sort_by_key(|tool| std::cmp::Reverse(tool.calls));
        Ok(tools)
    }

    /// How often each came last before a death, and before any ending that is not known to be healthy.
    fn last_calls(&self, filter: &Filter) -> Result<BTreeMap<ToolName, [u64; 2]>> {
        use Column::*;
        let search = SessionSearch {
            open: Some(false),

            ..SessionSearch::default()
        };
        let groups = self.count_sessions(
            filter,
            &search,
            &[Service, LastTool, HasCalls, Healthy, Death, Confidence],
        )?;
        let mut last = BTreeMap::<ToolName, [u64; 2]>::new();
        for group in groups.iter().filter(|group| group.has_calls && !group.healthy) {
            let [deaths, endings] = last
                .entry((group.service.clone(), group.last_tool.clone()))
                .or_default();
            *deaths += if group.died() { group.sessions } else { 0 };
            *endings += group.sessions;
        }
        Ok(last)
    }
}
