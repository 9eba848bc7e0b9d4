//! Moving an unfinished assessment to another store.

use crate::{Cause, Change, Lifecycle, Refusal, State};

pub(super) fn hand_over(state: &State) -> Result<Vec<Change>, Refusal> {
    if state.is_handed_over() {
        return Ok(vec![]);
    }
    state.require_open()?;
    // Elsewhere its budgets would be whole again, and its effects would be repeated.
    let mut roles = state.plan.roles.iter();
    if let Some(role) = roles.find(|role| role.mission.is_some() || role.agent.is_some()) {
        let id = &role.id;
        let why = format!("role `{id}` has a mission or an agent, which cannot leave this store");
        return Err(Refusal::Invalid(why));
    }
    let ended = state.running().map(|attempt| Change::failure(attempt.id, Cause::Interrupted));
    Ok(ended.chain([Change::HandedOver {}]).collect())
}

pub(super) fn receive(state: &State, signer: String) -> Result<Vec<Change>, Refusal> {
    match state.lifecycle {
        Lifecycle::HandedOver { .. } => Ok(vec![Change::Received { signer }]),
        _ => Err(Refusal::WrongStatus(state.status())),
    }
}
