//! Numbers, times and codes as they read on a page.

use coroner_collector::queries::{DeathFree, Stamp};
use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Basis, Confidence, FindingCode, Reason};
use maud::{Markup, html};

pub const NOT_KNOWN: &str = "–";

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Only none and all are written as 0% and 100%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        whole @ (0.0 | 100.0) => format!("{whole}%"),
        ..0.1 => "<0.1%".into(),
        99.9.. => ">99.9%".into(),
        other => format!("{other:.1}%"),
    }
}

pub fn share(rate: Rate) -> String {
    rate.share().map_or(NOT_KNOWN.into(), percent)
}

pub fn share_with_interval(rate: Rate) -> Markup {
    let (low, high) = rate.interval();
    html! { (share(rate)) @if rate.total > 0 { " " small { "(" (percent(low)) " to " (percent(high)) ")" } } }
}

pub fn range(free: DeathFree) -> String {
    if free.at_least == free.at_most {
        share(free.at_most)
    } else {
        format!("{} to {}", share(free.at_least), share(free.at_most))
    }
}

pub fn time(stamp: Stamp) -> Markup {
    html! { time datetime=(stamp) { (stamp.utc().format("%Y-%m-%d %H:%M:%S UTC")) } }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or(NOT_KNOWN.into(), |value| value.to_string())
}

pub fn host(client: Option<&str>) -> &str {
    client.unwrap_or("unnamed host")
}

pub fn tool(name: Option<&str>) -> &str {
    name.unwrap_or("unnamed tool")
}

pub fn reason(reason: Reason, death: bool) -> Markup {
    html! { code.badge.death[death].healthy[reason.is_healthy()] title=(reason.meaning()) { (reason) } }
}

pub fn finding(finding: FindingCode) -> Markup {
    html! { code.badge.finding[finding.owner().is_some()] title=(finding.meaning()) { (finding) } }
}

pub fn certainty(basis: Option<Basis>, confidence: Option<Confidence>) -> Markup {
    html! { @if let Some((basis, confidence)) = basis.zip(confidence) { span.basis.(basis) { (basis) ", " (confidence) } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_turns_some_into_none_or_all() {
        assert_eq!([0.0, 0.0002, 0.381, 0.9998, 1.0].map(percent), ["0%", "<0.1%", "38.1%", ">99.9%", "100%"]);
        assert_eq!([7, 1000, 1_234_567].map(count), ["7", "1,000", "1,234,567"]);
    }
}
