//! The pages and the JSON API. Both read through the collector's queries.

mod access;
mod api;
mod bug_report;
mod charts;
mod document;
mod failure;
mod pages;
mod params;
mod timeline;
mod upload;
mod words;

use std::sync::Arc;

pub use access::Access;
use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use coroner_collector::Collector;
use coroner_collector::import::Importer;
use coroner_collector::queries::{Queries, Snapshot};
use failure::Failure;
use tokio::sync::Semaphore;

/// Queries share the cores with ingest, and each can use them all.
const CONCURRENT_QUERIES: usize = 4;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What the pages say about this installation.
#[derive(Default)]
pub struct Site {
    /// The URLs that exporters send to.
    pub grpc: String,
    pub http: String,
    pub needs_key: bool,
    pub simulated: bool,
    pub access: Access,
}

struct App {
    queries: Queries,
    site: Site,
    importer: Importer,
    readers: Semaphore,
    /// For long work, of which one at a time is enough.
    turn: Semaphore,
}

pub fn routes(collector: &Collector, site: Site) -> Router {
    let app = Arc::new(App {
        queries: collector.queries(),
        importer: collector.importer(),
        site,
        readers: Semaphore::new(CONCURRENT_QUERIES),
        turn: Semaphore::new(1),
    });
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    let harden = move |response: Response| std::future::ready((headers.clone(), response).into_response());
    pages::routes()
        .nest("/api/v1", api::routes())
        .layer(axum::middleware::from_fn_with_state(Arc::clone(&app), access::guard))
        .layer(axum::middleware::map_response(harden))
        .with_state(app)
}

fn attachment(name: &str, media_type: &str, body: impl IntoResponse) -> Response {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    ([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &format!("attachment; filename=\"{name}\""))], body)
        .into_response()
}

impl App {
    async fn in_turn<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let _turn = self.turn.acquire().await.map_err(Failure::internal)?;
        let app = Arc::clone(&self);
        tokio::task::spawn_blocking(move || work(&app)).await.map_err(Failure::internal)
    }

    async fn read<T: Send + 'static>(
        self: Arc<Self>,
        read: impl FnOnce(&Snapshot, &Site) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _reader = self.readers.acquire().await.map_err(Failure::internal)?;
        let app = Arc::clone(&self);
        tokio::task::spawn_blocking(move || read(&app.queries.snapshot()?, &app.site))
            .await
            .map_err(Failure::internal)?
    }
}
