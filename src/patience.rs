//! Waiting out what may pass: a store, a server or a model's provider that does not answer.

use std::{
    fmt::Display,
    thread,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{Plain, Result};

/// How long a call is repeated, unless its caller says otherwise.
pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(600);

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// It is short, so that a worker is heard again soon after an outage.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Between two lines in the log about one wait.
const REMINDER: Duration = Duration::from_secs(30);

/// Repeats `call` with a growing pause for as long as its error [is retryable], and for at most
/// `patience`. A write that is repeated so needs a key.
///
/// [is retryable]: crate::Error::is_retryable
pub async fn outwait<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    call: impl FnMut() -> F,
) -> Result<T> {
    Wait::new("the store", patience).repeat(call).await
}

/// Tells every part of one run that it should end, and why.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop(watch::Sender<Option<&'static str>>);

impl Stop {
    /// The first reason stands.
    pub(crate) fn request(&self, reason: &'static str) {
        self.0.send_modify(|first| _ = first.get_or_insert(reason));
    }

    pub(crate) fn reason(&self) -> Option<&'static str> {
        *self.0.borrow()
    }

    pub(crate) async fn requested(&self) -> &'static str {
        let mut reasons = self.0.subscribe();
        let reason = reasons.wait_for(Option::is_some).await;
        reason.ok().and_then(|reason| *reason).unwrap_or_default()
    }
}

/// The tries of one call.
pub(crate) struct Wait {
    /// What is waited for, such as `the store`.
    what: &'static str,
    patience: Duration,
    /// If it is part of a run, it ends with that run. And if it gives up, the run ends.
    run: Option<Stop>,
    pause: Duration,
    longest_pause: Duration,
    /// When the first try failed, and when that was last told.
    failing: Option<(Instant, Instant)>,
}

impl Wait {
    pub(crate) fn new(what: &'static str, patience: Duration) -> Self {
        let (pause, longest_pause) = (FIRST_PAUSE, LONGEST_PAUSE);
        Self { what, patience, run: None, pause, longest_pause, failing: None }
    }

    pub(crate) fn within(self, run: Option<Stop>) -> Self {
        Self { run, ..self }
    }

    pub(crate) fn with_pauses(self, first: Duration, longest: Duration) -> Self {
        Self { pause: first, longest_pause: longest, ..self }
    }

    /// Notes a failed try, and gives the pause before the next. `None` if there is to be none.
    /// `asked` is a pause that the other side asks for.
    pub(crate) fn next(&mut self, why: impl Display, asked: Option<Duration>) -> Option<Duration> {
        let waited = self.failing.map_or(Duration::ZERO, |(since, _)| since.elapsed());
        let left = self.patience.saturating_sub(waited);
        if left.is_zero() || asked.is_some_and(|asked| asked > left) {
            self.run.iter().for_each(|run| run.request("its runner gave up waiting for the store"));
            return None;
        }
        if self.is_stopped() {
            return None;
        }
        self.tell(why, left);
        let pause = self.pause.min(left).max(asked.unwrap_or_default());
        self.pause = self.longest_pause.min(self.pause * 2);
        Some(pause)
    }

    fn tell(&mut self, why: impl Display, left: Duration) {
        if self.failing.is_some_and(|(_, told)| told.elapsed() < REMINDER) {
            return;
        }
        let now = Instant::now();
        self.failing = Some((self.failing.map_or(now, |(since, _)| since), now));
        let (what, why) = (self.what, Plain(why));
        match i32::try_from(left.as_secs()) {
            Ok(seconds) => {
                let left = jiff::SignedDuration::from_secs(seconds.max(1).into());
                tracing::warn!("waiting for {what}, for up to {left:#}: {why}");
            }
            Err(_) => tracing::warn!("waiting for {what}: {why}"),
        }
    }

    fn is_stopped(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.reason().is_some())
    }

    /// Pauses after a failed try. False if there is to be no other.
    pub(crate) async fn pause(&mut self, why: impl Display) -> bool {
        let Some(pause) = self.next(why, None) else { return false };
        match &self.run {
            Some(run) => _ = tokio::time::timeout(pause, run.requested()).await,
            None => tokio::time::sleep(pause).await,
        }
        true
    }

    pub(crate) async fn repeat<T, F: Future<Output = Result<T>>>(
        mut self,
        mut call: impl FnMut() -> F,
    ) -> Result<T> {
        loop {
            match call().await {
                Err(error) if error.is_retryable() && self.pause(&error).await => {}
                result => return result,
            }
        }
    }

    /// Like [`repeat`](Self::repeat), for a thread that may block.
    pub(crate) fn repeat_blocking<T>(mut self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let error = match call() {
                Err(error) if error.is_retryable() => error,
                result => return result,
            };
            let Some(pause) = self.next(&error, None) else { return Err(error) };
            let until = Instant::now() + pause;
            while Instant::now() < until && !self.is_stopped() {
                thread::sleep(FIRST_PAUSE);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_their_limit_and_to_what_is_asked_for() {
        let mut wait = Wait::new("a test", DEFAULT_PATIENCE);
        let pauses: Vec<_> = (0..8).map(|_| wait.next("", None).unwrap().as_millis()).collect();
        assert_eq!(pauses, [50, 100, 200, 400, 800, 1600, 2000, 2000]);
        assert_eq!(wait.next("", Some(REMINDER)), Some(REMINDER));
        assert_eq!(wait.next("", Some(DEFAULT_PATIENCE * 2)), None);
    }

    #[test]
    fn a_wait_ends_with_its_run_and_one_that_gives_up_ends_the_run() {
        let run = Stop::default();
        let wait = |patience| Wait::new("a test", patience).within(Some(run.clone()));
        assert!(wait(DEFAULT_PATIENCE).next("", None).is_some());
        assert_eq!(wait(Duration::ZERO).next("", None), None);
        assert!(run.reason().is_some());
        assert_eq!(wait(DEFAULT_PATIENCE).next("", None), None);
    }
}
