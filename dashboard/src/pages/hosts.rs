//! Each host's measured limits, and how sessions fare under it.

use coroner_collector::queries::HostLimit;
use coroner_lifecycle::fleet::LimitKind;
use coroner_lifecycle::{Bytes, Lapse};
use maud::{Markup, html};

use super::layout::{empty, table};
use super::{View, releases};
use crate::failure::Failure;
use crate::words;

pub fn page(view: &View) -> Result<Markup, Failure> {
    let (limits, comparisons) = (view.data.host_limits(view.filter)?, view.data.comparisons(view.filter)?);
    Ok(html! {
        h2 { "Measured limits" }
        @if limits.is_empty() {
            (empty("No limit has been measured. It takes at least five endings, on three machines, that cluster at one value."))
        } @else {
            (table("Measured limits", &["Host", "Limit", "#Value", "#Interval", "#Sessions", "Tools that come close (p99)"], &html! { @for limit in &limits { (row(limit)) } }))
        }
        h2 { "Hosts compared" }
        (releases::groups(view, "Host", Some("client"), &comparisons.clients))
        h2 { "Host versions compared" }
        (releases::groups(view, "Host version", None, &comparisons.client_versions))
    })
}

fn row(item: &HostLimit) -> Markup {
    let limit = &item.limit;
    let (size, time) = (|value: f64| Bytes(value as u64).to_string(), |value| Lapse::from_secs_f64(value).to_string());
    let unit = |value| if limit.kind == LimitKind::ReplySize { size(value) } else { time(value) };
    let near = item.near_tools.iter().map(|tool| {
        format!(
            "{} ({})",
            words::tool(tool.tool.as_deref()),
            if limit.kind == LimitKind::Call { time(tool.p99) } else { size(tool.p99) }
        )
    });
    html! {
        tr {
            td { (words::host(item.client.as_deref())) }
            td { (name(limit.kind)) @if limit.bound { br; small { "A bound: measured to the next copy's start" } } }
            td.number { @if limit.bound { "at most " } (unit(limit.value)) }
            td.number { (unit(limit.low)) " to " (unit(limit.high)) }
            td.number { @if let Some(latest) = limit.examples.first() { a href={ "/sessions/" (latest) } title="The latest of them" { (limit.sessions) } } }
            td.prose { (near.collect::<Vec<_>>().join(", ")) }
        }
    }
}

fn name(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Idle => "Idle time",
        LimitKind::Stall => "Time with a stalled pipe",
        LimitKind::Age => "Age",
        LimitKind::Call => "Call time",
        LimitKind::Startup => "Start-up time",
        LimitKind::Grace => "Grace from the stop request to SIGKILL",
        LimitKind::ReplySize => "Reply size",
    }
}
