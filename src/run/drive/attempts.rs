//! Starting the attempts of local roles.

use std::{
    iter,
    time::{Duration, Instant},
};

use assize_kernel::{Cause, Command, Launch, State};
use assize_recovery::{Request, fence_digest};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::{Driver, Loaded, Runner, Watched};
use crate::{
    Assize, ErrorCode, Result,
    roles::{Failure, Local, command::Source, worker::new_fence},
    stored::manifests::shared_manifest,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// For so long, the units of a role share one look at its tool and its version.
const TOOL_LASTS: Duration = Duration::from_secs(60);

/// An attempt that is about to be committed.
struct Claim {
    role: usize,
    /// Its fence.
    token: String,
    source: Source,
    request: Request,
}

pub(super) struct Tool {
    launch: Launch,
    found: Instant,
    /// How often its role had been updated by then.
    updates: usize,
}

impl Driver<'_> {
    /// The local roles to start now: ready, with room for them, and past their backoff. Built-in
    /// ones need no look at a tool, so they start together.
    pub(super) fn next_roles(&self, state: &State) -> Vec<usize> {
        let rested = |role: usize| {
            let Some(ended) = self.ended_at.get(&role) else { return true };
            let backoff = match state.failures_before(role).checked_sub(1) {
                Some(earlier) => LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << earlier.min(16))),
                None => Duration::ZERO,
            };
            ended.is_some_and(|ended| ended.elapsed() >= backoff)
        };
        let may_start = |&role: &usize| {
            state.plan.roles[role].is_local() && rested(role) && !self.barred.contains_key(&role)
        };
        let is_builtin = |&role: &usize| state.plan.roles[role].builtin().is_some();
        let room = self.runner.jobs.saturating_sub(self.tasks.len());
        let mut ready = state.ready_roles().filter(may_start).take(room);
        match ready.next() {
            Some(first) if is_builtin(&first) => {
                iter::once(first).chain(ready.take_while(is_builtin)).collect()
            }
            first => Vec::from_iter(first),
        }
    }

    /// Commits an attempt of each role, and only then starts its worker.
    pub(super) async fn start(&mut self, before: &Loaded, roles: &[usize]) -> Result<()> {
        let mut claims = Vec::new();
        for &role in roles {
            claims.push(self.claim(before, role).await?);
        }
        if self.runner.stop.reason().is_some() {
            return Ok(());
        }
        let commits = join_all(claims.iter().map(|claim| self.commit(claim.request.clone()))).await;
        let mut result = Ok(());
        for (claim, commit) in claims.into_iter().zip(commits) {
            match commit {
                Ok(Some(receipt)) => self.spawn(before, claim, receipt.assessment),
                Ok(None) => {}
                Err(error) if error.code() == ErrorCode::Unauthorized => {
                    self.barred.insert(claim.role, error);
                }
                // The others still get their workers, which record how they end.
                Err(error) => result = result.and(Err(error)),
            }
        }
        result
    }

    async fn claim(&mut self, before: &Loaded, role: usize) -> Result<Claim> {
        self.hold_manifest(&before.state, role).await;
        let token = new_fence()?;
        let kept = Source::kept(self.assize, before, role).await?;
        // What was kept is of the units that were next then, and no others.
        let has_units = before.state.progress[role].queue.is_some();
        let expected_revision = (kept.is_some() && has_units).then_some(before.state.revision);
        let source = match kept {
            Some(kept) => kept,
            None => self.tool(before, role).await,
        };
        let command = Command::Claim {
            role: before.state.plan.roles[role].id.clone(),
            fence: fence_digest(&token),
            launch: source.launch(),
        };
        let request = Request { expected_revision, ..self.request(command) };
        Ok(Claim { role, token, source, request })
    }

    fn spawn(&mut self, before: &Loaded, claim: Claim, assessment: Loaded) {
        let Claim { role, token, source, .. } = claim;
        let attempt = assessment.state.attempt_with(&fence_digest(&token));
        let Some(id) = attempt.map(|attempt| attempt.id) else { return };
        let is_as_planned = before.state.plan.roles[role] == assessment.state.plan.roles[role];
        let source = if is_as_planned { source } else { outdated() };
        let (stop, stopped) = oneshot::channel();
        let waited_before = self.runner.stop.waited();
        self.watched.insert(id, Watched { began: Instant::now(), waited_before, stop });
        if before.state.progress[role].queue.is_none() {
            self.ended_at.insert(role, None);
        }
        let local = Local {
            assize: self.assize.clone(),
            stop: self.runner.stop.clone(),
            environment: self.runner.environment.clone(),
            inputs: self.runner.inputs.clone(),
            assessment,
            id,
            fence: token,
        };
        self.tasks.spawn(async move { local.run(source, stopped).await.map(|()| role) });
    }

    /// What a role's command would run.
    pub(super) async fn tool(&mut self, assessment: &Loaded, role: usize) -> Source {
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
}

/// What an attempt gets if its role was updated between the look at its program and its start.
fn outdated() -> Source {
    let failure = Failure::new(Cause::Interrupted, "its program was updated as it started");
    Source::Unready(failure, String::new())
}
