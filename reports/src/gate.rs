//! The release gate: whether the chosen sessions are good enough to ship more widely.

use std::collections::BTreeMap;

use coroner_lifecycle::stats::{Gate, GateOutcome, error_rate_outcome};
use coroner_lifecycle::{FindingCode, Owner, Text};
use coroner_model::analysis::Snapshot;
use coroner_model::problem_key::Code;
use coroner_model::store::State;
use coroner_model::{Filter, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::words;

pub struct Thresholds {
    pub gate: Gate,
    pub max_death_rate: Option<f64>,
    /// For each tool.
    pub max_error_rate: Option<f64>,
    pub baseline: Option<String>,
    /// Only this owner's deaths count.
    pub owner: Option<Owner>,
}

#[derive(Serialize, JsonSchema)]
pub struct GateResult {
    /// The worst of the checks'.
    pub outcome: GateOutcome,
    /// The worst come first.
    pub checks: Vec<GateCheck>,
    /// As in the status.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sampled: BTreeMap<String, f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct GateCheck {
    pub outcome: GateOutcome,
    pub why: String,
}

type Checks = Result<Vec<(GateOutcome, String)>>;

impl Thresholds {
    pub fn check(&self, data: &Snapshot, filter: &Filter) -> Result<GateResult> {
        let mut checks = Vec::new();
        if let Some(limit) = self.max_death_rate {
            let (outcome, why) = self.gate.decide(limit, &data.gate_evidence(filter, self.owner)?);
            checks.push((outcome, why + &self.whose()));
        }
        if let Some(limit) = self.max_error_rate {
            checks.extend(error_rates(data, filter, limit)?);
        }
        // An old release's fault must not hold back the one that mends it.
        let releases = data.releases_in_use(filter)?;
        for own in releases.chunk_by(|a, b| a.0 == b.0) {
            let release = |(service, version, _): &(Text, Text, u64)| Filter {
                service: Some(service.to_string()),
                ..filter.in_version(version)
            };
            // The highest may be only a developer's trial, which must not hide the one that users have.
            for newest in &own[..=Snapshot::latest_among(own)] {
                checks.extend(self.broken_tools(data, &release(newest))?);
            }
            if let Some(baseline) = &self.baseline {
                checks.push(self.against(data, &release(&own[0]), baseline)?);
            }
        }
        if releases.is_empty() && self.baseline.is_some() {
            checks.push((GateOutcome::TooLittleData, "No session with a version matches.".into()));
        }
        checks.sort_by_key(|(outcome, _)| std::cmp::Reverse(*outcome));
        Ok(GateResult {
            outcome: checks
                .first()
                .map_or(GateOutcome::TooLittleData, |(outcome, _)| *outcome),
            checks: checks
                .into_iter()
                .map(|(outcome, why)| GateCheck { outcome, why })
                .collect(),
            sampled: data.sampled(filter),
        })
    }

    fn whose(&self) -> String {
        self.owner
            .map(|owner| format!(" Only deaths that may be the {owner}'s count."))
            .unwrap_or_default()
    }

    fn against(&self, data: &Snapshot, release: &Filter, baseline: &str) -> Result<(GateOutcome, String)> {
        let version = release.version.as_deref().unwrap_or_default();
        if version == baseline {
            return Ok((
                GateOutcome::TooLittleData,
                format!("{baseline} cannot be its own baseline. Name another release with --version."),
            ));
        }
        let evidence = data.gate_evidence(release, self.owner)?;
        let (measure, change, earlier) = data.against_baseline(release, baseline, self.owner)?;
        let outcome = self.gate.against_baseline(&evidence, earlier, change);
        let verdict = if outcome == GateOutcome::Passed {
            "no worse"
        } else {
            words::change(change)
        };
        let sizes = format!(
            "They have {} and {} ended sessions, and {version} has {} unexplained.",
            evidence.deaths.total, earlier, evidence.unexplained.hits
        );
        let grounds = if earlier == 0 {
            format!("no session of {baseline} has ended")
        } else {
            words::grounds(change, measure)
        };
        Ok((
            outcome,
            format!(
                "{version} against {baseline}: {verdict} ({grounds}). {sizes}{}",
                self.whose()
            ),
        ))
    }

    fn broken_tools(&self, data: &Snapshot, release: &Filter) -> Checks {
        let mut problems = data.problems(release)?;
        problems.retain(|problem| {
            problem.code == Code::Finding(FindingCode::ToolBroken) && problem.state != State::Ignored
        });
        problems.retain(|problem| self.owner.is_none_or(|owner| owner.covers(problem.owner)));
        let check = |problem: coroner_model::analysis::Problem| {
            let outcome = if problem.is_firm() {
                GateOutcome::Failed
            } else {
                GateOutcome::TooLittleData
            };
            (
                outcome,
                format!(
                    "{} (tool_broken). {}",
                    problem.title,
                    problem.evidence.unwrap_or_default()
                ),
            )
        };
        Ok(problems.into_iter().map(check).collect())
    }
}

fn error_rates(data: &Snapshot, filter: &Filter, limit: f64) -> Checks {
    let tools = data.tools(filter)?;
    let most = words::percent(limit);
    let scope = if filter.version.is_none() {
        ", over all versions"
    } else {
        ""
    };
    let over = tools.iter().filter_map(|tool| {
        let outcome = Some(error_rate_outcome(tool.errors, limit)).filter(|outcome| *outcome != GateOutcome::Passed)?;
        let sure = if outcome == GateOutcome::Failed { "is" } else { "may be" };
        let name = words::tool(tool.tool.as_deref());
        Some((
            outcome,
            format!(
                "{name} failed in {} of {}{scope}. That {sure} above {most}.",
                tool.errors.hits,
                words::counted(tool.calls, "call")
            ),
        ))
    });
    let over: Vec<_> = over.collect();
    Ok(match tools.len() as u64 {
        0 => vec![(GateOutcome::TooLittleData, "No call matches.".into())],
        all if over.is_empty() => vec![(
            GateOutcome::Passed,
            format!("No error rate is above {most}, in {}.", words::counted(all, "tool")),
        )],
        _ => over,
    })
}
