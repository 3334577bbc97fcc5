//! What surrounds every page: navigation, filters and the state of the data.

use axum::http::{StatusCode, Uri};
use coroner_lifecycle::{Basis, FindingCode, Reason, SignedDuration};
use maud::{DOCTYPE, Markup, html};

use super::{PAGES, View, filters};
use crate::http_error::HttpError;
use crate::params::Params;
use crate::words;

/// A refresh would lose an upload's outcome, or what the user is copying.
const STILL: [&str; 2] = ["/import", "/bug-report"];

pub fn is_live(path: &str) -> bool {
    !STILL.iter().any(|still| path.starts_with(still))
}

pub fn page(view: &View, title: &str, content: &Markup) -> Result<Markup, HttpError> {
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        (header(view.params, view.path))
        aside.state aria-label="State of the data" {
            span id="state" { (state(view)) }
            @if !view.may_write { span { "Read only" } }
            @if is_live(view.path) { button id="live" type="button" aria-pressed="true" hidden { "Live" } }
            @if view.site.access.token.is_some() { form method="post" action="/logout" { button { "Log out" } } }
        }
        main {
            div.heading {
                h1 { (title) }
                (filters::form(view)?)
            }
            div id="content" { (content) (glossary(&content.0)) }
        }
    };
    Ok(document(title, &body))
}

fn header(params: &Params, current: &str) -> Markup {
    html! {
        header {
            a.brand href=(params.link("/", &[])) { "mcp-coroner" }
            nav aria-label="Pages" {
                @for (path, name, _) in PAGES { a href=(params.link(path, &[])) aria-current=[(path == current).then_some("page")] { (name) } }
            }
        }
    }
}

fn state(view: &View) -> Markup {
    let status = view.status;
    let deferred = view.status.deferred.values().sum::<u64>();
    html! {
        @if view.site.simulated { strong { "This fleet is simulated" } }
        @if let Some(note) = words::sampling(&status.sampled) { strong { (note) } }
        @if let Some(fault) = &status.fault { strong.alarm role="alert" { (fault) } }
        @for error in &status.clickhouse_errors { strong.alarm role="alert" { (error) } }
        @if status.unexplained.total > 0 { (sessions_link(view, &[("outcome", "unexplained")], words::share(status.unexplained) + " of endings unexplained")) }
        @if status.refused + deferred > 0 {
            a.alarm[status.refused > 0] href=(view.params.link("/setup", &[])) { (words::count(status.refused)) " refused" @if deferred > 0 { ", " (words::count(deferred)) " deferred" } }
        }
        span { @match status.last_export_at { Some(at) => { "Last export " (words::time(at)) " " span.zone {} }, None => "No export yet" } }
        @if let Some(done) = status.rebuild_progress { strong role="status" { "Verdicts are being rebuilt: " (words::percent(done)) " done. Newer data shows afterwards" } }
        @else if status.lag_s >= coroner_model::NOTABLE_LAG.as_secs_f64() { strong.alarm role="alert" { "Verdicts lag " (SignedDuration::from_secs_f64(status.lag_s.round())) " behind" } }
        @if status.pending > 0 { span { (words::counted(status.pending, "record")) " still being judged" } }
    }
}

/// Explains each code that the page shows, for those who cannot hover over it.
fn glossary(content: &str) -> Markup {
    let reasons = Reason::ALL.iter().map(|reason| (reason.code(), reason.meaning()));
    let findings = FindingCode::ALL
        .iter()
        .map(|finding| (finding.code(), finding.meaning()));
    let bases = Basis::ALL
        .iter()
        .map(|basis| (basis.code(), words::basis_meaning(*basis)));
    let shown: Vec<_> = reasons
        .chain(findings)
        .chain(bases)
        .filter(|(_, meaning)| {
            content.contains(&format!("title=\"{meaning}\"")) && !content.contains(&format!(">{meaning}<"))
        })
        .collect();
    html! {
        @if !shown.is_empty() {
            details.glossary id="glossary" { summary { "Codes on this page" } dl { @for (code, meaning) in shown { dt { code { (code) } } dd { (meaning) } } } }
        }
    }
}

/// An outage goes where the state of the data does, so that a page that is already open shows it too.
pub fn failure(failure: &HttpError, uri: &Uri, is_live: bool) -> Markup {
    let title = failure.status.canonical_reason().unwrap_or("Error");
    let body = html! {
        (header(&Params::of(uri), uri.path()))
        @if is_live && failure.status == StatusCode::SERVICE_UNAVAILABLE {
            aside.state aria-label="State of the data" {
                span id="state" { strong.alarm role="alert" { (failure.message) } }
                button id="live" type="button" aria-pressed="true" hidden { "Live" }
            }
            main { h1 { "The data cannot be read at present" } }
        } @else {
            main { h1 { (title) } p { (failure.message) } }
        }
    };
    document(title, &body)
}

pub fn login(next: &str, was_wrong: bool) -> Markup {
    let form = html! {
        main.narrow {
            h1 { "Log in to mcp-coroner" }
            @if was_wrong { p.notice role="alert" { "That is not the dashboard's token." } }
            form.card.fields method="post" action="/login" {
                input type="hidden" name="next" value=(next);
                label { "The dashboard's token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                button.primary { "Log in" }
            }
        }
    };
    document("Log in", &form)
}

fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · mcp-coroner" }
                link rel="stylesheet" href="/assets/style.css";
                link rel="icon" href="/assets/icon.svg";
                script type="module" src="/assets/page.js" {}
            }
            body { (body) }
        }
    }
}

/// How a figure is worked out, one click away.
pub fn method(text: &str) -> Markup {
    html! { details.method { summary { "How this is measured" } p { (text) } } }
}

/// For a list that shows only its first rows.
pub fn left_out(all: usize, shown: usize, noun: &str) -> Markup {
    html! { @if all > shown { p.note { "Left out: " (words::counted((all - shown) as u64, &format!("more {noun}"))) ". The CSV has them all." } } }
}

pub fn session_link(view: &View, id: coroner_lifecycle::Id) -> String {
    view.params.link(&format!("/sessions/{id}"), &[])
}

/// Scrolls sideways on a narrow screen. A heading that starts with `#` is for a column of numbers.
pub fn table(label: &str, headings: &[&str], rows: &Markup) -> Markup {
    html! {
        div.scroll role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr { @for heading in headings { th.number[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub fn empty(message: &str) -> Markup {
    html! { p.empty { (message) } }
}

/// With a link to the same figures as CSV, from the API's `route`.
pub fn heading(view: &View, text: &str, route: &str, extra: &[(&str, &str)]) -> Markup {
    let link = view
        .params
        .link(&format!("/api/v1/{route}"), &[extra, &[("format", "csv")]].concat());
    html! { div.titled { h2 { (text) } a href=(link) aria-label={ (text) " as CSV" } { "CSV" } } }
}

/// A figure, as a link to the sessions behind it. One that begins with a whole number counts just those.
pub fn sessions_link(view: &View, selection: &[(&str, &str)], figure: impl maud::Render) -> Markup {
    html! { a href=(view.params.link("/sessions", selection)) { (figure) } }
}
