//! The owner's loop: look at the journal, do what it calls for, wait for news.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use assize_kernel::{
    AttemptId, Cause, Chore, Command, Context, Launch, Manifest, Refusal, State, Status,
};
use assize_recovery::{self as recovery, Ownership, Receipt, Request, fence_digest};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use super::Runner;
use crate::{
    Assize, Error, ErrorCode, Result,
    roles::{Failure, Local, POLL, builtin, command::Source, model, worker::new_fence},
    stored::manifests::shared_manifest,
};

type Loaded = Arc<recovery::Assessment>;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// The timeout of a built-in role, unless a resume gives it another.
const BUILTIN_TIMEOUT_MS: u64 = 60 * 60 * 1000;
/// For so long, the units of a role share one look at its tool and its version.
const TOOL_LASTS: Duration = Duration::from_secs(60);
/// With more roles and attempts than this, the observer is not told of every change.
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
        next_view: Instant::now(),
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

/// What an attempt gets if its role was updated between the look at its program and its start.
fn outdated() -> Source {
    let failure = Failure::new(Cause::Interrupted, "its program was updated as it started");
    Source::Unready(failure, String::new())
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

struct Tool {
    launch: Launch,
    found: Instant,
    /// How often its role had been updated by then.
    updates: usize,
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
                while self.execute(Command::Advance).await?.is_some_and(|receipt| receipt.changed) {
                }
            } else if let Some(command) = self.assize.matching(&assessment).await? {
                self.record_matching(command).await?;
            } else if let Some(due) = state.chores().next() {
                self.do_chore(&assessment, due).await?;
            } else if let Some(role) = self.next_role(state) {
                match self.start(&assessment, role).await {
                    Err(error) if error.code() == ErrorCode::Unauthorized => {
                        _ = self.barred.insert(role, error)
                    }
                    started => started?,
                }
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

    async fn show(&mut self, state: &State) -> Result<()> {
        let began = Instant::now();
        let is_small = state.progress.len() + state.attempts.len() <= FEW;
        if self.shown != self.seen && (is_small || began >= self.next_view) {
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

    /// A local role that is ready, if there is room for it and its backoff is over.
    fn next_role(&self, state: &State) -> Option<usize> {
        if self.tasks.len() >= self.runner.jobs {
            return None;
        }
        let rested = |role: usize| {
            let Some(ended) = self.ended_at.get(&role) else { return true };
            let backoff = match state.failures_before(role).checked_sub(1) {
                Some(earlier) => LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << earlier.min(16))),
                None => Duration::ZERO,
            };
            ended.is_some_and(|ended| ended.elapsed() >= backoff)
        };
        state.ready_roles().find(|&role| {
            state.plan.roles[role].is_local() && rested(role) && !self.barred.contains_key(&role)
        })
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

    /// What a role's command would run.
    async fn tool(&mut self, assessment: &Loaded, role: usize) -> Source {
        let progress = &assessment.state.progress[role];
        let updates = progress.replaced.len();
        let is_fresh = |tool: &&Tool| tool.updates == updates && tool.found.elapsed() < TOOL_LASTS;
        if let Some(tool) = self.tools.get(&role).filter(is_fresh) {
            return Source::Command(tool.launch.clone());
        }
        let Runner { environment, stop, .. } = self.runner;
        let planned = &assessment.state.plan.roles[role];
        let source = Source::find(self.assize, environment, planned, stop).await;
        if let (Source::Command(launch), Some(_)) = (&source, &progress.queue) {
            self.tools
                .insert(role, Tool { launch: launch.clone(), found: Instant::now(), updates });
        }
        source
    }

    async fn hold_manifest(&mut self, state: &State, role: usize) {
        if self.manifest.is_none() && state.plan.roles[role].builtin().is_some() {
            let digest = state.plan.subject.digest;
            let read = move |assize: &Assize| shared_manifest(assize.store(), digest);
            // If it cannot be read, the role's attempt waits or fails with the reason.
            self.manifest = self.assize.blocking(read).await.ok();
        }
    }

    /// Commits an attempt, and only then starts its worker.
    async fn start(&mut self, before: &Loaded, role: usize) -> Result<()> {
        self.hold_manifest(&before.state, role).await;
        let token = new_fence()?;
        let fence = fence_digest(&token);
        let kept = Source::kept(self.assize, before, role).await?;
        // What was kept is of the units that were next then, and no others.
        let expected_revision = kept.as_ref().map(|_| before.state.revision);
        let source = match kept {
            Some(kept) => kept,
            None => self.tool(before, role).await,
        };
        if self.runner.stop.reason().is_some() {
            return Ok(());
        }
        let name = before.state.plan.roles[role].id.clone();
        let has_units = before.state.progress[role].queue.is_some();
        let claim = self.request(Command::Claim { role: name, fence, launch: source.launch() });
        let claim = Request { expected_revision: expected_revision.filter(|_| has_units), ..claim };
        if let Some(Receipt { assessment, .. }) = self.commit(claim).await?
            && let Some(id) = assessment.state.attempt_with(&fence).map(|attempt| attempt.id)
        {
            let planned = &before.state.plan.roles[role];
            let source =
                if *planned == assessment.state.plan.roles[role] { source } else { outdated() };
            let (stop, stopped) = oneshot::channel();
            let waited_before = self.runner.stop.waited();
            self.watched.insert(id, Watched { began: Instant::now(), waited_before, stop });
            if !has_units {
                self.ended_at.insert(role, None);
            }
            let local = Local {
                assize: self.assize.clone(),
                stop: self.runner.stop.clone(),
                environment: self.runner.environment.clone(),
                assessment,
                id,
                fence: token,
            };
            self.tasks.spawn(async move { local.run(source, stopped).await.map(|()| role) });
        }
        Ok(())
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
