//! What happens around every handler: the site is checked, the caller is found, and an error is
//! explained.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::{Next, from_fn, from_fn_with_state, map_response},
    response::Response,
};

use super::{Routes, Shared, refusal, respond::status_of};
use crate::{Error, ErrorCode, ops::Caller, text::without_paths};

/// Writes a refusal, as JSON or as a page.
type Render = fn(StatusCode, &Error, Option<&Caller>) -> Response;

/// Lets only those with a token or a session reach `routes`.
pub(crate) fn with_caller(routes: Routes, shared: &Arc<Shared>, render: Render) -> Routes {
    routes.route_layer(from_fn_with_state((shared.clone(), render), identify))
}

/// For routes that take no token, or check one by themselves.
pub(crate) fn without_caller(routes: Routes, render: Render) -> Routes {
    routes.route_layer(from_fn(move |request: Request, next: Next| async move {
        let mut response = next.run(request).await;
        match response.extensions_mut().remove::<Error>() {
            Some(error) => refuse_stranger(error, render),
            None => response,
        }
    }))
}

/// Finishes a router with what all of its requests and answers go through.
pub(crate) fn guarded(routes: Routes, shared: &Arc<Shared>) -> Router {
    let absent = |status, code, why: &'static str| {
        move || async move { refusal(status, &Error::new(code, why)) }
    };
    routes
        .route_layer(from_fn_with_state(shared.clone(), check_and_count))
        .method_not_allowed_fallback(absent(
            StatusCode::METHOD_NOT_ALLOWED,
            ErrorCode::InvalidRequest,
            "this route does not take that method",
        ))
        .fallback(absent(StatusCode::NOT_FOUND, ErrorCode::NotFound, "there is no such route"))
        .layer(map_response(add_safe_headers))
        .with_state(shared.clone())
}

async fn identify(
    State((shared, render)): State<(Arc<Shared>, Render)>,
    mut request: Request,
    next: Next,
) -> Response {
    let caller = match shared.access.identify(&shared.assize, request.headers()).await {
        Ok(assize) => Caller::remote(assize, shared.host.clone()),
        Err(error) => return refuse_stranger(error, render),
    };
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Error>() {
        Some(error) => render(response.status(), &caller.explain(error).await, Some(&caller)),
        None => response,
    }
}

fn refuse_stranger(error: Error, render: Render) -> Response {
    match error.code() {
        ErrorCode::Unauthorized => render(StatusCode::UNAUTHORIZED, &error, None),
        code => render(status_of(code), &error.reworded(without_paths), None),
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
        Err(error) => refusal(StatusCode::FORBIDDEN, &error),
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
