//! Running a role's command on this host, for a server on another.

use std::{ffi::OsString, path::Path, pin::pin, sync::Arc, time::Duration};

use assize_analysis::Format;
use assize_kernel::{Cause, Program, Role, Worker, path_in, tidy};
use futures_util::FutureExt;
use reqwest::{Method, header::CONTENT_TYPE};
use tokio::time::sleep;

use super::{Client, accepted, download, once};
use crate::{
    Claim, Error, ErrorCode, Guard, Notice, Result,
    config::check_script,
    confine::Secrets,
    ops::attempts::{fail::FailAttempt, ready::Ready},
    roles::{
        Environment, Failure,
        command::{
            child::{self, Watch},
            job::{Job, Site},
            program,
        },
        outside::archive,
        worker::{Records, Task},
    },
    system::{PATIENCE_VARIABLE, SERVER_VARIABLE, Scratch, TOKEN_VARIABLE, blocking, names_of},
};

const POLL: Duration = Duration::from_millis(500);
/// How long a worker that is on its way out tries to tell the server.
const FAREWELL: Duration = Duration::from_secs(3);
/// The flags that mend a confined command.
const REMEDY: &str = "If it needs more, give the worker --read PATH, --write PATH, --env NAME or \
    --no-sandbox";

/// What a remote worker does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Work {
    /// The outside role that it claims.
    pub role: String,
    /// The program and its arguments. It is looked for from here, as is each file that begins with
    /// `./` or `../`.
    pub command: Vec<String>,
    /// The command's version. A role that names one takes no other.
    pub version: Option<String>,
    /// The exit codes after which the output is submitted.
    pub ok_exit_codes: Vec<i32>,
    /// Variables that the command gets. `ASSIZE` names a program that it may run.
    pub environment: Vec<(OsString, OsString)>,
    /// The names of this process's variables that it gets too, as in a role's `env`.
    pub env: Vec<String>,
    /// Further places that it may read. It may read each file that its arguments name anyway.
    pub read: Vec<String>,
    /// Further places that it may read and write.
    pub write: Vec<String>,
    /// Whether it may open connections. The default is true.
    pub network: bool,
    /// False runs it with this process's rights and variables, and gives it the token.
    pub sandbox: bool,
}

impl Work {
    /// A command that succeeds by exiting with 0.
    pub fn new(role: impl Into<String>, command: Vec<String>) -> Self {
        Self {
            role: role.into(),
            command,
            version: None,
            ok_exit_codes: vec![0],
            environment: vec![],
            env: vec![],
            read: vec![],
            write: vec![],
            network: true,
            sandbox: true,
        }
    }

    /// The same as a role of a plan, which has no frozen files. It blocks.
    fn as_role(&self) -> Result<Role> {
        let mut argv = self.command.clone();
        let tool = argv.first_mut().ok_or_else(|| Error::invalid("there is no command"))?;
        *tool = program::find(tool.as_ref()).map_err(Error::invalid)?.to_string_lossy().into();
        let here = std::env::current_dir().map_err(|it| Error::file("read", ".".as_ref(), it))?;
        check_script(&argv, &here)?;
        // The command starts in the subject, where these would name other files.
        for word in &mut argv {
            if let Some(path) = path_in(word).filter(|path| here.join(path).is_file()) {
                let option = word.strip_suffix(path).unwrap_or_default();
                *word = format!("{option}{}", here.join(tidy(path)).display());
            }
        }
        let is_file = |word: &&str| word.starts_with('/') && Path::new(word).is_file();
        let values = argv.iter().skip(1).map(|it| it.split_once('=').map_or(&**it, |it| it.1));
        let program = Program {
            env: self.env.clone(),
            read: self.read.iter().cloned().chain(values.filter(is_file).map(Into::into)).collect(),
            write: self.write.clone(),
            beside: Some(here.to_string_lossy().into()),
            offline: !self.network,
            ..Program::default()
        };
        let worker = Worker::Command { argv, ok_exit_codes: self.ok_exit_codes.clone() };
        Ok(Role { program: Some(program), ..Role::new(self.role.clone(), worker, vec![]) })
    }
}

