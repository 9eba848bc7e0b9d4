//! Giving an unfinished command role another program.

use std::sync::Arc;

use crate::{Attempt, Change, Refusal, Role, Stage, State, Worker};

impl State {
    /// Whether an attempt ran the program that its role has now. Only then does its work carry over.
    pub fn ran_current_program(&self, attempt: &Attempt) -> bool {
        let update = self.progress[attempt.role].replaced.last();
        update.is_none_or(|update| update.revision < attempt.revision)
    }

    /// Every role of the plan, and each as it was before an update.
    pub fn roles_ever(&self) -> impl Iterator<Item = &Role> {
        let earlier = self.progress.iter().flat_map(|progress| &progress.replaced);
        self.plan.roles.iter().chain(earlier.map(|replaced| &replaced.role))
    }
}

/// Takes the program of `new`, with its timeout and retries. How the role fits into the plan stays as it is.
pub(super) fn update(state: &State, new: &Role) -> Result<Vec<Change>, Refusal> {
    state.require_open()?;
    let id = &new.id;
    let index = state.role_index(id).ok_or_else(|| Refusal::UnknownRole(id.clone()))?;
    let old = &state.plan.roles[index];
    let is_command = |role: &Role| matches!(role.worker, Worker::Command { .. });
    if !is_command(old) || !is_command(new) {
        return Err(Refusal::Invalid(format!("role `{id}` has no command to update")));
    }
    if old.prints != new.prints {
        return Err(Refusal::Invalid(format!("an update cannot change what role `{id}` prints")));
    }
    let is_sound = new.program.as_ref().is_some_and(|program| program.has_clean_paths());
    if !is_sound || new.units.as_ref().is_some_and(|units| !units.is_well_formed()) {
        return Err(Refusal::Invalid(format!("the new program of role `{id}` is malformed")));
    }
    let role = Role {
        worker: new.worker.clone(),
        preset: new.preset.clone(),
        program: new.program.clone(),
        units: new.units.clone(),
        timeout_ms: new.timeout_ms,
        retries: new.retries,
        ..old.clone()
    };
    if role == *old {
        return Ok(vec![]);
    }
    match state.stage(index) {
        Stage::Waiting | Stage::Ready | Stage::Failed => Ok(vec![Change::Updated(Arc::new(role))]),
        stage => Err(Refusal::WrongStage(id.clone(), stage)),
    }
}
