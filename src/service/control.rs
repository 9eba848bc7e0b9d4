//! What an operator calls: run, resume and cancel.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use assize_kernel::{self as kernel, Cause, Command, Digest, Frame, Refusal, Stage, lapsed};
use assize_recovery::{self as recovery, Ownership};
use tokio::time::sleep;

use super::base::BaseRun;
use crate::{
    Assessment, Assize, Error, Guard, Permission, Result, Run, Start, parse,
    runner::{self, POLL, Stop},
};

/// How to resume an assessment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resume {
    /// Take over from a live or stalled runner too, and fail every running attempt.
    pub force: bool,
    /// Roles to give up as gaps, together with those that come after them.
    pub skip: Vec<String>,
    /// New timeouts for roles.
    pub timeouts: BTreeMap<String, Duration>,
    /// Tokens to add to a deep assessment's budget.
    pub add_tokens: u64,
    /// Why, for the journal.
    pub reason: Option<String>,
}

impl Assize {
    /// Starts an assessment and runs it. Repeated with its key, it continues the same
    /// assessment, and reopens the roles that were interrupted.
    pub async fn assess(&self, start: Start, run: Run) -> Result<Assessment> {
        let receipt = self.begin(start).await?;
        let id = &receipt.assessment.id;
        let base = self.open_base(id).await?;
        self.reopen_if_repeated(&receipt, base.as_ref().unwrap_or(id)).await?;
        self.run(id, run, Guard::default()).await
    }

    /// If a start was found again by its key, reopens what was interrupted in assessment `id`.
    pub(super) async fn reopen_if_repeated(
        &self,
        start: &recovery::Receipt,
        id: &str,
    ) -> Result<()> {
        if !start.changed && self.was_interrupted(id).await? {
            self.resume_interrupted(id).await?;
        }
        Ok(())
    }

    pub(crate) async fn resume_interrupted(&self, id: &str) -> Result<()> {
        let resume = kernel::Resume { interrupted_only: true, ..kernel::Resume::default() };
        self.ledger.execute(id, self.request(Command::Resume(resume))).await?;
        Ok(())
    }

    /// Records interruptions and expiries, and clears up after them.
    pub(crate) async fn reconcile(&self, id: &str) -> Result<()> {
        let receipt = self.ledger.execute(id, self.request(Command::Reconcile)).await?;
        self.advance(receipt.assessment).await?;
        self.sweep(id).await
    }

    async fn was_interrupted(&self, id: &str) -> Result<bool> {
        let (assessment, context) = self.observe(id).await?;
        let state = &assessment.state;
        let recorded = state.roles_at(Stage::Failed).filter_map(|role| state.latest(role)?.cause);
        let mut causes = recorded.chain(lapsed(state, &context).map(|(_, cause)| cause));
        let open = !state.is_final() && !state.cancel_requested;
        Ok(open && causes.any(|cause| matches!(cause, Cause::Interrupted | Cause::Restored)))
    }

    /// Runs the local roles and waits for the outside ones. It returns once the assessment is
    /// sealed, canceled, taken over or blocked, or once `run` says to stop.
    /// A change whose baseline is its base runs that first.
    pub async fn run(&self, id: &str, mut run: Run, guard: Guard) -> Result<Assessment> {
        self.require(Permission::Start)?;
        let id = self.resolve(id).await?;
        let Some(base) = self.open_base(&id).await? else {
            return self.run_alone(&id, run, guard).await;
        };
        if guard.expect_revision.is_some() {
            self.ledger.execute(&id, self.run_request(&id, Command::Reconcile, guard)?).await?;
        }
        self.run_base(&base, &mut run, BaseRun::Own).await?;
        self.run_after_base(&id, None, run).await
    }

    pub(super) async fn run_alone(&self, id: &str, run: Run, guard: Guard) -> Result<Assessment> {
        let (assessment, context) = self.observe(id).await?;
        let mut ownership = None;
        let has_work = runner::has_work(&assessment.state, &context);
        if has_work || guard.expect_revision.is_some() {
            let command = if has_work { Command::Own } else { Command::Reconcile };
            ownership = self.own(id, self.run_request(id, command, guard)?).await?;
        }
        self.carry_on(id, ownership, run, false).await
    }

    fn run_request(&self, id: &str, command: Command, guard: Guard) -> Result<recovery::Request> {
        self.guarded(
            self.request(command),
            id.as_bytes(),
            guard,
            Frame::new("assize.run.v1").finish(),
        )
    }

    /// Reopens the roles that failed, were interrupted or expired, and keeps all finished work.
    /// With `run`, it then runs the assessment, or follows a live owner that does.
    pub async fn resume(
        &self,
        id: &str,
        resume: Resume,
        run: Option<Run>,
        guard: Guard,
    ) -> Result<Assessment> {
        self.require(Permission::Resume)?;
        let id = self.resolve(id).await?;
        let Resume { force, skip, timeouts, add_tokens: added_tokens, reason } = resume;
        let timeouts_ms =
            timeouts.into_iter().map(|(role, length)| (role, parse::millis(length))).collect();
        let digest = digest_of(&("resume", force, &skip, &timeouts_ms, &reason, added_tokens))?;
        let resume = kernel::Resume {
            force,
            interrupted_only: false,
            skip,
            timeouts_ms,
            added_tokens,
            reason,
        };
        let request =
            self.guarded(self.request(Command::Resume(resume)), id.as_bytes(), guard, digest)?;
        let base = self.open_base(&id).await?;
        let (receipt, base_ownership) = match &base {
            Some(base) => self.resume_with_base(&id, base, request).await?,
            None => (self.ledger.execute(&id, request).await?, None),
        };
        match (run, base) {
            (Some(run), None) => self.carry_on(&id, receipt.ownership, run, true).await,
            (Some(mut run), Some(base)) => {
                self.run_base(&base, &mut run, BaseRun::Resumed(base_ownership)).await?;
                self.run_after_base(&id, receipt.ownership, run).await
            }
            (None, base) => {
                drop((receipt.ownership, base_ownership));
                for id in base.iter().chain([&id]) {
                    self.advance(self.load(id).await?).await?;
                    self.sweep(id).await?;
                }
                self.status(&id).await
            }
        }
    }

