//! The one thread that writes. It commits whatever is queued in one transaction, with no timer.

use std::{
    panic::{self, AssertUnwindSafe},
    pin::Pin,
    sync::mpsc::Receiver,
    task::{Context, Poll},
    thread,
    time::{Duration, Instant},
};

use assize_migrations::{self as migrations, VERSION};
use rusqlite::Connection;
use tokio::sync::oneshot::{self, error::RecvError};

use crate::{Error, Reader, Writer};

/// Bounds how long the write lock is held against other processes.
const LARGEST_BATCH: usize = 512;
/// How long the writer looks out for more work before it sleeps. No commit waits for this.
const ALERT: Duration = Duration::from_micros(200);

/// A queued write, whatever it returns.
pub(crate) trait Job: Send {
    /// Does the work and keeps its result. False if it failed, and must be undone.
    fn run(&mut self, writer: &Writer) -> bool;
    /// Answers the caller, once the fate of the transaction is known.
    fn finish(self: Box<Self>, commit: Result<(), Error>);
}

/// What a job returned, or its panic.
type Answer<T, E> = thread::Result<Result<T, E>>;

struct Queued<F, T, E> {
    work: Option<F>,
    result: Option<Answer<T, E>>,
    reply: oneshot::Sender<Answer<T, E>>,
}

impl<F, T, E> Job for Queued<F, T, E>
where
    F: FnOnce(&Writer) -> Result<T, E> + Send,
    T: Send,
    E: From<Error> + Send,
{
    fn run(&mut self, writer: &Writer) -> bool {
        // The savepoint undoes whatever a panic leaves half written.
        let run = |work: F| panic::catch_unwind(AssertUnwindSafe(|| work(writer)));
        self.result = self.work.take().map(run);
        matches!(self.result, Some(Ok(Ok(_))))
    }

    fn finish(self: Box<Self>, commit: Result<(), Error>) {
        // Even a refusal is withheld if the commit failed: it may rest on writes now undone.
        let result = commit.and(self.result.ok_or(Error::Stopped));
        let _ = self.reply.send(result.unwrap_or_else(|error| Ok(Err(error.into()))));
    }
}

pub(crate) fn job<T, E>(
    work: impl FnOnce(&Writer) -> Result<T, E> + Send + 'static,
) -> (Box<dyn Job>, Pending<T, E>)
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    (Box::new(Queued { work: Some(work), result: None, reply }), Pending(answer))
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

pub(crate) fn serve(connection: &Connection, queue: &Receiver<Box<dyn Job>>) {
    let writer = Writer(Reader(connection));
    let mut stopped = false;
    while let Some(first) = next(queue) {
        let mut batch = vec![first];
        let result = if stopped { Err(Error::Stopped) } else { commit(&writer, &mut batch, queue) };
        if !connection.is_autocommit() {
            stopped |= writer.run("ROLLBACK", []).is_err();
        }
        stopped |= matches!(result, Err(Error::OutcomeUnknown(_)));
        for job in batch {
            job.finish(result.clone());
        }
    }
}

/// A client that was just answered usually writes again at once, and waking a thread costs more
/// than its command.
fn next(queue: &Receiver<Box<dyn Job>>) -> Option<Box<dyn Job>> {
    let began = Instant::now();
    while began.elapsed() < ALERT {
        if let Ok(job) = queue.try_recv() {
            return Some(job);
        }
        thread::yield_now();
    }
    queue.recv().ok()
}

fn commit(
    writer: &Writer,
    batch: &mut Vec<Box<dyn Job>>,
    queue: &Receiver<Box<dyn Job>>,
) -> Result<(), Error> {
    // A deferred transaction that had to upgrade would fail at once, whatever the busy timeout.
    writer.one("BEGIN IMMEDIATE", [], |_| Ok(()))?;
    writer.check_version()?;
    let mut done = 0;
    while let Some(job) = batch.get_mut(done) {
        writer.run("SAVEPOINT job", [])?;
        if !job.run(writer) {
            writer.run("ROLLBACK TO job", [])?;
        }
        writer.run("RELEASE job", [])?;
        done += 1;
        if done < LARGEST_BATCH {
            batch.extend(queue.try_recv());
        }
    }
    match writer.run("COMMIT", []) {
        Ok(_) => Ok(()),
        // The log could not be written to its end, so it holds no commit.
        Err(full @ Error::Database(migrations::Error::Full(_))) => Err(full),
        // A commit whose sync failed can still be there after reopening.
        Err(Error::Database(cause)) => Err(Error::OutcomeUnknown(cause)),
        Err(other) => Err(other),
    }
}

impl Reader<'_> {
    /// Another process may have migrated the store since this one opened it.
    pub(crate) fn check_version(&self) -> Result<(), Error> {
        match self.one("PRAGMA user_version", [], |row| row.get::<_, i64>(0))? {
            Some(version) if version == i64::from(VERSION) => Ok(()),
            _ => {
                let why = "a newer Assize has migrated the store since this process opened it";
                Err(migrations::Error::Unsupported(why.into()).into())
            }
        }
    }
}

#[cfg(test)]
mod tests;
