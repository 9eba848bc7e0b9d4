//! Running a role's command on this host, for a server on another.

use std::{ffi::OsString, io::Write, path::Path, pin::pin, time::Duration};

use assize_analysis::Format;
use assize_kernel::Cause;
use futures_util::FutureExt;
use reqwest::{Method, header::CONTENT_TYPE};
use tokio::time::sleep;

use super::{Client, accepted, once};
use crate::{
    Claim, Error, ErrorCode, Guard, Notice, Result,
    ops::attempts::{fail::FailAttempt, ready::Ready},
    roles::{
        Failure,
        command::{
            child::{self, Executable},
            stderr,
        },
        outside::archive,
        worker::Task,
    },
    system::{PATIENCE_VARIABLE, SERVER_VARIABLE, TOKEN_VARIABLE, blocking, names_of, outbound},
};

const POLL: Duration = Duration::from_millis(500);
/// How long a worker that is on its way out tries to tell the server.
const FAREWELL: Duration = Duration::from_secs(3);

/// What a remote worker does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Work {
    /// The outside role that it claims.
    pub role: String,
    /// The program, which is looked for from here and not in the subject, and its arguments.
    pub command: Vec<String>,
    /// The exit codes after which the output is submitted.
    pub ok_exit_codes: Vec<i32>,
    /// Variables that the command gets, beside this process's own.
    pub environment: Vec<(OsString, OsString)>,
}

impl Work {
    /// A command that succeeds by exiting with 0.
    pub fn new(role: impl Into<String>, command: Vec<String>) -> Self {
        Self { role: role.into(), command, ok_exit_codes: vec![0], environment: vec![] }
    }
}

impl Client {
    /// Waits until the role is ready in some assessment, and carries out one attempt of it.
    /// It gives whether that attempt completed, or `None` if `stop` came first. A failed attempt
    /// is told to `observer`. No process of the command outlives the call.
    pub async fn work(
        &self,
        work: &Work,
        stop: impl Future<Output = ()>,
        observer: impl Fn(Notice),
    ) -> Result<Option<bool>> {
        let program = work.command.first().cloned().unwrap_or_default();
        let program = blocking(move || Executable::find(&program).map_err(Error::invalid)).await?;
        let stop = stop.shared();
        let task = tokio::select! {
            task = self.next_task(&work.role) => task?,
            () = stop.clone() => return Ok(None),
        };
        tracing::info!(assessment = task.assessment, attempt = task.attempt, "claimed");

        let silence = Duration::from_millis(task.lease_ms.unwrap_or(u32::MAX.into()));
        let client = self.clone().with_patience(self.patience.max(silence));
        let fence = task.fence.clone();
        let mut stderr = String::new();
        let scratch = Scratch::new();
        // Heartbeats go on until the command has stopped and the server has been told.
        let (lose, lost) = tokio::sync::oneshot::channel();
        let heartbeats = async {
            let _ = lose.send(client.keep_alive(&fence, silence).await);
            std::future::pending().await
        };
        let attempt = async {
            let halt = async {
                tokio::select! {
                    Ok(failure) = lost => failure,
                    () = stop.clone() => Failure::new(Cause::Interrupted, "its worker was stopped"),
                }
            };
            let failure = match client
                .attempt(work, &program.path, task, &scratch, &mut stderr, halt)
                .await
            {
                Ok(output) => match client.hand_in(&fence, output, stop.clone()).await {
                    Ok(()) => return true,
                    Err(failure) => failure,
                },
                Err(failure) => failure,
            };
            // After a cancellation this is the acknowledgement. If it is lost, the attempt expires.
            let mut request = FailAttempt::new(&fence, &failure.reason, Guard::default());
            request.stderr.clone_from(&stderr);
            let told = client.give_up(request);
            let brief = matches!(failure.cause, Cause::Interrupted | Cause::LeaseExpired);
            let gone = async {
                if !brief {
                    stop.clone().await;
                }
                sleep(FAREWELL).await;
            };
            tokio::select! {
                _ = told => {}
                () = gone => {}
            }
            observer(Notice::Failed { role: &work.role, reason: &failure.reason, stderr: &stderr });
            false
        };
        let completed =
            tokio::select! { completed = attempt => completed, never = heartbeats => never };
        // Removing a large copy takes a while, so it comes after the attempt has ended.
        blocking(move || {
            drop(scratch);
            Ok(())
        })
        .await?;
        Ok(stop.peek().is_none().then_some(completed))
    }

    async fn next_task(&self, role: &str) -> Result<Task> {
        let patient = self.clone().with_patience(Duration::MAX);
        loop {
            let ready: Ready =
                patient.call(self.request(Method::GET, &["roles", role, "ready"])).await?;
            for id in ready.assessments {
                match patient.claim(&id, Claim::new(role)).await {
                    Err(error) if is_taken(&error) => {}
                    claimed => return claimed,
                }
            }
            sleep(POLL).await;
        }
    }

