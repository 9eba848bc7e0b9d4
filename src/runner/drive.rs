//! The owner's loop: look at the journal, do what it calls for, wait for news.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use assize_kernel::{
    AttemptId, Cause, Command, Context, Refusal, Stage, State, Status, Time, Worker, lapsed,
};
use assize_recovery::{self as recovery, Ownership, Receipt, Request, fence_digest};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use super::{Failure, POLL, Stop, Workers, attempt::Local, builtin, child::Executable};
use crate::{Assize, Error, ErrorCode, Result, service::blocking, worker::new_fence};

const FIRST_BACKOFF_MS: u64 = 500;
const LONGEST_BACKOFF_MS: u64 = 60_000;

/// Whether a runner would find anything to do or to wait for.
pub(crate) fn has_work(state: &State, context: &Context) -> bool {
    !state.is_final()
        && !state.cancel_requested
        && (state.status() == Status::Running
            || has_local_work(state)
            || lapsed(state, context).next().is_some()
            || state.can_advance(context.now))
}

pub(crate) fn has_local_work(state: &State) -> bool {
    let mut live = state.roles_at(Stage::Running).chain(state.roles_at(Stage::Ready));
    live.any(|role| state.plan.roles[role].is_local())
}

/// Works until there is nothing more for this owner to do, or until `stop`, in which case it
/// gives true. No worker outlives the call.
pub(crate) async fn drive(
    assize: &Assize,
    id: &str,
    ownership: Ownership,
    workers: Workers,
    stop: &mut Stop,
) -> Result<bool> {
    // A dead runner's workers go before their replacements come.
    assize.sweep(id).await?;
    let generation = ownership.generation();
    let mut driver = Driver {
        assize,
        id,
        generation,
        workers,
        tasks: JoinSet::new(),
        stops: BTreeMap::new(),
        seen: 0,
        stalled: false,
        barred: BTreeMap::new(),
        leaving: Arc::default(),
    };
    let mut result = driver.work(stop).await;
    driver.leaving.store(true, Ordering::Relaxed);

    let reason = result.as_ref().ok().copied().flatten().unwrap_or("its runner failed");
    for stop in std::mem::take(&mut driver.stops).into_values() {
        let _ = stop.send(Failure::new(Cause::Interrupted, reason));
    }
    while let Some(ended) = driver.tasks.join_next().await {
        result = result.and_then(|why| ended.map_err(Error::internal).flatten().map(|()| why));
    }
    let stopped = result?.is_some();
    // A deposed runner writes nothing more.
    if assize.load(id).await?.state.generation == generation {
        assize.sweep(id).await?;
    }
    Ok(stopped)
}

struct Driver<'a> {
    assize: &'a Assize,
    id: &'a str,
    generation: u32,
    workers: Workers,
    tasks: JoinSet<Result<()>>,
    stops: BTreeMap<AttemptId, oneshot::Sender<Failure>>,
    /// The weight of the state at the last look. Any change but a record adds to it.
    seen: usize,
    /// The last write found the store busy.
    stalled: bool,
    /// The roles whose agents may claim nothing, each with its refusal.
    barred: BTreeMap<usize, Error>,
    leaving: Arc<AtomicBool>,
}

