//! OTLP over HTTP and gRPC. A success is sent only once the records are on disk.

mod body;
mod cardinality;
mod grpc;
mod http;
mod limits;
mod quotas;
mod refusal;
mod reply;
mod sender;
mod witnesses;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::routing::any;
use body::Compression;
use bytes::Bytes;
use cardinality::CardinalityLimiter;
use coroner_lifecycle::{SignedDuration, Time, What, pacing};
use coroner_model::store::Duty;
use coroner_model::{StoreError, lock, metrics};
pub use limits::Limits;
use quotas::Quotas;
use refusal::Refusal;
use reply::Accepted;
pub use sender::IngestKey;
use sender::{Sender, Senders};
use tokio::sync::Semaphore;
pub use witnesses::Witnesses;

use crate::history::{Holder, Publisher};
use crate::otlp::{self, Item, Signal};
use crate::pipeline::{EncodedBatch, NotStored, Pipeline, Queue};
use crate::read::{Clocks, Export, IngestConfig, MOST_CLOCK_OFFSETS, Reader, Skip, Source};

/// A smaller plain body is read faster than it could be handed to another thread.
const READ_IN_PLACE: usize = 16 << 10;
/// Each may hold a whole decompressed body.
const CONCURRENT_READERS: usize = 2;
const MOST_REQUESTS: usize = 4096;
/// In one request. Each costs several times the memory of a record.
const MOST_ORIGINS: usize = 100_000;
/// Beyond this, all but light senders wait for the judge, so that verdicts do not fall far behind.
const MOST_UNJUDGED: u64 = 2_000_000;
/// Long before that, a request with this many records waits a little for its answer. A judge that falls further behind
/// must read its records back, and so falls behind faster.
const BULK: u64 = 100;
const WAIT_FOR_THE_JUDGE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Protobuf,
    Json,
}

/// What is known of a request before its body is read.
#[derive(Clone, Copy)]
struct Envelope {
    sender: Sender,
    signal: Signal,
    received_at: Time,
    /// What the sender's clock showed.
    stated_at: Option<Time>,
    /// Of a witness that asks whether its machine is in the sample.
    rank: Option<f64>,
}

pub struct Receiver {
    config: Arc<IngestConfig>,
    queue: Queue,
    pipeline: Arc<Pipeline>,
    limits: Limits,
    senders: Senders,
    publisher: Option<Arc<Publisher>>,
    pub(crate) witnesses: Witnesses,
    cardinality: Mutex<CardinalityLimiter>,
    clocks: Mutex<Clocks>,
    quotas: Mutex<Quotas>,
    readers: Arc<Semaphore>,
    requests: Semaphore,
}

pub fn routes(receiver: Arc<Receiver>) -> Router {
    let mut routes = Router::new();
    for (signal, name, package, service) in [
        (Signal::Traces, "traces", "trace", "Trace"),
        (Signal::Logs, "logs", "logs", "Logs"),
        (Signal::Metrics, "metrics", "metrics", "Metrics"),
    ] {
        let method = format!("/opentelemetry.proto.collector.{package}.v1.{service}Service/Export");
        routes = routes.route(
            &format!("/v1/{name}"),
            any(move |receiver, request| http::export(signal, receiver, request)),
        );
        routes = routes.route(
            &method,
            any(move |receiver, request| grpc::export(signal, receiver, request)),
        );
    }
    routes.fallback(http::unknown_path).with_state(receiver)
}

