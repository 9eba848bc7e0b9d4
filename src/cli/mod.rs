//! The `assize` command: parse, call the library, render.

mod access;
mod agent;
mod allocator;
mod args;
mod attempt;
mod audit;
mod backend;
mod cert;
mod commands;
mod diagnostics;
mod evaluate;
mod export;
mod findings;
mod follow;
mod gate;
mod gateway;
mod help;
mod hints;
mod lease;
mod line;
mod live;
mod output;
mod process;
mod read;
mod render;
mod repo;
mod run;
mod serve;
mod shell;
mod standing;
mod start;
mod start_remote;
mod store;
mod values;

use std::process::ExitCode;

use tokio::runtime::Builder;

use self::{
    args::{Cli, Command},
    output::Output,
};
use crate::{Error, ErrorCode};

/// A message may quote an argument, and a URL among them may have a password.
fn without_urls(text: &str) -> String {
    std::env::args_os().fold(text.into(), |text, word| {
        let word = word.to_string_lossy();
        let rest =
            word.split_once("://").map(|(_, rest)| rest).filter(|it| it.contains(['@', '=']));
        rest.map_or(text.clone(), |rest| text.replace(rest, "…"))
    })
}

/// Even a mistake on the command line is one JSON document, if that was asked for.
fn mistake(error: &clap::Error) -> ExitCode {
    let json = std::env::args_os().any(|word| word == "--json");
    let text = error.to_string();
    let hidden = without_urls(&text);
    if !error.use_stderr() || (!json && hidden == text) {
        error.exit();
    }
    let cause = hidden.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Output { json }.error(&Error::new(ErrorCode::InvalidRequest, cause))
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    allocator::return_large_buffers();
    let cli = match Cli::read() {
        Ok(cli) => cli,
        Err(error) => return mistake(&error),
    };
    let output = Output { json: cli.json };
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(cli.log).init();

    let mut runtime = match cli.command {
        Command::Serve(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = match runtime.enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return output.error(&Error::new(ErrorCode::Unavailable, error)),
    };
    let result = runtime.block_on(commands::run(cli, output));
    // Work that was abandoned on a signal must not hold the exit up.
    runtime.shutdown_background();
    result.unwrap_or_else(|error| output.error(&hints::with_commands(error).reworded(without_urls)))
}
