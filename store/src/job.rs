//! A queued write, and its answer.

use std::{
    panic::{self, AssertUnwindSafe},
    pin::Pin,
    task::{Context, Poll},
    thread,
};

use assize_kernel::Digest;
use tokio::sync::oneshot::{self, error::RecvError};

use crate::{Error, Writer};

/// Bounds how long locks are held against other processes.
pub(crate) const LARGEST_BATCH: usize = 512;

/// What a write is about.
#[derive(Clone, Debug, Default)]
pub enum Scope {
    /// It locks each stream as it comes to it, and the writes behind it wait meanwhile.
    #[default]
    Any,
    /// The stream that it begins with, and idempotency keys that it will look for there. Those of
    /// a whole batch are locked and read at once.
    Stream(String, Vec<Digest>),
    /// The same, for a write that usually adds only one of a worker's records. If no other write
    /// comes with it, each engine has a shorter way for that.
    Record(String, Option<Digest>),
    /// No other write is under way, on any host.
    Store,
}

impl Scope {
    /// For a write that stores blobs. An insert would wait for another host's of the same blob, and
    /// hold up all that is behind it, so such writes take turns as those of one stream do.
    pub fn blobs() -> Self {
        Self::of("blobs", None)
    }

    pub fn of(stream: impl Into<String>, key: Option<assize_kernel::Idempotency>) -> Self {
        Self::Stream(stream.into(), Vec::from_iter(key.map(|it| it.key)))
    }

    /// The stream that it begins with, and its keys.
    #[cfg(feature = "postgres")]
    pub(crate) fn stream(&self) -> Option<(&str, &[Digest])> {
        match self {
            Self::Stream(name, keys) => Some((name, keys)),
            Self::Record(name, key) => Some((name, key.as_slice())),
            Self::Any | Self::Store => None,
        }
    }
}

/// A queued write, whatever it returns.
pub(crate) trait Job: Send {
    fn scope(&self) -> &Scope;
    /// Does the work and keeps its result. False if it failed, and must be undone. It is run again
    /// if another job of its batch takes the transaction down.
    fn run(&mut self, writer: &Writer) -> bool;
    /// Answers the caller, once the fate of the transaction is known.
    fn finish(self: Box<Self>, commit: Result<(), Error>);
}

/// What a job returned, or its panic.
type Answer<T, E> = thread::Result<Result<T, E>>;

struct Queued<F, T, E> {
    scope: Scope,
    work: F,
    result: Option<Answer<T, E>>,
    reply: oneshot::Sender<Answer<T, E>>,
}

impl<F, T, E> Job for Queued<F, T, E>
where
    F: FnOnce(&Writer) -> Result<T, E> + Clone + Send,
    T: Send,
    E: From<Error> + Send,
{
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn run(&mut self, writer: &Writer) -> bool {
        // An earlier result may hold a lock that this run needs.
        self.result = None;
        // The savepoint undoes whatever a panic leaves half written.
        self.result = Some(panic::catch_unwind(AssertUnwindSafe(|| self.work.clone()(writer))));
        matches!(self.result, Some(Ok(Ok(_))))
    }

    fn finish(self: Box<Self>, commit: Result<(), Error>) {
        // Even a refusal is withheld if the commit failed: it may rest on writes now undone.
        let result = commit.and(self.result.ok_or(Error::Stopped));
        let _ = self.reply.send(result.unwrap_or_else(|error| Ok(Err(error.into()))));
    }
}

pub(crate) fn job<T, E>(
    scope: Scope,
    work: impl FnOnce(&Writer) -> Result<T, E> + Clone + Send + 'static,
) -> (Box<dyn Job>, Pending<T, E>)
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    (Box::new(Queued { scope, work, result: None, reply }), Pending(answer))
}

/// A write that is queued. It is ready once it is on disk, and goes ahead even if dropped.
#[must_use]
pub struct Pending<T, E>(oneshot::Receiver<Answer<T, E>>);

impl<T, E: From<Error>> Pending<T, E> {
    /// Blocks, so it must not be called from async code.
    pub fn wait(self) -> Result<T, E> {
        Self::unpack(self.0.blocking_recv())
    }

    fn unpack(answer: Result<Answer<T, E>, RecvError>) -> Result<T, E> {
        answer.map_err(|_| Error::Stopped)?.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }
}

impl<T, E: From<Error>> Future for Pending<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(Self::unpack)
    }
}
