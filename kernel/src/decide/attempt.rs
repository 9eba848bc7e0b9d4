//! What a worker may do: claim, record, submit and fail.

use std::sync::Arc;

use super::conclude;
use crate::{
    Attempt, AttemptId, AttemptState, Cause, Change, Context, Contribution, Decision, Digest,
    FileRow, Launch, Refusal, State, admission, units::Batch,
};

pub(super) fn claim(
    state: &State,
    role: String,
    fence: Digest,
    launch: Launch,
    context: &Context,
) -> Decision {
    let Some(earlier) = state.attempt_with(&fence) else {
        return conclude(state, start(state, role, fence, launch, context));
    };
    let result = if state.role_of(earlier).id == role {
        fenced(state, &fence).map(|live| live.revision)
    } else {
        Err(Refusal::Invalid("this fence was already used for another role".into()))
    };
    Decision { changes: vec![], result }
}

fn start(
    state: &State,
    role: String,
    fence: Digest,
    launch: Launch,
    context: &Context,
) -> Result<Vec<Change>, Refusal> {
    let Some(index) = state.role_index(&role) else {
        return Err(Refusal::UnknownRole(role));
    };
    state.require_open()?;
    if state.plan.roles[index].is_local() != context.runner.is_some() {
        let who = if context.runner.is_some() { "an outside worker" } else { "a runner" };
        return Err(Refusal::Invalid(format!("role `{role}` is for {who} to start")));
    }
    if !launch.is_well_formed() {
        return Err(Refusal::Invalid("a tool's version is one short line".into()));
    }
    let planned = &state.plan.roles[index];
    if let Some(wanted) = planned.units.as_ref().and_then(|units| units.version.as_ref())
        && launch.version.as_ref() != Some(wanted)
    {
        return Err(Refusal::Invalid(format!(
            "role `{role}` is for a worker of version `{wanted}`"
        )));
    }
    let Some(Batch { units, parent, .. }) = state.next_batch(index) else {
        return Err(Refusal::WrongStage(role, state.stage(index)));
    };
    let Launch { executable, version, enforced } = launch;
    Ok(vec![Change::AttemptStarted {
        attempt: AttemptId(state.attempts.len()),
        role,
        parent,
        generation: context.runner,
        fence,
        executable,
        version,
        enforced,
        repair: planned.model().is_some_and(|model| model.repair),
        units,
    }])
}

/// The fence check, which every write of a worker passes.
pub(super) fn fenced<'a>(state: &'a State, fence: &Digest) -> Result<&'a Attempt, Refusal> {
    match state.attempt_with(fence) {
        Some(_) if state.is_cancel_requested() => Err(Refusal::Canceled),
        Some(attempt) if attempt.is_running() => Ok(attempt),
        _ => Err(Refusal::StaleFence),
    }
}

pub(super) fn submit(
    state: &State,
    fence: &Digest,
    submission: Digest,
    contribution: Arc<Contribution>,
    context: &Context,
) -> Decision {
    if let Some(decision) = repeated(state, fence, submission) {
        return decision;
    }
    let attempt = match fenced(state, fence) {
        Ok(attempt) if attempt.units.is_empty() => attempt,
        Ok(_) => return conclude(state, Err(Refusal::Invalid("its attempt has units".into()))),
        Err(refusal) => return conclude(state, Err(refusal)),
    };
    admitted(state, attempt, submission, &contribution, context, |files| {
        let contribution = contribution.clone();
        Change::ContributionAdmitted { attempt: attempt.id, submission, contribution, files }
    })
}

/// The first receipt, if this submission has completed its attempt already.
pub(super) fn repeated(state: &State, fence: &Digest, submission: Digest) -> Option<Decision> {
    let done = state.attempt_with(fence).filter(|it| it.state == AttemptState::Completed)?;
    (done.submission == Some(submission))
        .then(|| Decision { changes: vec![], result: Ok(done.revision) })
}

/// The change that `accept` makes of a contribution which passes admission, or else its rejection.
pub(super) fn admitted(
    state: &State,
    attempt: &Attempt,
    submission: Digest,
    contribution: &Contribution,
    context: &Context,
    accept: impl FnOnce(Vec<FileRow>) -> Change,
) -> Decision {
    match admission::admit(state, attempt, contribution, context) {
        Err(Refusal::Rejected { code, candidate }) if attempt.submission != Some(submission) => {
            let attempt = attempt.id;
            Decision {
                result: Err(Refusal::Rejected { code, candidate: candidate.clone() }),
                changes: vec![Change::AdmissionRejected { attempt, submission, code, candidate }],
            }
        }
        admitted => conclude(state, admitted.map(|files| vec![accept(files)])),
    }
}

pub(super) fn fail(state: &State, fence: &Digest, cause: Cause) -> Result<Vec<Change>, Refusal> {
    match state.attempt_with(fence) {
        // The attempt stays RUNNING, so that the cancellation ends them all in one revision.
        Some(attempt) if state.is_cancel_requested() => match attempt.state {
            AttemptState::Running if !attempt.acknowledged && attempt.generation.is_none() => {
                Ok(vec![Change::StopAcknowledged { attempt: attempt.id }])
            }
            AttemptState::Running | AttemptState::Canceled => Ok(vec![]),
            AttemptState::Completed | AttemptState::Failed => Err(Refusal::StaleFence),
        },
        _ => Ok(vec![Change::failure(fenced(state, fence)?.id, cause)]),
    }
}
