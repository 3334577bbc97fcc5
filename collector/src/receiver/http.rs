//! OTLP/HTTP.

use std::io::Read;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Accepted, Compression, Format, Intake, LARGEST_BODY, Refusal};
use crate::otlp::Signal;

/// A permit for each byte of a body that has been received and not yet answered.
static BYTES_IN_FLIGHT: Semaphore = Semaphore::const_new(4 * LARGEST_BODY);

pub async fn export(signal: Signal, State(intake): State<Arc<Intake>>, request: Request) -> Response {
    let format = format(request.headers());
    match accept(signal, format, &intake, request).await {
        Ok(accepted) => respond(StatusCode::OK, format, |format| accepted.encode(format)),
        Err(refusal) => {
            intake.count(&refusal).await;
            refuse(&refusal, format)
        }
    }
}

pub async fn unknown_path(State(intake): State<Arc<Intake>>, method: Method, headers: HeaderMap) -> Response {
    if method == Method::POST {
        intake.count(&Refusal::UnknownPath).await;
    }
    refuse(&Refusal::UnknownPath, format(&headers))
}

async fn accept(
    signal: Signal,
    format: Option<Format>,
    intake: &Arc<Intake>,
    request: Request,
) -> Result<Accepted, Refusal> {
    if request.method() != Method::POST {
        return Err(Refusal::Method);
    }
    let compression = match header(request.headers(), CONTENT_ENCODING).as_str() {
        "" | "identity" | "none" => Ok(Compression::None),
        "gzip" | "x-gzip" => Ok(Compression::Gzip),
        "deflate" => Ok(Compression::Deflate),
        "zstd" => Ok(Compression::Zstd),
        _ => Err(Refusal::Compression),
    };
    // A sender that is still writing when it is refused sees a broken pipe, and not the reason.
    let (body, _in_flight) = receive(request.into_body()).await?;
    intake.accept(signal, format.ok_or(Refusal::MediaType)?, compression?, body).await
}

async fn receive(mut body: Body) -> Result<(Bytes, Vec<SemaphorePermit<'static>>), Refusal> {
    let (mut received, mut permits, mut length) = (Vec::new(), Vec::<SemaphorePermit>::new(), 0);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::Unreadable("the body was cut short".into()))?;
        let Some(chunk) = frame.data_ref() else { continue };
        length += chunk.len();
        if length > 2 * LARGEST_BODY {
            break;
        } else if length <= LARGEST_BODY {
            let permit = BYTES_IN_FLIGHT.try_acquire_many(chunk.len() as u32).map_err(|_| Refusal::Overloaded)?;
            match permits.first_mut() {
                Some(held) => held.merge(permit),
                None => permits.push(permit),
            }
            received.extend_from_slice(chunk);
        }
    }
    if length > LARGEST_BODY { Err(Refusal::TooLarge) } else { Ok((received.into(), permits)) }
}

pub fn decompress(compression: Compression, body: Bytes) -> Result<Bytes, Refusal> {
    let damaged = |_| Refusal::Unreadable("the body does not match its Content-Encoding".into());
    let decoder: Box<dyn Read> = match compression {
        Compression::None => return Ok(body),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&*body)),
        Compression::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(&*body)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(&*body).map_err(damaged)?),
    };
    let mut plain = Vec::new();
    decoder.take(LARGEST_BODY as u64 + 1).read_to_end(&mut plain).map_err(damaged)?;
    if plain.len() > LARGEST_BODY { Err(Refusal::TooLarge) } else { Ok(plain.into()) }
}

/// Without parameters, and in lower case.
fn header(headers: &HeaderMap, name: HeaderName) -> String {
    let value = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn format(headers: &HeaderMap) -> Option<Format> {
    match header(headers, CONTENT_TYPE).as_str() {
        "application/x-protobuf" | "application/protobuf" => Some(Format::Protobuf),
        "application/json" => Some(Format::Json),
        _ => None,
    }
}

fn refuse(refusal: &Refusal, format: Option<Format>) -> Response {
    let (status, _) = refusal.codes();
    let mut response = respond(status, format, |format| refusal.encode(format));
    match status {
        StatusCode::SERVICE_UNAVAILABLE => response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1")),
        StatusCode::METHOD_NOT_ALLOWED => response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST")),
        _ => None,
    };
    response
}

/// In the request's media type. With none, JSON is what a person can read.
fn respond(status: StatusCode, format: Option<Format>, encode: impl Fn(Format) -> Vec<u8>) -> Response {
    let format = format.unwrap_or(Format::Json);
    let media_type = if format == Format::Json { "application/json" } else { "application/x-protobuf" };
    (status, [(CONTENT_TYPE, media_type)], encode(format)).into_response()
}
