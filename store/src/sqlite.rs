//! A store in a folder. Its one writer commits whatever is queued in one transaction, with no timer.

use std::{
    path::Path,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

use assize_migrations::{self as migrations, DATABASE, VERSION};
use rusqlite::Connection;

use crate::{
    Error, Reader, Writer,
    job::{Job, LARGEST_BATCH},
    pool::Pool,
    sql::Engine,
};

/// How long the writer looks out for more work before it sleeps. No commit waits for this.
const ALERT: Duration = Duration::from_micros(200);

pub(crate) fn read<T>(
    folder: &Path,
    idle: &Pool<Connection>,
    work: impl FnOnce(&Reader) -> T,
) -> Result<T, Error> {
    let connection =
        idle.take().map_or_else(|| migrations::connect_read_only(&folder.join(DATABASE)), Ok)?;
    let reader = Reader(Engine::Sqlite(&connection, folder));
    begin(&reader, "BEGIN")?;
    let result = work(&reader);
    if reader.one("ROLLBACK", &[], |_| Ok(())).is_ok() {
        idle.give_back(connection);
    }
    Ok(result)
}

pub(crate) fn serve(connection: &Connection, folder: &Path, queue: &Receiver<Box<dyn Job>>) {
    let writer = Writer(Reader(Engine::Sqlite(connection, folder)));
    let mut stopped = false;
    while let Some(first) = next(queue) {
        let mut batch = vec![first];
        let result = if stopped { Err(Error::Stopped) } else { commit(&writer, &mut batch, queue) };
        if !connection.is_autocommit() {
            stopped |= writer.run("ROLLBACK", &[]).is_err();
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
    begin(writer, "BEGIN IMMEDIATE")?;
    let mut done = 0;
    while let Some(job) = batch.get_mut(done) {
        writer.run("SAVEPOINT job", &[])?;
        if !job.run(writer) {
            writer.run("ROLLBACK TO job", &[])?;
        }
        writer.run("RELEASE job", &[])?;
        done += 1;
        if done < LARGEST_BATCH {
            batch.extend(queue.try_recv());
        }
    }
    match writer.run("COMMIT", &[]) {
        Ok(()) => Ok(()),
        // The log could not be written to its end, so it holds no commit.
        Err(full @ Error::Database(migrations::Error::Full(_))) => Err(full),
        // A commit whose sync failed can still be there after reopening.
        Err(Error::Database(cause)) => Err(Error::OutcomeUnknown(cause)),
        Err(other) => Err(other),
    }
}

/// Another process may have migrated the store since this one opened it.
fn begin(reader: &Reader, sql: &str) -> Result<(), Error> {
    reader.one(sql, &[], |_| Ok(()))?;
    let version = reader.one("PRAGMA user_version", &[], |row| row.get::<i64>(0))?;
    if version == Some(VERSION.into()) { Ok(()) } else { Err(Error::migrated()) }
}

#[cfg(test)]
mod tests;
