//! Attempts that the journal still has as running, though they can no longer be.

use crate::{Attempt, Cause, Change, Context, Digest, Stage, State, Time, Worker};

/// The running attempts whose owner is dead, or whose lease or time has run out.
pub fn lapsed<'a>(
    state: &'a State,
    context: &Context,
) -> impl Iterator<Item = (&'a Attempt, Cause)> {
    state.running().filter_map(move |attempt| {
        let cause = match state.role_of(attempt).worker {
            Worker::Outside { lease_ms } => expiry(state, attempt, lease_ms, context)?,
            _ if context.owner_alive => return None,
            _ => Cause::Interrupted,
        };
        Some((attempt, cause))
    })
}

/// When an outside attempt ends unless it gives a sign of life, and why.
fn deadline(state: &State, attempt: &Attempt, lease_ms: u64, context: &Context) -> (Time, Cause) {
    let began = context.starts.get(&attempt.id).copied().unwrap_or(attempt.started_at);
    let lease_ends = context.heartbeats.get(&attempt.id).unwrap_or(&began).plus(lease_ms);
    match state.timeout_ms(attempt.role).map(|millis| began.plus(millis)) {
        Some(timeout) if timeout < lease_ends => (timeout, Cause::Timeout),
        _ => (lease_ends, Cause::LeaseExpired),
    }
}

fn expiry(state: &State, attempt: &Attempt, lease_ms: u64, context: &Context) -> Option<Cause> {
    let (deadline, cause) = deadline(state, attempt, lease_ms, context);
    let is_forgiven = context.outage.is_some_and(|it| it.forgives(deadline, lease_ms, context.now));
    (deadline <= context.now && !is_forgiven).then_some(cause)
}

/// The entry that ends a lapsed attempt.
pub(super) fn failure(attempt: &Attempt, cause: Cause, context: &Context) -> Change {
    let seen = context.heartbeats.get(&attempt.id).copied().unwrap_or(attempt.started_at);
    let last_seen = Some(seen.min(context.now).max(attempt.started_at));
    Change::AttemptFailed { attempt: attempt.id, cause, last_seen }
}

impl State {
    /// The attempt with this fence, if it is an outside worker's and may write now. The answer
    /// depends on nothing that ended before the attempt began.
    pub fn live_outside_attempt(&self, fence: &Digest, context: &Context) -> Option<&Attempt> {
        let attempt = super::attempt::fenced(self, fence).ok()?;
        let Worker::Outside { lease_ms } = self.role_of(attempt).worker else { return None };
        expiry(self, attempt, lease_ms, context).is_none().then_some(attempt)
    }

    /// The earliest time at which a running attempt could lapse. A runner may die at any time.
    pub fn next_lapse(&self, context: &Context) -> Option<Time> {
        let lapse = |attempt| match self.role_of(attempt).worker {
            Worker::Outside { lease_ms } => deadline(self, attempt, lease_ms, context).0,
            _ => context.now,
        };
        self.running().map(lapse).min()
    }

    /// Whether its runner is gone and left work undone, which waits for a resume.
    pub fn is_interrupted(&self, context: &Context) -> bool {
        let is_orphan = |attempt: &Attempt| attempt.generation.is_some();
        self.is_open()
            && !context.owner_alive
            && (self.running().any(is_orphan) || self.unresumed().next().is_some())
    }

    /// The attempts of an unfinished role that were interrupted one after another, newest first.
    /// What they had finished may serve its next attempt.
    pub fn interrupted_attempts(&self, role: usize) -> impl Iterator<Item = &Attempt> {
        let is_unfinished =
            !self.is_final() && !matches!(self.stage(role), Stage::Completed | Stage::Skipped);
        let latest = self.latest(role).filter(|_| is_unfinished);
        std::iter::successors(latest, |attempt| self.attempts.get(attempt.parent?.0))
            .skip_while(|attempt| attempt.is_running())
            .take_while(|attempt| attempt.cause == Some(Cause::Interrupted))
            .take_while(|attempt| self.ran_current_program(attempt))
    }
}
