//! Why a whole request is refused, and how OTLP says that in HTTP and in gRPC.

use axum::http::StatusCode;
use tonic::Code;

use super::LARGEST_BODY;
use crate::otlp::{DecodeError, MOST_RECORDS};
use crate::store::NotStored;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unreadable(String),
    #[error("the body is larger than {} MiB after decompression; send smaller batches", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("the request holds more than {MOST_RECORDS} records; send smaller batches")]
    TooManyRecords,
    #[error("the Content-Type must be application/x-protobuf or application/json")]
    MediaType,
    #[error("the compression must be gzip, zstd, deflate or none")]
    Compression,
    #[error("this port serves OTLP only: POST to /v1/traces, /v1/logs or /v1/metrics. The dashboard has its own port")]
    UnknownPath,
    #[error("OTLP is sent with POST")]
    Method,
    #[error("the collector is busy; try again shortly")]
    Overloaded,
    #[error("the collector could not write to its database; try again shortly")]
    StoreFailed,
}

impl Refusal {
    /// Exporters retry only 429, 502, 503 and 504, and in gRPC `UNAVAILABLE` among others.
    pub fn codes(&self) -> (StatusCode, Code) {
        match self {
            Self::Unreadable(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::TooLarge | Self::TooManyRecords => (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted),
            Self::MediaType | Self::Compression => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::UnknownPath => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::Overloaded | Self::StoreFailed => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
        }
    }

    /// How it is counted, if it loses data. These hold nothing that the sender chose.
    pub fn final_reason(&self) -> Option<&'static str> {
        match self {
            Self::Unreadable(_) => Some("a request whose body is not OTLP"),
            Self::TooLarge => Some("a request above the size limit"),
            Self::TooManyRecords => Some("a request with too many records"),
            Self::MediaType => Some("a request that is neither protobuf nor JSON"),
            Self::Compression => Some("a request with an unknown compression"),
            Self::UnknownPath => Some("a POST to a path other than /v1/traces, /v1/logs or /v1/metrics"),
            Self::Method | Self::Overloaded | Self::StoreFailed => None,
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

impl From<NotStored> for Refusal {
    fn from(error: NotStored) -> Self {
        match error {
            NotStored::QueueFull => Self::Overloaded,
            NotStored::WriteFailed => Self::StoreFailed,
        }
    }
}
