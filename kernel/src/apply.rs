//! Folding one event into the state.

use std::{mem, sync::Arc};

use crate::{
    Attempt, AttemptId, AttemptState, Cause, Change, Decided, Event, Launch, Progress, Queue,
    Replaced, Role, State, Time, Twins, agenda::Agenda, model::Call,
};

/// Folds the event stored at `revision`. It does not ask whether the event was legal, which is
/// [`audit`](crate::audit)'s job, but no event makes it or a later question panic.
pub fn apply(state: &mut State, revision: u64, event: &Event) {
    state.revision = revision;
    if matches!(event.change, Change::Recorded { .. }) {
        return;
    }
    state.changes += 1;
    let was_halted = !state.halted_by.is_empty();
    fold(state, revision, event);
    state.deadlines.apply(event);
    if event.change.steers() {
        state.steered_at = revision;
    }

    let role_of = |id: &AttemptId| state.attempts.get(id.0).map(|attempt| attempt.role);
    let role = match &event.change {
        _ if was_halted == state.halted_by.is_empty() => return state.mark_all(),
        Change::Created { .. }
        | Change::Upgraded { .. }
        | Change::Updated(_)
        | Change::Resumed { .. }
        | Change::Canceled {} => return state.mark_all(),
        Change::AttemptStarted { role, .. }
        | Change::ContractsResolved { role, .. }
        | Change::OutcomesDerived { role, .. } => state.role_index(role),
        Change::UnitsSpared(spared) => state.role_index(&spared.role),
        Change::ContributionAdmitted { attempt, .. }
        | Change::UnitsFinished { attempt, .. }
        | Change::AttemptFailed { attempt, .. } => role_of(attempt),
        _ => None,
    };
    if let Some(role) = role {
        state.mark_after(role);
    }
}

