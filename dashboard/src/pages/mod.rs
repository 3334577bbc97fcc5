//! The pages. Every received string goes through maud, which escapes it.

mod bug_report;
mod early_deaths;
mod filters;
mod headline;
mod hosts;
mod import;
mod layout;
mod overview;
mod problem;
mod problems;
mod processes;
mod releases;
mod reports;
mod respawns;
mod session;
mod sessions;
mod setup;
mod stalls;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Extension, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use coroner_model::Filter;
use coroner_model::analysis::{Snapshot, Status};
use maud::Markup;

use crate::access::ReadOnly;
use crate::http_error::HttpError;
use crate::params::Params;
use crate::{App, Site};

/// What a page is drawn from.
struct View<'a> {
    data: &'a Snapshot,
    site: &'a Site,
    path: &'a str,
    params: &'a Params,
    filter: &'a Filter,
    status: &'a Status,
    may_write: bool,
}

type Draw = fn(&View) -> Result<Markup, HttpError>;

const PAGES: [(&str, &str, Draw); 12] = [
    ("/", "Overview", overview::page),
    ("/problems", "Problems", problems::page),
    ("/early-deaths", "Early deaths", early_deaths::page),
    ("/respawns", "Respawns", respawns::page),
    ("/stalls", "Stalls and tools", stalls::page),
    ("/hosts", "Hosts", hosts::page),
    ("/releases", "Releases", releases::page),
    ("/processes", "Processes", processes::page),
    ("/sessions", "Sessions", sessions::page),
    ("/reports", "Reports", reports::page),
    ("/import", "Import", import::page),
    ("/setup", "Set-up", setup::page),
];

pub fn routes() -> Router<Arc<App>> {
    let page = |title, draw: Draw| {
        get(move |State(app), uri, role: Option<Extension<ReadOnly>>| serve(app, uri, role.is_none(), title, draw))
    };
    let asset = |media_type, body: &'static str| get(move || std::future::ready(([(CONTENT_TYPE, media_type)], body)));
    let routes = PAGES.into_iter().fold(Router::new(), |routes, (path, title, draw)| {
        routes.route(path, page(title, draw))
    });
    routes
        .route("/sessions/{id}", page("Session", session::page))
        .route("/problems/{id}", page("Problem", problem::page).post(problem::decide))
        .route("/bug-report/{id}", page("Bug report", bug_report::page))
        .route(
            "/assets/page.js",
            asset("text/javascript", include_str!("../../assets/page.js")),
        )
        .route("/import", post(imported).layer(DefaultBodyLimit::disable()))
        .route(
            "/assets/style.css",
            asset("text/css", include_str!("../../assets/style.css")),
        )
        .route(
            "/assets/icon.svg",
            asset("image/svg+xml", include_str!("../../assets/icon.svg")),
        )
        .fallback(unknown_path)
}

async fn serve(
    app: Arc<App>,
    uri: Uri,
    may_write: bool,
    title: &'static str,
    draw: impl FnOnce(&View) -> Result<Markup, HttpError> + Send + 'static,
) -> Response {
    if let Some(simpler) = filters::without_a_replaced_period(&uri) {
        return Redirect::to(&simpler).into_response();
    }
    let asked = uri.clone();
    let page = app.read(move |data, site| {
        let params = Params::of(&uri);
        let filter = params.filter()?;
        let view = View {
            data,
            site,
            path: uri.path(),
            params: &params,
            filter: &filter,
            status: &data.status(&filter)?,
            may_write,
        };
        let (status, content) = match filters::no_match(&view).map_or_else(|| draw(&view), Ok) {
            Ok(content) => (StatusCode::OK, content),
            // The form stays, so that a mistake in it can be put right.
            Err(failure) if failure.status.is_client_error() => (
                failure.status,
                maud::html! { p.notice role="alert" { (failure.message) } },
            ),
            Err(failure) => return Err(failure),
        };
        Ok((status, layout::page(&view, title, &content)?))
    });
    page.await.map_or_else(
        |failure| show(&failure, &asked, layout::is_live(asked.path())),
        |(status, page)| (status, Html(page.into_string())).into_response(),
    )
}

async fn imported(State(app): State<Arc<App>>, form: axum::extract::Multipart) -> Response {
    let upload = crate::upload::form(Arc::clone(&app), form).await;
    serve(app, Uri::from_static("/import"), true, "Import", move |view| {
        import::outcomes(view, &upload?)
    })
    .await
}

pub fn login(next: &str, was_wrong: bool) -> Html<String> {
    Html(layout::login(next, was_wrong).into_string())
}

/// An exporter that is pointed at this port must not take a page for an acknowledgement.
async fn unknown_path(State(app): State<Arc<App>>, method: Method, uri: Uri) -> Response {
    if method == Method::POST {
        return (
            StatusCode::NOT_FOUND,
            format!("This port serves the dashboard. Send OTLP/HTTP to {}.\n", app.site.http),
        )
            .into_response();
    }
    show(&HttpError::not_found("page"), &uri, false)
}

fn show(failure: &HttpError, uri: &Uri, is_live: bool) -> Response {
    (
        failure.status,
        Html(layout::failure(failure, uri, is_live).into_string()),
    )
        .into_response()
}
