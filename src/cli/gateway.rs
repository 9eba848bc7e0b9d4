//! `assize gateway`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::{output, process::told_to_stop, shell::Shell};
use crate::{
    Error, Result,
    mcp::gateway::{Address, Gateway},
    serve, system,
};

#[derive(Args)]
pub(crate) struct GatewayArgs {
    /// The lease's id
    #[arg(long, env = "ASSIZE_LEASE", value_name = "ID")]
    lease: String,
    /// Serve over HTTP, and not on standard input and output
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Stand before the MCP server at this address, and not before a program
    #[arg(long, value_name = "URL", conflicts_with = "upstream")]
    upstream_url: Option<String>,
    /// The variable that holds that server's bearer token
    #[arg(long, value_name = "NAME", requires = "upstream_url")]
    upstream_credential: Option<String>,
    /// The server's program and its arguments
    #[arg(last = true, required_unless_present = "upstream_url")]
    upstream: Vec<String>,
}

pub(crate) async fn run(shell: &Shell, args: GatewayArgs) -> Result<ExitCode> {
    let token = |name: String| {
        system::credential(&name)
            .ok_or_else(|| Error::invalid(format!("{name} holds no credential")))
    };
    let upstream = match args.upstream_url {
        Some(url) => Address::Http {
            url: crate::text::parse::base_url(&url)?,
            token: args.upstream_credential.map(token).transpose()?,
        },
        None => Address::Program(args.upstream),
    };
    let gateway = Gateway::new(shell.or_server(shell.open()).await?, &args.lease, upstream).await?;
    let stop = told_to_stop();
    let Some(place) = args.listen else {
        return tokio::select! {
            ended = gateway.on_stdio() => ended.map(|()| ExitCode::SUCCESS),
            () = stop => Ok(ExitCode::SUCCESS),
        };
    };

    let (listener, address) = serve::listen_at(&place).await?;
    if !address.ip().is_loopback() {
        output::hint("this is plain HTTP: its token and all calls cross the network unencrypted");
    }
    let given = system::credential(system::GATEWAY_TOKEN_VARIABLE);
    let made = system::random()?.to_string();
    let url = format!("http://{address}/mcp");
    let shown = given.is_none().then_some(&made);
    let code = shell.print(&json!({"url": url, "token": shown}), 0, |page, _| {
        page.line(format_args!("Listening at {url}"));
        shown.iter().for_each(|token| page.line(format_args!("Its bearer token is {token}")));
    });
    serve::gateway::serve(gateway, listener, given.as_ref().unwrap_or(&made), stop).await;
    code
}
