//! The one writer. It commits whatever is queued in one transaction, with no timer.

use std::{
    thread,
    time::{Duration, Instant},
};

use assize_migrations as migrations;
use rusqlite::Connection;

use super::{Sqlite, transaction::begin};
use crate::{
    Error, Reader, Writer,
    engine::{Opened, Queue},
    job::{Job, LARGEST_BATCH},
};

/// How long the writer looks out for more work before it sleeps. No commit waits for this.
const ALERT: Duration = Duration::from_micros(200);

pub(super) fn serve(connection: &Connection, opened: &Opened, queue: &Queue) {
    let transaction = Sqlite(connection);
    let writer = Writer(Reader { transaction: &transaction, opened });
    let mut committer = Committer { connection, writer, is_in_doubt: false };
    while let Some(first) = next(queue) {
        let mut batch = vec![first];
        match committer.commit(&mut batch, Some(queue)) {
            // The room may be lacking for one job alone, or be there once the log can begin anew.
            Err(Error::RolledBack | Error::Database(migrations::Error::Full(_))) => {
                let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
                for job in batch {
                    let mut alone = vec![job];
                    let result = committer.commit(&mut alone, None);
                    finish(alone, &result);
                }
            }
            result => finish(batch, &result),
        }
    }
}

fn finish(batch: Vec<Box<dyn Job>>, result: &Result<(), Error>) {
    batch.into_iter().for_each(|job| job.finish(result.clone()));
}

struct Committer<'a> {
    connection: &'a Connection,
    writer: Writer<'a>,
    /// A commit's sync failed. No reader sees it, yet it lies in the log, and a crash could bring
    /// it back.
    is_in_doubt: bool,
}

impl Committer<'_> {
    /// Commits `batch`, which grows by what is in `queue` meanwhile.
    fn commit(
        &mut self,
        batch: &mut Vec<Box<dyn Job>>,
        queue: Option<&Queue>,
    ) -> Result<(), Error> {
        let began = Instant::now();
        let result = self.settle().and_then(|()| self.transaction(|it| run(it, batch, queue)));
        self.is_in_doubt |= matches!(result, Err(Error::OutcomeUnknown(_)));
        self.writer.opened.outages.note_commit(&result, began);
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
        // The last rollback may have failed too.
        self.roll_back()?;
        let asked = Instant::now();
        // A deferred transaction that had to upgrade would fail at once, whatever the busy timeout.
        let committed = begin(&self.writer, "BEGIN IMMEDIATE")
            .inspect(|()| self.writer.opened.outages.note_wait(asked))
            .and_then(|()| work(&self.writer))
            .and_then(|()| end(&self.writer));
        committed.inspect_err(|_| _ = self.roll_back())
    }

    fn roll_back(&self) -> Result<(), Error> {
        if self.connection.is_autocommit() { Ok(()) } else { self.writer.run("ROLLBACK", &[]) }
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
