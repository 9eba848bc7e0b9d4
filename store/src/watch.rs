//! News of what any process has written.

use std::{thread, time::Duration};

use crate::{Error, Reader, Store};

const POLL: Duration = Duration::from_millis(50);

/// A place in the journal as a whole.
#[derive(Default)]
pub struct Watch(Option<i64>);

/// A stream that has grown.
pub struct Moved {
    pub stream: String,
    /// By more than records.
    pub changed: bool,
}

impl Reader<'_> {
    /// The place of the newest entry of any stream.
    pub fn end(&self) -> Result<i64, Error> {
        let sql = "SELECT coalesce(max(rowid), 0) FROM journal";
        Ok(self.one(sql, [], |row| row.get(0))?.unwrap_or_default())
    }

    /// The streams that have entries after a place in the journal.
    pub fn moved_since(&self, place: i64) -> Result<Vec<Moved>, Error> {
        let sql = "SELECT stream, max(kind <> 'recorded') FROM journal NOT INDEXED
                   WHERE rowid > ? GROUP BY stream";
        self.all(sql, [place], |row| Ok(Moved { stream: row.get(0)?, changed: row.get(1)? }))
    }
}

impl Store {
    /// Waits a moment, and gives the streams that have grown since the last call. `None` means
    /// that any of them may have.
    pub fn moved(&self, watch: &mut Watch) -> Result<Option<Vec<Moved>>, Error> {
        if watch.0.is_some() {
            thread::sleep(POLL);
        }
        self.read(|reader| {
            let moved = watch.0.take().map(|place| reader.moved_since(place)).transpose()?;
            watch.0 = Some(reader.end()?);
            Ok(moved)
        })
    }
}
