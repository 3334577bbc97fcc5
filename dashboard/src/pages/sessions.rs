//! The list of sessions.

use coroner_collector::queries::SessionItem;
use coroner_lifecycle::Id;
use maud::{Markup, html};

use super::View;
use super::layout::{empty, table};
use crate::failure::Failure;
use crate::words;

const SEARCHES: [&str; 6] = ["reason", "finding", "state", "death", "calls", "signature"];

pub fn page(view: &View) -> Result<Markup, Failure> {
    let search = view.params.search()?;
    let page = view.data.sessions(view.filter, &search)?;
    let chosen: Vec<_> = view.params.all().filter(|(name, _)| SEARCHES.contains(name)).collect();
    Ok(html! {
        @if !chosen.is_empty() {
            p.lead {
                @for (name, value) in &chosen { span.badge { (name) ": " (value) } " " }
                a href=(view.params.link("/sessions", &[])) { "Show all" } " "
                (search.reason.map(|reason| reason.meaning()).or(search.finding.map(|finding| finding.meaning())).unwrap_or_default())
            }
        }
        @if page.items.is_empty() { (empty("No session matches.")) } @else { (list("Sessions", &page.items, None)) }
        @if let Some(next) = &page.next {
            @let kept: Vec<_> = view.params.all().chain([("cursor", next.as_str())]).collect();
            p { a rel="next" href=(view.params.link("/sessions", &kept)) { "Older sessions" } }
        }
    })
}

pub fn list(label: &str, items: &[SessionItem], current: Option<Id>) -> Markup {
    let rows = html! {
        @for item in items {
            tr.current[current == Some(item.id)] {
                td { a href={ "/sessions/" (item.id) } { (words::time(item.started_at)) } }
                td { (item.service) " " small { (item.version.as_deref().unwrap_or_default()) } }
                td { (words::or_dash(item.client.as_ref())) }
                td.number { (item.last_seen_at.0 - item.started_at.0) }
                td.number { (words::count(item.calls)) }
                td.number { (words::count(item.errors)) }
                td { (ending(item)) }
                td { @for finding in &item.findings { (words::finding(*finding)) " " } }
            }
        }
    };
    table(label, &["Started", "Service", "Host", "#Seen for", "#Calls", "#Errors", "Ending", "Findings"], &rows)
}

pub fn ending(item: &SessionItem) -> Markup {
    html! {
        @match item.reason {
            Some(reason) => { (words::reason(reason, item.death)) " " (words::certainty(item.basis, item.confidence)) },
            None => span.badge.open { "open" },
        }
    }
}
