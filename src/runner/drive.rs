//! The owner's loop: look at the journal, do what it calls for, wait for news.

use std::{collections::BTreeMap, future, sync::Arc, time::Duration};

use assize_kernel::{AttemptId, Cause, Command, Context, Stage, State, Status, Time, lapsed};
use assize_recovery::{self as recovery, Assessment, Ownership, Receipt, Request};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use super::{
    attempt::{Failure, Local},
    fence_digest, new_fence,
};
use crate::{Assize, Error, Notice, Result, Run};

/// How often the journal is read for what other processes have written.
pub(super) const POLL: Duration = Duration::from_millis(50);
const FIRST_BACKOFF_MS: u64 = 500;
const LONGEST_BACKOFF_MS: u64 = 60_000;

/// Whether a runner would find anything to do or to wait for.
pub(super) fn has_work(state: &State, context: &Context) -> bool {
    let local = |role: usize| state.plan.roles[role].is_local();
    !state.is_final()
        && (state.status() == Status::Running
            || state.roles_at(Stage::Running).chain(state.roles_at(Stage::Ready)).any(local)
            || lapsed(state, context).next().is_some()
            || state.can_advance(context.now))
}

/// Works until there is nothing more for this owner to do. No worker outlives the call.
pub(super) async fn drive(assize: &Assize, id: &str, ownership: Ownership, run: Run) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut driver = Driver {
        assize,
        id,
        generation: ownership.generation(),
        jobs: run.jobs.unwrap_or(cores.max(4)).max(1),
        tasks: JoinSet::new(),
        stops: BTreeMap::new(),
        shown: 0,
    };
    let stop = async {
        tokio::select! {
            () = run.stop.unwrap_or_else(|| Box::pin(future::pending())) => "its runner was stopped",
            () = sleep(run.deadline.unwrap_or(Duration::MAX)) => "the run's deadline passed",
        }
    };
    tokio::pin!(stop);

    let mut reason = "its runner failed";
    let mut result = Ok(());
    while result.is_ok() {
        match driver.step().await {
            Ok(true) => {}
            other => {
                result = other.map(drop);
                break;
            }
        }
        tokio::select! {
            biased;
            why = &mut stop => { reason = why; break }
            Some(ended) = driver.tasks.join_next() => result = ended.map_err(Error::internal).flatten(),
            () = sleep(POLL) => {}
        }
    }

    for stop in std::mem::take(&mut driver.stops).into_values() {
        let _ = stop.send(Failure::new(Cause::Interrupted, reason));
    }
    while let Some(ended) = driver.tasks.join_next().await {
        result = result.and(ended.map_err(Error::internal).flatten());
    }
    result
}

struct Driver<'a> {
    assize: &'a Assize,
    id: &'a str,
    generation: u32,
    jobs: usize,
    tasks: JoinSet<Result<()>>,
    stops: BTreeMap<AttemptId, oneshot::Sender<Failure>>,
    /// A measure of the state that the observer last saw.
    shown: usize,
}

impl Driver<'_> {
    /// Does all that can be done without waiting. False once the run is over.
    async fn step(&mut self) -> Result<bool> {
        loop {
            let id = self.id.to_owned();
            let (assessment, context) =
                self.assize.blocking(move |this| Ok(this.ledger.observe(&id)?)).await?;
            let state = &assessment.state;
            if state.is_final() || state.cancel_requested || state.generation != self.generation {
                return Ok(false);
            }
            let news = self.show(&assessment).await?;
            self.stop_overdue(state, context.now);

            if lapsed(state, &context).next().is_some() {
                self.execute(Command::Reconcile).await?;
            } else if news && state.can_advance(context.now) {
                while self.execute(Command::Advance).await?.is_some_and(|receipt| receipt.changed) {
                }
            } else if let Some(role) = self.next_role(state, context.now) {
                self.start(state, role).await?;
            } else {
                let waits = state.status() == Status::Running || !self.tasks.is_empty();
                return Ok(waits || has_work(state, &context));
            }
        }
    }

    /// Tells the observer of any change but a record, and says whether there was one.
    async fn show(&mut self, assessment: &Arc<Assessment>) -> Result<bool> {
        if std::mem::replace(&mut self.shown, assessment.weight) == assessment.weight {
            return Ok(false);
        }
        if self.assize.observer.is_some() {
            self.assize.notify(Notice::Running(&self.assize.status(self.id).await?));
        }
        Ok(true)
    }

    /// Stops the workers that are out of time, or whose attempts someone else has failed.
    fn stop_overdue(&mut self, state: &State, now: Time) {
        self.stops.retain(|_, stop| !stop.is_closed());
        let overdue = |id: &AttemptId, _: &mut _| {
            let attempt = &state.attempts[id.0];
            attempt.cause.is_some() || state.timeout_of(attempt).is_some_and(|end| end <= now)
        };
        for (_, stop) in self.stops.extract_if(.., overdue) {
            let _ = stop.send(Failure::new(Cause::Timeout, "it ran past its timeout"));
        }
    }

    /// A local role that is ready, if there is room for it and its backoff is over.
    fn next_role(&self, state: &State, now: Time) -> Option<usize> {
        let rested = |role: usize| match state.progress[role].failures.checked_sub(1) {
            None => true,
            Some(earlier) => {
                let wait = (FIRST_BACKOFF_MS << earlier.min(16)).min(LONGEST_BACKOFF_MS);
                let ended = state.latest(role).and_then(|attempt| attempt.ended_at);
                // A clock that was set back must not hold a retry up.
                ended.is_none_or(|ended| !(ended..ended.plus(wait)).contains(&now))
            }
        };
        let mut ready = state.roles_at(Stage::Ready).filter(|_| self.tasks.len() < self.jobs);
        ready.find(|&role| state.plan.roles[role].is_local() && rested(role))
    }

    /// Commits an attempt, and only then starts its worker.
    async fn start(&mut self, state: &State, role: usize) -> Result<()> {
        let token = new_fence()?;
        let (fence, role) = (fence_digest(&token), &state.plan.roles[role]);
        let claim = Command::Claim { role: role.id.clone(), fence, executable: None };
        if let Some(Receipt { assessment, .. }) = self.execute(claim).await?
            && let Some(id) = assessment.state.attempt_with(&fence).map(|attempt| attempt.id)
        {
            let (stop, stopped) = oneshot::channel();
            self.stops.insert(id, stop);
            self.tasks.spawn(
                Local { assize: self.assize.clone(), assessment, id, fence: token }.run(stopped),
            );
        }
        Ok(())
    }

    /// `None` if another process changed the assessment first; the next look will show how.
    async fn execute(&self, command: Command) -> Result<Option<Receipt>> {
        let request = Request { runner: Some(self.generation), ..self.assize.request(command) };
        match self.assize.ledger.execute(self.id, request).await {
            Err(recovery::Error::Refused { .. }) => Ok(None),
            result => Ok(Some(result?)),
        }
    }
}
