//! One problem: what to do about it, what was decided, and who has it and who does not.

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::response::{IntoResponse, Redirect, Response};
use coroner_model::Filter;
use coroner_model::analysis::{Affected, Problem, ProblemDetail};
use coroner_model::store;
use maud::{Markup, html};

use super::layout::{heading, left_out, method, sessions_link, table};
use super::{View, filters, problems, sessions};
use crate::api::problems::Change;
use crate::http_error::HttpError;
use crate::lookup::find_problem;
use crate::params::{Params, name_or_none};
use crate::{App, charts, words};

const MOST_ROWS: usize = 100;

pub fn page(view: &View) -> Result<Markup, HttpError> {
    let id = view.params.id();
    let problem = match find_problem(view.data, view.filter, id) {
        Ok(problem) => problem,
        Err(_) => {
            let title = find_problem(view.data, &Filter::default(), id)?.title;
            return Ok(filters::nothing_under(
                view,
                &format!("No session with this problem matches these filters: {title}."),
            ));
        }
    };
    let detail = view.data.problem_detail(view.filter, problem.clone())?;
    let host = words::host(detail.client.as_deref());
    let examples: Vec<_> = detail.examples.iter().map(|example| example.item.clone()).collect();
    let by = |title: &str, field, parameter, groups| breakdown(view, &detail, title, (field, parameter), groups);
    Ok(html! {
        div.columns id="summary" { (card(view, &problem, &detail)) (decisions(view, &problem)) }
        @if !examples.is_empty() {
            div.columns {
                (by("By host", "hosts", "client", &detail.hosts))
                (by(&format!("By last tool, under {host}"), "last_tools", "last_tool", &detail.last_tools))
                (by(&format!("By release, under {host}"), "versions", "version", &detail.versions))
                (by(&format!("By version of {host}"), "client_versions", "client_version", &detail.client_versions))
            }
            (method(&format!(
                "A share is of the sessions whose telemetry could show this problem, with its 95% interval. That leaves out {}.",
                words::counted(detail.sessions_left_out, "session")
            )))
            h2 { "Examples" }
            (sessions::list(view, "Examples", &examples, None))
        }
    })
}

fn card(view: &View, problem: &Problem, detail: &ProblemDetail) -> Markup {
    html! {
        section.card {
            h2 { (problem.title) " " (problems::labels(view, problem)) }
            p { (problems::facts(problem)) }
            p { (problem.evidence.as_deref().unwrap_or(problem.code.meaning())) @for item in &detail.limits { " " (words::limit(&item.limit)) "." } }
            p { strong { "What to do: " } (problem.advice) }
            div.reach { (charts::bars(&problem.trend)) span { (problems::reach(view, problem)) } }
            dl {
                @if problem.basis.is_some() { dt { "Evidence" } dd { (words::certainty(problem.basis, problem.confidence)) } }
                dt { "First seen" } dd { (words::time(problem.first_seen_at)) }
                dt { "Last seen" } dd { (words::time(problem.last_seen_at)) }
            }
            p.actions { a.button href=(view.params.link(&format!("/bug-report/{}", problem.id), &[])) { "Bug report" } }
        }
    }
}

fn decisions(view: &View, problem: &Problem) -> Markup {
    html! {
        section.card id="decisions" {
            h2 { "State: " (problem.state) }
            @if view.may_write {
                form.fields id="decide" method="post" autocomplete="off" {
                    label { "Fixed in version" input name="version" maxlength="128" placeholder="Without one, any later case reopens it"; }
                    label { "Note" textarea name="note" rows="2" maxlength="4000" {} }
                    div.actions {
                        button.primary name="state" value="resolved" { "Resolve" }
                        button name="state" value="ignored" disabled[problem.state == store::State::Ignored] { "Ignore" }
                        button name="state" value="open" disabled[problem.state == store::State::Open] { "Reopen" }
                        button { "Add the note" }
                    }
                }
            }
            dl { @for decision in problem.history.iter().rev() {
                dt { (words::time(decision.made_at)) }
                dd {
                    @if let Some(state) = decision.state { strong { (state) @if let Some(version) = &decision.version { " in " (version) } } " " }
                    (decision.note.as_deref().unwrap_or_default())
                }
            } }
        }
    }
}

/// The form's post, which leads back to the page.
pub async fn decide(State(app): State<Arc<App>>, uri: Uri, form: String) -> Response {
    let page = Params::of(&uri);
    let form = Params::parse_pairs(&form);
    let field = |name| form.get(name).map(String::from);
    let change = Change {
        state: field("state"),
        version: field("version").filter(|_| form.get("state") == Some("resolved")),
        note: field("note"),
    };
    let is_empty = change.state.is_none() && change.note.is_none();
    match if is_empty {
        Ok(())
    } else {
        crate::api::problems::decide(app, page.id().into(), change)
            .await
            .map(drop)
    } {
        Ok(()) => Redirect::to(&page.link(uri.path(), &[])).into_response(),
        // A page that came back by itself would hide that nothing was stored.
        Err(failure) => super::show(&failure, &uri, false),
    }
}

/// `field` is the detail's, and `parameter` selects one group's sessions.
fn breakdown(
    view: &View,
    detail: &ProblemDetail,
    title: &str,
    (field, parameter): (&str, &str),
    groups: &[Affected],
) -> Markup {
    let id = view.params.id();
    // Remote sessions have none.
    let has_machines = groups.iter().any(|group| group.machines.total > 0);
    let rows = html! {
        @for group in groups.iter().take(MOST_ROWS) {
            @let own = [("problem", id), ("client", name_or_none(&detail.client)), (parameter, name_or_none(&group.name))];
            tr {
                td { (group.name.as_deref().unwrap_or("not stated")) }
                td.number { (sessions_link(view, &own, words::count(group.sessions.hits))) " of " (words::count(group.sessions.total)) }
                td.number { (words::share_with_interval(group.sessions)) }
                @if has_machines { td.number { (words::count(group.machines.hits)) " of " (words::count(group.machines.total)) } }
            }
        }
    };
    html! { section {
        (heading(view, title, &format!("problems/{id}"), &[("table", field)]))
        (table(title, &["Name", "#Sessions", "#Share", "#Machines"][..3 + usize::from(has_machines)], &rows))
        (left_out(groups.len(), MOST_ROWS, "row"))
    } }
}
