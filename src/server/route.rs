//! The table of routes, and the one way into any of them.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{FromRequestParts, RawPathParams, Request},
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::json;

use super::{Shared, incoming::Incoming, metrics::Counts, openapi::Doc, workbench};
use crate::{Error, ErrorCode, Permission, Result, remote::Caller};

type Answer = BoxFuture<'static, Result<Response>>;

pub(super) enum Handler {
    /// It takes no token, or checks one by itself.
    Open(Box<dyn Fn(Incoming) -> Answer + Send + Sync>),
    Needs(Permission, Box<dyn Fn(Caller, Incoming) -> Answer + Send + Sync>),
}

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) handler: Handler,
    /// `None` for a page of the workbench, and for MCP.
    pub(super) doc: Option<Doc>,
    /// Whether it answers in HTML, refusals too.
    pub(super) page: bool,
    pub(super) counts: Counts,
}

impl Route {
    pub(super) fn new<F: Future<Output = Result<Response>> + Send + 'static>(
        method: Method,
        path: &'static str,
        needs: Permission,
        answer: impl Fn(Caller, Incoming) -> F + Send + Sync + 'static,
    ) -> Self {
        let answer = move |caller, incoming| -> Answer { Box::pin(answer(caller, incoming)) };
        Self::with(method, path, Handler::Needs(needs, Box::new(answer)))
    }

    pub(super) fn open<F: Future<Output = Result<Response>> + Send + 'static>(
        method: Method,
        path: &'static str,
        answer: fn(Incoming) -> F,
    ) -> Self {
        Self::with(method, path, Handler::Open(Box::new(move |it| Box::pin(answer(it)))))
    }

    fn with(method: Method, path: &'static str, handler: Handler) -> Self {
        Self { method, path, handler, doc: None, page: false, counts: Counts::default() }
    }

    pub(super) fn documented(self, doc: Doc) -> Self {
        Self { doc: Some(doc), ..self }
    }

    async fn answer(&self, shared: &Arc<Shared>, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        let refuse = |status, error: Error, caller: Option<&Caller>| match self.page {
            true => workbench::refusal(status, &error, caller),
            false => refusal(status, &error),
        };
        if let Err(error) = shared.guard.check_site(&head) {
            return refusal(StatusCode::FORBIDDEN, &error);
        }
        let named = self.named(&mut head).await;
        let incoming = |head| {
            Ok::<_, Error>(Incoming {
                shared: shared.clone(),
                head,
                named: named?,
                body,
                large: None,
            })
        };
        let stranger = |error: Error| match error.code() {
            ErrorCode::Unauthorized => refuse(StatusCode::UNAUTHORIZED, error, None),
            code => refuse(status(code), error.reworded(crate::redact::without_paths), None),
        };
        let (needs, answer) = match &self.handler {
            Handler::Open(answer) => {
                return async { answer(incoming(head)?).await }.await.unwrap_or_else(stranger);
            }
            Handler::Needs(needs, answer) => (*needs, answer),
        };
        let caller = match shared.guard.identify(&shared.assize, &head.headers).await {
            Ok(assize) => Caller::new(assize, shared.host.clone()),
            Err(error) => return stranger(error),
        };
        let answered = async {
            caller.assize.require(needs)?;
            answer(caller.clone(), incoming(head)?).await
        };
        match answered.await {
            Ok(response) => response,
            Err(error) => refuse(status(error.code()), caller.explain(error).await, Some(&caller)),
        }
    }

    async fn named(&self, head: &mut axum::http::request::Parts) -> Result<Vec<(String, String)>> {
        let path = RawPathParams::from_request_parts(head, &()).await.map_err(Error::invalid)?;
        let mut named: Vec<_> =
            path.iter().map(|(name, text)| (name.into(), text.into())).collect();
        for &(name, header) in self.doc.iter().flat_map(|doc| &doc.headers) {
            if let Some(value) = head.headers.get(header) {
                let unfit = |_| Error::invalid(format!("{header} is not UTF-8"));
                named.push((name.into(), str::from_utf8(value.as_bytes()).map_err(unfit)?.into()));
            }
        }
        Ok(named)
    }
}

pub(super) fn router(shared: &Arc<Shared>) -> Router {
    let mut router = Router::new();
    for (index, route) in shared.routes.iter().enumerate() {
        let shared = shared.clone();
        let answer = move |request| async move {
            let (route, began) = (&shared.routes[index], Instant::now());
            let response = route.answer(&shared, request).await;
            route.counts.add(response.status(), began.elapsed());
            guarded(response)
        };
        let method = MethodFilter::try_from(route.method.clone()).unwrap_or(MethodFilter::GET);
        router = router.route(route.path, on(method, answer));
    }
    let absent = |status, code, why: &'static str| {
        move || async move { guarded(refusal(status, &Error::new(code, why))) }
    };
    let (status, code) = (StatusCode::METHOD_NOT_ALLOWED, ErrorCode::InvalidRequest);
    router
        .method_not_allowed_fallback(absent(status, code, "this route does not take that method"))
        .fallback(absent(StatusCode::NOT_FOUND, ErrorCode::NotFound, "there is no such route"))
}

/// Nothing is cached, sniffed or run, unless a page has a policy of its own.
fn guarded(mut response: Response) -> Response {
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn status(code: ErrorCode) -> StatusCode {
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

fn refusal(status: StatusCode, error: &Error) -> Response {
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
        _ => None,
    };
    (status, advice, bare(&json!({"ok": false, "error": error}))).into_response()
}

/// A result, in the command line's envelope.
pub(super) fn enveloped(value: &impl Serialize) -> Response {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        ok: bool,
        value: &'a T,
    }
    bare(&Envelope { ok: true, value })
}

pub(super) fn bare(value: &impl Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(bytes) => ([(header::CONTENT_TYPE, "application/json")], bytes).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
