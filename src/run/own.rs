//! Becoming an assessment's owner, or following the one that it has.

use assize_kernel::{Command, Frame, Refusal};
use assize_recovery::{self as recovery, Ownership, Request};
use tokio::time::timeout;

use super::{Runner, drive::drive};
use crate::{Assessment, Guard, Result, roles::POLL};

/// What a resume leaves to run. If it was forced, it has taken the ownerships.
pub(crate) struct Reopened {
    pub(crate) id: String,
    pub(crate) ownership: Option<Ownership>,
    /// The base that a change waits for.
    pub(crate) base: Option<String>,
    pub(crate) base_ownership: Option<Ownership>,
}

/// What to do if another runner is at work.
#[derive(Clone, Copy, PartialEq)]
enum IfOwned {
    Refuse,
    Follow,
}

impl Runner {
    /// Runs an assessment, after its base if it waits for one.
    pub(crate) async fn run(&self, id: &str, guard: Guard) -> Result<Assessment> {
        let id = self.assize.resolve(id).await?;
        let Some(base) = self.assize.open_base(&id).await? else {
            return self.run_alone(&id, guard).await;
        };
        if guard.expect_revision.is_some() {
            self.assize.command(&id, self.guarded(&id, Command::Reconcile, guard)?).await?;
        }
        self.run_alone(&base, Guard::default()).await?;
        self.run_after_base(&id, None).await
    }

    pub(crate) async fn run_alone(&self, id: &str, guard: Guard) -> Result<Assessment> {
        self.assize.settle_owner(id).await?;
        let (assessment, context) = self.assize.observe(id).await?;
        let mut ownership = None;
        let has_work = assessment.state.has_work(&context);
        if has_work || guard.expect_revision.is_some() {
            let command = if has_work { Command::Own } else { Command::Reconcile };
            ownership = self.own(id, self.guarded(id, command, guard)?).await?;
        }
        self.carry_on(id, ownership, IfOwned::Refuse).await
    }

    /// The second half of a resume.
    pub(crate) async fn follow_up(&self, reopened: Reopened) -> Result<Assessment> {
        let Reopened { id, ownership, base, base_ownership } = reopened;
        let Some(base) = base else {
            return self.carry_on(&id, ownership, IfOwned::Follow).await;
        };
        self.carry_on(&base, base_ownership, IfOwned::Follow).await?;
        self.run_after_base(&id, ownership).await
    }

    /// Runs a change whose base has just been run. A server may be quicker, and is then followed.
    async fn run_after_base(&self, id: &str, ownership: Option<Ownership>) -> Result<Assessment> {
        if self.assize.open_base(id).await?.is_some() {
            drop(ownership);
            return self.assize.standing(id).await;
        }
        self.carry_on(id, ownership, IfOwned::Follow).await
    }

    fn guarded(&self, id: &str, command: Command, guard: Guard) -> Result<Request> {
        let digest = Frame::new("assize.run.v1").finish();
        self.assize.guarded(self.assize.request(command), id.as_bytes(), guard, digest)
    }

    async fn carry_on(
        &self,
        id: &str,
        ownership: Option<Ownership>,
        if_owned: IfOwned,
    ) -> Result<Assessment> {
        let ownership = match ownership {
            Some(ownership) => Some(ownership),
            None => self.await_turn(id, if_owned).await?,
        };
        let generation = ownership.as_ref().map(Ownership::generation);
        match ownership {
            Some(ownership) => drive(self, id, ownership).await?,
            None => self.assize.sweep(id).await?,
        }
        let current = self.assize.load(id).await?.state.generation;
        let is_deposed = generation.is_some_and(|own| own != current);
        let view = self.assize.standing(id).await?;
        if is_deposed || self.stop.reason().is_some() || !view.cancel_requested {
            return Ok(view);
        }
        // A runner that sees a cancellation finishes it, in case its caller could not.
        tokio::select! {
            finished = self.assize.finish_cancel(id) => finished?,
            _ = self.stop.requested() => {}
        }
        self.assize.standing(id).await
    }

    /// `None` once there is no work left, or once the run is stopped.
    async fn await_turn(&self, id: &str, if_owned: IfOwned) -> Result<Option<Ownership>> {
        let follows = if_owned == IfOwned::Follow;
        loop {
            let (assessment, context) = self.assize.observe(id).await?;
            if !assessment.state.has_work(&context) {
                return Ok(None);
            }
            if follows && context.owner_alive {
                self.assize.show(id).await?;
                if timeout(POLL * 4, self.stop.requested()).await.is_ok() {
                    return Ok(None);
                }
                continue;
            }
            match self.own(id, self.assize.request(Command::Own)).await {
                Err(error) if follows && error.refusal() == Some(&Refusal::Owned) => {}
                Ok(None) => {}
                owned => return Ok(owned?),
            }
        }
    }

    /// `None` if the assessment ended first, or if the request's key was used before.
    async fn own(&self, id: &str, request: Request) -> Result<Option<Ownership>, recovery::Error> {
        match self.assize.command(id, request).await {
            Err(error)
                if matches!(error.refusal(), Some(Refusal::WrongStatus(_) | Refusal::Canceled)) =>
            {
                Ok(None)
            }
            result => Ok(result?.ownership),
        }
    }
}
