//! `/healthz`, `/readyz` and Prometheus's `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use coroner_model::analysis::Snapshot;
use coroner_model::metrics::Label;
use coroner_model::store::{Column, SessionGroup};
use coroner_model::{Filter, Health, SessionSearch};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::App;
use crate::http_error::HttpError;

/// Prometheus gives a scrape up after 10 s, unless it is told otherwise.
const PATIENCE: Duration = Duration::from_secs(8);

pub fn routes() -> Router<Arc<App>> {
    let ready = async |State(app): State<Arc<App>>| {
        app.backend.fault().map_or((StatusCode::OK, "ready"), |fault| {
            (StatusCode::SERVICE_UNAVAILABLE, fault)
        })
    };
    Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
}

/// While the store cannot be read, the collector's own figures matter most, so they are given without the others.
async fn scrape(State(app): State<Arc<App>>) -> Result<impl IntoResponse, HttpError> {
    // Before the stored counts, so that they are whole when `pending` is 0.
    let health = app.backend.health();
    let stored = tokio::time::timeout(PATIENCE, app.read(|data, _| stored_metrics(data))).await;
    let stored = stored.ok().and_then(Result::ok);
    let is_readable = stored.is_some();
    let mut registry = stored.unwrap_or_else(|| Registry::with_prefix(PREFIX));
    add_health(&mut registry, &health, is_readable);
    coroner_model::metrics::register(&mut registry);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(HttpError::internal)?;
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, media_type)], text))
}

fn add_health(registry: &mut Registry, health: &Health, is_readable: bool) {
    for (name, help, value) in [
        ("pending", "Records that are stored and not yet judged", health.pending),
        (
            "lag_seconds",
            "How far the verdicts are behind",
            health.lag.as_secs_f64() as u64,
        ),
        (
            "writable",
            "1 unless the database cannot be written to",
            health.fault.is_none().into(),
        ),
        (
            "readable",
            "1 unless the stored counts cannot be read",
            is_readable.into(),
        ),
        (
            "database_bytes",
            "The size of the database and its log",
            health.database_bytes,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let deferred = Family::<Label, Counter>::default();
    for (reason, count) in &health.deferred {
        deferred.get_or_create(&[("reason", *reason)]).inc_by(*count);
    }
    registry.register(
        "deferred",
        "Requests and connections that were asked to come back later",
        deferred,
    );
}

const PREFIX: &str = "coroner";
/// Senders choose these names, so only so many of each get a label of their own.
const MOST_NAMES: usize = 20;

type Labels = [(&'static str, String); 3];

fn host_endings(data: &Snapshot) -> Result<Family<Labels, Gauge>, HttpError> {
    let ended = SessionSearch {
        open: Some(false),
        ..SessionSearch::default()
    };
    let groups = data.reader.count_sessions(
        &Filter::default(),
        &ended,
        &[Column::Service, Column::Client, Column::Reason],
    )?;
    let labeller = |name: fn(&SessionGroup) -> &str| {
        let mut counts = BTreeMap::<&str, u64>::new();
        groups
            .iter()
            .for_each(|group| *counts.entry(name(group)).or_default() += group.sessions);
        let mut names = Vec::from_iter(counts);
        names.sort_by_key(|(_, sessions)| std::cmp::Reverse(*sessions));
        names.truncate(MOST_NAMES);
        move |group: &SessionGroup| match names.iter().find(|(known, _)| *known == name(group)) {
            Some((name, _)) => name.to_string(),
            None => "other".into(),
        }
    };
    let service = labeller(|group| &group.service);
    let host = labeller(|group| group.client.as_deref().unwrap_or("unnamed"));
    let endings = Family::<Labels, Gauge>::default();
    for group in &groups {
        let reason = group.reason.map(|reason| reason.to_string()).unwrap_or_default();
        endings
            .get_or_create(&[("service", service(group)), ("host", host(group)), ("reason", reason)])
            .inc_by(group.sessions as i64);
    }
    Ok(endings)
}

/// What is stored is a gauge, since retention lowers it.
fn stored_metrics(data: &Snapshot) -> Result<Registry, HttpError> {
    let status = data.status(&Filter::default())?;
    let summary = data.summary(&Filter::default())?;
    let deliveries = data
        .reader
        .messages()?
        .into_iter()
        .flat_map(|message| message.deliveries);
    let mut registry = Registry::with_prefix(PREFIX);
    for (name, help, value) in [
        ("calls", "Calls stored", status.calls),
        ("sessions", "Sessions stored", status.sessions),
        ("open_sessions", "Sessions that have not ended", summary.open),
        ("deaths", "Sessions that died", summary.deaths),
        (
            "unexplained",
            "Ended sessions that may or may not have died",
            summary.unexplained,
        ),
        (
            "refused",
            "Records and requests that were turned away for good",
            status.refused,
        ),
        (
            "last_export_timestamp_seconds",
            "When the last judged record arrived",
            status.last_export_at.map_or(0, |at| at.0.0 as u64 / 1_000_000),
        ),
        (
            "failed_deliveries",
            "Recent messages that have not reached a destination",
            deliveries
                .filter(|sent| sent.error.is_some() && sent.delivered_at.is_none())
                .count() as u64,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let (endings, findings) = (Family::<Label, Gauge>::default(), Family::<Label, Gauge>::default());
    summary
        .reasons
        .iter()
        .for_each(|(reason, count)| _ = endings.get_or_create(&[("reason", reason.code())]).set(*count as i64));
    summary
        .findings
        .iter()
        .for_each(|(code, count)| _ = findings.get_or_create(&[("finding", code.code())]).set(*count as i64));
    registry.register("endings", "Ended sessions by reason", endings);
    registry.register(
        "host_endings",
        "Ended sessions by service, host and reason",
        host_endings(data)?,
    );
    registry.register("findings", "Sessions by finding", findings);
    Ok(registry)
}