/// A command that can start on this host.
struct Local {
    role: Role,
    environment: Environment,
}

impl Local {
    /// It blocks.
    fn new(client: &Client, work: &Work) -> Result<Self> {
        if !work.sandbox && !work.network {
            return Err(Error::invalid("only the sandbox can keep a command off the network"));
        }
        let secrets = work.sandbox.then(|| Secrets::with([]));
        let mut environment = Environment::new(work.environment.clone(), secrets);
        environment.direct = vec![
            (SERVER_VARIABLE.into(), client.server.as_str().into()),
            (TOKEN_VARIABLE.into(), client.token.as_str().into()),
        ];
        let role = work.as_role()?;
        environment.terms(&role)?;
        Ok(Self { role, environment })
    }

    /// It blocks.
    fn job(&self, site: &Site) -> Result<Job> {
        let no_files = |_: &_| Err(std::io::ErrorKind::NotFound.into());
        self.environment.job(&self.role, self.role.argv().unwrap_or_default(), site, &no_files)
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
        let client = self.clone();
        let wanted = work.clone();
        let local = Arc::new(blocking(move || Local::new(&client, &wanted)).await?);
        let stop = stop.shared();
        let (task, records) = tokio::select! {
            task = self.next_task(work) => task?,
            () = stop.clone() => return Ok(None),
        };
        tracing::info!(assessment = task.assessment, attempt = task.attempt, "claimed");

        let silence = Duration::from_millis(task.lease_ms.unwrap_or(u32::MAX.into()));
        let client = self.clone().with_patience(self.patience.max(silence));
        let fence = task.fence.clone();
        let files = task.files.clone();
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
                .attempt(work, &local, (task, records), &scratch, &mut stderr, halt)
                .await
            {
                Ok(output) => match client.hand_in(&fence, output, stop.clone()).await {
                    Ok(()) => return true,
                    Err(failure) => failure,
                },
                Err(failure) => failure,
            };
            let failure = failure.on(&files);
            let failure = match &local.role.program {
                Some(program) if work.sandbox => failure.confined(program, REMEDY),
                _ => failure,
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

    async fn next_task(&self, Work { role, version, .. }: &Work) -> Result<(Task, Records)> {
        let patient = self.clone().with_patience(Duration::MAX);
        loop {
            let ready: Ready =
                patient.call(self.request(Method::GET, &["roles", role, "ready"])).await?;
            for id in ready.assessments {
                let claim = Claim { version: version.clone(), ..Claim::new(role) };
                match patient.claim_to_pass_on(&id, claim).await {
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
        local: &Arc<Local>,
        (mut task, records): (Task, Records),
        scratch: &Result<Scratch>,
        stderr: &mut String,
        halt: impl Future<Output = Failure>,
    ) -> Result<Vec<u8>, Failure> {
        let mut halt = pin!(halt);
        let private = scratch.as_ref().map_err(Error::clone)?.path().to_owned();
        let copy = private.join("subject");
        tokio::select! {
            fetched = self.fetch(&task, &copy) => fetched?,
            failure = &mut halt => return Err(failure),
        }
        let folders = names_of(&copy);
        task.subject_dir = Some(copy.clone());

        let local = local.clone();
        let fence = task.fence.clone();
        let prepare = move || local.job(&Site { fence: &fence, copy: &copy, private: &private });
        let mut job = blocking(prepare).await?;
        job.command.env(PATIENCE_VARIABLE, format!("{}s", self.patience.as_secs()));
        let watch =
            Watch { records: Some(records), ..Watch::new(&work.ok_exit_codes, Some(&task)) };
        let ran = child::run(job, watch, self, async |_| Ok(()), stderr, halt);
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
        let fetch = async || {
            let response = accepted(self.fenced(Method::GET, "subject", &task.fence)).await?;
            if response.headers().get(CONTENT_TYPE).is_none_or(|it| it != archive::MEDIA_TYPE) {
                return Err(Error::invalid(
                    "the server sent no tar archive, so it is older than this worker",
                ));
            }
            download(response).await
        };
        let spool = loop {
            match fetch().await {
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
