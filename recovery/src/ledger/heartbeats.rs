//! Signs of life. Each is timed by its host's uptime too, so that on that host neither a step of
//! the clock nor a sleep ends a lease early, or keeps one from ending.

use assize_kernel::{Attempt, Context, State, Worker};
use assize_store::{Error, Heartbeat, Reader, Uptime};

/// A lease never ends early, and at most this much, or a hundredth of itself, late.
const LONGEST_GRACE_MS: u64 = 100;

/// Adds to `context` what is known of the running attempts, dated by its own clock.
pub(crate) fn read(
    reader: &Reader,
    id: &str,
    uptime: Option<&Uptime>,
    context: &mut Context,
) -> Result<(), Error> {
    let now = context.now;
    for (attempt, beat) in reader.heartbeats(id)? {
        let seen = match beat.uptime.as_ref().zip(uptime) {
            Some((then, here)) if then.boot == here.boot => {
                now.plus(then.time.since(here.time)).minus(here.time.since(then.time))
            }
            // The clock has stepped back. To wait for it would be to wait for any length of time.
            _ if beat.at.since(now) > LONGEST_GRACE_MS => reader.opened_at(now),
            _ => beat.at,
        };
        context.heartbeats.insert(attempt, seen);
        if let Some(age) = beat.age_ms {
            context.starts.insert(attempt, seen.minus(age));
        }
    }
    context.outage = reader.outage(now);
    Ok(())
}

/// The heartbeat for a sign of life. It is dated a little ahead, so that a burst needs only one.
pub(crate) fn next(
    state: &State,
    attempt: &Attempt,
    uptime: Option<Uptime>,
    context: &Context,
) -> Option<Heartbeat> {
    let last = context.heartbeats.get(&attempt.id).copied();
    if last.is_some_and(|seen| context.now <= seen) {
        return None;
    }
    let lease_ms = match state.role_of(attempt).worker {
        Worker::Outside { lease_ms } => lease_ms,
        _ => u64::MAX,
    };
    let began = context.starts.get(&attempt.id).copied().unwrap_or(attempt.started_at);
    let seen = last.unwrap_or(began);
    // A silence of more than a lease was an outage, or a step of the clock.
    let age = seen.since(began).saturating_add(context.now.since(seen).min(lease_ms));
    let grace = (lease_ms / 100).min(LONGEST_GRACE_MS);
    Some(Heartbeat {
        at: context.now.plus(grace),
        age_ms: Some(age.saturating_add(grace)),
        uptime: uptime.map(|it| Uptime { time: it.time.plus(grace), ..it }),
    })
}
