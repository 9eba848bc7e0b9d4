//! A change and its base are one job. Both are created in one transaction, the base first, so
//! `latest` names the change. Whatever runs, resumes or cancels the change does so to its base too.

use std::sync::{Arc, Mutex, PoisonError};

use assize_kernel::{self as kernel, Command, State};
use assize_recovery::{self as recovery, Ownership, Receipt, Request};
use assize_store::Scope;

use crate::{Assize, Result};

impl Assize {
    /// Resumes a change and its base in one transaction. Added tokens go to the base.
    pub(crate) async fn resume_with_base(
        &self,
        id: &str,
        base: &str,
        mut request: Request,
    ) -> Result<(Receipt, Option<Ownership>)> {
        let mut of_base = kernel::Resume::default();
        if let Command::Resume(resume) = &mut request.command {
            of_base = resume.clone();
            resume.added_tokens = 0;
        }
        let id = id.to_owned();
        let base = base.to_owned();
        let actor = self.actor.clone();
        let base_ownership = Arc::new(Mutex::new(None));
        let slot = base_ownership.clone();
        let written = self.commit(Scope::of(&id, request.idempotency), move |session| {
            let mut ownership = slot.lock().unwrap_or_else(PoisonError::into_inner);
            *ownership = None;
            let receipt = session.execute(&id, request)?;
            if !receipt.changed {
                return Ok(receipt);
            }
            let state = &session.load(&base)?.state;
            of_base.skip.retain(|role| has_work_for(state, role));
            of_base.updates.retain(|role| has_work_for(state, &role.id));
            of_base.timeouts_ms.retain(|role, _| has_work_for(state, role));
            match session.execute(&base, Request::new(&actor, Command::Resume(of_base))) {
                Ok(resumed) => *ownership = resumed.ownership,
                Err(error) if needs_no_resume(&error) => {}
                Err(error) => return Err(error),
            }
            Ok(receipt)
        });
        let receipt = written.await?;
        Ok((receipt, base_ownership.lock().unwrap_or_else(PoisonError::into_inner).take()))
    }
}

fn has_work_for(state: &State, name: &str) -> bool {
    let mut roles = state.plan.roles.iter().zip(&state.progress);
    roles.any(|(role, done)| role.answers_to(name) && done.contribution.is_none() && !done.skipped)
}

/// Whether it is being run, waits only for outside workers, or is over.
fn needs_no_resume(error: &recovery::Error) -> bool {
    use kernel::Refusal::{Canceled, NothingToResume, Owned, WrongStatus};
    matches!(error.refusal(), Some(Owned | NothingToResume | Canceled | WrongStatus(_)))
}
