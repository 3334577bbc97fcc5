//! Why a whole request is refused, and how OTLP says that in HTTP and in gRPC.

use std::time::Duration;

use axum::http::StatusCode;
use bytesize::ByteSize;
use tonic::Code;

use super::MOST_ORIGINS;
use crate::otlp::{DecodeError, MOST_RECORDS};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unreadable(String),
    #[error("the body is larger than {0} after decompression; send smaller batches")]
    TooLarge(ByteSize),
    #[error("the request holds more than {MOST_RECORDS} records or {MOST_ORIGINS} sessions; send smaller batches")]
    TooManyRecords,
    #[error("the Content-Type must be application/x-protobuf or application/json")]
    MediaType,
    #[error("the compression must be gzip, zstd, deflate or none")]
    Compression,
    #[error("this port serves OTLP only: POST to /v1/traces, /v1/logs or /v1/metrics. The dashboard has its own port")]
    UnknownPath,
    #[error("OTLP is sent with POST")]
    Method,
    #[error(
        "this needs an ingest key: give the witness --key KEY, or set OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20KEY"
    )]
    NoKey,
    #[error("this address or key is sending faster than its limit; try again later")]
    TooFast(Duration),
    #[error("the body took too long to arrive")]
    TooSlow,
    #[error("the collector is busy; try again shortly")]
    Overloaded,
    #[error("the collector could not write to its database; try again shortly")]
    StoreFailed,
    #[error("another collector on the same ClickHouse judges this service; send all of a service to one collector")]
    OtherCollector,
}

impl Refusal {
    /// Exporters retry only 429, 502, 503 and 504, and in gRPC `UNAVAILABLE` among others.
    pub fn codes(&self) -> (StatusCode, Code) {
        match self {
            Self::Unreadable(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::TooLarge(_) | Self::TooManyRecords => (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::MediaType | Self::Compression => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::UnknownPath => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::NoKey => (StatusCode::UNAUTHORIZED, Code::Unauthenticated),
            Self::TooFast(_) => (StatusCode::TOO_MANY_REQUESTS, Code::Unavailable),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Self::Overloaded | Self::StoreFailed | Self::OtherCollector => {
                (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable)
            }
        }
    }

    /// None if the sender is not to try again.
    pub fn retry_after_s(&self) -> Option<u64> {
        match self {
            Self::TooFast(wait) => Some(wait.as_secs() + 1),
            Self::Overloaded | Self::StoreFailed => Some(1),
            // That one may have just died.
            Self::OtherCollector => Some(5),
            _ => None,
        }
    }

    /// How it is counted. These hold nothing that the sender chose.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "a request whose body is not OTLP",
            Self::TooLarge(_) => "a request above the size limit",
            Self::TooManyRecords => "a request with too many records",
            Self::MediaType => "a request that is neither protobuf nor JSON",
            Self::Compression => "a request with an unknown compression",
            Self::UnknownPath => "a POST to a path other than /v1/traces, /v1/logs or /v1/metrics",
            Self::Method => "a request that is not a POST",
            Self::NoKey => "a request without a valid ingest key",
            Self::TooFast(_) => "a request past its sender's rate",
            Self::TooSlow => "a request whose body took too long",
            Self::Overloaded => "a request while the collector was busy",
            Self::StoreFailed => "a request while the database could not be written to",
            Self::OtherCollector => "a request for a service that another collector judges",
        }
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::TooManyRecords => Self::TooManyRecords,
            DecodeError::NotOtlp(_) => Self::Unreadable(error.to_string()),
        }
    }
}
