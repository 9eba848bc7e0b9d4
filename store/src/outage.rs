//! When this process last found the store out of reach. Workers could then not be heard either, so
//! that time is not held against them.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use assize_kernel::{Outage, Time};

use crate::Error;

/// After a shorter pause between two outages, a worker may not have been heard yet.
const RESPITE: Duration = Duration::from_millis(Outage::SHORTEST_GRACE_MS);
/// A longer wait for a lock is an outage, and a larger error in the store's clock is a step.
const NOTICEABLE: Duration = Duration::from_secs(1);

pub(crate) struct Outages {
    opened: Instant,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The first failure to write since the last commit.
    failing_since: Option<Instant>,
    /// The end and the length of the last outage.
    last: Option<(Instant, Duration)>,
    /// The store's clock at its last reading.
    clock: Option<(Time, Instant)>,
}

fn millis(length: Duration) -> u64 {
    length.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Outages {
    pub(crate) fn new() -> Self {
        Self { opened: Instant::now(), seen: Mutex::default() }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes an outage that has just ended. One that follows another closely is a part of that.
    pub(crate) fn note(&self, length: Duration) {
        let mut seen = self.seen();
        let mut whole = length;
        if let Some((ended, before)) = seen.last
            && ended.elapsed().saturating_sub(length) < RESPITE
        {
            whole = whole.max(before.saturating_add(ended.elapsed()));
        }
        seen.last = Some((Instant::now(), whole));
    }

    /// Notes the failure of a call that was made at `began`.
    pub(crate) fn note_error(&self, error: &Error, began: Instant) {
        if error.is_passing() {
            self.note(began.elapsed());
        }
    }

    pub(crate) fn note_commit(&self, result: &Result<(), Error>, began: Instant) {
        match result {
            Ok(()) => self.seen().failing_since = None,
            Err(error) if error.is_passing() => {
                let since = *self.seen().failing_since.get_or_insert(began);
                self.note(since.elapsed());
            }
            Err(_) => {}
        }
    }

    /// Notes that a lock, which was asked for at `began`, is now held.
    pub(crate) fn note_wait(&self, began: Instant) {
        if began.elapsed() > NOTICEABLE {
            self.note(began.elapsed());
        }
    }

    /// Notes a reading of the store's clock. A step in it misdates the heartbeats of other hosts.
    pub(crate) fn note_clock(&self, now: Time) {
        let Some((then, at)) = self.seen().clock.replace((now, Instant::now())) else { return };
        let step = Duration::from_millis(then.plus(millis(at.elapsed())).0.abs_diff(now.0));
        if step > NOTICEABLE {
            // The step may have come at any time since the last reading.
            self.note(step.saturating_add(at.elapsed()));
        }
    }

    pub(crate) fn ended_within(&self, length: Duration) -> bool {
        self.seen().last.is_some_and(|(ended, _)| ended.elapsed() < length)
    }

    /// The last outage, by the clock of `now`.
    pub(crate) fn last(&self, now: Time) -> Option<Outage> {
        let (ended, length) = self.seen().last?;
        Some(Outage { ended: now.minus(millis(ended.elapsed())), millis: millis(length) })
    }

    /// When this process opened the store, by the clock of `now`.
    pub(crate) fn opened(&self, now: Time) -> Time {
        now.minus(millis(self.opened.elapsed()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_has_its_real_length_and_one_that_follows_closely_keeps_its_beginning() {
        let outages = Outages::new();
        let length = || outages.last(Time(0)).unwrap().millis;
        outages.note(Duration::from_millis(1800));
        assert_eq!(length(), 1800);
        outages.note(Duration::from_millis(1100));
        assert!(length() >= 1800);
    }
}
