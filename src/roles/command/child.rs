//! A role's command as a process, here or on a remote worker's host.

use std::{
    io::{self, Cursor, Read},
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use assize_kernel::Cause;
use assize_recovery::{fence_digest, process};
use assize_store::Process;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
    process::{Child, ChildStdin, Command},
};

use super::{
    job::Job,
    line::{self, Desk, Holder},
    stderr,
};
use crate::{
    Error,
    confine::WITHHELD,
    roles::{
        failure::Failure,
        worker::{self, Records, Task},
    },
    system::blocking,
};

/// How long output is waited for after the command has ended, while its children hold the pipe.
const LINGER: Duration = Duration::from_millis(250);

/// Bytes of a task that are read and written at a time.
const CHUNK: u64 = 1 << 20;

/// What a command is given, and what is taken from it.
pub(crate) struct Watch<'a> {
    pub(crate) task: Option<&'a Task>,
    /// The task's records, if it does not hold them itself.
    pub(crate) records: Option<Records>,
    pub(crate) ok_exit_codes: &'a [i32],
    pub(crate) output_bytes: usize,
    /// How much of its standard error is kept.
    pub(crate) log_bytes: usize,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(ok_exit_codes: &'a [i32], task: Option<&'a Task>) -> Self {
        let output_bytes = worker::output_limit(task.and_then(|task| task.report));
        Self { task, records: None, ok_exit_codes, output_bytes, log_bytes: stderr::SEARCHED }
    }
}

/// What a command left behind when it exited.
pub(crate) struct Exited {
    pub(crate) code: i32,
    pub(crate) output: Vec<u8>,
    /// Its standard error. If that was longer than was asked for, the end of it.
    pub(crate) log: Vec<u8>,
}

/// Runs a job once its process is `registered`, and passes its calls on to `desk`. However it ends,
/// `last_lines` is left with the end of its standard error, redacted.
pub(crate) async fn run(
    mut job: Job,
    watch: Watch<'_>,
    desk: &impl Desk,
    registered: impl AsyncFnOnce(Process) -> Result<(), Error>,
    last_lines: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Exited, Failure> {
    let mut json = String::from("\n");
    if let Some(task) = watch.task {
        json += &serde_json::to_string(task).map_err(Error::internal)?;
        json.push('\n');
    }
    let input: Box<dyn Read + Send> = match watch.records {
        Some(records) => Box::new(records.within(json).map_err(Error::internal)?),
        None => Box::new(Cursor::new(json)),
    };
    let lease = watch.task.and_then(|task| task.task_lease.as_deref());
    job.command.envs(lease.map(|id| ("ASSIZE_LEASE", id)));

    let cannot_start =
        |error: io::Error| Failure::new(Cause::Error, format!("it cannot be started: {error}"));
    let (listener, temp) = job.line.take().unzip();
    let listener = listener.map(UnixListener::from_std).transpose().map_err(cannot_start)?;
    let (mut child, leader) = spawn(&mut job).map_err(cannot_start)?;
    registered(leader.clone()).await?;

    let stdin = child.stdin.take();
    let out = child.stdout.take();
    let err = child.stderr.take();
    let mut output = Vec::new();
    let mut errors = Vec::new();
    let ended = {
        let read = async {
            tokio::try_join!(
                read_all(out, watch.output_bytes, &mut output),
                read_tail(err, watch.log_bytes, &mut errors)
            )
        };
        let answer = async {
            match listener {
                Some(it) => line::serve(it, &Holder { fence: &job.fence, lease }, desk).await,
                None => std::future::pending().await,
            }
        };
        let processes = process::Worker::own(leader, fence_digest(&job.fence));
        let stop = async {
            tokio::select! {
                failure = stop => failure,
                Err(error) = feed(stdin, input) => {
                    Failure::new(Cause::Error, format!("its task cannot be read: {error}"))
                }
            }
        };
        tokio::select! {
            ended = supervise(&mut child, processes, read, stop) => ended,
            never = answer => match never {},
        }
    };
    if let Some(temp) = temp {
        tokio::task::spawn_blocking(|| drop(temp)).await.map_err(Error::internal)?;
    }
    *last_lines = stderr::last_lines(&errors, &job.secrets);
    let status = ended?;
    match status.code().filter(|code| watch.ok_exit_codes.contains(code)) {
        Some(code) => Ok(Exited { code, output, log: errors }),
        None => Err(Failure::new(Cause::Exit, describe(status))),
    }
}

/// It fails only if `input` does, since a worker need not read its task.
async fn feed(stdin: Option<ChildStdin>, mut input: Box<dyn Read + Send>) -> Result<(), Error> {
    let Some(mut stdin) = stdin else { return Ok(()) };
    loop {
        let read = move || {
            let mut chunk = Vec::new();
            input.by_ref().take(CHUNK).read_to_end(&mut chunk).map_err(Error::internal)?;
            Ok((chunk, input))
        };
        let (chunk, rest) = blocking(read).await?;
        if stdin.write_all(&chunk).await.is_err() || (chunk.len() as u64) < CHUNK {
            return Ok(());
        }
        input = rest;
    }
}

/// Starts the job's process, which waits at its gate.
fn spawn(job: &mut Job) -> io::Result<(Child, Process)> {
    // Until its exec, a new process holds any program file that another thread is writing, and
    // that file cannot be run meanwhile. With this lock, the other thread's command comes later.
    static SPAWNING: Mutex<()> = Mutex::new(());
    let child = {
        let _alone = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
        job.command.spawn()?
    };
    let leader = process::identify(child.id().unwrap_or_default())?;
    if let Some(cell) = &mut job.cell {
        cell.hold(leader.pid);
        if process::can_mark() {
            process::mark(&leader, &fence_digest(&job.fence))?;
        }
    }
    Ok((child, leader))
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
    for name in WITHHELD {
        command.env_remove(name);
    }
}
