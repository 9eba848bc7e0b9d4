//! One local attempt, from its committed start to its committed end.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use assize_kernel::{Attempt, AttemptId, Cause, Command, Refusal, Role, Worker};
use assize_recovery::{self as recovery, Assessment, Receipt, Request, fence_digest};
use tokio::{sync::oneshot, time::sleep};

use super::{
    Environment, builtin,
    command::{self, Source},
    failure::Failure,
    model, units,
};
use crate::{
    Assize, Error, Notice, Result, handle::Inputs, stored::prose::Farewell, system::patience::Stop,
};

/// The least and the most time between two signs of life of a local attempt.
const BEATS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));
/// The lines that mend a confined role.
const REMEDY: &str = "If it needs more, add to its role `inputs = [\"lib/**\"]`, \
    `read = [\"/path\"]`, `write = [\"~/.cache/tool\"]`, `env = [\"NAME\"]`, `network = true` or \
    `sandbox = false`";

#[derive(Clone)]
pub(crate) struct Local {
    /// It waits out the store, until the run is stopped.
    pub(crate) assize: Assize,
    /// Its run's.
    pub(crate) stop: Stop,
    pub(crate) environment: Arc<Environment>,
    pub(crate) inputs: Arc<Inputs>,
    /// As it stood when the attempt started.
    pub(crate) assessment: Arc<Assessment>,
    pub(crate) id: AttemptId,
    pub(crate) fence: String,
}

impl Local {
    pub(crate) fn attempt(&self) -> &Attempt {
        &self.assessment.state.attempts[self.id.0]
    }

    pub(crate) fn role(&self) -> &Role {
        self.assessment.state.role_of(self.attempt())
    }

    /// Does the work and records how it ended. `stop` ends it early, with that failure.
    pub(crate) async fn run(self, source: Source, stop: oneshot::Receiver<Failure>) -> Result<()> {
        let stop = async {
            tokio::select! {
            failure = stop => failure.unwrap_or_else(|_| Failure::new(Cause::Interrupted, "")),
            // The driver may be held up by a store that does not answer.
            why = self.stop.requested() => Failure::new(Cause::Interrupted, why),
            }
        };
        let mut stderr = String::new();
        let result = tokio::select! {
            result = self.work(source, &mut stderr, stop) => result,
            never = self.beat() => match never {},
        };
        match result {
            Ok(request) => self.submit(request, &stderr).await?,
            Err(failure) => self.fail(failure, &stderr).await?,
        }
        let after = self.assize.load(&self.assessment.id).await?;
        self.report(after.clone(), &stderr).await?;
        self.assize.remove_copies(after).await
    }

    /// Gives the request that completes the attempt.
    async fn work(
        &self,
        source: Source,
        stderr: &mut String,
        stop: impl Future<Output = Failure>,
    ) -> Result<Request, Failure> {
        let submission = match &self.role().worker {
            Worker::Builtin(builtin) => builtin::run(self, builtin, stop).await?,
            Worker::Command { .. } => return command::work(self, source, stderr, stop).await,
            Worker::Model(_) => tokio::select! {
                done = model::work(self) => done?,
                failure = stop => return Err(failure),
            },
            Worker::Outside { .. } => Err(Error::internal("an outside role cannot be run"))?,
        };
        let fence = fence_digest(&self.fence);
        Ok(self.assize.blocking(move |assize| submission.request(&assize.actor, fence)).await?.0)
    }

    /// Gives signs of life, so that the journal can tell when a runner that died was last at work.
    async fn beat(&self) -> Infallible {
        let began = Instant::now();
        loop {
            sleep((began.elapsed() / 20).clamp(BEATS.0, BEATS.1)).await;
            // It also shows the runner when the store takes no writes from the worker.
            let _ = self.assize.command(&self.assessment.id, self.heartbeat()).await;
        }
    }

    /// A worker waits longer than its runner, so that an outage ends it as interrupted, and not as failed.
    pub(super) fn worker_patience(&self) -> Duration {
        let own = self.assize.patience.limit();
        if own.is_zero() { own } else { own.saturating_add(BEATS.1 * 2) }
    }

    pub(super) fn heartbeat(&self) -> Request {
        self.as_owner(self.assize.request(Command::Heartbeat { fence: fence_digest(&self.fence) }))
    }

    /// Tells of a failure as the journal has it, since the worker may have recorded its own.
    async fn report(&self, assessment: Arc<Assessment>, stderr: &str) -> Result<()> {
        let attempt = assessment.state.attempts.get(self.id.0);
        let Some((cause, revision)) = attempt.and_then(|it| Some((it.cause?, it.revision))) else {
            return Ok(());
        };
        let read = move |assize: &Assize| {
            Ok(assize.store().read(|reader| recovery::body(reader, &assessment.id, revision))?)
        };
        let said = Farewell::decode(&self.assize.patiently(read).await?.unwrap_or_default()).reason;
        let reason = if said.is_empty() { cause.name() } else { &said };
        self.assize.notify(Notice::Failed { role: &self.role().id, reason, stderr });
        Ok(())
    }

    async fn submit(&self, request: Request, stderr: &str) -> Result<()> {
        match self.execute(request).await {
            Err(recovery::Error::Refused { refusal, .. }) if !is_shut_out(&refusal) => {
                self.fail(Failure::new(Cause::BadOutput, refusal), stderr).await
            }
            result => settled(result),
        }
    }

    async fn fail(&self, failure: Failure, stderr: &str) -> Result<()> {
        let is_confined = self.attempt().launch.as_ref().is_some_and(|it| !it.enforced.is_empty());
        let own = self.clone();
        let files = move |assize: &Assize| units::paths_of(assize, &own.assessment, own.attempt());
        let failure = failure.on(&self.assize.blocking(files).await.unwrap_or_default());
        let failure = match &self.role().program {
            Some(program) if is_confined => failure.confined(program, REMEDY),
            _ => failure,
        };
        let Failure { cause, reason } = match self.stop.reason() {
            // A wait for the store was cut short. The role is not to blame, and keeps its result.
            Some(why) if failure.cause == Cause::Error => Failure::new(Cause::Interrupted, why),
            _ => failure,
        };
        let command = Command::Fail { fence: fence_digest(&self.fence), cause };
        let text = Farewell { reason, stderr: stderr.into() }.encode();
        settled(self.execute(self.assize.request(command).with_body(text)).await)
    }

    pub(crate) async fn execute(&self, request: Request) -> Result<Receipt, recovery::Error> {
        self.assize.command(&self.assessment.id, self.as_owner(request)).await
    }

    fn as_owner(&self, request: Request) -> Request {
        Request { runner: Some(self.assessment.state.generation), ..request }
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
