//! A local role that is a child process.

pub(crate) mod child;
pub(crate) mod stderr;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use assize_kernel::{Cause, Digest, Disposition, Manifest, Preset, Worker};
use assize_recovery::{Assessment, remove_copy};
use assize_store::Scope;
use serde::{Deserialize, Serialize};

use self::child::{Executable, Exited};
use super::{
    attempt::Local,
    failure::Failure,
    kept,
    worker::{self, Task},
};
use crate::{
    Assize, Error, ErrorCode, Result,
    presets::{Scan, unsuppressed},
    stored::prose::{Prose, Submission},
    system::{PATIENCE_VARIABLE, SERVER_VARIABLE, TOKEN_VARIABLE, names_of},
};

/// Bytes of a scanner's standard error that are searched for the files that it could not parse.
const SCANNER_LOG: usize = 64 << 20;
/// The name under which a command's result is kept.
const RESULT: &str = "result";

/// Where an attempt's result will come from.
pub(crate) enum Source {
    Program(Executable),
    /// An attempt that was interrupted had finished.
    Kept(Finished),
    /// Why there is no program. A role that is no command needs none.
    Missing(String),
}

/// The result of a command that exited as it should.
pub(crate) struct Finished {
    facts: Facts,
    /// It holds no secret that a stored report would not.
    output: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    executable: Digest,
    /// For a preset, what it left unchecked.
    coverage: Option<Prose>,
}

impl Source {
    pub(crate) async fn find(
        assize: &Assize,
        assessment: &Arc<Assessment>,
        role: usize,
    ) -> Result<Self> {
        let no_command = || "it is no command".to_owned();
        if !matches!(assessment.state.plan.roles[role].worker, Worker::Command { .. }) {
            return Ok(Self::Missing(no_command()));
        }
        let assessment = assessment.clone();
        let find = move |assize: &Assize| {
            if let Some((facts, output)) = kept::find(assize, &assessment, role, RESULT) {
                return Ok(Self::Kept(Finished { facts, output }));
            }
            let found = Executable::of(&assessment.state.plan.roles[role]);
            Ok(found.unwrap_or_else(|| Err(no_command())).map_or_else(Self::Missing, Self::Program))
        };
        assize.blocking(find).await
    }

    /// The digest of the program that gives the result.
    pub(crate) fn executable(&self) -> Option<Digest> {
        match self {
            Self::Program(program) => Some(program.digest),
            Self::Kept(finished) => Some(finished.facts.executable),
            Self::Missing(_) => None,
        }
    }
}

