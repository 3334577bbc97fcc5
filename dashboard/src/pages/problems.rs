//! The list of problems, with what needs attention first.

use std::cmp::Reverse;

use coroner_lifecycle::SignedDuration;
use coroner_model::Timestamp;
use coroner_model::analysis::Problem;
use coroner_model::problem_key::Code;
use coroner_model::store::State;
use maud::{Markup, html};

use super::View;
use super::layout::{empty, heading, left_out, method, sessions_link};
use crate::http_error::HttpError;
use crate::{charts, words};

const MOST_SHOWN: usize = 200;
const NEW_FOR: SignedDuration = SignedDuration::days(1);
/// Each with the states that it lists.
const TABS: [(&str, &str); 4] = [
    ("open,regressed", "Open"),
    ("resolved", "Resolved"),
    ("ignored", "Ignored"),
    ("all", "All"),
];

fn is_new(view: &View, problem: &Problem) -> bool {
    problem.state == State::Open && problem.first_found_at >= Some(Timestamp(view.data.now - NEW_FOR))
}

/// Otherwise by the machines that they hurt.
pub fn by_urgency(view: &View) -> coroner_model::Result<Vec<Problem>> {
    let mut problems = view.data.problems(view.filter)?;
    problems.sort_by_key(|problem| {
        Reverse((
            problem.state == State::Regressed,
            problem.is_firm(),
            is_new(view, problem),
        ))
    });
    Ok(problems)
}

pub fn page(view: &View) -> Result<Markup, HttpError> {
    let chosen = view.params.get("state").unwrap_or(TABS[0].0);
    let is_in =
        |tab: &str, problem: &Problem| tab == "all" || tab.split(',').any(|state| state == problem.state.code());
    let all = by_urgency(view)?;
    let problems: Vec<_> = all.iter().filter(|problem| is_in(chosen, problem)).cloned().collect();
    Ok(html! {
        nav aria-label="States" { @for (tab, label) in TABS {
            a href=(view.params.link(view.path, &[("state", tab)])) aria-current=[(tab == chosen).then_some("true")] { (label) " (" (all.iter().filter(|problem| is_in(tab, problem)).count()) ")" }
        } }
        (heading(view, &words::counted(problems.len() as u64, "problem"), "problems", &[("kind", "all"), ("state", chosen)]))
        @if problems.is_empty() { (empty("There is none.")) }
        (list(view, &problems[..problems.len().min(MOST_SHOWN)], false))
        (left_out(problems.len(), MOST_SHOWN, "problem"))
        (method("A problem is the deaths or findings of one service that share a code and a signature. Regressions come first, then those found in the last day, \
                 and otherwise those that hurt the most machines or remote customers. Those of low confidence come last. The bars cover the same time for all, and at most 28 days."))
    })
}

pub fn list(view: &View, problems: &[Problem], with_advice: bool) -> Markup {
    html! { @for problem in problems {
        article.card.problem id={ "problem-" (problem.id) } {
            div {
                h3 { a href=(view.params.link(&format!("/problems/{}", problem.id), &[])) { (problem.title) } " " (labels(view, problem)) }
                p { (facts(problem)) }
                @if with_advice { p { strong { "What to do: " } (problem.advice) } }
            }
            div.reach { (charts::bars(&problem.trend)) span { (reach(view, problem)) } }
        }
    } }
}

pub fn labels(view: &View, problem: &Problem) -> Markup {
    html! {
        @match problem.code { Code::Death(reason) => (words::reason(reason, true)), Code::Finding(finding) => (words::finding(finding)) } " "
        @match problem.state {
            State::Open => @if is_new(view, problem) { span.badge.open { "new" } },
            State::Regressed => span.badge.regressed { "regressed" },
            state => span.badge.healthy { (state) @if let Some(version) = &problem.resolved_in { " in " (version) } },
        }
    }
}

pub fn facts(problem: &Problem) -> Markup {
    html! {
        strong { (words::whose(problem.owner)) } ", at " (words::or_dash(problem.confidence)) " confidence · " (problem.service)
        @if let Some(versions) = words::versions(problem) { " " (versions) }
        @if !problem.clients.is_empty() { " · " (words::some_of(&problem.clients)) }
        @if let Some(tool) = problem.tool.as_deref().filter(|tool| !problem.title.ends_with(tool)) { " · tool " (tool) }
    }
}

pub fn reach(view: &View, problem: &Problem) -> Markup {
    html! {
        @if problem.customers > 0 { (words::counted(problem.customers, "customer")) br; }
        @if problem.machines > 0 { (words::counted(problem.machines, "machine")) br; }
        @if problem.sessions > 0 { (sessions_link(view, &[("problem", &problem.id.to_string())], words::counted(problem.sessions, "session"))) }
    }
}
