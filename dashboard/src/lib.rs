//! The pages and the JSON API. Both read through the analyses in `coroner_model`.

mod access;
mod api;
mod bug_report;
mod charts;

mod http_error;
mod lookup;
mod monitoring;
mod pages;
mod params;

mod term;
mod timeline;
mod upload;
mod words;

use std::sync::Arc;

pub use access::Access;
pub use api::inert;
use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use coroner_model::analysis::Snapshot;
use coroner_model::{Backend, metrics};
use http_error::HttpError;

use tokio::sync::Semaphore;

/// Queries share the cores with ingest, and each can use them all.
const CONCURRENT_QUERIES: usize = 4;
/// Each has a thread, which mostly waits for its sender.
const CONCURRENT_UPLOADS: usize = 32;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What the pages say about this installation.
#[derive(Default)]
pub struct Site {
    /// The URLs that exporters send to.
    pub grpc: String,
    pub http: String,
    /// The dashboard's own, for links in reports.
    pub url: Option<String>,
    pub needs_key: bool,
    pub simulated: bool,
    pub access: Access,
}

struct App {
    backend: Arc<dyn Backend>,
    site: Site,
    readers: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
    /// For long work, of which one at a time is enough.
    turn: Arc<Semaphore>,
}

pub fn routes(backend: Arc<dyn Backend>, site: Site) -> Router {
    let app = Arc::new(App {
        backend,
        site,
        readers: Arc::new(Semaphore::new(CONCURRENT_QUERIES)),
        uploads: Arc::new(Semaphore::new(CONCURRENT_UPLOADS)),
        turn: Arc::new(Semaphore::new(1)),
    });
    let headers = [
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    let harden = move |mut response: Response| {
        response
            .headers_mut()
            .entry(CONTENT_SECURITY_POLICY)
            .or_insert(HeaderValue::from_static(POLICY));
        std::future::ready((headers.clone(), response).into_response())
    };
    pages::routes()
        .merge(access::routes())
        .merge(monitoring::routes())
        .nest("/api/v1", api::routes())
        .layer(axum::middleware::from_fn_with_state(Arc::clone(&app), access::guard))
        .layer(axum::middleware::map_response(harden))
        .with_state(app)
}

fn attachment(name: &str, media_type: &str, body: impl IntoResponse) -> Response {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    (
        [
            (CONTENT_TYPE, media_type),
            (CONTENT_DISPOSITION, &format!("attachment; filename=\"{name}\"")),
        ],
        body,
    )
        .into_response()
}

impl App {
    /// The work holds the permit, since it goes on if the caller hangs up.
    async fn permitted<T: Send + 'static>(
        self: Arc<Self>,
        permits: Arc<Semaphore>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, HttpError> {
        let permit = permits.acquire_owned().await.map_err(HttpError::internal)?;
        let guarded = move || (coroner_model::supervisor::guard("dashboard", || work(&self)), permit).0;
        Ok(tokio::task::spawn_blocking(guarded)
            .await
            .map_err(HttpError::internal)??)
    }

    async fn in_turn<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, HttpError> {
        let turn = Arc::clone(&self.turn);
        self.permitted(turn, work).await
    }

    async fn upload<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, HttpError> {
        let uploads = Arc::clone(&self.uploads);
        self.permitted(uploads, work).await
    }

    async fn read<T: Send + 'static>(
        self: Arc<Self>,
        read: impl FnOnce(&Snapshot, &Site) -> Result<T, HttpError> + Send + 'static,
    ) -> Result<T, HttpError> {
        let timed = move |app: &App| {
            let began = std::time::Instant::now();
            let outcome = read(&app.backend.snapshot()?, &app.site);
            metrics::QUERY.observe(began.elapsed().as_secs_f64());
            outcome
        };
        let outcome = Arc::clone(&self).permitted(Arc::clone(&self.readers), timed).await?;
        outcome.map_err(
            |failure| match self.backend.fault().filter(|_| failure.status.is_server_error()) {
                Some(fault) if failure.status == axum::http::StatusCode::SERVICE_UNAVAILABLE => {
                    HttpError::unavailable(format!("{fault} Also, {}", failure.message))
                }
                Some(fault) => HttpError::unavailable(fault),
                None => failure,
            },
        )
    }
}