    /// Sends signs of life, until the attempt is no longer this worker's. While the server is away
    /// the work goes on, since a server holds its own outage against no worker.
    async fn keep_alive(&self, fence: &str, silence: Duration) -> Failure {
        let mut wait = self.wait();
        let mut pause = silence / 3;
        loop {
            let beat = async {
                // A cancellation is noticed only by a heartbeat, so they are frequent.
                sleep(pause.min(Duration::from_secs(1))).await;
                let request = self.fenced(Method::POST, "heartbeat", fence).timeout(silence / 3);
                once::<serde::de::IgnoredAny>(request).await.map(drop)
            };
            match beat.await {
                Ok(()) => {
                    wait = self.wait();
                    pause = silence / 3;
                }
                Err(error) if !error.is_retryable() => {
                    return Failure::new(Cause::TakenOver, error);
                }
                Err(error) => match wait.next(&error, None) {
                    Some(next) => pause = next.min(silence / 10),
                    None => return Failure::new(Cause::LeaseExpired, error),
                },
            }
        }
    }

    async fn attempt(
        &self,
        work: &Work,
        program: &Path,
        mut task: Task,
        scratch: &Result<Scratch>,
        stderr: &mut String,
        halt: impl Future<Output = Failure>,
    ) -> Result<Vec<u8>, Failure> {
        let mut halt = pin!(halt);
        let copy = scratch.as_ref().map_err(Error::clone)?.0.path().join("subject");
        tokio::select! {
            fetched = self.fetch(&task, &copy) => fetched?,
            failure = &mut halt => return Err(failure),
        }
        let folders = names_of(&copy);
        task.subject_dir = Some(copy);

        let mut command = child::command(program, work.command.get(1..).unwrap_or_default(), &task);
        command.envs(work.environment.iter().cloned());
        command.env(SERVER_VARIABLE, self.server.as_str()).env(TOKEN_VARIABLE, &self.token);
        command.env(PATIENCE_VARIABLE, format!("{}s", self.patience.as_secs()));
        let codes = &work.ok_exit_codes;
        let log_bytes = stderr::SEARCHED;
        let ran = child::run(command, &task, codes, log_bytes, async |_| Ok(()), stderr, halt);
        let mut output = ran.await?.output;
        // Only this host knows where the scanner ran, and its secrets need not leave it.
        if let Some(format) = task.report.and_then(Format::of) {
            output = blocking(move || Ok(format.scrubbed(output, &folders))).await?;
        }
        Ok(output)
    }

    /// Submits a finished result. A worker that is told to stop goes on trying for a moment.
    async fn hand_in(
        &self,
        fence: &str,
        output: Vec<u8>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        tokio::select! {
            submitted = self.submit(fence, output, Guard::default()) => Ok(submitted.map(drop)?),
            () = stop.then(|()| sleep(FAREWELL)) => {
                Err(Failure::new(Cause::Interrupted, "its worker was stopped"))
            }
        }
    }

    async fn fetch(&self, task: &Task, into: &Path) -> Result<()> {
        let unwritable = |cause| Error::file("fetch the subject to", into, cause);
        let download = async || {
            let mut spool = tempfile::tempfile().map_err(unwritable)?;
            let mut response = accepted(self.fenced(Method::GET, "subject", &task.fence)).await?;
            if response.headers().get(CONTENT_TYPE).is_none_or(|it| it != archive::MEDIA_TYPE) {
                return Err(Error::invalid(
                    "the server sent no tar archive, so it is older than this worker",
                ));
            }
            while let Some(chunk) = response.chunk().await.map_err(outbound::unreachable)? {
                spool.write_all(&chunk).map_err(|full| Error::invalid(unwritable(full)))?;
            }
            Ok::<_, Error>(spool)
        };
        let spool = loop {
            match download().await {
                Err(error) if error.is_retryable() => sleep(POLL).await,
                spool => break spool?,
            }
        };
        let manifest = task.manifest.parse().map_err(Error::invalid)?;
        let folder = into.to_owned();
        blocking(move || Ok(archive::unpack(&spool, manifest, &folder))).await?.map_err(unwritable)
    }
}

/// Whether another worker or an operator came first.
fn is_taken(error: &Error) -> bool {
    matches!(error.code(), ErrorCode::Conflict | ErrorCode::Canceled | ErrorCode::StaleFence)
}

/// A folder that goes even if the command left read-only folders in it.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Result<Self> {
        let made = tempfile::Builder::new().prefix("assize-").tempdir();
        made.map(Self).map_err(|cause| Error::file("write to", &std::env::temp_dir(), cause))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = assize_recovery::remove_copy(self.0.path());
    }
}
