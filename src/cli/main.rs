//! The `assize` command: parse, call the library, render.

mod access;
mod agent;
mod args;
mod attempt;
mod audit;
mod cert;
mod commands;
mod diagnostics;
mod gate;
mod lease;
mod live;
mod output;
mod process;
mod render;
mod serve;
mod store;
mod values;

use std::process::ExitCode;

use assize::{Error, ErrorCode};
use clap::Parser;

use tokio::runtime::Builder;

use crate::{
    args::{Cli, Command},
    output::Output,
};

/// Even a mistake on the command line is one JSON document, if that was asked for. Its message
/// may quote an argument, so a URL is taken out of it, with any password.
fn mistake(error: &clap::Error) -> ExitCode {
    let words: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let (json, text) = (words.iter().any(|word| word == "--json"), error.to_string());
    let urls = words
        .iter()
        .filter_map(|word| Some(word.split_once("://")?.1).filter(|rest| !rest.is_empty()));
    let hidden = urls.fold(text.clone(), |text, url| text.replace(url, "…"));
    if !error.use_stderr() || (!json && hidden == text) {
        error.exit();
    }
    let cause = hidden.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Output { json }.error(&Error::new(ErrorCode::InvalidRequest, cause))
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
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
    result.unwrap_or_else(|error| output.error(&error))
}
