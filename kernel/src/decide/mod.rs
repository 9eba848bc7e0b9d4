//! Turning a command into changes, one file for each family of commands.

mod advance;
mod attempt;
mod call;
mod cancel;
mod lapse;
mod resume;
mod risk;
mod transfer;
mod units;
mod update;
mod upgrade;

pub(crate) use advance::next_step;
pub(crate) use call::check_citations;
pub use lapse::lapsed;
pub(crate) use resume::can_reopen;

use crate::{
    Cause, Change, Command, Context, Decision, Event, Lifecycle, Refusal, State, apply, comparison,
    limits, trace,
};

/// Decides a command. Attempts that have lapsed are failed first, but that is recorded only
/// together with a command that changes something, or whose purpose is to end attempts. A worker
/// is never told that its time ran out without an entry, which no step of a clock can take back.
pub fn decide(state: &State, command: Command, context: &Context) -> Decision {
    let refuse = |refusal| Decision { changes: vec![], result: Err(refusal) };
    if let Some(expected) = context.expected_revision.filter(|&wanted| wanted != state.revision) {
        return refuse(Refusal::WrongRevision(expected));
    }
    if context.seen_revision.is_some_and(|seen| seen < state.steered_at) {
        return refuse(Refusal::Outdated);
    }
    if context.runner.is_some_and(|generation| !state.is_owned_by(generation)) {
        return refuse(Refusal::Deposed);
    }

    let lapses: Vec<_> =
        if state.is_cancel_requested() { Vec::new() } else { lapsed(state, context).collect() };
    if lapses.is_empty() {
        return judge(state, command, context);
    }
    let mut changes: Vec<_> =
        lapses.iter().map(|&(attempt, cause)| lapse::failure(attempt, cause, context)).collect();
    let caller_expired = lapses.iter().any(|(attempt, cause)| {
        *cause != Cause::Interrupted && Some(attempt.fence) == command.fence()
    });
    let reconciled = after(state, &changes, context);
    let ends_attempts = matches!(command, Command::Reconcile | Command::Revoke);
    let decision = judge(&reconciled, command, context);
    let tells_of_expiry = caller_expired && decision.result == Err(Refusal::StaleFence);
    if decision.changes.is_empty() && !ends_attempts && !tells_of_expiry {
        return Decision { result: decision.result.map(|at| at.min(state.revision)), ..decision };
    }
    changes.extend(decision.changes);
    Decision { changes, result: decision.result }
}

/// Decides a command in a state where nothing has lapsed.
pub(crate) fn judge(state: &State, command: Command, context: &Context) -> Decision {
    let changes = match command {
        Command::Start(_) if state.revision > 0 => Err(Refusal::WrongStatus(state.status())),
        Command::Start(plan) => match plan.check() {
            Ok(()) => Ok(vec![Change::Created { plan }, Change::Began {}]),
            Err(error) => Err(error.into()),
        },
        _ if state.lifecycle == Lifecycle::Created => Err(Refusal::WrongStatus(state.status())),
        Command::Own => resume::own(state, context),
        Command::Claim { role, fence, launch } => {
            return attempt::claim(state, role, fence, launch, context);
        }
        Command::Heartbeat { fence } => attempt::fenced(state, &fence).map(|_| vec![]),
        Command::Record { fence } => {
            attempt::fenced(state, &fence).map(|live| vec![Change::Recorded { attempt: live.id }])
        }
        Command::Submit { fence, submission, contribution } => {
            return attempt::submit(state, &fence, submission, contribution, context);
        }
        Command::Spare(spared) => units::spare(state, spared),
        Command::Finish { fence, finish } => return units::finish(state, &fence, finish, context),
        Command::Gather { role, fence } => units::gather(state, role, fence),
        Command::Fail { fence, cause } => attempt::fail(state, &fence, cause),
        Command::Call { fence, proposal } => call::propose(state, &fence, proposal, context),
        Command::Settle { fence, invocation } => call::settle(state, &fence, invocation, context),
        Command::Advance => Ok(next_step(state, context).into_iter().collect()),
        Command::Compare(comparison) => comparison::record(state, comparison),
        Command::Trace(found) => trace::record(state, found),
        Command::Upgrade { role, version } => upgrade::upgrade(state, role, version),
        Command::UpgradeModel(release) => upgrade::upgrade_model(state, release),
        Command::Update(role) => update::update(state, &role),
        Command::HandOver => transfer::hand_over(state),
        Command::Receive { signer } => transfer::receive(state, signer),
        Command::Reconcile => Ok(vec![]),
        Command::Resume(resume) => resume::resume(state, resume, context),
        Command::RequestCancel { reason } => cancel::request(state, reason),
        Command::FinishCancel => cancel::finish(state, context),
        Command::DecideRisk { finding, decision } => {
            risk::decide(state, finding, decision, context)
        }
        Command::Revoke => Ok(cancel::revoke(state)),
    };
    conclude(state, changes)
}

fn conclude(state: &State, changes: Result<Vec<Change>, Refusal>) -> Decision {
    match changes {
        Ok(changes) => Decision { result: Ok(state.revision + changes.len() as u64), changes },
        Err(refusal) => Decision { changes: vec![], result: Err(refusal) },
    }
}

/// The state as it will be once `changes` are appended.
fn after(state: &State, changes: &[Change], context: &Context) -> State {
    let mut next = state.clone();
    for (revision, change) in (state.revision + 1..).zip(changes) {
        apply(&mut next, revision, &Event::new(context.now, "", change.clone()));
    }
    next
}

pub(crate) fn check_reason(reason: Option<&str>) -> Result<(), Refusal> {
    if reason.is_some_and(|text| text.len() > limits::REASON) {
        return Err(Refusal::Limit(format!("a reason may have {} bytes", limits::REASON)));
    }
    Ok(())
}
