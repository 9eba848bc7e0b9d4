//! Folding one event into the state.

use std::{mem, sync::Arc};

use crate::{
    Attempt, AttemptId, AttemptState, Cause, Change, Event, Launch, Progress, Replaced, Role,
    State, Time, Twins, model::Call,
};

/// Folds the event stored at `revision`. It does not ask whether the event was legal, which is
/// [`audit`](crate::audit)'s job, but no event makes it or a later question panic.
pub fn apply(state: &mut State, revision: u64, event: &Event) {
    fold(state, revision, event);
    state.deadlines.apply(event);
}

fn fold(state: &mut State, revision: u64, event: &Event) {
    state.revision = revision;
    match &event.change {
        Change::Created { plan } => {
            let progress = vec![Progress::default(); plan.roles.len()];
            let plan = plan.clone();
            *state = State { revision, created_at: event.at, plan, progress, ..State::default() };
        }
        Change::Began {}
        | Change::ReviewOpened {}
        | Change::CancelRequested { .. }
        | Change::HandedOver {}
        | Change::Received { .. }
        | Change::Sealed(_) => state.lifecycle.apply(&event.change),
        Change::OwnerTaken { generation } => state.generation = *generation,
        Change::AttemptStarted {
            role,
            parent,
            generation,
            fence,
            executable,
            version,
            enforced,
            ..
        } => {
            let Some(role) = state.plan.role_index(role) else { return };
            let id = AttemptId(state.attempts.len());
            state.progress[role].latest = Some(id);
            state.attempts.push(Attempt {
                id,
                role,
                parent: *parent,
                generation: *generation,
                fence: *fence,
                launch: executable.map(|_| {
                    let version = version.clone();
                    Launch { executable: *executable, version, enforced: enforced.clone() }.into()
                }),
                state: AttemptState::Running,
                cause: None,
                started_at: event.at,
                ended_at: None,
                revision,
                submission: None,
                acknowledged: false,
                refused_by: None,
            });
        }
        Change::Recorded { .. } => {}
        Change::MaterialRefused { proposal, checks }
        | Change::CallReserved { proposal, checks, .. } => {
            let failed = checks.iter().find(|(_, passed)| !passed).map(|(check, _)| *check);
            if failed.is_none() {
                state.calls.push(Call::reserved(proposal));
            }
            if let Some(attempt) = state.attempts.get_mut(proposal.grant.terms().attempt.0) {
                attempt.refused_by = failed;
            }
        }
        Change::CallSettled { call, invocation, .. } => {
            if let Some(call) = state.calls.get_mut(*call) {
                *call = call.settled(invocation);
            }
        }
        Change::AdmissionRejected { attempt, submission, .. } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                attempt.submission = Some(*submission);
            }
        }
        Change::ContributionAdmitted { attempt, submission, contribution, .. } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                end(attempt, AttemptState::Completed, revision, event.at);
                attempt.submission = Some(*submission);
                state.progress[attempt.role].contribution = Some(contribution.clone());
            }
        }
        Change::AttemptFailed { attempt, cause, last_seen } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                end(attempt, AttemptState::Failed, revision, last_seen.unwrap_or(event.at));
                attempt.cause = Some(*cause);
                state.progress[attempt.role].failures += 1;
                let is_model = state.plan.roles[attempt.role].model().is_some();
                if is_model && matches!(cause, Cause::Budget | Cause::Provider) {
                    state.halted_by.insert(attempt.role);
                }
            }
        }
        Change::ContractsResolved { role, matches } => {
            update(state, role, |progress| progress.matches = Some(matches.clone()));
        }
        Change::OutcomesDerived { role, outcomes } => {
            update(state, role, |progress| progress.outcomes = Some(outcomes.clone()));
            state.twins = Twins::find(state).into();
        }
        Change::Compared(comparison) => state.comparison = Some(comparison.clone()),
        Change::Upgraded { role, version } => {
            let Some(finder) = state.plan.role_index(role) else { return };
            for role in state.pair_of(finder) {
                let latest = state.progress[role].latest;
                state.progress[role] =
                    Progress { latest, version: Some(*version), ..Progress::default() };
            }
            state.twins = Twins::find(state).into();
        }
        Change::ModelUpgraded(release) => {
            for role in state.parts_before(release) {
                state.progress[role].release = Some(release.clone());
            }
        }
        Change::Updated(new) => {
            let Some(index) = state.plan.role_index(&new.id) else { return };
            let role =
                mem::replace(&mut Arc::make_mut(&mut state.plan).roles[index], Role::clone(new));
            let replaced = Replaced { role, actor: event.actor.clone(), at: event.at, revision };
            state.progress[index].replaced.push(replaced);
        }
        Change::Resumed { reopened, skipped, timeouts_ms, added_tokens, .. } => {
            state.added_tokens = state.added_tokens.saturating_add(*added_tokens);
            let dealt_with = |role: usize| {
                reopened.iter().chain(skipped).any(|id| *id == state.plan.roles[role].id)
            };
            state.halted_by.retain(|&role| !dealt_with(role));
            reopened.iter().for_each(|role| update(state, role, |progress| progress.failures = 0));
            skipped.iter().for_each(|role| update(state, role, |progress| progress.skipped = true));
            for (role, millis) in timeouts_ms {
                update(state, role, |progress| progress.timeout_ms = Some(*millis));
            }
        }
        Change::StopAcknowledged { attempt } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                attempt.acknowledged = true;
            }
        }
        Change::Canceled {} => {
            state.lifecycle.apply(&event.change);
            for attempt in state.attempts.iter_mut().filter(|attempt| attempt.is_running()) {
                end(attempt, AttemptState::Canceled, revision, event.at);
            }
        }
        Change::RiskApproved { finding, decision } => {
            state.approvals.extend(decision.accepted.clone().map(|terms| (*finding, terms)));
        }
        Change::RiskDecided { finding, decision } => {
            state.decisions.insert(*finding, decision.clone());
        }
    }
}

fn end(attempt: &mut Attempt, state: AttemptState, revision: u64, at: Time) {
    attempt.state = state;
    attempt.revision = revision;
    attempt.ended_at = Some(at);
}

fn update(state: &mut State, role: &str, change: impl FnOnce(&mut Progress)) {
    if let Some(role) = state.plan.role_index(role) {
        change(&mut state.progress[role]);
    }
}
