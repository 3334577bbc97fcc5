//! The bodies of OTLP's replies, in both encodings.

use prost::Message;
use serde_json::json;

use super::{Format, Refusal};
use crate::otlp::Signal;

pub struct Accepted {
    pub signal: Signal,
    pub rejected: u64,
    pub reasons: String,
    pub pace: Option<coroner_lifecycle::pacing::Pace>,
}

/// The three signals' responses have one shape.
#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<CountAndMessage>,
}

/// Both `partial_success` and `google.rpc.Status` are a number and a message.
#[derive(Message)]
struct CountAndMessage {
    #[prost(int64, tag = "1")]
    number: i64,
    #[prost(string, tag = "2")]
    message: String,
}

/// The `details` of a `google.rpc.Status`, which protobuf lets follow its other fields.
#[derive(Message)]
struct Details {
    #[prost(message, optional, tag = "3")]
    detail: Option<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(message, optional, tag = "2")]
    value: Option<Detail>,
}

/// `RetryInfo` holds a delay, whose first field is its seconds. `BadRequest` holds a violation, whose second describes it.
#[derive(Message)]
struct Detail {
    #[prost(message, optional, tag = "1")]
    first: Option<CountAndMessage>,
}

impl Accepted {
    pub fn encode(&self, format: Format) -> Vec<u8> {
        let partial = (!self.reasons.is_empty()).then(|| CountAndMessage {
            number: self.rejected as i64,
            message: format!("refused: {}", self.reasons),
        });
        let rejected = match self.signal {
            Signal::Traces => "rejectedSpans",
            Signal::Logs => "rejectedLogRecords",
            Signal::Metrics => "rejectedDataPoints",
        };
        match (format, partial) {
            (Format::Protobuf, partial_success) => ExportResponse { partial_success }.encode_to_vec(),
            (Format::Json, None) => b"{}".to_vec(),
            (Format::Json, Some(partial)) => {
                json!({"partialSuccess": {rejected: partial.number.to_string(), "errorMessage": partial.message}})
                    .to_string()
                    .into()
            }
        }
    }
}

impl Refusal {
    pub(super) fn encode(&self, format: Format) -> Vec<u8> {
        let status = CountAndMessage {
            number: self.codes().1 as i64,
            message: self.to_string(),
        };
        match format {
            Format::Protobuf => [
                status.encode_to_vec(),
                Details { detail: self.detail() }.encode_to_vec(),
            ]
            .concat(),
            Format::Json => json!({"code": status.number, "message": status.message})
                .to_string()
                .into(),
        }
    }

    fn detail(&self) -> Option<Any> {
        let (kind, number, message) = match self {
            Self::Unreadable(why) => ("BadRequest", 0, why.clone()),
            _ => ("RetryInfo", self.retry_after_s()? as i64, String::new()),
        };
        let value = Some(Detail {
            first: Some(CountAndMessage { number, message }),
        });
        Some(Any {
            type_url: format!("type.googleapis.com/google.rpc.{kind}"),
            value,
        })
    }
}
