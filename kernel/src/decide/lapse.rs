//! Attempts that the journal still has as running, though they can no longer be.

use crate::{Attempt, AttemptId, Cause, Change, Context, Digest, State, Time, Worker};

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

    /// The interrupted attempts whose finished work may serve a role's next attempt, or the one
    /// that is running if it has no units.
    pub fn interrupted_attempts(&self, role: usize) -> impl Iterator<Item = &Attempt> {
        let running = self.running_in(role).find(|attempt| attempt.units.is_empty());
        let next = || self.next_batch(role)?.parent;
        self.interrupted_from(running.map_or_else(next, |attempt| attempt.parent))
    }

    /// Whether what an attempt finished may yet serve a later one.
    pub fn may_serve(&self, attempt: &Attempt) -> bool {
        let progress = &self.progress[attempt.role];
        let waiting = progress.queue.iter().flat_map(|queue| queue.waiting().map(|it| it.parent));
        let running = self.running_in(attempt.role).map(|it| it.parent);
        let mut last = waiting.chain(running).chain([progress.latest]);
        !self.is_final()
            && !progress.is_settled()
            && last.any(|id| self.interrupted_from(id).any(|it| it.id == attempt.id))
    }

    /// An attempt and its parents, for as long as each was interrupted.
    fn interrupted_from(&self, last: Option<AttemptId>) -> impl Iterator<Item = &Attempt> {
        let last = last.and_then(|id| self.attempts.get(id.0));
        std::iter::successors(last, |attempt| self.attempts.get(attempt.parent?.0))
            .take_while(|attempt| attempt.cause == Some(Cause::Interrupted))
            .take_while(|attempt| self.ran_current_program(attempt))
    }
}
