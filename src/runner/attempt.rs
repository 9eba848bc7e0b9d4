//! One local attempt, from its committed start to its committed end.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use assize_kernel::{AttemptId, Cause, Command, Refusal, Role, Worker};
use assize_recovery::{self as recovery, Assessment, Request, fence_digest};
use tokio::sync::oneshot;

use super::{builtin, command};
use crate::{Assize, Error, Notice, Result, prose::Submission};

/// Why an attempt has no contribution.
pub(super) struct Failure {
    pub(super) cause: Cause,
    pub(super) reason: String,
    pub(super) stderr: String,
}

impl Failure {
    pub(super) fn new(cause: Cause, reason: impl ToString) -> Self {
        Self { cause, reason: reason.to_string(), stderr: String::new() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Cause::Error, error)
    }
}

#[derive(Clone)]
pub(super) struct Local {
    pub(super) assize: Assize,
    /// As it stood when the attempt started.
    pub(super) assessment: Arc<Assessment>,
    pub(super) id: AttemptId,
    pub(super) fence: String,
    pub(super) environment: Arc<[(OsString, OsString)]>,
}

impl Local {
    pub(super) fn role(&self) -> &Role {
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
                        stop,
                    )
                    .await
                }
                Err(why) => Err(Failure::new(Cause::Error, why)),
            },
            Worker::Outside { .. } => Err(Error::internal("an outside role cannot be run").into()),
        };
        match result {
            Ok(submission) => self.submit(submission).await?,
            Err(failure) => self.fail(failure).await?,
        }
        self.assize.remove_copies(self.assize.load(&self.assessment.id).await?).await
    }

    async fn submit(&self, submission: Submission) -> Result<()> {
        let fence = fence_digest(&self.fence);
        let prepared = self.assize.blocking(move |assize| submission.request(&assize.actor, fence));
        match self.execute(prepared.await?.0).await {
            Err(recovery::Error::Refused { refusal, .. }) if !is_shut_out(&refusal) => {
                self.fail(Failure::new(Cause::BadOutput, refusal)).await
            }
            result => settled(result).map(drop),
        }
    }

    async fn fail(&self, failure: Failure) -> Result<()> {
        let Failure { cause, reason, stderr } = &failure;
        let command = Command::Fail { fence: fence_digest(&self.fence), cause: *cause };
        let request = self.assize.request(command).with_body(reason.clone().into());
        if settled(self.execute(request).await)? {
            self.assize.notify(Notice::Failed { role: &self.role().id, reason, stderr });
        }
        Ok(())
    }

    async fn execute(&self, request: Request) -> Result<bool, recovery::Error> {
        let request = Request { runner: Some(self.assessment.state.generation), ..request };
        Ok(self.assize.ledger.execute(&self.assessment.id, request).await?.changed)
    }
}

/// Whether someone else has ended the attempt or the runner, so that its result no longer counts.
fn is_shut_out(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::StaleFence | Refusal::Canceled | Refusal::Deposed)
}

/// Whether the write changed anything. Being shut out is no error.
fn settled(result: Result<bool, recovery::Error>) -> Result<bool> {
    match result {
        Err(error) if error.refusal().is_some_and(is_shut_out) => Ok(false),
        result => Ok(result?),
    }
}
