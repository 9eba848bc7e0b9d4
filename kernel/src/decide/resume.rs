//! Taking ownership, and reopening what failed.

use std::collections::BTreeSet;

use super::{after, check_reason, next_step, update::update};
use crate::{Attempt, Cause, Change, Context, Refusal, Resume, Stage, State};

pub(super) fn own(state: &State, context: &Context) -> Result<Vec<Change>, Refusal> {
    state.require_open()?;
    if context.owner_alive {
        return Err(Refusal::Owned);
    }
    Ok(vec![next_owner(state)])
}

fn next_owner(state: &State) -> Change {
    Change::OwnerTaken { generation: state.generation.saturating_add(1) }
}

pub(super) fn resume(
    state: &State,
    request: Resume,
    context: &Context,
) -> Result<Vec<Change>, Refusal> {
    state.require_open()?;
    check_reason(request.reason.as_deref())?;
    for (role, &millis) in &request.timeouts_ms {
        unsettled(state, role)?;
        if millis == 0 {
            return Err(Refusal::Invalid(format!("role `{role}` needs a timeout above zero")));
        }
    }
    if request.added_tokens > 0 && state.plan.deep.is_none() {
        return Err(Refusal::Invalid("only a deep assessment has a budget of tokens".into()));
    }
    let skipped = with_followers(state, &request.skip)?;
    let is_unseen = |it: &Attempt| context.seen_revision.is_some_and(|at| at < it.started_revision);
    if skipped.iter().any(|&role| state.running_in(role).any(is_unseen)) {
        return Err(Refusal::Outdated);
    }

    let mut changes: Vec<_> = state
        .running()
        .filter_map(|attempt| {
            let cause = if skipped.contains(&attempt.role) {
                Cause::Skipped
            } else if request.force {
                Cause::TakenOver
            } else {
                return None;
            };
            Some(Change::failure(attempt.id, cause))
        })
        .collect();
    for role in &request.updates {
        changes.extend(update(&after(state, &changes, context), role)?);
    }
    let next = after(state, &changes, context);
    let reopened: BTreeSet<_> = (0..next.progress.len())
        .filter(|role| !skipped.contains(role) && can_reopen(&next, *role, &request))
        .collect();

    let may_run = request.force || !context.owner_alive;
    let mut roles = state.plan.roles.iter().zip(&state.progress);
    let idle = reopened.is_empty()
        && skipped.is_empty()
        && !changes.iter().any(|change| matches!(change, Change::Updated(_)))
        && request.timeouts_ms.is_empty()
        && request.added_tokens == 0
        && !(request.force && context.owner_alive)
        && !(may_run && roles.any(|(role, progress)| role.is_local() && !progress.is_settled()))
        && !(may_run && (next_step(state, context).is_some() || state.is_matching_due()))
        && !(may_run && state.chores().next().is_some())
        && !context.awaits_base;
    if idle {
        return Err(if context.owner_alive { Refusal::Owned } else { Refusal::NothingToResume });
    }

    if request.force {
        changes.push(next_owner(state));
    }
    let names =
        |roles: BTreeSet<usize>| roles.iter().map(|&r| state.plan.roles[r].id.clone()).collect();
    changes.push(Change::Resumed {
        reopened: names(reopened),
        skipped: names(skipped),
        timeouts_ms: request.timeouts_ms,
        added_tokens: request.added_tokens,
        reason: request.reason,
    });
    Ok(changes)
}

pub(crate) fn can_reopen(state: &State, role: usize, request: &Resume) -> bool {
    let is_wanted = |attempt: &Attempt| {
        !request.interrupted_only
            || matches!(attempt.cause, Some(Cause::Interrupted | Cause::Restored))
    };
    state.setbacks(role).any(is_wanted)
}

/// The index of a role that still has work to do.
fn unsettled(state: &State, role: &str) -> Result<usize, Refusal> {
    let index = state.role_index(role).ok_or_else(|| Refusal::UnknownRole(role.into()))?;
    match state.stage(index) {
        stage @ (Stage::Completed | Stage::Skipped) => Err(Refusal::WrongStage(role.into(), stage)),
        _ => Ok(index),
    }
}

/// The named roles and all that come after them, less those already given up.
fn with_followers(state: &State, named: &[String]) -> Result<BTreeSet<usize>, Refusal> {
    let mut queue = Vec::new();
    for name in named {
        // A model role's name stands for all of its parts that are left.
        let roles = state.plan.roles.iter().zip(&state.progress).enumerate();
        let mut left = roles
            .filter(|(_, (role, done))| role.answers_to(name) && !done.is_settled())
            .peekable();
        match left.peek() {
            Some(_) => queue.extend(left.map(|(index, _)| index)),
            None => queue.push(unsettled(state, name)?),
        }
    }
    let mut found = BTreeSet::new();
    while let Some(role) = queue.pop() {
        if !state.progress[role].skipped && found.insert(role) {
            queue.extend(state.followers(role));
        }
    }
    Ok(found)
}