pub(super) async fn work(
    local: &Local,
    source: Source,
    stderr: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Submission, Failure> {
    let Finished { facts, output } = match source {
        Source::Program(program) => run(local, program, stderr, stop).await?,
        Source::Kept(finished) => finished,
        Source::Missing(why) => return Err(Failure::new(Cause::Error, why)),
    };
    let own = local.clone();
    let read =
        move |assize: &Assize| worker::submission(assize, &own.assessment, own.role(), &output);
    let mut submission = local.assize.patiently(read).await.map_err(unusable)?;
    if let Some(coverage) = facts.coverage {
        if !coverage.gaps.is_empty() {
            submission.contribution.disposition = Disposition::Partial;
        }
        submission.prose = coverage;
    }
    Ok(submission)
}

fn unusable(error: Error) -> Failure {
    match error.code() {
        ErrorCode::InvalidRequest | ErrorCode::LimitExceeded => {
            Failure::new(Cause::BadOutput, error)
        }
        _ => error.into(),
    }
}

/// Runs the command. From its exit until its result is kept, nothing needs the store.
async fn run(
    local: &Local,
    program: Executable,
    stderr: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Finished, Failure> {
    let Worker::Command { argv, ok_exit_codes } = &local.role().worker else {
        return Err(Error::internal("it is no command").into());
    };
    tokio::pin!(stop);
    let (task, files) = prepare(local, &mut stop).await?;
    let copy = local.assize.ledger.copy_folder(&local.assessment.id, local.id);
    let folders = names_of(&copy);

    let mut command = child::command(&program.path, argv.get(1..).unwrap_or_default(), &task);
    set_environment(local, &mut command);
    let (codes, log_bytes) = match &local.role().preset {
        Some(preset) => ([&ok_exit_codes[..], &preset.gap_exit_codes].concat(), SCANNER_LOG),
        None => (ok_exit_codes.clone(), stderr::SEARCHED),
    };
    let registered = async |leader| register(local, leader).await;
    let exited = child::run(command, &task, &codes, log_bytes, registered, stderr, stop).await;

    let own = local.clone();
    let ok_exit_codes = ok_exit_codes.clone();
    let finish = move || {
        let finished = exited.and_then(|exited| {
            read_result(&own, exited, program.digest, &ok_exit_codes, &files, &folders)
        });
        let keep = |it: &Finished| kept::keep(&own, RESULT, &it.facts, &it.output);
        let is_kept = finished.as_ref().is_ok_and(keep);
        // Removing a large copy takes a while. But the worker may have filled the disk, and then
        // both the result and the journal need that room.
        let _ = remove_copy(&copy);
        if let (Ok(finished), false) = (&finished, is_kept) {
            keep(finished);
        }
        finished
    };
    local.assize.blocking(move |_| Ok(finish())).await?
}

fn read_result(
    local: &Local,
    exited: Exited,
    executable: Digest,
    ok_exit_codes: &[i32],
    files: &Manifest,
    folders: &[PathBuf],
) -> Result<Finished, Failure> {
    let Exited { code, mut output, log } = exited;
    let mut facts = Facts { executable, coverage: None };
    if let Some(preset) = &local.role().preset {
        let odd_code = Some(code).filter(|code| !ok_exit_codes.contains(code));
        facts.coverage = Some(coverage(local, preset, files, folders, &log, odd_code)?);
        output = unsuppressed(preset, output)?;
    }
    let output = worker::cleaned(local.role(), output, folders).map_err(unusable)?;
    Ok(Finished { facts, output })
}

fn set_environment(local: &Local, command: &mut tokio::process::Command) {
    let assize = &local.assize;
    let environment = &local.environment;
    command
        .envs(environment.added.iter().cloned())
        .env("ASSIZE_STORE", assize.address())
        .env(PATIENCE_VARIABLE, format!("{}s", local.worker_patience().as_secs()));
    // The operator's token would let a role act in the operator's name.
    command.env_remove(TOKEN_VARIABLE).env_remove(SERVER_VARIABLE);
    let providers = local.assessment.state.plan.deep.iter().flat_map(|deep| &deep.destinations);
    for name in providers.flat_map(|to| &to.credential).chain(&environment.hidden) {
        command.env_remove(name);
    }
    if let Some(preset) = &local.role().preset {
        command.envs(&preset.environment);
        for name in &preset.unset {
            command.env_remove(name);
        }
    }
}

/// The gaps and notes of a scanner that wrote `log` to its standard error. `odd_code` is its exit
/// code, if that is allowed only for files that it could not parse.
fn coverage(
    local: &Local,
    preset: &Preset,
    files: &Manifest,
    folders: &[PathBuf],
    log: &[u8],
    odd_code: Option<i32>,
) -> Result<Prose, Failure> {
    let scan = Scan { preset, files, folders };
    let mut gaps = scan.gaps(log)?;
    if log.len() >= SCANNER_LOG && !preset.unparsed.is_empty() {
        gaps.push(format!("its log is past the limit of {} MiB", SCANNER_LOG >> 20));
    }
    if let Some(code) = odd_code {
        let exit = format!("it exited with code {code}");
        if gaps.is_empty() {
            return Err(Failure::new(Cause::Exit, exit));
        }
        gaps.push(format!("{exit}, so its report may lack other files too"));
    }
    let notes = scan.notes(&local.assessment.state.plan.exclude)?;
    Ok(Prose { gaps, notes, ..Prose::default() })
}

/// Writes the copy, and makes the task. For a preset it also gives the subject's files. Once it
/// returns, nothing writes to the copy any more.
async fn prepare(
    local: &Local,
    stop: impl Future<Output = Failure>,
) -> Result<(Task, Manifest), Failure> {
    let wanted = Arc::new(AtomicBool::new(true));
    let own = local.clone();
    let still = wanted.clone();
    let prepared = local.assize.patiently(move |assize| {
        let folder = assize.ledger.copy_folder(&own.assessment.id, own.id);
        let is_wanted = || still.load(Ordering::Relaxed);
        worker::write_copy(assize, &own.assessment, own.role(), &folder, is_wanted)?;
        let task = Task::new(assize, &own.assessment, own.attempt(), own.fence.clone(), true)?;
        let subject = &own.assessment.state.plan.subject.digest;
        let files = match own.role().preset {
            Some(_) => assize.store().read(|reader| reader.manifest(subject))?,
            None => Manifest::default(),
        };
        Ok((task, files))
    });
    tokio::pin!(prepared);
    tokio::select! {
        prepared = &mut prepared => Ok(prepared?),
        failure = stop => {
            wanted.store(false, Ordering::Relaxed);
            let _ = prepared.await;
            Err(failure)
        }
    }
}

/// Puts the process on disk, if the attempt still stands.
async fn register(local: &Local, leader: assize_store::Process) -> Result<()> {
    let id = local.assessment.id.clone();
    let attempt = local.id;
    let alive = local.heartbeat();
    let registered = local.assize.commit(Scope::of(&id, None), move |session| {
        let receipt = session.execute(&id, alive)?;
        session.writer.add_process(&id, attempt, &leader)?;
        Ok(receipt)
    });
    Ok(registered.await.map(drop)?)
}
