//! Replay: whether a stored event is one that the kernel would have decided.

use crate::{
    AttemptId, Cause, Change, Command, Context, EVENT_FORMAT, Event, Finish, Launch, Lifecycle,
    Resume, State,
    decide::{can_reopen, judge, next_step},
};

/// Checks that `event` was legal in `state`, by asking for its decision again.
///
/// The caller gives the context's `origin`, `head`, `files` and `records`. Heartbeats and the
/// liveness of owners are not in the journal, so they are not judged.
pub fn audit(state: &State, event: &Event, context: Context) -> Result<(), String> {
    if event.format != EVENT_FORMAT {
        return Err(format!("its format, {}, is unknown", event.format));
    }
    let mut context = Context { now: event.at, ..context };
    let running = |id: &AttemptId| {
        let attempt = state.attempts.get(id.0).filter(|attempt| attempt.is_running());
        attempt.map(|attempt| attempt.fence).ok_or(format!("attempt {id} was not running"))
    };
    let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };

    let mut expected = event.change.clone();
    let command = match event.change.clone() {
        Change::Created { plan } => Command::Start(plan),
        Change::Began {} => return require(state.revision == 1, "it does not follow the creation"),
        Change::OwnerTaken { .. } => {
            let orphan = state.running().any(|attempt| attempt.generation.is_some());
            require(!orphan, "an attempt of the previous owner was still running")?;
            Command::Own
        }
        Change::AttemptStarted { role, fence, units, .. }
            if units.is_empty()
                && state.progress_of(&role).is_some_and(|it| it.queue.is_some()) =>
        {
            Command::Gather { role, fence }
        }
        Change::UnitsSpared(spared) => Command::Spare(spared),
        Change::UnitsFinished { attempt, output, keys } => {
            let finish = Finish { output, keys, contribution: None };
            Command::Finish { fence: running(&attempt)?, finish }
        }
        Change::AttemptStarted {
            role, generation, fence, executable, version, enforced, ..
        } => {
            let owned = generation.is_none_or(|by| state.is_owned_by(by));
            require(owned, "its runner was not the owner")?;
            context.runner = generation;
            Command::Claim { role, fence, launch: Launch { executable, version, enforced } }
        }
        Change::Recorded { attempt } => Command::Record { fence: running(&attempt)? },
        Change::MaterialRefused { proposal, .. }
        | Change::CallReserved { proposal, .. }
        | Change::CallReused { proposal } => {
            Command::Call { fence: running(&proposal.grant.terms().attempt)?, proposal }
        }
        Change::CallSettled { call, invocation, .. } => {
            let call = state.calls.get(call).ok_or("no such call was reserved")?;
            Command::Settle { fence: running(&call.attempt)?, invocation }
        }
        // What was rejected is not stored, so only the right to submit can be checked.
        Change::AdmissionRejected { attempt, .. } => {
            running(&attempt)?;
            return state.require_open().map_err(|refusal| refusal.to_string());
        }
        Change::ContributionAdmitted { attempt, submission, contribution, .. } => {
            Command::Submit { fence: running(&attempt)?, submission, contribution }
        }
        Change::AttemptFailed { attempt, cause, last_seen } => {
            let fence = running(&attempt)?;
            let started = state.attempts[attempt.0].started_at;
            let life = started..=event.at.max(started);
            require(last_seen.is_none_or(|at| life.contains(&at)), "it was not alive then")?;
            expected = Change::failure(attempt, cause);
            Command::Fail { fence, cause }
        }
        Change::StopAcknowledged { attempt } => {
            require(state.is_cancel_requested(), "no cancellation was requested")?;
            Command::Fail { fence: running(&attempt)?, cause: Cause::GaveUp }
        }
        // What the repository said then is not in this journal, and it can only make a finding block.
        Change::Withdrawn { finding, withdrawal } => {
            context.withdrawn.insert(finding, withdrawal);
            Command::Advance
        }
        Change::ContractsResolved { .. }
        | Change::OutcomesDerived { .. }
        | Change::ReviewOpened {}
        | Change::Sealed(_) => {
            return match next_step(state, &context) {
                Some(derived) if derived == event.change => Ok(()),
                Some(Change::Sealed(seal)) if matches!(event.change, Change::Sealed(_)) => {
                    Err(format!("replay gives another seal, with the verdict {}", seal.verdict))
                }
                _ => Err("the events before it do not justify it".into()),
            };
        }
        Change::Resumed { reopened, skipped, timeouts_ms, added_tokens, reason } => {
            return resumed(
                state,
                &reopened,
                Resume { skip: skipped, timeouts_ms, added_tokens, reason, ..Resume::default() },
                &context,
            );
        }
        Change::Compared(comparison) => Command::Compare(comparison),
        Change::Traced(trace) => Command::Trace(trace),
        Change::Upgraded { role, version } => Command::Upgrade { role, version },
        Change::ModelUpgraded(release) => Command::UpgradeModel(release),
        Change::Updated(role) => Command::Update(role),
        Change::HandedOver {} => Command::HandOver,
        Change::Received { signer } => Command::Receive { signer },
        Change::CancelRequested { reason } => Command::RequestCancel { reason },
        Change::Canceled {} => Command::Revoke,
        Change::RiskApproved { finding, decision } | Change::RiskDecided { finding, decision } => {
            let approver = decision.accepted.as_ref().and_then(|terms| terms.approver.as_ref());
            require(approver.is_none_or(|name| *name == event.actor), "another actor approved")?;
            Command::DecideRisk { finding, decision }
        }
    };
    let decision = judge(state, command, &context);
    decision.result.map_err(|refusal| refusal.to_string())?;
    require(decision.changes.first() == Some(&expected), "replay decides otherwise")
}

/// Why a resume was accepted depends on who was alive, so only what it did is checked.
fn resumed(
    state: &State,
    reopened: &[String],
    request: Resume,
    context: &Context,
) -> Result<(), String> {
    if state.lifecycle == Lifecycle::Created {
        return Err("the assessment had not begun".into());
    }
    state.require_open().map_err(|refusal| refusal.to_string())?;
    for role in reopened {
        let index = state.role_index(role).filter(|_| !request.skip.contains(role));
        if !index.is_some_and(|index| can_reopen(state, index, &request)) {
            return Err(format!("role `{role}` could not have been reopened"));
        }
    }
    if request.skip.is_empty() && request.timeouts_ms.is_empty() && request.added_tokens == 0 {
        return Ok(());
    }
    let claimed = request.skip.clone();
    match &judge(state, Command::Resume(request), context).changes[..] {
        [Change::Resumed { skipped, .. }] if *skipped == claimed => Ok(()),
        _ => Err("those roles could not have been skipped or extended".into()),
    }
}
