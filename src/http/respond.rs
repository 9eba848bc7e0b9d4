//! Answers and refusals, in the command line's envelope.

use axum::{
    Extension, Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::json;

use crate::{Error, ErrorCode, Result};

pub(crate) type Answer = Result<Response, Refused>;

/// An error on its way to the middleware that knows who may see how much of it.
pub(crate) struct Refused(Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (status_of(self.0.code()), Extension(self.0)).into_response()
    }
}

pub(super) fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    match code {
        InvalidRequest => StatusCode::BAD_REQUEST,
        NotFound => StatusCode::NOT_FOUND,
        Unauthorized => StatusCode::FORBIDDEN,
        NoEligibleRoleComposition | Conflict | IdempotencyConflict | StaleFence | Canceled => {
            StatusCode::CONFLICT
        }
        DeadlineExceeded => StatusCode::REQUEST_TIMEOUT,
        LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
        OutcomeUnknown | Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        CorruptStore | UnsupportedSchema | Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub(crate) fn refusal(status: StatusCode, error: &Error) -> Response {
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
        _ => None,
    };
    (status, advice, Json(json!({"ok": false, "error": error}))).into_response()
}

pub(super) fn enveloped(value: impl Serialize) -> Response {
    #[derive(Serialize)]
    struct Envelope<T> {
        ok: bool,
        value: T,
    }
    Json(Envelope { ok: true, value }).into_response()
}
