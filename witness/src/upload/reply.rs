//! What OTLP/HTTP says that a sender does after each reply.

use std::time::{Duration, SystemTime};

use coroner_lifecycle::pacing::{self, Pace};
use http::header::{CONTENT_TYPE, DATE, RETRY_AFTER};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

const LONGEST_QUOTE: usize = 500;

#[derive(Debug, PartialEq)]
pub enum UploadError {
    /// The same records may be sent again, after the wait if one was asked for.
    Transient { cause: String, wait: Option<Duration> },
    /// Nothing is wrong with the records, but this run must not repeat them. A later one may have a better key or address.
    Denied(String),
    /// Some or all of the records are unacceptable, and are never sent again.
    Refused(String),
}

impl UploadError {
    pub fn transient(cause: impl Into<anyhow::Error>) -> Self {
        Self::Transient {
            cause: format!("{:#}", cause.into()),
            wait: None,
        }
    }

    pub fn cause(&self) -> &str {
        let (Self::Transient { cause, .. } | Self::Denied(cause) | Self::Refused(cause)) = self;
        cause
    }
}

pub fn pace(reply: &http::Response<Vec<u8>>) -> Option<Pace> {
    let header = |name| reply.headers().get(name)?.to_str().ok();
    Some(Pace {
        heartbeat: Duration::from_secs(header(pacing::HEARTBEAT)?.parse::<u32>().ok()?.into()),
        share: header(pacing::SHARE)?.parse().ok()?,
    })
}

pub fn read(reply: &http::Response<Vec<u8>>) -> Result<(), UploadError> {
    let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
    let media_type = header(CONTENT_TYPE).unwrap_or_default();
    let text = String::from_utf8_lossy(reply.body());
    let words = text
        .chars()
        .filter(|c| c.is_ascii_graphic() || *c == ' ')
        .take(LONGEST_QUOTE);
    let cause = format!("the endpoint answered {}: {}", reply.status(), String::from_iter(words));
    match reply.status().as_u16() {
        429 | 502 | 503 | 504 => Err(UploadError::Transient {
            cause,
            wait: header(RETRY_AFTER).and_then(|after| wait(after, header(DATE))),
        }),
        // A captive portal answers in the collector's place.
        _ if media_type.starts_with("text/html") || reply.status().is_redirection() => {
            let cause = format!(
                "the endpoint answered {} with a web page, not with OTLP",
                reply.status()
            );
            Err(UploadError::Transient { cause, wait: None })
        }
        200..300 => partial_success(media_type, reply.body()).map_or(Ok(()), |cause| Err(UploadError::Refused(cause))),
        400 | 413 => Err(UploadError::Refused(cause)),
        _ => Err(UploadError::Denied(cause)),
    }
}

/// A date counts from the endpoint's own clock, since this machine's may be wrong.
fn wait(retry_after: &str, date: Option<&str>) -> Option<Duration> {
    if let Ok(seconds) = retry_after.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = date
        .and_then(|date| httpdate::parse_http_date(date).ok())
        .unwrap_or_else(SystemTime::now);
    httpdate::parse_http_date(retry_after).ok()?.duration_since(now).ok()
}

fn partial_success(media_type: &str, body: &[u8]) -> Option<String> {
    let (rejected, message) = if media_type.starts_with("application/json") {
        let partial = serde_json::from_slice::<serde_json::Value>(body)
            .ok()?
            .get_mut("partialSuccess")?
            .take();
        let rejected = &partial["rejectedSpans"];
        let rejected = rejected.as_i64().or_else(|| rejected.as_str()?.parse().ok());
        (
            rejected.unwrap_or_default(),
            partial["errorMessage"].as_str().unwrap_or_default().to_owned(),
        )
    } else {
        let partial = ExportTraceServiceResponse::decode(body).ok()?.partial_success?;
        (partial.rejected_spans, partial.error_message)
    };
    (rejected > 0 || !message.is_empty())
        .then(|| format!("the endpoint rejected {rejected} records: {}", message.escape_debug()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_on_the_endpoints_clock() {
        assert_eq!(wait(" 7", None), Some(Duration::from_secs(7)));
        let asked = wait("Sun, 06 Nov 1994 08:50:07 GMT", Some("Sun, 06 Nov 1994 08:49:37 GMT"));
        assert_eq!(asked, Some(Duration::from_secs(30)));
    }

    #[test]
    fn an_empty_partial_success_is_a_whole_one() {
        let of = |json: &str| partial_success("application/json", json.as_bytes());
        assert_eq!([of("{}"), of(r#"{"partialSuccess":{}}"#)], [None, None]);
        assert!(
            of(r#"{"partialSuccess":{"rejectedSpans":"2"}}"#)
                .unwrap()
                .contains("rejected 2")
        );
    }
}