impl Driver<'_> {
    /// Gives the reason if it was told to stop.
    async fn work(&mut self, stop: &mut Stop) -> Result<Option<&'static str>> {
        let mut pause = Duration::ZERO;
        loop {
            tokio::select! {
                biased;
                why = &mut *stop => return Ok(Some(why)),
                Some(ended) = self.tasks.join_next() => ended.map_err(Error::internal).flatten()?,
                () = sleep(pause) => {}
            }
            if !self.step().await? {
                return Ok(None);
            }
            pause = POLL;
        }
    }

    /// Does all that can be done without waiting. False once the run is over.
    async fn step(&mut self) -> Result<bool> {
        loop {
            if std::mem::take(&mut self.stalled) {
                self.seen = 0;
                return Ok(true);
            }
            let (assessment, context) = self.assize.observe(self.id).await?;
            let state = &assessment.state;
            let deposed = state.generation != self.generation || !context.owner_alive;
            if state.is_final() || state.cancel_requested || deposed {
                return Ok(false);
            }
            let news = std::mem::replace(&mut self.seen, assessment.weight) != assessment.weight;
            if news {
                self.assize.show(self.id).await?;
            }
            self.stop_overdue(state, context.now);

            if lapsed(state, &context).next().is_some() {
                self.execute(Command::Reconcile).await?;
            } else if let Some(upgrade) = builtin::upgrade(state) {
                self.execute(upgrade).await?;
            } else if news && state.can_advance(context.now) {
                while self.execute(Command::Advance).await?.is_some_and(|receipt| receipt.changed) {
                }
            } else if let Some(comparison) = self.assize.comparison(&assessment).await? {
                self.compare(comparison).await?;
            } else if let Some(role) = self.next_role(state, context.now) {
                match self.start(state, role).await {
                    Err(error) if error.code() == ErrorCode::Unauthorized => {
                        _ = self.barred.insert(role, error)
                    }
                    started => started?,
                }
            } else if self.tasks.is_empty()
                && let Some((_, refusal)) = self.barred.pop_first()
            {
                return Err(refusal);
            } else if self.workers.local_only {
                return Ok(!self.tasks.is_empty() || has_local_work(state));
            } else {
                let waits = state.status() == Status::Running || !self.tasks.is_empty();
                return Ok(waits || has_work(state, &context));
            }
        }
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
        let mut ready =
            state.roles_at(Stage::Ready).filter(|_| self.tasks.len() < self.workers.jobs);
        ready.find(|&role| {
            state.plan.roles[role].is_local() && rested(role) && !self.barred.contains_key(&role)
        })
    }

    /// Commits an attempt, and only then starts its worker.
    async fn start(&mut self, state: &State, role: usize) -> Result<()> {
        let token = new_fence()?;
        let (fence, role) = (fence_digest(&token), &state.plan.roles[role]);
        let found = match &role.worker {
            Worker::Command { .. } => {
                let role = role.clone();
                blocking(move || Ok(Executable::of(&role))).await?
            }
            _ => None,
        };
        let found = found.unwrap_or_else(|| Err("it is no command".into()));
        let executable = found.as_ref().ok().map(|found| found.digest);
        let claim = Command::Claim { role: role.id.clone(), fence, executable };
        if let Some(Receipt { assessment, .. }) = self.execute(claim).await?
            && let Some(id) = assessment.state.attempt_with(&fence).map(|attempt| attempt.id)
        {
            let (stop, stopped) = oneshot::channel();
            self.stops.insert(id, stop);
            let (assize, environment) = (self.assize.clone(), self.workers.environment.clone());
            let leaving = self.leaving.clone();
            let local = Local { assize, assessment, id, fence: token, environment, leaving };
            self.tasks.spawn(local.run(found.map(|found| found.path), stopped));
        }
        Ok(())
    }

    /// Nobody else can make a comparison invalid, so a refusal of one would only be repeated.
    async fn compare(&mut self, comparison: Command) -> Result<()> {
        let request = Request { runner: Some(self.generation), ..self.assize.request(comparison) };
        match self.assize.ledger.execute(self.id, request).await {
            Err(error) if error.is_busy() || error.refusal() == Some(&Refusal::Deposed) => Ok(()),
            result => Ok(result.map(drop)?),
        }
    }

    /// `None` if another process changed the assessment first, or holds the store.
    async fn execute(&mut self, command: Command) -> Result<Option<Receipt>> {
        let request = Request { runner: Some(self.generation), ..self.assize.request(command) };
        match self.assize.ledger.execute(self.id, request).await {
            Err(recovery::Error::Refused { .. }) => Ok(None),
            Err(error) if error.is_busy() => {
                tracing::warn!(%error, "waiting to write");
                self.stalled = true;
                Ok(None)
            }
            result => Ok(Some(result?)),
        }
    }
}
