//! What happens around every handler: the site is checked, the caller is found, and an error is
//! explained.

use std::{sync::Arc, time::Instant};

use axum::{
    Extension, Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{Next, from_fn, from_fn_with_state, map_response},
    response::{IntoResponse, Response},
};

use serde_json::json;

use super::{
    Routes, Shared,
    respond::{refusal, status_of},
};
use crate::{Error, ErrorCode, ops::Caller, text::without_paths};

/// An error in the words that its caller may see, on its way to become JSON or a page.
#[derive(Clone)]
pub(crate) struct Explained {
    pub(crate) error: Error,
    pub(crate) caller: Option<Caller>,
}

/// Marks an answer of the workbench, whose refusals are pages whatever the client accepts.
#[derive(Clone)]
pub(crate) struct OfWorkbench;

/// Writes the refusal of a request for an address as a page.
type Render = fn(StatusCode, &Explained, &Uri) -> Response;

/// Lets only those with a token or a session reach `routes`.
pub(crate) fn with_caller(routes: Routes, shared: &Arc<Shared>) -> Routes {
    routes.route_layer(from_fn_with_state(shared.clone(), identify))
}

/// For routes that take no token, or check one by themselves.
pub(crate) fn without_caller(routes: Routes) -> Routes {
    routes.route_layer(from_fn(async |request: Request, next: Next| {
        let mut response = next.run(request).await;
        match response.extensions_mut().remove::<Error>() {
            Some(error) => refuse_stranger(error),
            None => response,
        }
    }))
}

/// Finishes a router with what all of its requests and answers go through.
pub(crate) fn guarded(routes: Routes, shared: &Arc<Shared>, render: Render) -> Router {
    let absent = |status, code, why: &'static str| {
        move || async move { refuse(status, Error::new(code, why), None) }
    };
    routes
        .route_layer(from_fn_with_state(shared.clone(), check_and_count))
        .method_not_allowed_fallback(absent(
            StatusCode::METHOD_NOT_ALLOWED,
            ErrorCode::InvalidRequest,
            "this route does not take that method",
        ))
        .fallback(absent(StatusCode::NOT_FOUND, ErrorCode::NotFound, "there is no such route"))
        .layer(from_fn_with_state(render, write_refusal))
        .layer(map_response(add_safe_headers))
        .with_state(shared.clone())
}

async fn identify(State(shared): State<Arc<Shared>>, mut request: Request, next: Next) -> Response {
    let caller = match shared.access.identify(&shared.assize, request.headers()).await {
        Ok(assize) => Caller::remote(assize, shared.host.clone()),
        Err(error) => return refuse_stranger(error),
    };
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Error>() {
        Some(error) => refuse(response.status(), caller.explain(error).await, Some(caller)),
        None => response,
    }
}

fn refuse(status: StatusCode, error: Error, caller: Option<Caller>) -> Response {
    (status, Extension(Explained { error, caller })).into_response()
}

fn refuse_stranger(error: Error) -> Response {
    match error.code() {
        ErrorCode::Unauthorized => refuse(StatusCode::UNAUTHORIZED, error, None),
        code => refuse(status_of(code), error.reworded(without_paths), None),
    }
}

/// A person in a browser gets a page, at any address.
async fn write_refusal(State(render): State<Render>, request: Request, next: Next) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let is_browser = accepted.is_some_and(|types| types.starts_with("text/html"));
    let asked = request.uri().clone();
    let mut response = next.run(request).await;
    let Some(explained) = response.extensions_mut().remove::<Explained>() else { return response };
    if is_browser || response.extensions().get::<OfWorkbench>().is_some() {
        render(response.status(), &explained, &asked)
    } else {
        let error = &explained.error;
        let body = if asked.path().starts_with(super::trust::PREFIX) {
            let hint = error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default();
            json!({"error": format!("{error}{hint}"), "code": error.code()})
        } else {
            json!({"ok": false, "error": error})
        };
        refusal(response.status(), body)
    }
}

async fn check_and_count(
    State(shared): State<Arc<Shared>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let began = Instant::now();
    let method = request.method().clone();
    let response = match shared.access.check_site(&method, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => refuse(StatusCode::FORBIDDEN, error, None),
    };
    shared.metrics.count(&method, route.as_str(), response.status(), began.elapsed());
    response
}

/// Nothing is cached, sniffed or run, unless a page has a policy of its own.
async fn add_safe_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
