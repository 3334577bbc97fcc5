//! What surrounds every page: navigation, filters and the state of the data.

use coroner_lifecycle::Text;
use maud::{DOCTYPE, Markup, html};

use super::{PAGES, View};
use crate::failure::Failure;
use crate::words;

const PERIODS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];

pub fn page(view: &View, title: &str, content: &Markup) -> Result<Markup, Failure> {
    let is_listed = PAGES.iter().any(|(path, ..)| *path == view.path);
    let status = view.status;
    let body = html! {
        header {
            a.brand href="/" { "mcp-coroner" }
            nav aria-label="Pages" {
                @for (path, name, _) in PAGES { a href=(view.params.link(path, &[])) aria-current=[(path == view.path).then_some("page")] { (name) } }
            }
        }
        main {
            @if view.site.simulated { p.notice { "This fleet is simulated. Its servers, hosts and machines are made up." } }
            div.heading {
                h1 { (title) }
                @if is_listed && status.last_export_at.is_some() { (filters(view)?) }
            }
            (content)
        }
        footer {
            @match status.last_export_at { Some(at) => { "Last export " (words::time(at)) }, None => "No export yet" }
            " · " a href=(view.params.link("/setup", &[])) { (words::count(status.refused)) " refused, " (words::count(status.not_mcp)) " not MCP" }
            @if status.pending > 0 { " · " (words::counted(status.pending, "record")) " still being judged" }
        }
    };
    Ok(document(title, &body))
}

pub fn failure(failure: &Failure) -> Markup {
    let title = failure.status.canonical_reason().unwrap_or("Error");
    document(
        title,
        &html! { main { h1 { (title) } p { (failure.message) } p { a href="/" { "Go to the overview" } } } },
    )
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
            }
            body { (body) }
        }
    }
}

fn filters(view: &View) -> Result<Markup, Failure> {
    let choices = view.data.choices(view.filter)?;
    let named = |values: &[Text]| values.iter().map(|value| (value.to_string(), value.to_string())).collect::<Vec<_>>();
    let periods = PERIODS.map(|(value, label)| (value.to_owned(), label.to_owned()));
    let selects = [
        ("service", "All services", named(&choices.services)),
        ("version", "All versions", named(&choices.versions)),
        ("client", "All hosts", named(&choices.clients)),
        ("since", "All time", periods.into()),
    ];
    let carried =
        view.params.all().filter(|(name, _)| *name != "cursor" && selects.iter().all(|select| select.0 != *name));
    Ok(html! {
        form.filters method="get" {
            @for (name, value) in carried { input type="hidden" name=(name) value=(value); }
            @for (name, any, options) in &selects {
                @let current = view.params.get(name);
                select name=(name) aria-label=(name) {
                    option value="" { (any) }
                    @for (value, label) in options { option value=(value) selected[current == Some(value)] { (label) } }
                    @if let Some(other) = current.filter(|current| options.iter().all(|(value, _)| value != current)) { option selected { (other) } }
                }
            }
            button { "Apply" }
        }
    })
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
