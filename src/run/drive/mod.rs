//! The owner's loop: look at the journal, do what it calls for, wait for news.

mod attempts;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use assize_kernel::{
    AttemptId, Cause, Chore, Command, Context, Launch, Manifest, Refusal, State, Status, Time,
};
use assize_recovery::{self as recovery, Ownership, Receipt, Request};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use self::attempts::Tool;
use super::Runner;
use crate::{
    Assize, Error, Result,
    roles::{Failure, POLL, builtin, command::Source, model},
};

type Loaded = Arc<recovery::Assessment>;

/// The timeout of a built-in role, unless a resume gives it another.
const BUILTIN_TIMEOUT_MS: u64 = 60 * 60 * 1000;
/// With more roles and attempts than this, or with only built-in roles, which take milliseconds,
/// the observer is not told of every change.
const FEW: usize = 100;
/// Then the run works this many times as long as a view takes, before it makes the next.
const WORK_FOR_A_VIEW: u32 = 20;

/// Works until there is nothing more for this owner to do, or until the run is stopped. No worker
/// outlives the call.
pub(super) async fn drive(runner: &Runner, id: &str, ownership: Ownership) -> Result<()> {
    let assize = &runner.assize;
    // A dead runner's workers go before their replacements come.
    assize.sweep(id).await?;
    let generation = ownership.generation();
    let mut driver = Driver {
        runner,
        assize,
        id,
        generation,
        tasks: JoinSet::new(),
        watched: BTreeMap::new(),
        ended_at: BTreeMap::new(),
        seen: 0,
        shown: 0,
        next_view: Instant::now() + POLL,
        is_current: false,
        barred: BTreeMap::new(),
        tools: BTreeMap::new(),
        manifest: None,
    };
    let mut result = driver.work().await;
    if result.is_err() {
        runner.stop.request("its runner failed");
    }

    let reason = runner.stop.reason().unwrap_or("its runner has no more to do");
    for watched in std::mem::take(&mut driver.watched).into_values() {
        let _ = watched.stop.send(Failure::new(Cause::Interrupted, reason));
    }
    while let Some(ended) = driver.tasks.join_next().await {
        result = result.and(ended.map_err(Error::internal).flatten().map(drop));
    }
    result?;
    if driver.shown != driver.seen {
        assize.show(id).await?;
    }
    // A deposed runner writes nothing more.
    if assize.load(id).await?.state.generation == generation {
        assize.sweep(id).await?;
    }
    Ok(())
}

/// An attempt whose worker is at work. Its time is taken by the monotonic clock.
struct Watched {
    began: Instant,
    /// How long the run had waited for its store by then.
    waited_before: Duration,
    stop: oneshot::Sender<Failure>,
}

struct Driver<'a> {
    runner: &'a Runner,
    assize: &'a Assize,
    id: &'a str,
    generation: u32,
    /// Each gives its role.
    tasks: JoinSet<Result<usize>>,
    watched: BTreeMap<AttemptId, Watched>,
    /// When each role's last attempt under this owner ended. `None` until it has.
    ended_at: BTreeMap<usize, Option<Instant>>,
    /// The weight of the state at the last look. Any change but a record adds to it.
    seen: usize,
    /// The weight that the observer last saw.
    shown: usize,
    next_view: Instant,
    /// Whether no role is of an older version than this build's.
    is_current: bool,
    /// The roles whose agents may claim nothing, each with its refusal.
    barred: BTreeMap<usize, Error>,
    /// For each role with units, the last look at its tool.
    tools: BTreeMap<usize, Tool>,
    /// Held so that the built-in roles share one reading of it.
    manifest: Option<Arc<Manifest>>,
}

