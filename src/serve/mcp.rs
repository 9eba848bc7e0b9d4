//! The MCP tools over HTTP.

use std::sync::Arc;

use axum::{body::Body, extract::Request, http::request::Parts, routing::post};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use crate::{
    http::{Limited, Permitted, Routes, Shared, USUAL, refusal, with_caller},
    mcp::Tools,
    ops::catalog::GetCatalog,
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
    let answer = move |_: Permitted<GetCatalog>, head: Parts, body: Limited<USUAL>| async move {
        service.handle(Request::from_parts(head, Body::from(body.bytes))).await.map(Body::new)
    };
    let routes = Routes::new().route("/mcp", post(answer));
    with_caller(routes, shared, |status, error, _| refusal(status, error))
}
