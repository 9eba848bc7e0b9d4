//! News of what any process has written.

use std::{thread, time::Duration};

use crate::{Error, Reader, Store, engine::Listener};

const POLL: Duration = Duration::from_millis(50);

/// How far a caller has followed the journal.
#[derive(Default)]
pub struct Watch {
    place: Option<i64>,
    listener: Option<Box<dyn Listener>>,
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
        let sql = self.statements().moved_since;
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
        if let Some(heard) = watch.listener.as_ref().and_then(|listener| listener.heard()) {
            return Ok(Some(heard));
        }
        if let Some(listener) = self.engine.listen()? {
            watch.listener = Some(listener);
            return Ok(None);
        }
        self.read(|reader| {
            let moved = watch.place.take().map(|place| reader.moved_since(place)).transpose()?;
            watch.place = Some(reader.end()?);
            Ok(moved)
        })
    }
}
