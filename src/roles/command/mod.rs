//! A local role that is a child process.

pub(crate) mod child;
pub(crate) mod job;
mod launch;
pub(crate) mod line;
pub(crate) mod program;
pub(crate) mod result;
pub(crate) mod stderr;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use assize_kernel::{Cause, Launch, Role};
use assize_recovery::{Assessment, Request, remove_copy};
use assize_store::Scope;

use self::{
    child::Watch,
    job::{Environment, Job, Site},
    result::{Finished, Reading},
};
use super::{
    attempt::Local,
    failure::Failure,
    kept,
    worker::{self, Records, Task},
};
use crate::{
    Assize, Result,
    system::{PATIENCE_VARIABLE, names_of, patience::Stop},
};

/// The name under which a command's result is kept.
const RESULT: &str = "result";

/// Where an attempt's result will come from.
pub(crate) enum Source {
    Command(Launch),
    /// An attempt that was interrupted had finished.
    Kept(Finished),
    /// Why its command cannot start, and the standard error of a `version` that failed.
    Unready(Failure, String),
    /// The role is no command.
    Other,
}

impl Source {
    /// What an interrupted attempt had finished of the work that is next for a role.
    pub(crate) async fn kept(
        assize: &Assize,
        assessment: &Arc<Assessment>,
        role: usize,
    ) -> Result<Option<Self>> {
        let state = &assessment.state;
        if state.plan.roles[role].argv().is_none() || state.interrupted_attempts(role).count() == 0
        {
            return Ok(None);
        }
        let own = assessment.clone();
        let kept =
            assize.blocking(move |assize| Ok(kept::find(assize, &own, role, RESULT))).await?;
        Ok(kept.map(|(facts, output)| Self::Kept(Finished { facts, output })))
    }

    pub(crate) async fn find(
        assize: &Assize,
        environment: &Arc<Environment>,
        role: &Role,
        stop: &Stop,
    ) -> Self {
        if role.argv().is_none() {
            return Self::Other;
        }
        let stop = async { Failure::new(Cause::Interrupted, stop.requested().await) };
        let mut stderr = String::new();
        match environment.launch(assize, role, &mut stderr, stop).await {
            Ok(launch) => Self::Command(launch),
            Err(failure) => Self::Unready(failure, stderr),
        }
    }

    /// What gives the result, for the journal.
    pub(crate) fn launch(&self) -> Launch {
        match self {
            Self::Command(launch) => launch.clone(),
            Self::Kept(finished) => finished.facts.launch.clone(),
            Self::Unready(..) | Self::Other => Launch::default(),
        }
    }
}

/// Gives the request that completes the attempt.
pub(super) async fn work(
    local: &Local,
    source: Source,
    stderr: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Request, Failure> {
    let finished = match source {
        Source::Command(launch) => run(local, launch, stderr, stop).await?,
        Source::Kept(finished) => finished,
        Source::Unready(failure, last_lines) => {
            *stderr = last_lines;
            return Err(failure);
        }
        Source::Other => return Err(Failure::new(Cause::Error, "it is no command")),
    };
    let own = local.clone();
    let read = move |assize: &Assize| Ok(finished.request(assize, &own.assessment, own.attempt()));
    local.assize.blocking(read).await?
}

/// Runs the command. From its exit until its result is kept, nothing needs the store.
async fn run(
    local: &Local,
    launch: Launch,
    stderr: &mut String,
    stop: impl Future<Output = Failure>,
) -> Result<Finished, Failure> {
    tokio::pin!(stop);
    let (task, records, job, reading) = prepare(local, &mut stop).await?;
    let desk = local.assize.as_operator().with_patience(local.worker_patience());
    let registered = async |leader| register(local, leader).await;
    let watch = Watch { records: Some(records), ..reading.watch(&task) };
    let exited = child::run(job, watch, &desk, registered, stderr, stop).await;

    let own = local.clone();
    let finish = move |assize: &Assize| {
        let finished = exited.and_then(|exited| reading.read(exited, launch));
        let keep = |it: &Finished| kept::keep(&own, RESULT, &it.facts, &it.output);
        let is_kept = finished.as_ref().is_ok_and(keep);
        // Removing a large copy takes a while. But the worker may have filled the disk, and then
        // both the result and the journal need that room.
        let _ = remove_copy(&assize.ledger.copy_folder(&own.assessment.id, own.id));
        let _ = remove_copy(&assize.ledger.private_folder(&own.assessment.id, own.id));
        if let (Ok(finished), false) = (&finished, is_kept) {
            keep(finished);
        }
        Ok(finished)
    };
    local.assize.blocking(finish).await?
}

/// Writes the copies of the subject and the program. Once it returns, nothing writes to them any more.
async fn prepare(
    local: &Local,
    stop: impl Future<Output = Failure>,
) -> Result<(Task, Records, Job, Reading), Failure> {
    let wanted = Arc::new(AtomicBool::new(true));
    let own = local.clone();
    let still = wanted.clone();
    let prepared = local.assize.patiently(move |assize| {
        let Local { assessment, fence, .. } = &own;
        let copy = assize.ledger.copy_folder(&assessment.id, own.id);
        let is_wanted = || still.load(Ordering::Relaxed);
        let files = worker::files_of(assize, assessment, own.attempt())?;
        worker::write_copy(assize, assessment, own.role(), &files, &copy, is_wanted)?;
        let (task, records) =
            Records::with_task(assize, assessment, own.attempt(), fence.clone(), true)?;
        let reading = Reading::new(assize, assessment, own.role(), names_of(&copy))?;
        Ok((task, records, job(&own, &copy)?, reading))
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

fn job(local: &Local, copy: &std::path::Path) -> Result<Job> {
    let Local { assize, assessment, fence, .. } = local;
    let private = assize.ledger.private_folder(&assessment.id, local.id);
    // An earlier try may have run out of room half way.
    let _ = remove_copy(&private);
    let words = local.role().argv().unwrap_or_default();
    let site = Site { fence, copy, private: &private };
    let mut job = local.environment.job(local.role(), words, &site, &|it| assize.blob(it))?;

    job.command.env(PATIENCE_VARIABLE, format!("{}s", local.worker_patience().as_secs()));
    let providers = assessment.state.plan.deep.iter().flat_map(|deep| &deep.destinations);
    for name in providers.flat_map(|to| &to.credential) {
        job.command.env_remove(name);
    }
    Ok(job)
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
