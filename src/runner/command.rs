//! A role that is a child process.

use std::{
    fs::File,
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use assize_kernel::{Cause, Command, Digest};
use assize_recovery::{FENCE_VARIABLE, Request, fence_digest, process};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Child,
};

use super::attempt::{Failure, Local};
use crate::{
    Error, ErrorCode,
    prose::Submission,
    service::blocking,
    worker::{self, Task},
};

/// Holds the command back until a first line arrives, which is sent once its process is on
/// disk. If the runner dies before that, the pipe closes and nothing runs.
const GATE: &str = r#"read -r _ && exec "$@""#;
const STDERR_BYTES: usize = 4096;
const STDERR_LINES: usize = 20;
/// How long output is waited for after the command has ended, while its children hold the pipe.
const LINGER: Duration = Duration::from_millis(250);

/// A program that was found, and the digest of its file.
pub(super) struct Executable {
    pub(super) path: PathBuf,
    pub(super) digest: Digest,
}

impl Executable {
    pub(super) fn find(program: &str) -> Result<Self, String> {
        let found = || -> Result<Self, Box<dyn std::error::Error>> {
            let path = std::path::absolute(which::which(program)?)?;
            let digest = blake3::Hasher::new().update_reader(File::open(&path)?)?.finalize().into();
            Ok(Self { path, digest })
        };
        found().map_err(|_| format!("`{program}` was not found, or is not readable and executable"))
    }
}

/// Runs the command. However it ends, `stderr` is left with the last lines of its standard error.
pub(super) async fn work(
    local: &Local,
    program: &Path,
    args: &[String],
    ok_exit_codes: &[i32],
    stderr: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Submission, Failure> {
    tokio::pin!(stop);
    let task = prepare(local, &mut stop).await?;
    let mut input = b"\n".to_vec();
    serde_json::to_writer(&mut input, &task).map_err(Error::internal)?;
    input.push(b'\n');

    let cannot_start =
        |error: io::Error| Failure::new(Cause::Error, format!("it cannot be started: {error}"));
    let mut child = spawn(local, program, args).map_err(cannot_start)?;
    let leader = process::identify(child.id().unwrap_or_default()).map_err(cannot_start)?;
    register(local, leader.clone()).await?;

    let (mut stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    // A worker need not read its task.
    let feed = tokio::spawn(async move { stdin.as_mut()?.write_all(&input).await.ok() });
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let ended = {
        let limit = worker::output_limit(local.role());
        let read = async {
            tokio::try_join!(read_all(out, limit, &mut output), read_tail(err, &mut errors))
        };
        let fence = fence_digest(&local.fence);
        supervise(&mut child, process::Worker::own(leader, fence), read, stop).await
    };
    feed.abort();
    *stderr = last_lines(&errors);

    let own = local.clone();
    match ended {
        Ok(status) if status.code().is_some_and(|code| ok_exit_codes.contains(&code)) => {
            let read = local.assize.blocking(move |assize| {
                worker::submission(assize, &own.assessment, own.role(), output)
            });
            read.await.map_err(|error| match error.code() {
                ErrorCode::InvalidRequest | ErrorCode::LimitExceeded => {
                    Failure::new(Cause::BadOutput, error)
                }
                _ => error.into(),
            })
        }
        Ok(status) => Err(Failure::new(Cause::Exit, describe(status))),
        Err(failure) => Err(failure),
    }
}

/// Writes the copy and makes the task. Once it returns, nothing writes to the copy any more.
async fn prepare(local: &Local, stop: impl Future<Output = Failure>) -> Result<Task, Failure> {
    let wanted = Arc::new(AtomicBool::new(true));
    let (own, still) = (local.clone(), wanted.clone());
    let task = local.assize.blocking(move |assize| {
        let folder = assize.ledger.copy_folder(&own.assessment.id, own.id);
        worker::write_copy(assize, &own.assessment, &folder, || still.load(Ordering::Relaxed))?;
        let attempt = &own.assessment.state.attempts[own.id.0];
        Task::new(assize, &own.assessment, attempt, own.fence.clone(), true)
    });
    tokio::pin!(task);
    tokio::select! {
        task = &mut task => Ok(task?),
        failure = stop => {
            wanted.store(false, Ordering::Relaxed);
            let _ = task.await;
            Err(failure)
        }
    }
}

fn spawn(local: &Local, program: &Path, args: &[String]) -> io::Result<Child> {
    let copy = local.assize.ledger.copy_folder(&local.assessment.id, local.id);
    tokio::process::Command::new("/bin/sh")
        .args(["-c", GATE, "assize"])
        .arg(program)
        .args(args)
        .current_dir(&copy)
        .envs(local.environment.iter().cloned())
        .env_remove(crate::SIGNING_KEY_VARIABLE)
        .env("ASSIZE_STORE", local.assize.folder())
        .env(FENCE_VARIABLE, &local.fence)
        // If the store lies in a repository, git must not take the copy for a part of it.
        .env("GIT_CEILING_DIRECTORIES", copy.parent().unwrap_or(&copy))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
}

/// Puts the process on disk, if the attempt still stands.
async fn register(local: &Local, leader: assize_store::Process) -> Result<(), Error> {
    let (id, attempt) = (local.assessment.id.clone(), local.id);
    let alive = local.assize.request(Command::Heartbeat { fence: fence_digest(&local.fence) });
    let alive = Request { runner: Some(local.assessment.state.generation), ..alive };
    let registered = local.write(move |session| {
        session.execute(&id, alive)?;
        Ok(session.writer.add_process(&id, attempt, &leader)?)
    });
    Ok(registered.await?)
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
    tail: &mut Vec<u8>,
) -> Result<(), Failure> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    tail.reserve(16 * STDERR_BYTES);
    while pipe.read_buf(tail).await.is_ok_and(|read| read > 0) {
        tail.drain(..tail.len().saturating_sub(STDERR_BYTES));
    }
    Ok(())
}

fn last_lines(tail: &[u8]) -> String {
    let text = String::from_utf8_lossy(tail);
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(STDERR_LINES)..].join("\n")
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("it exited with code {code}"),
        None => format!("it was killed by signal {}", status.signal().unwrap_or_default()),
    }
}
