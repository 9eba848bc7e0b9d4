//! A local role that is a child process.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use assize_kernel::{Cause, Command, Disposition, Preset};
use assize_recovery::{Request, fence_digest};

use super::{
    Failure,
    attempt::Local,
    child::{self, Exited},
};
use crate::{
    Error, ErrorCode, SERVER_VARIABLE, TOKEN_VARIABLE,
    presets::{Scan, unsuppressed},
    prose::{Prose, Submission},
    service::names_of,
    worker::{self, Task},
};

/// Bytes of a scanner's standard error that are searched for the files that it could not parse.
const SCANNER_LOG: usize = 64 << 20;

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
    let mut command = child::command(program, args, &task);
    command
        .envs(local.environment.added.iter().cloned())
        .env("ASSIZE_STORE", local.assize.address());
    // The operator's token would let a role act in the operator's name.
    command.env_remove(TOKEN_VARIABLE).env_remove(SERVER_VARIABLE);
    let providers = local.assessment.state.plan.deep.iter().flat_map(|deep| &deep.destinations);
    providers
        .flat_map(|to| &to.credential)
        .chain(&local.environment.hidden)
        .for_each(|name| _ = command.env_remove(name));
    let registered = async |leader| register(local, leader).await;
    let Some(preset) = &local.role().preset else {
        let log_bytes = child::STDERR_BYTES;
        let ran = child::run(command, &task, ok_exit_codes, log_bytes, registered, stderr, stop);
        return submission(local, ran.await?.output).await;
    };

    command.envs(&preset.environment);
    preset.unset.iter().for_each(|name| _ = command.env_remove(name));
    let codes = [ok_exit_codes, &preset.gap_exit_codes].concat();
    let Exited { code, output, log } =
        child::run(command, &task, &codes, SCANNER_LOG, registered, stderr, stop).await?;
    let mut prose = coverage(local, preset.clone(), log).await?;
    if !ok_exit_codes.contains(&code) {
        let exit = format!("it exited with code {code}");
        if prose.gaps.is_empty() {
            return Err(Failure::new(Cause::Exit, exit));
        }
        prose.gaps.push(format!("{exit}, so its report may lack other files too"));
    }
    let mut submission = submission(local, unsuppressed(preset, output)?).await?;
    if !prose.gaps.is_empty() {
        submission.contribution.disposition = Disposition::Partial;
    }
    Ok(Submission { prose, ..submission })
}

/// The gaps and notes of a scanner that wrote `log` to its standard error.
async fn coverage(local: &Local, preset: Preset, log: Vec<u8>) -> Result<Prose, Error> {
    let own = local.clone();
    let read = local.assize.blocking(move |assize| {
        let plan = &own.assessment.state.plan;
        let files = assize.store().read(|reader| reader.manifest(&plan.subject.digest))?;
        let folders = names_of(&assize.ledger.copy_folder(&own.assessment.id, own.id));
        let scan = Scan { preset: &preset, files: &files, folders: &folders };
        let mut gaps = scan.gaps(&log)?;
        if log.len() >= SCANNER_LOG && !preset.unparsed.is_empty() {
            gaps.push(format!("its log is past the limit of {} MiB", SCANNER_LOG >> 20));
        }
        Ok(Prose { gaps, notes: scan.notes(&plan.exclude)?, ..Prose::default() })
    });
    read.await
}

async fn submission(local: &Local, output: Vec<u8>) -> Result<Submission, Failure> {
    let own = local.clone();
    let read = local
        .assize
        .blocking(move |assize| worker::submission(assize, &own.assessment, own.role(), output));
    read.await.map_err(|error| match error.code() {
        ErrorCode::InvalidRequest | ErrorCode::LimitExceeded => {
            Failure::new(Cause::BadOutput, error)
        }
        _ => error.into(),
    })
}

/// Writes the copy and makes the task. Once it returns, nothing writes to the copy any more.
async fn prepare(local: &Local, stop: impl Future<Output = Failure>) -> Result<Task, Failure> {
    let wanted = Arc::new(AtomicBool::new(true));
    let (own, still) = (local.clone(), wanted.clone());
    let task = local.assize.blocking(move |assize| {
        let folder = assize.ledger.copy_folder(&own.assessment.id, own.id);
        worker::write_copy(assize, &own.assessment, own.role(), &folder, || {
            still.load(Ordering::Relaxed)
        })?;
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
