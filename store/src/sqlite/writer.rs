//! The one writer. It commits whatever is queued in one transaction, with no timer.

use std::{
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use assize_migrations as migrations;
use rusqlite::Connection;

use super::{Sqlite, connect::BUSY_TIMEOUT, transaction::begin};
use crate::{
    Error, Reader, Writer,
    engine::{Opened, Queue},
    job::{Job, LARGEST_BATCH},
};

/// How long the writer looks out for more work before it sleeps. No commit waits for this.
const ALERT: Duration = Duration::from_micros(200);
/// On a disk whose commits take longer, a caller gains little by making them itself, and would
/// hold up the other tasks of its thread.
const QUICK: Duration = Duration::from_millis(2);

pub(super) fn serve(committer: &Mutex<Committer>, queue: &Queue) {
    while let Some(first) = next(queue) {
        committer.lock().unwrap_or_else(PoisonError::into_inner).commit_queued(first, queue);
    }
}

fn finish(batch: Vec<Box<dyn Job>>, result: &Result<(), Error>) {
    batch.into_iter().for_each(|job| job.finish(result.clone()));
}

/// The room may be lacking for one job alone, or be there once the log can begin anew.
fn lacks_room(error: &Error) -> bool {
    matches!(error, Error::RolledBack | Error::Database(migrations::Error::Full(_)))
}

pub(super) struct Committer {
    connection: Connection,
    opened: Arc<Opened>,
    /// A commit's sync failed. No reader sees it, yet it lies in the log, and a crash could bring
    /// it back.
    is_in_doubt: bool,
    /// Whether the last commit succeeded within [`QUICK`].
    was_quick: bool,
}

impl Committer {
    pub(super) fn new(connection: Connection, opened: Arc<Opened>) -> Self {
        Self { connection, opened, is_in_doubt: false, was_quick: false }
    }

    fn commit_queued(&mut self, first: Box<dyn Job>, queue: &Queue) {
        let mut batch = vec![first];
        let result = self.commit(&mut batch, Some(queue));
        if !result.as_ref().is_err_and(lacks_room) {
            return finish(batch, &result);
        }
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        for job in batch {
            let mut alone = vec![job];
            let result = self.commit(&mut alone, None);
            finish(alone, &result);
        }
    }

    /// Gives the job back if it would have to wait, for a slow disk, for room or for another process.
    pub(super) fn commit_at_once(&mut self, job: Box<dyn Job>) -> Option<Box<dyn Job>> {
        if !self.was_quick || self.connection.busy_timeout(Duration::ZERO).is_err() {
            return Some(job);
        }
        let began = Instant::now();
        let mut alone = vec![job];
        let result = self.try_commit(&mut alone, None);
        let _ = self.connection.busy_timeout(BUSY_TIMEOUT);
        let is_busy = matches!(result, Err(Error::Database(migrations::Error::Busy)));
        if is_busy || result.as_ref().is_err_and(lacks_room) {
            return alone.pop();
        }
        self.opened.outages.note_commit(&result, began);
        finish(alone, &result);
        None
    }

    /// Commits `batch`, which grows by what is in `queue` meanwhile.
    fn commit(
        &mut self,
        batch: &mut Vec<Box<dyn Job>>,
        queue: Option<&Queue>,
    ) -> Result<(), Error> {
        let began = Instant::now();
        let result = self.try_commit(batch, queue);
        self.opened.outages.note_commit(&result, began);
        result
    }

    fn try_commit(
        &mut self,
        batch: &mut Vec<Box<dyn Job>>,
        queue: Option<&Queue>,
    ) -> Result<(), Error> {
        let began = Instant::now();
        let result = self.settle().and_then(|()| self.transaction(|it| run(it, batch, queue)));
        self.is_in_doubt |= matches!(result, Err(Error::OutcomeUnknown(_)));
        self.was_quick = result.is_ok() && began.elapsed() < QUICK;
        result
    }

    /// Writes over a commit that is in doubt, so that what the next one reads stays true.
    fn settle(&mut self) -> Result<(), Error> {
        if !self.is_in_doubt {
            return Ok(());
        }
        match self.transaction(|writer| writer.confirm()) {
            // This one changes nothing, so its own fate does not matter.
            Err(Error::OutcomeUnknown(cause)) => return Err(cause.into()),
            settled => settled?,
        }
        self.is_in_doubt = false;
        Ok(())
    }

    fn transaction(&self, work: impl FnOnce(&Writer) -> Result<(), Error>) -> Result<(), Error> {
        let transaction = Sqlite(&self.connection);
        let writer = Writer(Reader { transaction: &transaction, opened: &self.opened });
        // The last rollback may have failed too.
        self.roll_back(&writer)?;
        let asked = Instant::now();
        // A deferred transaction that had to upgrade would fail at once, whatever the busy timeout.
        let committed = begin(&writer, "BEGIN IMMEDIATE")
            .inspect(|()| self.opened.outages.note_wait(asked))
            .and_then(|()| work(&writer))
            .and_then(|()| end(&writer));
        committed.inspect_err(|_| _ = self.roll_back(&writer))
    }

    fn roll_back(&self, writer: &Writer) -> Result<(), Error> {
        if self.connection.is_autocommit() { Ok(()) } else { writer.run("ROLLBACK", &[]) }
    }
}

/// A client that was just answered usually writes again at once, and waking a thread costs more
/// than its command.
fn next(queue: &Queue) -> Option<Box<dyn Job>> {
    let began = Instant::now();
    while began.elapsed() < ALERT {
        if let Ok(job) = queue.try_recv() {
            return Some(job);
        }
        thread::yield_now();
    }
    queue.recv().ok()
}

fn run(writer: &Writer, batch: &mut Vec<Box<dyn Job>>, queue: Option<&Queue>) -> Result<(), Error> {
    let mut done = 0;
    while let Some(job) = batch.get_mut(done) {
        writer.run("SAVEPOINT job", &[])?;
        if !job.run(writer) {
            writer.run("ROLLBACK TO job", &[])?;
        }
        writer.run("RELEASE job", &[])?;
        done += 1;
        if let Some(queue) = queue.filter(|_| done < LARGEST_BATCH) {
            batch.extend(queue.try_recv());
        }
    }
    Ok(())
}

fn end(writer: &Writer) -> Result<(), Error> {
    match writer.run("COMMIT", &[]) {
        Ok(()) => Ok(()),
        // The log could not be written to its end, so it holds no commit.
        Err(full @ Error::Database(migrations::Error::Full(_))) => Err(full),
        // A commit whose sync failed can still be there after reopening.
        Err(Error::Database(cause)) => Err(Error::OutcomeUnknown(cause)),
        Err(other) => Err(other),
    }
}

#[cfg(test)]
mod tests;
