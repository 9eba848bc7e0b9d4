//! News of what any process has written.

use std::{thread, time::Duration};

use crate::{Error, Reader, Store, postgres::Listener, store::Backend};

const POLL: Duration = Duration::from_millis(50);

/// How far a caller has followed the journal.
#[derive(Default)]
pub struct Watch {
    place: Option<i64>,
    listener: Option<Box<Listener>>,
}

/// A stream that has grown.
#[derive(PartialEq)]
pub struct Moved {
    pub stream: String,
    /// By more than records.
    pub changed: bool,
}

impl Reader<'_> {
    /// The place of the newest entry of any stream. On PostgreSQL an earlier place may still be
    /// taken, unless this is read in a write whose scope is the store.
    pub fn end(&self) -> Result<i64, Error> {
        let sql = "SELECT coalesce(max(rowid), 0) FROM journal";
        Ok(self.one(sql, &[], |row| row.get(0))?.unwrap_or_default())
    }

    /// The streams that have entries after a place in the journal.
    pub fn moved_since(&self, place: i64) -> Result<Vec<Moved>, Error> {
        let sql = self.db().pick(
            "SELECT stream, max(kind <> 'recorded') FROM journal NOT INDEXED
            WHERE rowid > $1 GROUP BY stream",
            "WITH new AS MATERIALIZED (SELECT stream, kind FROM journal WHERE rowid > $1)
            SELECT stream, bool_or(kind <> 'recorded') FROM new GROUP BY stream",
        );
        self.all(sql, &[&place], |row| Ok(Moved { stream: row.get(0)?, changed: row.get(1)? }))
    }
}

impl Store {
    /// Waits a moment, and gives the streams that have grown since the last call. `None` means
    /// that any of them may have.
    pub fn moved(&self, watch: &mut Watch) -> Result<Option<Vec<Moved>>, Error> {
        if watch.place.is_some() || watch.listener.is_some() {
            thread::sleep(POLL);
        }
        if let Backend::Postgres(server) = &self.backend {
            let heard = watch.listener.as_ref().and_then(|listener| listener.heard());
            if heard.is_none() {
                watch.listener = Some(Listener::new(server)?.into());
            }
            return Ok(heard);
        }
        self.read(|reader| {
            let moved = watch.place.take().map(|place| reader.moved_since(place)).transpose()?;
            watch.place = Some(reader.end()?);
            Ok(moved)
        })
    }
}
