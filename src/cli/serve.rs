//! The commands that stay up: `serve`, `mcp` and `worker`.

use std::{num::NonZeroUsize, process::ExitCode};

use clap::Args;
use futures_util::FutureExt;
use serde_json::json;

use super::{
    audit::signing,
    output,
    process::{own_program, told_to_stop},
    shell::Shell,
};
use crate::{
    Assize, Hosting, Notice, Result, Server, client::Work, effects::Broker, text::Escaped,
};

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// Where to listen. It speaks plain HTTP, so beyond loopback put a TLS proxy before it
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7450")]
    listen: String,
    /// Answer under this host name too; may be repeated
    #[arg(long = "allow-host", value_name = "NAME")]
    hosts: Vec<String>,
    /// Resume the work that a crash or a shutdown interrupted
    #[arg(long)]
    auto_resume: bool,
    /// How many assessments may run local roles at once [default: 4]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// How many more may wait before starts are refused [default: 256]
    #[arg(long, value_name = "N")]
    queue: Option<usize>,
    /// A TOML file with the providers that agents may call through POST /v1/execute
    #[arg(long, value_name = "FILE")]
    broker: Option<std::path::PathBuf>,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// The outside role to claim
    #[arg(long)]
    role: String,
    /// The command's version, for a role that names one
    #[arg(long, value_name = "TEXT")]
    worker_version: Option<String>,
    /// An exit code beside 0 after which the output is submitted; may be repeated
    #[arg(long = "ok-exit-code", value_name = "N")]
    ok_exit_codes: Vec<u8>,
    /// Pass this variable on to the command; may be repeated
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// Let the command read this folder or file; may be repeated
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// Let the command read and write this folder or file; may be repeated
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// Let the command open no connection
    #[arg(long)]
    no_network: bool,
    /// Exit after one attempt: with 0 if it completed, and else with 1
    #[arg(long)]
    once: bool,
    /// The program and its arguments. It runs in a copy of the subject
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

fn hosting() -> Hosting {
    let mut hosting = Hosting::default();
    hosting.environment.extend(own_program());
    hosting
}

/// A server shows no progress, but its operator wants to know why a role failed.
async fn open(shell: &Shell) -> Result<Assize> {
    let live = shell.live.clone();
    let failures = move |notice: Notice| {
        if matches!(notice, Notice::Failed { .. }) {
            live.show(notice);
        }
    };
    signing(shell.open_observed(failures).await?.with_patience(shell.patience))
}

pub(crate) async fn serve(shell: &Shell, args: ServeArgs) -> Result<ExitCode> {
    let mut hosting = hosting();
    hosting.auto_resume = args.auto_resume;
    hosting.broker = args.broker.map(Broker::load).transpose()?.unwrap_or_default();
    hosting.runs = args.runs.map_or(hosting.runs, usize::from);
    hosting.queue = args.queue.unwrap_or(hosting.queue);
    let server = Server::bind(open(shell).await?, &args.listen, hosting).await?;
    let server = args.hosts.iter().fold(server, |server, name| server.allow_host(name));
    if !server.address().ip().is_loopback() {
        output::hint("this is plain HTTP: tokens and source cross the network unencrypted");
    }
    let url = server.url();
    let link = server.sign_in_link()?;
    let stop = told_to_stop();
    let code = shell.print(&json!({"url": url, "sign_in": link}), 0, |page, _| {
        page.line(format_args!("Listening at {url}\nSign in, once: {link}"));
    });
    server.run(stop).await;
    code
}

pub(crate) async fn mcp(shell: &Shell) -> Result<ExitCode> {
    open(shell).await?.serve_mcp(hosting(), told_to_stop()).await.map(|()| ExitCode::SUCCESS)
}

pub(crate) async fn worker(shell: &Shell, args: WorkerArgs) -> Result<ExitCode> {
    let client = shell.client()?;
    let mut work = Work::new(args.role, args.command);
    work.ok_exit_codes = args.ok_exit_codes.into_iter().map(i32::from).chain([0]).collect();
    work.environment.extend(own_program());
    work.version = args.worker_version;
    work.env = args.env;
    work.read = args.read;
    work.write = args.write;
    work.network = !args.no_network;
    work.sandbox = !shell.no_sandbox;
    output::note(format_args!("Waiting for work as `{}`", Escaped(&work.role)));
    let stop = told_to_stop().shared();
    let mut completed = 0;
    let mut failed = 0;
    while let Some(done) =
        client.work(&work, stop.clone(), |notice| shell.live.show(notice)).await?
    {
        *(if done { &mut completed } else { &mut failed }) += 1;
        if args.once {
            break;
        }
    }
    let code = u8::from(args.once && completed == 0);
    shell.print(&json!({"completed": completed, "failed": failed}), code, |page, _| {
        page.line(format_args!("{completed} completed, {failed} failed"));
    })
}
