//! Why a page or an API route has no answer.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use coroner_model::StoreError;

#[derive(Clone)]
pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub fn parameter(name: &str, expected: &str) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            message: format!("The parameter `{name}` must be {expected}."),
        }
    }

    pub fn not_found(what: &str) -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            message: format!("There is no such {what}."),
        }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self {
            status: StatusCode::SERVICE_UNAVAILABLE,
            message: message.into(),
        }
    }

    pub fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "a query failed");
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            message: "The query failed. The collector's log has the cause.".into(),
        }
    }
}

impl From<StoreError> for HttpError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable => Self::unavailable(error.to_string()),
            StoreError::History(_) => Self::unavailable(format!(
                "{error}. Ingest goes on, and what arrives meanwhile will be published when ClickHouse is back."
            )),
            StoreError::Query(message) => Self {
                status: StatusCode::BAD_REQUEST,
                message,
            },
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(serde_json::json!({"error": self.message}))).into_response()
    }
}
