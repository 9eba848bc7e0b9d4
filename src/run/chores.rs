//! What a host does for a role with units, before and after its workers.

use std::{fmt::Display, sync::Arc};

use assize_kernel::{Cause, Chore, Command, Digest, Launch, Refusal};
use assize_recovery::{self as recovery, Assessment, Request, Session, fence_digest};
use assize_store::Scope;

use crate::{
    Assize, ErrorCode, Result,
    roles::{units, worker::new_fence},
    stored::prose::Farewell,
};

impl Assize {
    /// Does the first chore that is due for an outside role, and says whether there was one.
    pub(crate) async fn do_outside_chore(&self, assessment: &Arc<Assessment>) -> Result<bool> {
        let state = &assessment.state;
        let Some(due) = state.chores().find(|(role, _)| !state.plan.roles[*role].is_local()) else {
            return Ok(false);
        };
        self.do_chore(assessment, due, Some(Launch::default()), None).await.map(|()| true)
    }

    /// `launch` is the role's tool, if that can start. It is no error if another process came first.
    pub(super) async fn do_chore(
        &self,
        assessment: &Arc<Assessment>,
        (role, chore): (usize, Chore),
        launch: Option<Launch>,
        runner: Option<u32>,
    ) -> Result<()> {
        let seen = assessment.clone();
        let prepare = move |this: &Self| match chore {
            Chore::Spare => Ok((this.spare(&seen, role, launch.clone())?, None)),
            Chore::Gather => this.gathering(&seen, role),
        };
        let (first, second) = self.patiently(prepare).await?;
        let seen = assessment.clone();
        let write = move |session: &Session| {
            let execute = |request| session.execute(&seen.id, Request { runner, ..request });
            let actor = first.actor.clone();
            // It was prepared for the program that the role had then.
            if session.load(&seen.id)?.state.plan.roles[role] != seen.state.plan.roles[role] {
                return execute(Request::new(&actor, Command::Reconcile));
            }
            let begun = execute(first)?;
            let Some(end) = second else { return Ok(begun) };
            let fence = end.command.fence().unwrap_or_default();
            match execute(end) {
                Err(recovery::Error::Refused { refusal, .. }) => {
                    execute(failure(&actor, fence, refusal))
                }
                ended => ended,
            }
        };
        match self.commit(Scope::of(&assessment.id, None), write).await {
            Err(recovery::Error::Refused { refusal, .. }) if !is_mistake(&refusal) => Ok(()),
            // A prune took a result away since it was looked up.
            Err(recovery::Error::Erased) => Ok(()),
            written => Ok(written.map(drop)?),
        }
    }

    /// The requests that start and end a role's last attempt. It blocks.
    fn gathering(
        &self,
        assessment: &Assessment,
        role: usize,
    ) -> Result<(Request, Option<Request>)> {
        let fence = fence_digest(&new_fence()?);
        let end = match units::gathered(self, assessment, role) {
            Ok(submission) => submission.request(&self.actor, fence)?.0,
            Err(error) if error.code() == ErrorCode::InvalidRequest => {
                failure(&self.actor, fence, error)
            }
            Err(error) => return Err(error),
        };
        let role = assessment.state.plan.roles[role].id.clone();
        Ok((self.request(Command::Gather { role, fence }), Some(end)))
    }
}

/// Whether the same request would only be refused again.
fn is_mistake(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::Invalid(_) | Refusal::Limit(_))
}

fn failure(actor: &Arc<str>, fence: Digest, why: impl Display) -> Request {
    let reason = format!("its units' results cannot be gathered: {why}");
    let text = Farewell { reason, stderr: String::new() }.encode();
    Request::new(actor, Command::Fail { fence, cause: Cause::BadOutput }).with_body(text)
}