/// Without parameters, and in lower case.
fn header(headers: &HeaderMap, name: &str) -> String {
    let value = headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

impl Receiver {
    pub fn new(
        config: &Arc<IngestConfig>,
        queue: Queue,
        pipeline: &Arc<Pipeline>,
        limits: Limits,
        keys: &[IngestKey],
        witnesses: Witnesses,
        publisher: Option<Arc<Publisher>>,
    ) -> Result<Self, StoreError> {
        let mut cardinality = CardinalityLimiter::new();
        pipeline
            .store
            .names(&mut |names| cardinality.remember(names.service, names.version, names.tool))?;
        Ok(Self {
            config: Arc::clone(config),
            queue,
            pipeline: Arc::clone(pipeline),
            senders: Senders::new(limits.clone(), keys),
            witnesses,
            publisher,
            limits,
            cardinality: Mutex::new(cardinality),
            clocks: Mutex::new(Clocks::new(pipeline.store.clock_offsets(MOST_CLOCK_OFFSETS)?)),
            quotas: Mutex::default(),
            readers: Arc::new(Semaphore::new(CONCURRENT_READERS)),
            requests: Semaphore::new(MOST_REQUESTS),
        })
    }

    /// For names that reach the store by another way.
    pub fn remember_names(&self, export: &Export) {
        let mut cardinality = lock(&self.cardinality);
        for record in &export.records {
            let origin = &export.origins[record.origin].origin;
            let tool = if let What::Request(request) = &record.what {
                request.tool.as_deref()
            } else {
                None
            };
            cardinality.remember(&origin.service, origin.version.as_deref(), tool);
        }
    }

    /// One that also holds this collector's own is taken whole, and the rest of it is handed over.
    pub fn is_for_another(&self, export: &Export) -> bool {
        self.publisher.as_ref().is_some_and(|publisher| {
            let holder = |source: &Source| publisher.membership.want(&Duty::Judging(source.origin.service.clone()));
            !export.origins.is_empty() && export.origins.iter().all(|source| holder(source) == Holder::Other)
        })
    }

    /// `unwrap` finds the message in the body, and says how it is encoded.
    async fn accept(
        self: &Arc<Self>,
        signal: Signal,
        request: Request,
        unwrap: impl FnOnce(Bytes) -> Result<(Format, Compression, Bytes), Refusal>,
    ) -> Result<Accepted, Refusal> {
        let began = Instant::now();
        let sender = self.senders.identify(&request);
        let date = request
            .headers()
            .get(axum::http::header::DATE)
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        let stated_at = date
            .and_then(|date| date.duration_since(std::time::UNIX_EPOCH).ok())
            .map(|since| Time(0) + SignedDuration::from(since));
        let envelope = Envelope {
            sender,
            signal,
            received_at: self.pipeline.clock.now(),
            stated_at,
            rank: request
                .headers()
                .get(pacing::RANK)
                .and_then(|rank| rank.to_str().ok()?.parse().ok()),
        };
        let outcome = async {
            let mut in_flight = self.senders.in_flight(sender);
            let body = body::receive(
                request.into_body(),
                self.senders.admit(sender),
                &mut in_flight,
                &self.limits,
            )
            .await?;
            let _request = self.requests.try_acquire().map_err(|_| Refusal::Overloaded)?;
            let (encoded, accepted) = self.decode(envelope, unwrap(body)?).await?;
            let is_bulk = encoded.records >= BULK;
            self.queue.store(encoded).await.map_err(|error| match error {
                NotStored::QueueFull => Refusal::Overloaded,
                NotStored::WriteFailed => Refusal::StoreFailed,
            })?;
            let stored = Instant::now();
            while is_bulk && stored.elapsed() < WAIT_FOR_THE_JUDGE && self.pipeline.backlog.state().is_outrun() {
                tokio::time::sleep(WAIT_FOR_THE_JUDGE / 20).await;
            }
            metrics::ACKNOWLEDGEMENT.observe(began.elapsed().as_secs_f64());
            Ok(accepted)
        };
        let outcome = outcome.await;
        if let Err(refusal) = &outcome {
            self.count(sender, refusal).await;
        }
        outcome
    }

    async fn decode(
        self: &Arc<Self>,
        envelope: Envelope,
        (format, compression, body): (Format, Compression, Bytes),
    ) -> Result<(EncodedBatch, Accepted), Refusal> {
        let sender = envelope.sender;
        // It is admitted again just before the work: the requests that it began at the same time may have used up its share.
        if compression == Compression::None && body.len() <= READ_IN_PLACE {
            self.senders.admit(sender)?;
            return self.read(envelope, format, &compression.undo(body, &self.limits)?);
        }
        // The work holds the permit, since it goes on if the sender hangs up.
        let reader = Arc::clone(&self.readers)
            .acquire_owned()
            .await
            .map_err(|_| Refusal::Overloaded)?;
        self.senders.admit(sender)?;
        let receiver = Arc::clone(self);
        let reading = tokio::task::spawn_blocking(move || {
            let _reader = reader;
            let body = compression.undo(body, &receiver.limits).inspect_err(|refusal| {
                if let Refusal::TooLarge(size) = refusal {
                    receiver.senders.charge(sender, 0, size.0);
                }
            })?;
            receiver.read(envelope, format, &body)
        });
        reading
            .await
            .map_err(|_| Refusal::Unreadable("the body could not be read".into()))?
    }

    fn read(&self, envelope: Envelope, format: Format, body: &[u8]) -> Result<(EncodedBatch, Accepted), Refusal> {
        let Envelope {
            sender,
            signal,
            received_at,
            stated_at,
            rank,
        } = envelope;
        let mut reader = Reader::new(&self.config);
        let mut items = 0;
        let mut visit = |item: Item| {
            items += u64::from(!matches!(item, Item::Resource(_) | Item::Scope(_)));
            if reader.senders() <= MOST_ORIGINS {
                reader.visit(item);
            }
        };
        let decoded = match format {
            Format::Protobuf => otlp::protobuf::decode(signal, body, &mut visit),
            Format::Json if body.is_empty() => Ok(()),
            Format::Json => otlp::json::decode(body, &mut visit),
        };
        self.senders.charge(sender, items, body.len() as u64);
        decoded?;
        if reader.senders() > MOST_ORIGINS {
            return Err(Refusal::TooManyRecords);
        }
        let mut export = reader.finish();
        let pace = export
            .origins
            .first()
            .map(|source| self.witnesses.pace(&source.origin.service));
        if pace.zip(rank).is_some_and(|(pace, rank)| rank >= pace.share) {
            export = Export::default();
        }
        lock(&self.cardinality).screen(&mut export, self.senders.service_of(sender), &self.limits);
        if self.is_for_another(&export) {
            return Err(Refusal::OtherCollector);
        }
        lock(&self.clocks).correct(&mut export, stated_at, received_at);
        let encoded = EncodedBatch::of(&export);
        let is_short = self.pipeline.health.is_tight() || self.pipeline.backlog.state().pressure() > MOST_UNJUDGED;
        if is_short && !lock(&self.quotas).admit(&export, encoded.bytes()) {
            return Err(Refusal::Overloaded);
        }
        let (rejected, reasons) = export.refusals();
        Ok((
            encoded,
            Accepted {
                signal,
                rejected,
                reasons,
                pace,
            },
        ))
    }

    /// A request that the sender will retry has lost nothing yet, so it is counted apart.
    async fn count(&self, sender: Sender, refusal: &Refusal) {
        if refusal.retry_after_s().is_some() {
            return self.pipeline.health.defer(refusal.reason());
        }
        self.senders.charge(sender, 0, 0);
        let mut export = Export::default();
        export.skip(None, Skip::Request(refusal.reason()));
        if self.queue.store(EncodedBatch::of(&export)).await.is_err() {
            tracing::debug!(reason = refusal.reason(), "a refusal went uncounted");
        }
    }
}
