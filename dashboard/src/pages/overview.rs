//! How many sessions died, of what, and what to change first.

use coroner_collector::queries::{Coverage, Problem, Summary};
use coroner_lifecycle::stats::Rate;
use maud::{Markup, html};

use super::layout::{empty, table};
use super::{View, setup};
use crate::failure::Failure;
use crate::words;

const TOP_PROBLEMS: usize = 3;

pub fn page(view: &View) -> Result<Markup, Failure> {
    if view.status.sessions == 0 && view.status.calls == 0 {
        let is_filtered = *view.filter != Default::default();
        return Ok(html! {
            (empty(if is_filtered { "No session matches these filters." } else { "No MCP session has arrived yet. Point a server's exporter here, then reload." }))
            (setup::skipped(view))
            (setup::settings(view.site))
        });
    }
    let (summary, coverage, problems) =
        (view.data.summary(view.filter)?, view.data.coverage(view.filter)?, view.data.problems(view.filter)?);
    let (top, others) = problems.split_at(problems.len().min(TOP_PROBLEMS));
    Ok(html! {
        (figures(view, &summary, &coverage))
        @if let Some(gap) = &coverage.best_change {
            p.notice { "To explain up to " (words::counted(gap.could_explain, "more ending")) ": " (gap.change) " " a href=(view.params.link("/setup", &[])) { "See how" } }
        }
        h2 { "Problems" }
        @if problems.is_empty() { (empty("No death has been found.")) }
        div.cards { @for problem in top { (card(view, problem)) } }
        @if !others.is_empty() { details { summary { (words::counted(others.len() as u64, "more problem")) } div.cards { @for problem in others { (card(view, problem)) } } } }
        h2 { "Why sessions ended" }
        (reasons(view, &summary))
        h2 { "Findings" }
        (findings(view, &summary))
    })
}

fn figures(view: &View, summary: &Summary, coverage: &Coverage) -> Markup {
    let sessions = |extra| view.params.link("/sessions", extra);
    let (by_session, by_machine) = (summary.sessions_free_of_deaths, summary.machines_free_of_deaths);
    let died =
        |rate: Rate, noun| format!("{} of {}", words::count(rate.complement().hits), words::counted(rate.total, noun));
    let figures = [
        (
            "Sessions free of deaths",
            words::range(by_session),
            format!("{} died", died(by_session.at_most, "ended session")),
            sessions(&[("death", "true")]),
        ),
        (
            "Machines free of deaths",
            words::range(by_machine),
            format!("{} saw one", died(by_machine.at_most, "known machine")),
            sessions(&[("death", "true")]),
        ),
        (
            "Endings unexplained",
            words::share(coverage.unexplained),
            "Each range counts these as deaths, then not".into(),
            sessions(&[("reason", "unknown")]),
        ),
        (
            "Sessions",
            words::count(summary.sessions),
            format!(
                "{} open, {}, {}",
                words::count(summary.open),
                words::counted(summary.calls, "call"),
                words::counted(summary.errors, "error")
            ),
            sessions(&[]),
        ),
    ];
    html! { div.figures { @for (label, figure, note, link) in figures { a href=(link) { span { (label) } strong { (figure) } small { (note) } } } } }
}

fn card(view: &View, problem: &Problem) -> Markup {
    let sessions = view.params.link(
        "/sessions",
        &[
            ("service", &problem.service),
            ("reason", problem.reason.code()),
            ("signature", &problem.signature),
            ("death", "true"),
        ],
    );
    html! {
        article.card {
            h3 { (words::reason(problem.reason, true)) " " (problem.signature) }
            p { a href=(sessions) { (words::counted(problem.sessions, "session")) } " of " (problem.service) @if problem.machines > 0 { " on " (words::counted(problem.machines, "machine")) } ". " (problem.reason.meaning()) }
            p { strong { "What to do: " } (problem.advice) }
            dl {
                dt { "Owner" } dd { (words::or_dash(problem.owner)) " " (words::certainty(problem.basis, problem.confidence)) }
                @if !problem.clients.is_empty() { dt { "Hosts" } dd { (problem.clients.join(", ")) } }
                @if !problem.versions.is_empty() { dt { "Versions" } dd { (problem.versions.join(", ")) } }
                dt { "First seen" } dd { (words::time(problem.first_seen_at)) }
                dt { "Last seen" } dd { a href={ "/sessions/" (problem.latest_session) } { (words::time(problem.last_seen_at)) } }
            }
        }
    }
}

fn reasons(view: &View, summary: &Summary) -> Markup {
    let mut reasons: Vec<_> = summary.reasons.iter().collect();
    reasons.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let Some((_, most)) = reasons.first() else {
        return empty("No session has ended yet. One with no end event ends once it has been silent for a while.");
    };
    let rows = html! {
        @for (reason, count) in &reasons {
            tr {
                td { (words::reason(**reason, reason.is_always_a_death())) }
                td.number { a href=(view.params.link("/sessions", &[("reason", reason.code())])) { (words::count(**count)) } }
                td { svg.meter width="120" height="10" aria-hidden="true" { rect.bar.leaked[reason.is_always_a_death()] width=((120 * **count / **most).max(1)) height="10" rx="2" {} } }
                td { (words::or_dash(reason.owner())) }
                td.prose { (reason.meaning()) }
            }
        }
    };
    table("Reasons", &["Reason", "#Sessions", "Share", "Owner", "Meaning"], &rows)
}

fn findings(view: &View, summary: &Summary) -> Markup {
    if summary.findings.is_empty() {
        return empty("Nothing else was found wrong with these sessions.");
    }
    let rows = html! {
        @for (finding, count) in &summary.findings {
            tr {
                td { (words::finding(*finding)) }
                td.number { a href=(view.params.link("/sessions", &[("finding", finding.code())])) { (words::count(*count)) } }
                td.prose { (finding.meaning()) }
                td.prose { (finding.advice()) }
            }
        }
    };
    table("Findings", &["Finding", "#Sessions", "Meaning", "What to do"], &rows)
}
