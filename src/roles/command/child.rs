//! A role's command as a process, here or on a remote worker's host.

use std::{
    fs::File,
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use assize_kernel::{Cause, Digest, Role, Worker};
use assize_recovery::{FENCE_VARIABLE, fence_digest, process};
use assize_store::Process;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

use super::stderr;
use crate::{
    Error, SIGNING_KEY_VARIABLE,
    roles::{
        failure::Failure,
        worker::{self, Task},
    },
    system::{TOKEN_VARIABLE, blocking},
};

/// Holds the command back until a first line arrives, which is sent once its process is on
/// disk. If the runner dies before that, the pipe closes and nothing runs.
const GATE: &str = r#"read -r _ && exec "$@""#;
/// How long output is waited for after the command has ended, while its children hold the pipe.
const LINGER: Duration = Duration::from_millis(250);

/// A program that was found, and the digest of its file.
pub(crate) struct Executable {
    pub(crate) path: PathBuf,
    pub(crate) digest: Digest,
}

impl Executable {
    /// The program of a role's command, if it has one.
    pub(crate) fn of(role: &Role) -> Option<Result<Self, String>> {
        let Worker::Command { argv, .. } = &role.worker else { return None };
        Some(Self::find(argv.first()?).map_err(|why| match &role.preset {
            Some(preset) => format!("{why}. To install it: {}", preset.install),
            None => why,
        }))
    }

    pub(crate) fn find(program: &str) -> Result<Self, String> {
        let found = || -> Result<Self, Box<dyn std::error::Error>> {
            let path = std::path::absolute(which::which(program)?)?;
            let digest = blake3::Hasher::new().update_reader(File::open(&path)?)?.finalize().into();
            Ok(Self { path, digest })
        };
        found().map_err(|_| format!("`{program}` was not found, or is not readable and executable"))
    }
}

/// A command that will run in the task's copy of the subject, in a process group of its own.
pub(crate) fn command(program: &Path, args: &[String], task: &Task) -> Command {
    let copy = task.subject_dir.clone().unwrap_or_default();
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", GATE, "assize"])
        .arg(program)
        .args(args)
        .current_dir(&copy)
        .env_remove(SIGNING_KEY_VARIABLE)
        .env(FENCE_VARIABLE, &task.fence)
        // If the copy lies in a repository, git must not take it for a part of it.
        .env("GIT_CEILING_DIRECTORIES", copy.parent().unwrap_or(&copy))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    command.envs(task.task_lease.iter().map(|id| ("ASSIZE_LEASE", id)));
    command
}

/// What a command left behind when it exited.
pub(crate) struct Exited {
    pub(crate) code: i32,
    pub(crate) output: Vec<u8>,
    /// Its standard error. If that was longer than was asked for, the end of it.
    pub(crate) log: Vec<u8>,
}

/// Runs a [`command`] once its process is `registered`, and keeps `log_bytes` of its standard
/// error. However it ends, `last_lines` is left with the end of that, redacted.
pub(crate) async fn run(
    mut command: Command,
    task: &Task,
    ok_exit_codes: &[i32],
    log_bytes: usize,
    registered: impl AsyncFnOnce(Process) -> Result<(), Error>,
    last_lines: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Exited, Failure> {
    let mut input = b"\n".to_vec();
    serde_json::to_writer(&mut input, task).map_err(Error::internal)?;
    input.push(b'\n');

    let cannot_start =
        |error: io::Error| Failure::new(Cause::Error, format!("it cannot be started: {error}"));
    let secrets = stderr::secrets_of(&command);
    let mut child = command.spawn().map_err(cannot_start)?;
    let leader = process::identify(child.id().unwrap_or_default()).map_err(cannot_start)?;
    registered(leader.clone()).await?;

    let mut stdin = child.stdin.take();
    let out = child.stdout.take();
    let err = child.stderr.take();
    // A worker need not read its task.
    let feed = tokio::spawn(async move { stdin.as_mut()?.write_all(&input).await.ok() });
    let mut output = Vec::new();
    let mut errors = Vec::new();
    let ended = {
        let limit = worker::output_limit(task.report);
        let read = async {
            tokio::try_join!(
                read_all(out, limit, &mut output),
                read_tail(err, log_bytes, &mut errors)
            )
        };
        let processes = process::Worker::own(leader, fence_digest(&task.fence));
        supervise(&mut child, processes, read, stop).await
    };
    feed.abort();
    *last_lines = stderr::last_lines(&errors, &secrets);
    let status = ended?;
    match status.code().filter(|code| ok_exit_codes.contains(code)) {
        Some(code) => Ok(Exited { code, output, log: errors }),
        None => Err(Failure::new(Cause::Exit, describe(status))),
    }
}

/// Waits for the command while `read` drains its pipes. However it ends, none of its processes is left.
async fn supervise<T>(
    child: &mut Child,
    processes: process::Worker,
    read: impl Future<Output = Result<T, Failure>>,
    stop: impl Future<Output = Failure>,
) -> Result<ExitStatus, Failure> {
    let lost = |error: io::Error| Failure::new(Cause::Error, error);
    tokio::pin!(read, stop);
    let mut drained = false;
    let mut ended = loop {
        tokio::select! {
            status = child.wait() => break status.map_err(lost),
            failure = &mut stop => break Err(failure),
            result = &mut read, if !drained => {
                drained = true;
                if let Err(failure) = result {
                    break Err(failure);
                }
            }
        }
    };
    let mut drain = async |ended: Result<ExitStatus, Failure>| {
        if !drained && let Ok(result) = tokio::time::timeout(LINGER, &mut read).await {
            drained = true;
            return result.and(ended);
        }
        ended
    };
    if ended.is_ok() {
        ended = drain(ended).await;
    }
    let stopped = blocking(move || Ok(process::stop(vec![processes]))).await?;
    let _ = child.try_wait();
    drain(ended.and_then(|status| stopped.map(|()| status).map_err(lost))).await
}

async fn read_all(
    pipe: Option<impl AsyncRead + Unpin>,
    limit: usize,
    into: &mut Vec<u8>,
) -> Result<(), Failure> {
    let Some(pipe) = pipe else { return Ok(()) };
    let read = pipe.take(limit as u64 + 1).read_to_end(into).await;
    if read.map_err(|error| Failure::new(Cause::Error, error))? > limit {
        let why = format!("the output is past the limit of {} MiB", limit >> 20);
        return Err(Failure::new(Cause::BadOutput, why));
    }
    Ok(())
}

async fn read_tail(
    pipe: Option<impl AsyncRead + Unpin>,
    bytes: usize,
    tail: &mut Vec<u8>,
) -> Result<(), Failure> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    tail.reserve(stderr::SEARCHED);
    while pipe.read_buf(tail).await.is_ok_and(|read| read > 0) {
        if tail.len() > 2 * bytes {
            tail.drain(..tail.len() - bytes);
        }
    }
    Ok(())
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("it exited with code {code}"),
        None => format!("it was killed by signal {}", status.signal().unwrap_or_default()),
    }
}

/// For a program that is no worker, and so has no business with the store.
pub(crate) fn withhold_secrets(command: &mut Command) {
    for name in [TOKEN_VARIABLE, SIGNING_KEY_VARIABLE, "ASSIZE_STORE", "PGPASSWORD"] {
        command.env_remove(name);
    }
}
