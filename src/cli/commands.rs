//! From a parsed command to the function that carries it out.

use std::process::ExitCode;

use clap::CommandFactory;

use super::{
    access, agent,
    args::{Cli, Command},
    attempt, audit, cert, evaluate, export, gate, gateway, lease,
    output::Output,
    read, render, repo, run, serve,
    shell::Shell,
    standing, start, store,
};
use crate::{
    Result,
    ops::{assessments::diff::Compare, catalog::GetCatalog},
};

pub(crate) async fn run(cli: Cli, output: Output) -> Result<ExitCode> {
    let shell = Shell::new(&cli, output);
    let result = dispatch(&shell, cli.command).await;
    shell.live.clear();
    result
}

async fn dispatch(shell: &Shell, command: Command) -> Result<ExitCode> {
    match command {
        Command::Assess { start: args, run } => start::assess(shell, args, run).await,
        Command::Start(args) => start::start(shell, args).await,
        Command::Preflight(args) => start::preflight(shell, args).await,
        Command::Run { id, run, guard } => run::run(shell, &id, run, guard).await,
        Command::Resume(args) => run::resume(shell, args).await,
        Command::Cancel { id, reason, guard } => run::cancel(shell, id, reason, guard).await,
        Command::Attempt(command) => attempt::run(shell, command).await,
        Command::List(args) => read::list(shell, args).await,
        Command::Status { id, at } => read::status(shell, &id, at).await,
        Command::Findings(args) => read::findings(shell, args).await,
        Command::Log { id, follow } => read::log(shell, &id, follow).await,
        Command::Diff { old, new } => {
            shell.print(&shell.ask(Compare { id: new, old }).await?, 0, gate::diff)
        }
        Command::Risk(command) => gate::risk(shell, command).await,
        Command::History { id, finding } => standing::history(shell, &id, &finding).await,
        Command::Waivers(args) => standing::waivers(shell, args).await,
        Command::Init { path } => gate::init(shell, path),
        Command::Evaluate { config } => evaluate::run(shell, &config).await,
        Command::Catalog if shell.has_server() => {
            shell.print(&shell.ask(GetCatalog {}).await?, 0, render::catalog)
        }
        Command::Catalog => shell.print(&crate::catalog(), 0, render::catalog),
        Command::Verify(args) => audit::verify(shell, args).await,
        Command::Export(args) => export::export(shell, args).await,
        Command::Checkpoint { output } => audit::checkpoint(shell, output).await,
        Command::Key(command) => audit::key(shell, command).await,
        Command::Store(command) => store::run(shell, command).await,
        Command::Repo(command) => repo::run(shell, command).await,
        Command::Token(command) => access::token(shell, command).await,
        Command::Serve(args) => serve::serve(shell, args).await,
        Command::Mcp => serve::mcp(shell).await,
        Command::Worker(args) => serve::worker(shell, args).await,
        Command::Lease(command) => lease::run(shell, command).await,
        Command::Gateway(args) => gateway::run(shell, args).await,
        Command::Agent(command) => agent::run(shell, command).await,
        Command::Cert(command) => cert::run(shell, command),
        Command::Completions { shell: dialect } => completions(shell, dialect),
    }
}

fn completions(shell: &Shell, dialect: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(dialect, &mut Cli::command(), "assize", &mut script);
    let script = String::from_utf8_lossy(&script);
    shell.print(&serde_json::json!({"script": script}), 0, |page, _| page.line(script.trim_end()))
}
