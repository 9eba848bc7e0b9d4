//! A local role that is a child process.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use assize_kernel::{Cause, Command};
use assize_recovery::{Request, fence_digest};

use super::{Failure, attempt::Local, child};
use crate::{
    Error, ErrorCode, SERVER_VARIABLE, TOKEN_VARIABLE,
    prose::Submission,
    worker::{self, Task},
};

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
    let output = child::run(command, &task, ok_exit_codes, registered, stderr, stop).await?;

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
