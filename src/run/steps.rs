//! What moves an assessment on without a worker: pure steps, recovery and the end of a cancellation.

use std::{sync::Arc, time::Instant};

use assize_kernel::{self as kernel, Command, Refusal};
use assize_recovery::{self as recovery, Owner};
use tokio::time::sleep;

use crate::{Assize, Result, roles::POLL};

impl Assize {
    /// Takes the steps that are due and need no worker, each in a transaction of its own.
    pub(crate) async fn advance(
        &self,
        mut assessment: Arc<recovery::Assessment>,
    ) -> Result<Arc<recovery::Assessment>> {
        loop {
            if self.do_outside_chore(&assessment).await? {
                assessment = self.load(&assessment.id).await?;
                continue;
            }
            let state = &assessment.state;
            let command = match self.matching(&assessment).await? {
                Some(command) => command,
                None if state.can_advance(state.clock(recovery::now())) => Command::Advance,
                None => return Ok(assessment),
            };
            let receipt = self.command(&assessment.id, self.request(command)).await?;
            assessment = receipt.assessment;
            // The store's clock may not agree with this host's that a step is due.
            if !receipt.changed {
                return Ok(assessment);
            }
        }
    }

    /// If a start was found again by its key, reopens what was interrupted in assessment `id`.
    pub(crate) async fn reopen_if_repeated(
        &self,
        start: &recovery::Receipt,
        id: &str,
    ) -> Result<()> {
        if start.changed {
            return Ok(());
        }
        self.settle_owner(id).await?;
        let (assessment, context) = self.observe(id).await?;
        if assessment.state.has_interrupted_role(&context) {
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

    /// Waits until a runner that has lost its connection is back, or counts as gone.
    pub(crate) async fn settle_owner(&self, id: &str) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < self.store().longest_doubt() && !self.wait().is_stopped() {
            let id = id.to_owned();
            if self.patiently(move |this| Ok(this.ledger.owner(&id)?)).await? != Owner::InDoubt {
                break;
            }
            self.progress()("waiting to see if its runner comes back", 0, 0);
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Ends an assessment whose cancellation was requested, and any base that it waits for.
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
}
