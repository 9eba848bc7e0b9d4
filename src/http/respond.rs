//! Answers and refusals, in the command line's envelope.

use std::io::Read;

use crate::{
    Error, ErrorCode, Result,
    roles::worker::{Records, Task},
    system::blocking,
};
use axum::{
    Extension, Json,
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;

/// Bytes of a task that are read and sent at a time.
const CHUNK: u64 = 1 << 20;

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

pub(crate) fn status_of(code: ErrorCode) -> StatusCode {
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

pub(super) fn refusal(status: StatusCode, body: serde_json::Value) -> Response {
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
        _ => None,
    };
    (status, advice, Json(body)).into_response()
}

#[derive(Serialize)]
struct Envelope<T> {
    ok: bool,
    value: T,
}

pub(super) fn enveloped(value: impl Serialize) -> Response {
    Json(Envelope { ok: true, value }).into_response()
}

/// Sends the records as they are read, since they may be too many to hold.
pub(super) fn enveloped_task(task: Task, records: Records) -> Result<Response> {
    if records.is_empty() {
        return Ok(enveloped(task));
    }
    let json =
        serde_json::to_string(&Envelope { ok: true, value: task }).map_err(Error::internal)?;
    let whole = records.within(json).map_err(Error::internal)?;
    let chunks = futures_util::stream::try_unfold(whole, |mut rest| {
        blocking(move || {
            let mut chunk = Vec::new();
            let read =
                rest.by_ref().take(CHUNK).read_to_end(&mut chunk).map_err(Error::internal)?;
            Ok((read > 0).then_some((chunk, rest)))
        })
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response())
}
