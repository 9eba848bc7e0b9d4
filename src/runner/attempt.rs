//! One local attempt, from its committed start to its committed end.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use assize_kernel::{AttemptId, Cause, Command, Refusal, Role, Worker};
use assize_recovery::{self as recovery, Assessment, Receipt, Request, Session, fence_digest};
use assize_store::Scope;
use tokio::sync::oneshot;

use super::{Failure, builtin, command};
use crate::{Assize, Error, Notice, Result, prose::Submission};

#[derive(Clone)]
pub(crate) struct Local {
    pub(crate) assize: Assize,
    /// As it stood when the attempt started.
    pub(crate) assessment: Arc<Assessment>,
    pub(crate) id: AttemptId,
    pub(crate) fence: String,
    pub(super) environment: Arc<super::Environment>,
    /// Set once the runner is on its way out.
    pub(super) leaving: Arc<AtomicBool>,
}

impl Local {
    pub(crate) fn role(&self) -> &Role {
        let state = &self.assessment.state;
        state.role_of(&state.attempts[self.id.0])
    }

    /// Does the work and records how it ended. `stop` ends it early, with that failure.
    /// For a command, `program` is the file to run, or why there is none.
    pub(super) async fn run(
        self,
        program: Result<PathBuf, String>,
        stop: oneshot::Receiver<Failure>,
    ) -> Result<()> {
        let stop = async { stop.await.unwrap_or_else(|_| Failure::new(Cause::Interrupted, "")) };
        let mut stderr = String::new();
        let result = match self.role().worker.clone() {
            Worker::Builtin(builtin) => {
                let local = self.clone();
                let work = self.assize.blocking(move |assize| {
                    builtin::work(assize, &local.assessment, local.role(), &builtin)
                });
                tokio::select! {
                    done = work => done.map_err(Failure::from),
                    failure = stop => Err(failure),
                }
            }
            Worker::Command { argv, ok_exit_codes } => match program {
                Ok(path) => {
                    command::work(
                        &self,
                        &path,
                        argv.get(1..).unwrap_or_default(),
                        &ok_exit_codes,
                        &mut stderr,
                        stop,
                    )
                    .await
                }
                Err(why) => Err(Failure::new(Cause::Error, why)),
            },
            Worker::Model(_) => tokio::select! {
                done = crate::deep::work(&self) => done,
                failure = stop => Err(failure),
            },
            Worker::Outside { .. } => Err(Error::internal("an outside role cannot be run").into()),
        };
        match result {
            Ok(submission) => self.submit(submission).await?,
            Err(failure) => self.fail(failure).await?,
        }
        self.report(&stderr).await?;
        self.assize.remove_copies(self.assize.load(&self.assessment.id).await?).await
    }

    /// Tells of a failure as the journal has it, since the worker may have recorded its own.
    async fn report(&self, stderr: &str) -> Result<()> {
        let assessment = self.assize.load(&self.assessment.id).await?;
        let attempt = assessment.state.attempts.get(self.id.0);
        if attempt.is_some_and(|attempt| attempt.cause.is_some()) {
            let view = self.assize.status(&assessment.id).await?;
            if let Some(attempt) = view.attempts.get(self.id.0) {
                let reason = attempt.reason.as_deref().or(attempt.cause.map(Cause::name));
                let reason = reason.unwrap_or_default();
                self.assize.notify(Notice::Failed { role: &attempt.role, reason, stderr });
            }
        }
        Ok(())
    }

    async fn submit(&self, submission: Submission) -> Result<()> {
        let fence = fence_digest(&self.fence);
        let prepared = self.assize.blocking(move |assize| submission.request(&assize.actor, fence));
        match self.execute(prepared.await?.0).await {
            Err(recovery::Error::Refused { refusal, .. }) if !is_shut_out(&refusal) => {
                self.fail(Failure::new(Cause::BadOutput, refusal)).await
            }
            result => settled(result),
        }
    }

    async fn fail(&self, failure: Failure) -> Result<()> {
        let command = Command::Fail { fence: fence_digest(&self.fence), cause: failure.cause };
        settled(self.execute(self.assize.request(command).with_body(failure.reason.into())).await)
    }

    pub(crate) async fn execute(&self, request: Request) -> Result<Receipt, recovery::Error> {
        let request = Request { runner: Some(self.assessment.state.generation), ..request };
        let id = self.assessment.id.clone();
        self.write(move |session| session.execute(&id, request)).await
    }

    /// Outwaits a process that is stalled in a transaction, since hours of work may be at stake.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Session) -> Result<T, recovery::Error> + Clone + Send + 'static,
    ) -> Result<T, recovery::Error> {
        loop {
            match self.assize.ledger.write(Scope::of(&self.assessment.id, None), work.clone()).await
            {
                Err(error) if error.is_busy() && !self.leaving.load(Ordering::Relaxed) => {
                    tracing::warn!(%error, "waiting to write");
                }
                result => return result,
            }
        }
    }
}

/// Whether someone else has ended the attempt or the runner, so that its result no longer counts.
fn is_shut_out(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::StaleFence | Refusal::Canceled | Refusal::Deposed)
}

/// Being shut out is no error.
fn settled(result: Result<Receipt, recovery::Error>) -> Result<()> {
    match result {
        Err(error) if error.refusal().is_some_and(is_shut_out) => Ok(()),
        result => Ok(result.map(drop)?),
    }
}