impl Driver<'_> {
    async fn work(&mut self) -> Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            tokio::select! {
                biased;
                _ = self.runner.stop.requested() => return Ok(()),
                Some(ended) = self.tasks.join_next() => {
                    let role = ended.map_err(Error::internal).flatten()?;
                    self.ended_at.insert(role, Some(Instant::now()));
                }
                () = sleep(pause) => {}
            }
            if !self.step().await? {
                return Ok(());
            }
            pause = POLL;
        }
    }

    /// Does all that can be done without waiting. False once the run is over.
    async fn step(&mut self) -> Result<bool> {
        while self.runner.stop.reason().is_none() {
            let (assessment, context) = self.assize.observe(self.id).await?;
            let state = &assessment.state;
            if !state.is_open() || state.generation != self.generation {
                return Ok(false);
            }
            // It may have lost its lock for a while, but nobody has replaced it.
            let context = Context { owner_alive: true, ..context };
            let news = std::mem::replace(&mut self.seen, assessment.weight) != assessment.weight;
            self.show(state).await?;
            self.stop_overdue(state);

            if state.has_lapses(&context) {
                self.execute(Command::Reconcile).await?;
            } else if let Some(upgrade) = self.upgrade(state) {
                self.execute(upgrade).await?;
            } else if news && state.can_advance(context.now) {
                self.advance(context.now).await?;
            } else if let Some(command) = self.assize.matching(&assessment).await? {
                self.record_matching(command).await?;
            } else if let Some(due) = state.chores().next() {
                self.do_chore(&assessment, due).await?;
            } else if let roles = self.next_roles(state)
                && !roles.is_empty()
            {
                self.start(&assessment, &roles).await?;
            } else if self.tasks.is_empty()
                && let Some((_, refusal)) = self.barred.pop_first()
            {
                return Err(refusal);
            } else if self.runner.local_only {
                return Ok(!self.tasks.is_empty() || state.has_local_work());
            } else {
                let waits = state.status() == Status::Running || !self.tasks.is_empty();
                return Ok(waits || state.has_work(&context));
            }
        }
        Ok(false)
    }

    /// Takes the steps that are due and need no worker.
    async fn advance(&self, now: Time) -> Result<()> {
        let has_more = |step: Receipt| step.changed && step.assessment.state.can_advance(now);
        while self.execute(Command::Advance).await?.is_some_and(has_more) {}
        Ok(())
    }

    async fn show(&mut self, state: &State) -> Result<()> {
        let began = Instant::now();
        let is_small = state.progress.len() + state.attempts.len() <= FEW;
        let shows_each = is_small && state.plan.roles.iter().any(|role| role.builtin().is_none());
        if self.shown != self.seen && (shows_each || began >= self.next_view) {
            self.assize.show(self.id).await?;
            self.shown = self.seen;
            self.next_view = Instant::now() + began.elapsed() * WORK_FOR_A_VIEW;
        }
        Ok(())
    }

    /// The command that moves a role to this build's version, if one is behind and can move.
    fn upgrade(&mut self, state: &State) -> Option<Command> {
        self.is_current =
            self.is_current || (builtin::is_current(state) && model::is_current(state));
        if self.is_current {
            return None;
        }
        builtin::upgrade(state).or_else(|| model::upgrade(state))
    }

    /// Stops the workers that are out of time, or whose attempts someone else has failed.
    fn stop_overdue(&mut self, state: &State) {
        self.watched.retain(|_, watched| !watched.stop.is_closed());
        let waited = self.runner.stop.waited();
        let overdue = |id: &AttemptId, watched: &mut Watched| {
            let Some(attempt) = state.attempts.get(id.0) else { return true };
            let usual = state.role_of(attempt).builtin().map(|_| BUILTIN_TIMEOUT_MS);
            let timeout = state.timeout_ms(attempt.role).or(usual).map(Duration::from_millis);
            // A role is not to blame for the time in which the store did not answer.
            let used = watched.began.elapsed().saturating_sub(waited - watched.waited_before);
            attempt.cause.is_some() || timeout.is_some_and(|timeout| used >= timeout)
        };
        for (_, watched) in self.watched.extract_if(.., overdue) {
            let _ = watched.stop.send(Failure::new(Cause::Timeout, "it ran past its timeout"));
        }
    }

    async fn do_chore(&mut self, assessment: &Loaded, (role, chore): (usize, Chore)) -> Result<()> {
        let planned = &assessment.state.plan.roles[role];
        let is_reused = planned.reuse_ms().is_some() && !assessment.state.plan.no_reuse;
        let launch = match chore {
            Chore::Spare if is_reused && planned.is_local() => {
                match self.tool(assessment, role).await {
                    Source::Command(launch) => Some(launch),
                    _ => None,
                }
            }
            _ => Some(Launch::default()),
        };
        if self.runner.stop.reason().is_some() {
            return Ok(());
        }
        self.assize.do_chore(assessment, (role, chore), launch, Some(self.generation)).await
    }

    /// Nobody else can make a trace or a comparison invalid, so a refusal would only be repeated.
    async fn record_matching(&self, command: Command) -> Result<()> {
        match self.assize.command(self.id, self.request(command)).await {
            Err(error) if error.refusal() == Some(&Refusal::Deposed) => Ok(()),
            result => Ok(result.map(drop)?),
        }
    }

    async fn execute(&self, command: Command) -> Result<Option<Receipt>> {
        self.commit(self.request(command)).await
    }

    /// `None` if another process changed the assessment first.
    async fn commit(&self, request: Request) -> Result<Option<Receipt>> {
        match self.assize.command(self.id, request).await {
            Err(recovery::Error::Refused { .. }) => Ok(None),
            result => Ok(Some(result?)),
        }
    }

    fn request(&self, command: Command) -> Request {
        Request { runner: Some(self.generation), ..self.assize.request(command) }
    }
}
