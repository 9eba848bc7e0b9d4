//! An MCP server that stands before another, and judges each call of a tool.

use std::{collections::BTreeMap, process::Stdio};

use assize_governance::lease::{Case, Code, Request, Tool, Via};
use rmcp::{
    ErrorData, Peer, RoleClient, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};

use super::{on_stdio, refusal};
use crate::{Assize, Error, ErrorCode, Result, effects::Effect, roles::command::child};

/// It offers tools alone. The upstream's resources and prompts are not judged, so none is passed on.
struct Gateway {
    assize: Assize,
    lease: String,
    tools: BTreeMap<String, Tool>,
    upstream: Peer<RoleClient>,
}

impl Assize {
    /// Starts `upstream`, an MCP server, and serves on standard input and output those of its
    /// tools that the lease maps. It returns once the input ends, or `stop` is ready.
    pub async fn serve_gateway(
        &self,
        lease: &str,
        upstream: &[String],
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let held = self.held(lease).await?;
        let tools = held.state.terms().map(|terms| terms.tools.clone()).unwrap_or_default();
        if tools.is_empty() {
            tracing::warn!("the lease has no `tools`, so every tool is hidden");
        }
        let (program, args) =
            upstream.split_first().ok_or_else(|| Error::invalid("the gateway needs a program"))?;
        let mut command = tokio::process::Command::new(program);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        child::withhold_secrets(&mut command);
        let mut child =
            command.spawn().map_err(|cause| Error::file("start", program.as_ref(), cause))?;
        let pipes = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .ok_or_else(|| Error::internal("there is no pipe"))?;
        let serve = async {
            let silent = |why| {
                Error::new(ErrorCode::Unavailable, format!("`{program}` does not speak MCP: {why}"))
            };
            let client = ().serve(pipes).await.map_err(silent)?;
            let upstream = client.peer().clone();
            on_stdio(Gateway { assize: self.clone(), lease: lease.into(), tools, upstream }).await
        };
        tokio::select! { result = serve => result, () = stop => Ok(()) }
    }
}

impl Gateway {
    async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult> {
        let arguments = call.arguments.unwrap_or_default();
        let unmapped =
            || Case::new(Request::new("mcp", &*call.name, arguments.clone()), Via::Gateway);
        let case = match self.tools.get(&*call.name).map(|tool| tool.request(&arguments)) {
            Some(Some(request)) => Case::new(request, Via::Gateway),
            Some(None) => unmapped()
                .vetoed(Code::InvalidRequest, "an argument has the name of a mapped field"),
            None => unmapped().vetoed(Code::UnmappedTool, "the lease maps no such tool"),
        };
        let checked = self.assize.judge(&self.lease, case, None).await?;
        let Some(receipt) = checked.go_ahead() else { return Ok(refusal(json!(checked))) };

        // Only what was judged goes on, and it goes once.
        let judged = CallToolRequestParams::new(call.name).with_arguments(arguments);
        let result = match self.upstream.call_tool_once(judged).await {
            Ok(CallToolResponse::Complete(result)) => result,
            other => {
                let why = other
                    .err()
                    .map_or("it did not finish in one call".into(), |error| error.to_string());
                return Err(Error::new(
                    ErrorCode::OutcomeUnknown,
                    format!("the tool may or may not have run: {why}"),
                ));
            }
        };
        let effect =
            Effect { succeeded: result.is_error != Some(true), response: content(&result) };
        // The effect has happened, so its result is given even if it cannot be recorded.
        if let Err(error) = self.assize.record_effect(receipt, effect).await {
            tracing::error!(%error, "cannot record a tool's result");
        }
        Ok(result)
    }
}

/// What selectors point into: the structured result, or else the first text, as JSON if it is that.
fn content(result: &CallToolResult) -> Value {
    let text = || result.content.iter().find_map(|block| block.as_text()).map(|block| &block.text);
    let read = |text: &String| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    result.structured_content.clone().or_else(|| text().map(read)).unwrap_or_default()
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("assize-gateway", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let failed = |error: rmcp::ServiceError| ErrorData::internal_error(error.to_string(), None);
        let mut tools = self.upstream.list_all_tools().await.map_err(failed)?;
        tools.retain(|tool| self.tools.contains_key(&*tool.name));
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = async {
            self.assize.recheck().await?;
            self.call(call).await
        };
        Ok(result.await.unwrap_or_else(|error| refusal(json!({"error": error}))).into())
    }
}
