//! Attempts that the journal still has as running, though they can no longer be.

use crate::{Attempt, Cause, Context, State, Worker};

/// The running attempts whose owner is dead, or whose lease or time has run out.
pub fn lapsed<'a>(
    state: &'a State,
    context: &Context,
) -> impl Iterator<Item = (&'a Attempt, Cause)> {
    state.running().filter_map(move |attempt| {
        let Worker::Outside { lease_ms } = state.role_of(attempt).worker else {
            return (!context.owner_alive).then_some((attempt, Cause::Interrupted));
        };
        let seen = context.heartbeats.get(&attempt.id).copied().unwrap_or(attempt.started_at);
        let (deadline, cause) = match state.timeout_of(attempt) {
            Some(timeout) if timeout < seen.plus(lease_ms) => (timeout, Cause::Timeout),
            _ => (seen.plus(lease_ms), Cause::LeaseExpired),
        };
        (deadline <= context.now).then_some((attempt, cause))
    })
}