fn fold(state: &mut State, revision: u64, event: &Event) {
    let records = revision.saturating_sub(state.changes);
    let end = |attempt: &mut Attempt, how: AttemptState, at: Time| {
        attempt.state = how;
        attempt.revision = revision;
        attempt.records.end = records;
        attempt.ended_at = Some(at);
    };
    match &event.change {
        Change::Created { plan } => {
            *state = State {
                revision,
                changes: revision,
                created_at: event.at,
                plan: plan.clone(),
                progress: plan.roles.iter().map(begin).collect(),
                agenda: Agenda::new(plan),
                ..State::default()
            };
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
            units,
            ..
        } => {
            let Some(role) = state.role_index(role) else { return };
            let id = AttemptId(state.attempts.len());
            let launch = executable.map(|_| {
                let version = version.clone();
                Arc::new(Launch { executable: *executable, version, enforced: enforced.clone() })
            });
            let progress = &mut state.progress[role];
            progress.latest = Some(id);
            // Many units have one tool.
            let launch =
                progress.launch.clone().filter(|it| Some(it) == launch.as_ref()).or(launch);
            if launch.is_some() || progress.queue.is_none() {
                progress.launch.clone_from(&launch);
            }
            let queue = progress.queue.as_mut().filter(|_| !units.is_empty());
            let failures = queue.map_or(0, |queue| queue.start(id, units));
            state.fences.insert_mut(*fence, id);
            let forerunner = parent.and_then(|parent| state.attempts.get(parent.0));
            let forerunner = forerunner
                .and_then(|it| if it.records.is_empty() { it.forerunner } else { Some(it.id) });
            state.attempts.push_back_mut(Attempt {
                id,
                role,
                parent: *parent,
                generation: *generation,
                fence: *fence,
                units: units.clone(),
                keys: None,
                failures,
                launch,
                state: AttemptState::Running,
                cause: None,
                started_at: event.at,
                ended_at: None,
                started_revision: revision,
                records: records..records,
                forerunner,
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
                state.calls.push(Call::new(state, proposal));
            }
            if let Some(attempt) = state.attempts.get_mut(proposal.grant.terms().attempt.0) {
                attempt.refused_by = failed;
            }
        }
        Change::CallReused { proposal } => state.calls.push(Call::new(state, proposal)),
        Change::CallSettled { call, invocation, .. } => {
            if let Some(call) = state.calls.get_mut(*call) {
                *call = call.settled(invocation, event.at);
            }
        }
        Change::AdmissionRejected { attempt, submission, .. } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                attempt.submission = Some(*submission);
            }
        }
        Change::ContributionAdmitted { attempt, submission, contribution, .. } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                end(attempt, AttemptState::Completed, event.at);
                attempt.submission = Some(*submission);
                let progress = &mut state.progress[attempt.role];
                state.candidates += contribution.candidates.len();
                state.candidates -= progress.candidates();
                progress.contribution = Some(contribution.clone());
                progress.text = event.body;
            }
        }
        Change::UnitsSpared(spared) => update(state, &spared.role, |progress| {
            progress.queue.iter_mut().for_each(|queue| _ = queue.spare(spared));
            if spared.launch.executable.is_some() {
                progress.launch = Some(spared.launch.clone().into());
            }
        }),
        Change::UnitsFinished { attempt, output, keys } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                end(attempt, AttemptState::Completed, event.at);
                attempt.submission = Some(*output);
                attempt.keys = Some(keys.clone()).filter(|keys| !keys.is_empty());
                state.progress[attempt.role].queue.iter_mut().for_each(|it| it.finish(attempt));
            }
        }
        Change::AttemptFailed { attempt, cause, last_seen } => {
            if let Some(attempt) = state.attempts.get_mut(attempt.0) {
                end(attempt, AttemptState::Failed, last_seen.unwrap_or(event.at));
                attempt.cause = Some(*cause);
                match &mut state.progress[attempt.role] {
                    Progress { queue: Some(queue), .. } if !attempt.units.is_empty() => {
                        queue.fail(attempt);
                    }
                    progress => progress.failures += 1,
                }
                let is_model = state.plan.roles[attempt.role].model().is_some();
                if is_model && matches!(cause, Cause::Budget | Cause::Provider) {
                    state.halted_by.insert(attempt.role);
                }
            }
        }
        Change::ContractsResolved { role, matches } => {
            update(state, role, |progress| {
                let resolved = matches.iter().filter(|found| found.len() == 1);
                progress.contracts = Arc::new(resolved.flatten().copied().collect());
                progress.matches = Some(matches.clone());
            });
        }
        Change::OutcomesDerived { role, outcomes } => {
            update(state, role, |progress| progress.outcomes = Some(outcomes.clone()));
            // Only a built-in role states the rules by which two findings are one.
            if state.role_index(role).is_some_and(|it| state.plan.roles[it].builtin().is_some()) {
                state.twins = Twins::find(state).into();
            }
        }
        Change::Compared(comparison) => state.comparison = Some(comparison.clone()),
        Change::Traced(trace) => {
            state.decisions.extend(trace.accepted.clone());
            state.trace = Some(trace.clone());
        }
        Change::Upgraded { role, version } => {
            let Some(finder) = state.role_index(role) else { return };
            for role in state.pair_of(finder) {
                let latest = state.progress[role].latest;
                state.candidates -= state.progress[role].candidates();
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
            let Some(index) = state.role_index(&new.id) else { return };
            let role =
                mem::replace(&mut Arc::make_mut(&mut state.plan).roles[index], Role::clone(new));
            let replaced = Replaced { role, actor: event.actor.clone(), at: event.at, revision };
            state.progress[index].replaced.push(replaced);
            state.progress[index].queue = Queue::of(new);
        }
        Change::Resumed { reopened, skipped, timeouts_ms, added_tokens, .. } => {
            state.added_tokens = state.added_tokens.saturating_add(*added_tokens);
            let dealt_with = |role: usize| {
                reopened.iter().chain(skipped).any(|id| *id == state.plan.roles[role].id)
            };
            state.halted_by.retain(|&role| !dealt_with(role));
            reopened.iter().for_each(|role| update(state, role, reopen));
            // Another assessment may have done some of the work meanwhile.
            for role in 0..state.progress.len() {
                let queue = state.progress[role].queue.iter_mut();
                queue
                    .filter(|it| it.untried().next().is_some())
                    .for_each(|it| it.is_spared = false);
            }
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
            for id in state.running().map(|attempt| attempt.id).collect::<Vec<_>>() {
                end(&mut state.attempts[id.0], AttemptState::Canceled, event.at);
            }
        }
        Change::RiskApproved { finding, decision } => {
            state.approvals.extend(decision.accepted.clone().map(|terms| (*finding, terms)));
        }
        Change::RiskDecided { finding, decision } => {
            let first = state.approvals.get(finding).filter(|_| decision.accepted.is_some());
            let first = first.and_then(|terms| terms.approver.clone());
            let decided = Decided {
                assessment: None,
                finding: *finding,
                by: first.into_iter().chain([event.actor.clone()]).collect(),
                at: event.at,
                decision: decision.clone(),
                withdrawn: None,
            };
            state.decisions.insert(*finding, decided);
        }
        Change::Withdrawn { finding, withdrawal } => {
            if let Some(decided) = state.decisions.get_mut(finding) {
                decided.withdrawn = Some(withdrawal.clone());
            }
        }
    }
}

fn begin(role: &Role) -> Progress {
    Progress { queue: Queue::of(role), ..Progress::default() }
}

fn reopen(progress: &mut Progress) {
    progress.failures = 0;
    progress.queue.iter_mut().for_each(Queue::reopen);
}

fn update(state: &mut State, role: &str, change: impl FnOnce(&mut Progress)) {
    if let Some(role) = state.role_index(role) {
        change(&mut state.progress[role]);
    }
}
