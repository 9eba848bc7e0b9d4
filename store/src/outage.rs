//! When this process last found the store out of reach. Workers could then not be heard either, so
//! that time is not held against them.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use assize_kernel::{Outage, Time};

use crate::Error;

/// A worker that waits for the store tries again within this time.
const SHORTEST: Duration = Duration::from_secs(5);
/// A longer wait for a lock is an outage, and a larger error in the store's clock is a step.
const NOTICEABLE: Duration = Duration::from_secs(1);

pub(crate) struct Outages {
    opened: Instant,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The first failure since the last commit.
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
        let before = seen.last.filter(|(ended, _)| ended.elapsed() < SHORTEST);
        let least = before.map_or(SHORTEST, |(_, length)| length);
        seen.last = Some((Instant::now(), length.max(least)));
    }

    pub(crate) fn note_error(&self, error: &Error, began: Instant) {
        if error.is_passing() {
            let since = *self.seen().failing_since.get_or_insert(began);
            self.note(since.elapsed());
        }
    }

    pub(crate) fn note_commit(&self, result: &Result<(), Error>, began: Instant) {
        match result {
            Ok(()) => self.seen().failing_since = None,
            Err(error) => self.note_error(error, began),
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
            self.note(step);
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