    /// Shuts out every later result, waits until all work has stopped, and commits CANCELED.
    pub async fn cancel(
        &self,
        id: &str,
        reason: Option<String>,
        guard: Guard,
    ) -> Result<Assessment> {
        let id = self.request_cancel(id, reason, guard).await?;
        self.finish_cancel(&id).await?;
        self.status(&id).await
    }

    /// The first half of a cancellation. It gives the full id.
    pub(crate) async fn request_cancel(
        &self,
        id: &str,
        reason: Option<String>,
        guard: Guard,
    ) -> Result<String> {
        self.require(Permission::Cancel)?;
        let id = self.resolve(id).await?;
        let digest = digest_of(&("cancel", &reason))?;
        let request = self.request(Command::RequestCancel { reason });
        self.ledger.execute(&id, self.guarded(request, id.as_bytes(), guard, digest)?).await?;
        Ok(id)
    }

    /// The second half. A base that the assessment waits for is canceled with it.
    pub(crate) async fn finish_cancel(&self, id: &str) -> Result<()> {
        if let Some(base) = self.open_base(id).await? {
            let reason = Some(format!("its change, {id}, was canceled"));
            match self.ledger.execute(&base, self.request(Command::RequestCancel { reason })).await
            {
                Err(error) if matches!(error.refusal(), Some(Refusal::WrongStatus(_))) => {}
                requested => {
                    requested?;
                    self.await_quiet(&base).await?;
                }
            }
        }
        self.await_quiet(id).await
    }

    /// Commits CANCELED once all work has stopped.
    async fn await_quiet(&self, id: &str) -> Result<()> {
        // No process can be recorded after the request, so one sweep finds them all.
        self.sweep(id).await?;
        loop {
            let (assessment, context) = self.observe(id).await?;
            if assessment.state.is_quiet(&context) {
                match self.ledger.execute(id, self.request(Command::FinishCancel)).await {
                    Err(error) if error.refusal() == Some(&Refusal::NotQuiet) => {}
                    result => return self.remove_copies(result?.assessment).await,
                }
            }
            self.progress()("waiting for outside workers to stop", 0, 0);
            sleep(POLL).await;
        }
    }

    /// The later phase of a run or a resume. With `follow`, a live owner is waited for.
    pub(super) async fn carry_on(
        &self,
        id: &str,
        mut ownership: Option<Ownership>,
        run: Run,
        follow: bool,
    ) -> Result<Assessment> {
        let (workers, mut stop) = run.begin();
        let mut stopped = false;
        while ownership.is_none() && !stopped {
            let (assessment, context) = self.observe(id).await?;
            if !runner::has_work(&assessment.state, &context) {
                break;
            } else if follow && context.owner_alive {
                self.show(id).await?;
                stopped = tokio::time::timeout(POLL * 4, &mut stop).await.is_ok();
            } else {
                match self.own(id, self.request(Command::Own)).await {
                    Err(error) if follow && error.refusal() == Some(&Refusal::Owned) => {}
                    result => ownership = result?,
                }
            }
        }
        let generation = ownership.as_ref().map(Ownership::generation);
        if let Some(ownership) = ownership {
            stopped = runner::drive(self, id, ownership, workers, &mut stop).await?;
        } else {
            self.sweep(id).await?;
        }
        let current = self.load(id).await?.state.generation;
        let deposed = generation.is_some_and(|own| own != current);
        self.finish_run(id, stopped || deposed, stop).await
    }

    /// A runner that sees a cancellation finishes it, in case its caller could not.
    async fn finish_run(&self, id: &str, stopped: bool, stop: Stop) -> Result<Assessment> {
        let view = self.status(id).await?;
        if stopped || !view.cancel_requested {
            return Ok(view);
        }
        tokio::select! {
            finished = self.finish_cancel(id) => finished?,
            _ = stop => {}
        }
        self.status(id).await
    }

    /// `None` if the assessment ended first, or if the request's key was used before.
    async fn own(
        &self,
        id: &str,
        request: recovery::Request,
    ) -> Result<Option<Ownership>, recovery::Error> {
        match self.ledger.execute(id, request).await {
            Err(error)
                if matches!(error.refusal(), Some(Refusal::WrongStatus(_) | Refusal::Canceled)) =>
            {
                Ok(None)
            }
            result => Ok(result?.ownership),
        }
    }

    pub(crate) async fn sweep(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.blocking(move |this| Ok(this.ledger.sweep(&id)?)).await
    }

    pub(crate) async fn observe(
        &self,
        id: &str,
    ) -> Result<(Arc<recovery::Assessment>, kernel::Context)> {
        let id = id.to_owned();
        self.blocking(move |this| Ok(this.ledger.observe(&id)?)).await
    }

    /// Tells the observer where the assessment stands.
    pub(crate) async fn show(&self, id: &str) -> Result<()> {
        if self.observer.is_some() {
            self.notify(crate::Notice::Running(&self.status(id).await?));
        }
        Ok(())
    }
}

/// The digest of a request, for its idempotency key.
pub(crate) fn digest_of(request: &impl serde::Serialize) -> Result<Digest> {
    Ok(Digest::of(&serde_json::to_vec(request).map_err(Error::internal)?))
}
