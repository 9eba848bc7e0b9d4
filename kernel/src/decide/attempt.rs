//! What a worker may do: claim, record, submit and fail.

use std::sync::Arc;

use super::conclude;
use crate::{
    Attempt, AttemptId, AttemptState, Cause, Change, Context, Contribution, Decision, Digest,
    Launch, Refusal, Stage, State, admission,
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
    let Launch { executable, version, enforced } = launch;
    match state.stage(index) {
        Stage::Ready => Ok(vec![Change::AttemptStarted {
            attempt: AttemptId(state.attempts.len()),
            role,
            parent: state.progress[index].latest,
            generation: context.runner,
            fence,
            executable,
            version,
            enforced,
            repair: state.plan.roles[index].model().is_some_and(|model| model.repair),
        }]),
        stage => Err(Refusal::WrongStage(role, stage)),
    }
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
    let repeat = state.attempt_with(fence).filter(|a| a.submission == Some(submission));
    if let Some(done) = repeat.filter(|attempt| attempt.state == AttemptState::Completed) {
        return Decision { changes: vec![], result: Ok(done.revision) };
    }
    let attempt = match fenced(state, fence) {
        Ok(attempt) => attempt,
        Err(refusal) => return conclude(state, Err(refusal)),
    };
    let admitted = admission::admit(state, attempt, &contribution, context);
    let attempt = attempt.id;
    match admitted {
        Err(Refusal::Rejected { code, candidate }) if repeat.is_none() => Decision {
            result: Err(Refusal::Rejected { code, candidate: candidate.clone() }),
            changes: vec![Change::AdmissionRejected { attempt, submission, code, candidate }],
        },
        admitted => {
            let change =
                |files| Change::ContributionAdmitted { attempt, submission, contribution, files };
            conclude(state, admitted.map(|files| vec![change(files)]))
        }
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
