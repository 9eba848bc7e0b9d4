//! What an operator calls: run, resume and cancel.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use assize_kernel::{self as kernel, Command, Digest, Refusal};
use assize_recovery::{self as recovery, Owner};
use tokio::time::sleep;

use crate::{
    Assessment, Assize, Error, Guard, Permission, Result, Run, Start, parse,
    runner::{POLL, Reopened},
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
        run.carry_out(self, async |runner| {
            let base = runner.assize.open_base(id).await?;
            runner.assize.reopen_if_repeated(&receipt, base.as_ref().unwrap_or(id)).await?;
            runner.run(id, Guard::default()).await
        })
        .await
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
        self.command(id, self.request(Command::Resume(resume))).await?;
        Ok(())
    }

    /// Records interruptions and expiries, and clears up after them.
    pub(crate) async fn reconcile(&self, id: &str) -> Result<()> {
        let receipt = self.command(id, self.request(Command::Reconcile)).await?;
        self.advance(receipt.assessment).await?;
        self.sweep(id).await
    }

    async fn was_interrupted(&self, id: &str) -> Result<bool> {
        self.settle_owner(id).await?;
        let (assessment, context) = self.observe(id).await?;
        Ok(assessment.state.has_interrupted_role(&context))
    }

    /// Runs the local roles and waits for the outside ones. It returns once the assessment is
    /// sealed, canceled, taken over or blocked, or once `run` says to stop.
    /// A change whose baseline is its base runs that first.
    pub async fn run(&self, id: &str, run: Run, guard: Guard) -> Result<Assessment> {
        self.require(Permission::Start)?;
        run.carry_out(self, async |runner| runner.run(id, guard).await).await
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
        let Some(run) = run else {
            let Reopened { id, base, .. } = self.reopen(id, resume, guard).await?;
            for id in base.iter().chain([&id]) {
                self.advance(self.load(id).await?).await?;
                self.sweep(id).await?;
            }
            return self.status(&id).await;
        };
        run.carry_out(self, async |runner| {
            runner.follow_up(runner.assize.reopen(id, resume, guard).await?).await
        })
        .await
    }

    /// The first half of a resume.
    async fn reopen(&self, id: &str, resume: Resume, guard: Guard) -> Result<Reopened> {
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
        if !force {
            self.settle_owner(base.as_ref().unwrap_or(&id)).await?;
        }
        self.free_disk().await?;
        let (receipt, base_ownership) = match &base {
            Some(base) => self.resume_with_base(&id, base, request).await?,
            None => (self.command(&id, request).await?, None),
        };
        Ok(Reopened { id, ownership: receipt.ownership, base, base_ownership })
    }

    /// Waits until a runner that has lost its connection is back, or counts as gone.
    pub(crate) async fn settle_owner(&self, id: &str) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < self.store().longest_doubt() {
            let id = id.to_owned();
            if self.patiently(move |this| Ok(this.ledger.owner(&id)?)).await? != Owner::InDoubt {
                break;
            }
            self.progress()("waiting to see if its runner comes back", 0, 0);
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn free_disk(&self) -> Result<()> {
        self.blocking(|this| {
            this.make_room();
            Ok(())
        })
        .await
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
        self.free_disk().await?;
        let digest = digest_of(&("cancel", &reason))?;
        let request = self.request(Command::RequestCancel { reason });
        self.command(&id, self.guarded(request, id.as_bytes(), guard, digest)?).await?;
        Ok(id)
    }

    /// The second half. A base that the assessment waits for is canceled with it.
    pub(crate) async fn finish_cancel(&self, id: &str) -> Result<()> {
        if let Some(base) = self.open_base(id).await? {
            let reason = Some(format!("its change, {id}, was canceled"));
            match self.command(&base, self.request(Command::RequestCancel { reason })).await {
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
                match self.command(id, self.request(Command::FinishCancel)).await {
                    Err(error) if error.refusal() == Some(&Refusal::NotQuiet) => {}
                    result => return self.remove_copies(result?.assessment).await,
                }
            }
            self.progress()("waiting for outside workers to stop", 0, 0);
            sleep(POLL).await;
        }
    }

    pub(crate) async fn sweep(&self, id: &str) -> Result<()> {
        let id = id.to_owned();
        self.patiently(move |this| Ok(this.ledger.sweep(&id)?)).await
    }

    pub(crate) async fn observe(
        &self,
        id: &str,
    ) -> Result<(Arc<recovery::Assessment>, kernel::Context)> {
        let id = id.to_owned();
        self.patiently(move |this| Ok(this.ledger.observe(&id)?)).await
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
