//! Sparing, finishing and gathering a role's units.

use std::sync::Arc;

use super::{
    attempt::{admitted, fenced, repeated},
    conclude,
};
use crate::{
    AttemptId, Change, Chore, Context, Decision, Digest, Finish, Refusal, Spans, Spared, State,
};

/// The index of a role for which `chore` is due.
fn due(state: &State, role: &str, chore: Chore) -> Result<usize, Refusal> {
    state.require_open()?;
    let index = state.role_index(role).ok_or_else(|| Refusal::UnknownRole(role.into()))?;
    if state.chore(index) == Some(chore) {
        Ok(index)
    } else {
        Err(Refusal::WrongStage(role.into(), state.stage(index)))
    }
}

pub(super) fn spare(state: &State, spared: Arc<Spared>) -> Result<Vec<Change>, Refusal> {
    let index = due(state, &spared.role, Chore::Spare)?;
    let role = &state.plan.roles[index];
    let fault = if !spared.reused.is_empty() && (state.plan.no_reuse || role.reuse_ms().is_none()) {
        "may reuse nothing"
    } else if !spared.idle.is_empty() && !state.plan.is_run_for_candidates(role) {
        "is no validator, so none of its units is idle"
    } else if !state.progress[index].queue.clone().is_some_and(|mut queue| queue.spare(&spared)) {
        "has no such units left"
    } else if !spared.launch.is_well_formed() {
        "has a malformed version"
    } else {
        return Ok(vec![Change::UnitsSpared(spared)]);
    };
    Err(Refusal::Invalid(format!("role `{}` {fault}", role.id)))
}

pub(super) fn finish(state: &State, fence: &Digest, finish: Finish, context: &Context) -> Decision {
    let Finish { output, keys, contribution } = finish;
    if let Some(decision) = repeated(state, fence, output) {
        return decision;
    }
    let attempt = match fenced(state, fence) {
        Ok(attempt) => attempt,
        Err(refusal) => return conclude(state, Err(refusal)),
    };
    let may_be_reused = state.role_of(attempt).reuse_ms().is_some();
    let has_all_keys = may_be_reused && keys.len() == attempt.units.len() as usize;
    if attempt.units.is_empty() || !(keys.is_empty() || has_all_keys) {
        return conclude(state, Err(Refusal::Invalid("these are not its attempt's units".into())));
    }
    let finished = Change::UnitsFinished { attempt: attempt.id, output, keys };
    match contribution {
        Some(it) => admitted(state, attempt, output, &it, context, |_| finished),
        None => conclude(state, Ok(vec![finished])),
    }
}

/// Starts the attempt that submits what the units gave. It runs nothing, so any host may do it.
pub(super) fn gather(state: &State, role: String, fence: Digest) -> Result<Vec<Change>, Refusal> {
    due(state, &role, Chore::Gather)?;
    if state.attempt_with(&fence).is_some() {
        return Err(Refusal::Invalid("this fence was already used".into()));
    }
    Ok(vec![Change::AttemptStarted {
        attempt: AttemptId(state.attempts.len()),
        role,
        parent: None,
        generation: None,
        fence,
        executable: None,
        version: None,
        enforced: vec![],
        repair: false,
        units: Spans::default(),
    }])
}
