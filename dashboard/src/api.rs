//! The JSON API under `/api/v1`. Each reply is a query's result, as `docs/api.md` describes.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::Uri;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use coroner_collector::StoreError;
use coroner_collector::queries::{Filter, SessionDetail, SessionPage, Snapshot};
use serde::Serialize;

use crate::App;
use crate::failure::Failure;
use crate::params::Params;

#[derive(Serialize)]
struct Items<T> {
    items: Vec<T>,
}

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/status", filtered(Snapshot::status))
        .route("/summary", filtered(Snapshot::summary))
        .route("/sessions", get(sessions))
        .route("/sessions/{id}", get(session))
        .route("/early-deaths", filtered(Snapshot::early_deaths))
        .route("/host-limits", listed(Snapshot::host_limits))
        .route("/stalls", listed(Snapshot::stalls))
        .route("/tools", listed(Snapshot::tools))
        .route("/problems", listed(Snapshot::problems))
        .route("/comparisons", filtered(Snapshot::comparisons))
        .route("/coverage", filtered(Snapshot::coverage))
        .route("/import", axum::routing::post(crate::upload::file))
        .fallback(async || Failure::not_found("API route"))
}

fn filtered<T: Serialize + Send + 'static>(
    query: impl Fn(&Snapshot, &Filter) -> Result<T, StoreError> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>> {
    get(move |State(app): State<Arc<App>>, uri: Uri| async move {
        let filter = Params::of(&uri).filter()?;
        app.read(move |data, _| Ok(Json(query(data, &filter)?))).await
    })
}

fn listed<T: Serialize + Send + 'static>(
    query: fn(&Snapshot, &Filter) -> Result<Vec<T>, StoreError>,
) -> MethodRouter<Arc<App>> {
    filtered(move |data, filter| query(data, filter).map(|items| Items { items }))
}

async fn sessions(State(app): State<Arc<App>>, uri: Uri) -> Result<Json<SessionPage>, Failure> {
    let params = Params::of(&uri);
    let (filter, search) = (params.filter()?, params.search()?);
    app.read(move |data, _| Ok(Json(data.sessions(&filter, &search)?))).await
}

async fn session(State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Json<SessionDetail>, Failure> {
    app.read(move |data, _| find_session(data, &id).map(Json)).await
}

pub fn find_session(data: &Snapshot, id: &str) -> Result<SessionDetail, Failure> {
    id.parse().ok().map(|id| data.session(id)).transpose()?.flatten().ok_or_else(|| Failure::not_found("session"))
}
