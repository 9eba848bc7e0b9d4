//! Waiting out what may pass: a store, a server or a model's provider that does not answer.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{Result, text::Escaped};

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

/// What the parts of one run share: whether it should end, and how long it has waited for its store.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop {
    reason: watch::Sender<Option<&'static str>>,
    waited: Arc<Mutex<Waited>>,
}

/// Time in which at least one call was waiting.
#[derive(Debug, Default)]
struct Waited {
    calls: usize,
    since: Option<Instant>,
    earlier: Duration,
}

impl Stop {
    /// The first reason stands.
    pub(crate) fn request(&self, reason: &'static str) {
        self.reason.send_modify(|first| _ = first.get_or_insert(reason));
    }

    pub(crate) fn reason(&self) -> Option<&'static str> {
        *self.reason.borrow()
    }

    /// How long the run has waited for its store so far.
    pub(crate) fn waited(&self) -> Duration {
        let waited = self.waits();
        waited.earlier + waited.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn waits(&self) -> MutexGuard<'_, Waited> {
        self.waited.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin_wait(&self) {
        let mut waited = self.waits();
        waited.calls += 1;
        waited.since.get_or_insert_with(Instant::now);
    }

    fn end_wait(&self) {
        let mut waited = self.waits();
        waited.calls -= 1;
        if waited.calls == 0
            && let Some(since) = waited.since.take()
        {
            waited.earlier += since.elapsed();
        }
    }

    pub(crate) async fn requested(&self) -> &'static str {
        let mut reasons = self.reason.subscribe();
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
        let pause = FIRST_PAUSE;
        let longest_pause = LONGEST_PAUSE;
        Self { what, patience, run: None, pause, longest_pause, failing: None }
    }

    pub(crate) fn within(mut self, run: Option<Stop>) -> Self {
        self.run = run;
        self
    }

    pub(crate) fn with_pauses(mut self, first: Duration, longest: Duration) -> Self {
        self.pause = first;
        self.longest_pause = longest;
        self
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
        if let (None, Some(run)) = (self.failing, &self.run) {
            run.begin_wait();
        }
        let now = Instant::now();
        self.failing = Some((self.failing.map_or(now, |(since, _)| since), now));
        let what = self.what;
        let why = Escaped(why);
        match i32::try_from(left.as_secs()) {
            Ok(seconds) => {
                let left = jiff::SignedDuration::from_secs(seconds.max(1).into());
                tracing::warn!("waiting for {what}, for up to {left:#}: {why}");
            }
            Err(_) => tracing::warn!("waiting for {what}: {why}"),
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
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

impl Drop for Wait {
    fn drop(&mut self) {
        if let (Some(_), Some(run)) = (self.failing, &self.run) {
            run.end_wait();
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
    fn a_run_counts_time_as_waited_only_while_a_call_is_failing() {
        let run = Stop::default();
        let mut waits =
            [(); 2].map(|()| Wait::new("a test", DEFAULT_PATIENCE).within(Some(run.clone())));
        assert_eq!(run.waited(), Duration::ZERO);
        for wait in &mut waits {
            wait.next("", None);
            wait.next("", None);
        }
        let [first, second] = waits;
        drop(first);
        let so_far = run.waited();
        thread::sleep(Duration::from_millis(1));
        assert!(run.waited() > so_far);
        drop(second);
        let in_all = run.waited();
        thread::sleep(Duration::from_millis(1));
        assert_eq!(run.waited(), in_all);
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
