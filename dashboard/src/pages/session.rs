//! One session: its verdict, the evidence, its chain and its timeline.

use coroner_collector::queries::{SessionDetail, SessionItem, TimelineEntry};
use coroner_lifecycle::{Bytes, Lapse};
use maud::{Markup, html};

use super::layout::table;
use super::{View, sessions};
use crate::api::find_session;
use crate::failure::Failure;
use crate::words;

pub fn page(view: &View) -> Result<Markup, Failure> {
    let session = find_session(view.data, view.path.trim_start_matches("/sessions/"))?;
    Ok(html! {
        div.columns {
            div { (verdict(&session)) (findings(&session)) }
            section.card { h2 { "Identity" } (identity(&session.item)) }
        }
        @if session.chain.len() > 1 {
            h2 { "Copies under the same host" }
            (sessions::list("Copies under the same host", &session.chain, Some(session.item.id)))
        }
        h2 { "Timeline" }
        @if session.timeline_omitted > 0 { p.note { (words::count(session.timeline_omitted)) " entries from the middle are left out." } }
        (table("Timeline", &["#Since start (ms)", "What", "#Took", "#Reply", "Details"], &html! { @for entry in &session.timeline { (timeline_row(entry)) } }))
    })
}

fn verdict(session: &SessionDetail) -> Markup {
    let of_ending = &session.evidence[..session.evidence.len() - session.finding_details.len()];
    html! {
        section.card {
            h2 { (sessions::ending(&session.item)) }
            @match session.item.reason {
                None => p { "No ending has been seen, and it has not been silent for long." },
                Some(reason) => {
                    p { (reason.meaning()) @if let Some(owner) = session.owner { " Owner: " (owner) "." } @if session.item.death { " It counts as a death." } }
                    ul { @for sentence in of_ending { li { (sentence) } } }
                    p { strong { "What to do: " } (reason.advice()) }
                }
            }
        }
    }
}

fn findings(session: &SessionDetail) -> Markup {
    html! {
        @for finding in &session.finding_details {
            section.card {
                h2 { (words::finding(finding.code)) " " span.basis { (finding.confidence) " confidence" } }
                p { (finding.evidence) @if let Some(other) = finding.related_session { " " a href={ "/sessions/" (other) } { "See the other session" } } }
                p { strong { "What to do: " } (finding.advice) }
            }
        }
    }
}

fn identity(item: &SessionItem) -> Markup {
    let text = |value: &Option<coroner_lifecycle::Text>| value.as_ref().map(ToString::to_string);
    let fields = [
        ("Service", Some(item.service.to_string())),
        ("Version", text(&item.version)),
        ("Host", text(&item.client)),
        ("Host version", text(&item.client_version)),
        ("Host pid", item.host_pid.map(|pid| pid.to_string())),
        ("Pid", item.pid.map(|pid| pid.to_string())),
        ("Machine", item.machine.map(|machine| machine.to_string())),
        ("Instance id", text(&item.instance_id)),
        ("Session id", text(&item.session_id)),
        ("Telemetry", item.telemetry.map(|level| level.to_string())),
        ("Calls", Some(format!("{}, with {}", words::count(item.calls), words::counted(item.errors, "error")))),
    ];
    html! {
        dl {
            @for (name, value) in fields { @if let Some(value) = value { dt { (name) } dd { (value) } } }
            dt { "Started" } dd { (words::time(item.started_at)) }
            dt { "Last seen" } dd { (words::time(item.last_seen_at)) }
        }
    }
}

fn timeline_row(entry: &TimelineEntry) -> Markup {
    let what = match entry.kind.as_str() {
        "life" => "last sign of life",
        "list" => "handshake or listing",
        "other" => "other request",
        kind => kind,
    };
    html! {
        tr {
            td.number title=(entry.at) { (words::count(entry.offset_ms.round() as u64)) }
            td { (what) @if let Some(tool) = &entry.tool { " " strong { (tool) } } @if entry.source.as_deref() == Some("client") { " " small { "as its client" } } }
            td.number { @if let Some(millis) = entry.duration_ms { (Lapse::from_secs_f64(millis / 1e3)) } }
            td.number { @if let Some(size) = entry.reply_bytes { (Bytes(size)) } }
            td.prose {
                @if entry.failed == Some(true) { span.badge.death { (entry.error_type.as_deref().unwrap_or("error")) } " " (entry.error.as_deref().unwrap_or_default()) " " }
                @for (name, value) in entry.attributes.iter().filter(|(name, _)| *name != "coroner.observer") {
                    span.pair { small { (name.trim_start_matches("coroner.")) } " " (value.as_str().map_or_else(|| value.to_string(), str::to_owned)) } " "
                }
            }
        }
    }
}
