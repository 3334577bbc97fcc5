//! OTLP over HTTP and gRPC. A success is sent only once the records are on disk.

mod grpc;
mod http;
mod refusal;
mod reply;

use std::sync::Arc;

use axum::Router;
use axum::routing::any;
use bytes::Bytes;
use refusal::Refusal;
use reply::Accepted;
use tokio::sync::Semaphore;

use crate::otlp::{self, Signal};
use crate::read::{Export, Reader, Rules, Skip};
use crate::store::{Backlog, Queue};

/// After decompression, as the OTLP specification recommends.
const LARGEST_BODY: usize = 64 << 20;
/// A smaller plain body is read faster than it could be handed to another thread.
const READ_IN_PLACE: usize = 16 << 10;
/// Each may hold a whole decompressed body.
const CONCURRENT_READERS: usize = 2;
const MOST_REQUESTS: usize = 4096;
/// Beyond this, senders wait for the judge, so that verdicts do not fall far behind.
const MOST_UNJUDGED: u64 = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Protobuf,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
enum Compression {
    None,
    Gzip,
    Deflate,
    Zstd,
}

pub struct Intake {
    rules: Arc<Rules>,
    queue: Queue,
    backlog: Arc<Backlog>,
    readers: Semaphore,
    requests: Semaphore,
}

pub fn routes(intake: Arc<Intake>) -> Router {
    let mut routes = Router::new();
    for (signal, name, package, service) in [
        (Signal::Traces, "traces", "trace", "Trace"),
        (Signal::Logs, "logs", "logs", "Logs"),
        (Signal::Metrics, "metrics", "metrics", "Metrics"),
    ] {
        let method = format!("/opentelemetry.proto.collector.{package}.v1.{service}Service/Export");
        routes =
            routes.route(&format!("/v1/{name}"), any(move |intake, request| http::export(signal, intake, request)));
        routes = routes.route(&method, any(move |intake, request| grpc::export(signal, intake, request)));
    }
    routes.fallback(http::unknown_path).with_state(intake)
}

impl Intake {
    pub fn new(rules: Arc<Rules>, queue: Queue, backlog: Arc<Backlog>) -> Self {
        Self {
            rules,
            queue,
            backlog,
            readers: Semaphore::new(CONCURRENT_READERS),
            requests: Semaphore::new(MOST_REQUESTS),
        }
    }

    async fn accept(
        self: &Arc<Self>,
        signal: Signal,
        format: Format,
        compression: Compression,
        body: Bytes,
    ) -> Result<Accepted, Refusal> {
        let _request = self.requests.try_acquire().map_err(|_| Refusal::Overloaded)?;
        if self.backlog.pending() > MOST_UNJUDGED {
            return Err(Refusal::Overloaded);
        }
        let export = if compression == Compression::None && body.len() <= READ_IN_PLACE {
            self.read(signal, format, &body)?
        } else {
            let _reader = self.readers.acquire().await.map_err(|_| Refusal::Overloaded)?;
            let intake = Arc::clone(self);
            let reading =
                tokio::task::spawn_blocking(move || intake.read(signal, format, &http::decompress(compression, body)?));
            reading.await.map_err(|_| Refusal::Unreadable("the body could not be read".into()))??
        };
        let (rejected, reasons) = export.refusals();
        self.queue.store(export).await?;
        Ok(Accepted { signal, rejected, reasons })
    }

    fn read(&self, signal: Signal, format: Format, body: &[u8]) -> Result<Export, Refusal> {
        let mut reader = Reader::new(&self.rules);
        match format {
            Format::Protobuf => otlp::protobuf::decode(signal, body, &mut |item| reader.visit(item))?,
            Format::Json if body.is_empty() => {}
            Format::Json => otlp::json::decode(body, &mut |item| reader.visit(item))?,
        }
        Ok(reader.finish())
    }

    /// A request that the sender will retry has lost nothing yet, so it is not counted.
    async fn count(&self, refusal: &Refusal) {
        if let Some(reason) = refusal.final_reason() {
            let mut export = Export::default();
            export.skip(None, Skip::Request(reason));
            if self.queue.store(export).await.is_err() {
                tracing::debug!(reason, "a refusal went uncounted");
            }
        }
    }
}
