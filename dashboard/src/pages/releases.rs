//! Whether each release is better or worse than the one before.

use coroner_collector::queries::{DeathFree, GroupHealth};
use coroner_lifecycle::stats::{Change, Difference};
use maud::{Markup, html};

use super::View;
use super::layout::{empty, table};
use crate::failure::Failure;
use crate::words;

pub fn page(view: &View) -> Result<Markup, Failure> {
    Ok(html! {
        p.lead { "Each release is compared with the one before it, only under the same hosts and at the same level of telemetry. \
                  So a change in who uses it, or in how much it reports, is not taken for a change in quality." }
        (groups(view, "Version", Some("version"), &view.data.comparisons(view.filter)?.versions))
    })
}

/// `filter` is the parameter that selects one group's sessions, if there is one.
pub fn groups(view: &View, heading: &str, filter: Option<&str>, groups: &[GroupHealth]) -> Markup {
    if groups.is_empty() {
        return empty(&format!("No ended session names its {}.", heading.to_lowercase()));
    }
    let rows = html! {
        @for group in groups {
            @let selection = [("service", group.service.as_str()), filter.map_or(("client", group.client.as_deref().unwrap_or_default()), |filter| (filter, &group.name))];
            tr {
                td { strong { @if let Some(client) = &group.client { (client) " " } (group.name) } br; small { (group.service) } }
                td.number { a href=(view.params.link("/sessions", &selection)) { (words::count(group.sessions_free_of_deaths.at_most.total)) } }
                td.number { (free(group.sessions_free_of_deaths)) }
                td.number { (free(group.machines_free_of_deaths)) }
                td { @if let Some((overall, other)) = group.overall.zip(group.compared_with.as_ref()) { (change(overall)) br; small { "against " (other) (points(overall)) } } }
                td.prose { (causes(group)) }
            }
        }
    };
    html! {
        (table(heading, &[heading, "#Ended", "#Sessions free of deaths", "#Machines free of deaths", "Overall", "Deaths by cause"], &rows))
        p.note { "A range counts unexplained endings as deaths, then not. Intervals are 95%." }
    }
}

fn free(free: DeathFree) -> Markup {
    html! {
        (words::range(free))
        @if free.at_most.total > 0 { br; small { "(" (words::percent(free.at_least.interval().0)) " to " (words::percent(free.at_most.interval().1)) ")" } }
    }
}

fn change(difference: Difference) -> Markup {
    html! {
        @match difference.verdict {
            Change::Better => span.badge.healthy { "better" },
            Change::Worse => span.badge.death { "worse" },
            Change::TooEarly => span.badge { "too early to tell" },
        }
    }
}

fn points(difference: Difference) -> String {
    let interval = difference.low.zip(difference.high);
    interval.map_or(": nothing comparable".into(), |(low, high)| {
        format!(": {:+.1} to {:+.1} deaths in 100", 100.0 * low, 100.0 * high)
    })
}

fn causes(group: &GroupHealth) -> Markup {
    let decided = |cause| group.causes.get(cause).filter(|difference| difference.verdict != Change::TooEarly);
    let gone = group
        .causes
        .keys()
        .filter(|cause| !group.deaths.contains_key(cause) && decided(cause).is_some())
        .map(|cause| (cause, &0));
    html! {
        @for (cause, count) in group.deaths.iter().chain(gone) {
            span.pair { code title=(cause.meaning()) { (cause) } " " (words::count(*count)) @if let Some(difference) = decided(cause) { " " (change(*difference)) } } " "
        }
    }
}
