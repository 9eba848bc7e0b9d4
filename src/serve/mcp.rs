//! The MCP tools over HTTP.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::request::Parts,
    routing::post,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use crate::{
    Permission,
    http::{Answer, Limited, Routes, Shared, USUAL, with_caller},
    mcp::Tools,
    ops::Caller,
};

/// It keeps no session, so any server of a store can answer any request.
pub(super) fn routes(shared: &Arc<Shared>) -> Routes {
    // Host and Origin have been checked already, by the server's own list.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let tools = || Ok(Tools::PerRequest(|sent| sent.get::<Parts>()?.extensions.get()));
    let service =
        StreamableHttpService::new(tools, Arc::new(NeverSessionManager::default()), config);
    let answer = move |Extension(caller): Extension<Caller>,
                       State(shared): State<Arc<Shared>>,
                       request: Request| async move {
        caller.assize.require(Permission::Read)?;
        let (head, body) = request.into_parts();
        let body = Body::from(Limited::<USUAL>::read(body, &shared).await?.bytes);
        Answer::Ok(service.handle(Request::from_parts(head, body)).await.map(Body::new))
    };
    let routes = Routes::new().route("/mcp", post(answer));
    with_caller(routes, shared)
}
