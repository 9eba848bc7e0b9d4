//! `assize attempt`: the worker's side of the protocol.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::ExitCode,
};

use assize_kernel::limits;
use clap::{Args, Subcommand};

use super::{
    args::GuardArgs,
    line::Line,
    output::{Output, after_write},
    process::read_up_to,
    shell::Shell,
};
use crate::{
    Claim, Error, ErrorCode, Guard, Receipt, Result,
    roles::{
        command::line::{Call, Request},
        worker::Task,
    },
};

/// Lines that are already waiting share a transaction, up to this many bytes.
const BATCH: usize = 1 << 20;

#[derive(Subcommand)]
pub(crate) enum AttemptCommand {
    /// Start an attempt of an outside role, and print its task
    Claim {
        /// The assessment's id, a prefix of it, or `latest`
        id: String,
        /// The role to work on
        #[arg(long)]
        role: String,
        /// A random token of your own, of 16 bytes or more, which makes the claim safe to repeat
        #[arg(long, allow_hyphen_values = true)]
        fence: Option<String>,
        /// This worker's version, for a role that names one
        #[arg(long, value_name = "TEXT")]
        worker_version: Option<String>,
        /// Write no copy of the subject
        #[arg(long)]
        no_copy: bool,
        /// Refuse unless the assessment is at this revision
        #[arg(long, value_name = "N")]
        expect_revision: Option<u64>,
    },
    /// Renew the attempt's lease
    Heartbeat(FenceArg),
    /// Save each JSON line of standard input, for the role's next attempt
    Record {
        #[command(flatten)]
        fence: FenceArg,
        #[command(flatten)]
        guard: GuardArgs,
    },
    /// Complete the attempt with the contribution or report on standard input
    Submit {
        #[command(flatten)]
        fence: FenceArg,
        #[command(flatten)]
        guard: GuardArgs,
    },
    /// Give the attempt up, or acknowledge a cancellation
    Fail {
        #[command(flatten)]
        fence: FenceArg,
        /// What went wrong
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        guard: GuardArgs,
    },
}

#[derive(Args)]
pub(crate) struct FenceArg {
    /// The fence from the task
    #[arg(long, env = "ASSIZE_FENCE", hide_env_values = true, allow_hyphen_values = true)]
    fence: String,
}

pub(crate) async fn run(shell: &Shell, command: AttemptCommand) -> Result<ExitCode> {
    let line = &Line::here(shell, shell.patient(|| shell.open())).await?;
    let receipt: Receipt = match command {
        AttemptCommand::Claim { id, role, fence, worker_version, no_copy, expect_revision } => {
            let mut claim = Claim::new(role);
            claim.fence = fence;
            claim.version = worker_version;
            claim.no_copy = no_copy;
            claim.expect_revision = expect_revision;
            let (task, records) = match line {
                Line::Store(assize) => assize.claim_to_pass_on(&id, claim).await?,
                Line::Runner(_) => shell.open().await?.claim_to_pass_on(&id, claim).await?,
                Line::Server(client) => client.claim_to_pass_on(&id, claim).await?,
            };
            let text = task_text(shell, &task);
            return Ok(print_task(shell, |out| {
                io::copy(&mut records.within(text)?, out).map(drop)
            }));
        }
        AttemptCommand::Heartbeat(fence) => {
            line.ask(Request::new(&fence.fence, Call::Heartbeat, Guard::default())).await?
        }
        AttemptCommand::Record { fence, guard } => record(line, &fence.fence, guard.into()).await?,
        AttemptCommand::Submit { fence, guard } => {
            let output = read_up_to("-".as_ref(), limits::REPORT + 1)?;
            line.ask(Request::new(&fence.fence, Call::Submit, guard.into()).with_body(output))
                .await?
        }
        AttemptCommand::Fail { fence, reason, guard } => {
            let call = Call::Fail { reason: reason.unwrap_or_default() };
            line.ask(Request::new(&fence.fence, call, guard.into())).await?
        }
    };
    // A command role's standard output is its result, so a receipt must not land there.
    shell.print(&receipt, 0, |_, _| {})
}

/// The task is for a program, so without `--json` it is still JSON, with no envelope.
fn task_text(shell: &Shell, task: &Task) -> String {
    let text = if shell.output.json { Output::enveloped(task) } else { Output::json_text(task) };
    text + "\n"
}

fn print_task(shell: &Shell, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> ExitCode {
    shell.live.clear();
    let mut out = io::stdout().lock();
    after_write(write(&mut out).and_then(|()| out.flush()), 0)
}

/// Commits lines as they arrive, so that a worker can keep one pipe open for hours.
async fn record(line: &Line<'_>, fence: &str, mut guard: Guard) -> Result<Receipt> {
    let decoded =
        encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(io::stdin());
    let mut input = BufReader::with_capacity(BATCH, decoded);
    let mut done = 0;
    let mut receipt = None;
    loop {
        let batch = next_lines(&mut input).map_err(unreadable)?;
        if let Some(receipt) = receipt.filter(|_| batch.is_empty()) {
            return Ok(receipt);
        }
        let count = batch.len() as u64;
        let call = Call::Record { records: batch, first_index: done };
        receipt = Some(line.ask(Request::new(fence, call, guard.clone())).await?);
        done += count;
        guard.expect_revision = None;
    }
}

/// One line that is not blank, and any more that are waiting. Empty at the end of the input.
fn next_lines(input: &mut BufReader<impl Read>) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    while lines.is_empty() || input.buffer().contains(&b'\n') {
        // A line past the limit is cut just past it, for the library to refuse.
        let mut line = Vec::new();
        let most = limits::RECORD + 8;
        let read = input.by_ref().take(most as u64).read_until(b'\n', &mut line)?;
        if read == most {
            lines.push(String::from_utf8_lossy(&line).into_owned());
        }
        if read == 0 || read == most {
            break;
        }
        let line = str::from_utf8(&line).map_err(io::Error::other)?.trim();
        if !line.is_empty() {
            lines.push(line.to_owned());
        }
    }
    Ok(lines)
}

fn unreadable(cause: io::Error) -> Error {
    Error::new(ErrorCode::InvalidRequest, format!("cannot read standard input: {cause}"))
}
