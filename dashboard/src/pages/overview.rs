//! How many sessions died, of what, and what to change first.

use coroner_lifecycle::FindingCode::{CallStuck, OrphanAlive, RespawnWithoutReap, Wedged};
use coroner_lifecycle::Reason;
use coroner_lifecycle::stats::Pattern;
use coroner_model::SessionSearch;
use coroner_model::analysis::Summary;
use coroner_model::problem_key::Code;
use maud::{Markup, html};

use super::layout::{empty, heading, sessions_link, table};
use super::{View, headline, problems, processes, sessions, setup};
use crate::http_error::HttpError;
use crate::params::code_list;
use crate::{charts, words};

const TOP_PROBLEMS: usize = 5;
const MOST_USELESS: usize = 10;

pub fn page(view: &View) -> Result<Markup, HttpError> {
    let data = view.data;
    let filter = view.filter;
    if view.status.sessions == 0 && view.status.calls == 0 {
        return Ok(html! {
            (empty("No MCP session has arrived yet. Point a server's exporter here, or import a host's log."))
            (setup::skipped(view))
            (setup::settings(view.site))
        });
    }
    let ((trend, endings), (summary, mut problems)) = data.both(
        |data| Ok((data.trend(filter)?, data.endings_over_time(filter)?)),
        || Ok((data.summary(filter)?, problems::by_urgency(view)?)),
    )?;
    problems.retain(|problem| problem.needs_work());
    // A leaked copy is a finding while it runs, and a death once it is given up. One of the two is enough here.
    let leaks = problems
        .iter()
        .filter(|problem| problem.code == Code::Finding(RespawnWithoutReap));
    let leaks: Vec<_> = leaks.map(|leak| (leak.service.clone(), leak.clients.clone())).collect();
    let open = problems.len();
    problems.retain(|problem| {
        problem.reason != Some(Reason::Superseded)
            || !leaks.contains(&(problem.service.clone(), problem.clients.clone()))
    });
    let early = data.early_death_table(filter)?;
    let has_early_endings =
        summary.unexplained > summary.deaths && matches!(early.pattern, Pattern::EarlyExcess | Pattern::HardCap);
    let remote = data.processes(filter)?;
    let top = &problems[..problems.len().min(TOP_PROBLEMS)];
    Ok(html! {
        (headline::answers(view, &summary, &trend))
        @if has_early_endings { p.notice id="early" { strong { "Many sessions end early. " } (early.explanation) " " a href=(view.params.link("/early-deaths", &[])) { "See them" } } }
        section id="top-problems" {
            div.titled { h2 { "What to fix" } a href=(view.params.link("/problems", &[])) { "All problems" @if open > top.len() { " (" (open) " open)" } } }
            @if problems.is_empty() { (empty(if summary.unexplained > 0 { "No problem is open, but unexplained endings may hide some." } else { "No problem is open." })) }
            (problems::list(view, top, true))
        }
        (processes::troubled(view, &remote))
        @if let Some(gap) = &data.coverage(filter)?.best_change {
            p.notice { "To explain up to " (words::counted(gap.could_explain, "more ending")) ": " (gap.change) " " a href=(view.params.link("/setup", &[])) { "See how" } }
        }
        section id="right-now" { (useless_now(view)?) }
        div.columns {
            section {
                (heading(view, "Endings over time", "endings", &[]))
                @if endings.buckets.is_empty() { (empty("There is no ending to draw.")) } @else { div.card { (charts::endings(&endings.buckets, &remote, view.params)) } }
                p.note {
                    (sessions_link(view, &[], words::counted(summary.sessions, "session"))) ", " (sessions_link(view, &[("state", "open")], format!("{} open", words::count(summary.open))))
                    ", " (words::counted(summary.calls, "call")) ", " (words::counted(summary.errors, "error")) @if summary.refused > 0 { ", " (words::counted(summary.refused, "refused POST")) } ". Not drawn: health checks"
                    @if endings.outside > 0 { ", and " (words::counted(endings.outside, "ending")) " far from the others in time" } "."
                }
            }
            section { (heading(view, "Why sessions ended", "summary", &[("table", "reasons")])) (reasons(view, &summary)) }
        }
    })
}

fn useless_now(view: &View) -> Result<Markup, HttpError> {
    let findings = vec![Wedged, OrphanAlive, CallStuck];
    let codes = code_list(&findings);
    let selection = [("state", "open"), ("finding", codes.as_str())];
    let page = view.data.sessions(
        view.filter,
        &SessionSearch {
            findings,
            open: Some(true),
            limit: MOST_USELESS,
            ..SessionSearch::default()
        },
    )?;
    Ok(html! {
        @if !page.items.is_empty() {
            (heading(view, "Alive but useless right now", "sessions", &selection))
            (sessions::list(view, "Alive but useless right now", &page.items, None))
        }
        @if page.next.is_some() { p { (sessions_link(view, &selection, "All of them")) } }
    })
}

fn reasons(view: &View, summary: &Summary) -> Markup {
    let reasons = words::commonest_first(&summary.reasons);
    if reasons.is_empty() {
        return empty("No session has ended yet. One with no end event ends once it has been silent for a while.");
    }
    let rows = html! {
        @for (reason, count) in &reasons {
            tr {
                td { (reason.title().replace("{reply}", "a reply")) " " (words::reason(**reason, reason.is_always_a_death())) }
                td.number { (sessions_link(view, &[("reason", reason.code())], words::count(**count))) }
                td { (words::or_dash(reason.owner())) }
            }
        }
    };
    table("Reasons", &["Reason", "#Sessions", "Owner"], &rows)
}
