//! The queries of work on the whole store: checkpoints, rebuilding, pruning and restoring.

use assize_kernel::Digest;
use assize_migrations::{Params, Row};
use rusqlite::params;

use crate::{Error, Head, Reader, Store, Writer, transaction};

/// How much a store holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub assessments: u64,
    pub entries: u64,
    pub blobs: u64,
    pub bytes: u64,
}

/// How the journal and the tables that index it disagree, by stream and revision.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexFault {
    /// The journal is at fault: this revision is missing, or another entry came in its turn.
    Gap(String, u64),
    /// Reads of this stream may miss entries.
    Places(String, u64),
    /// A repeated command may not be known as one.
    Keys(String, u64),
    /// A row is of no stream.
    StrayRow,
}

impl Reader<'_> {
    /// Compares the tables that index the journal with all of it. Given `only`, it looks just for
    /// entries of that stream which a load would read and a replay would not.
    pub fn index_faults(&self, only: Option<&str>) -> Result<Vec<IndexFault>, Error> {
        self.transaction.index_faults(self.version(), only)
    }

    /// A stream's head as the journal has it, whatever the projection says.
    pub fn last(&self, stream: &str) -> Result<Option<Head>, Error> {
        let sql = format!("SELECT revision, digest FROM journal WHERE {}", self.by_stream().last);
        self.one(&sql, params![stream], |row| {
            Ok(Head { revision: row.get(0)?, digest: transaction::digest(row, 1)? })
        })
    }

    /// The next streams in the order in which they began, each with its place in the journal.
    pub fn arrivals(&self, after: i64, limit: usize) -> Result<Vec<(i64, String)>, Error> {
        let sql = "SELECT rowid, stream FROM journal WHERE rowid > $1 AND revision = 1
                   ORDER BY rowid LIMIT $2";
        self.without_limit(|| {
            self.all(sql, params![after, limit], |row| Ok((row.get(0)?, row.get(1)?)))
        })
    }

    /// Assessments that are listed out of their order, which would change what `latest` names.
    pub fn misplaced(&self) -> Result<Vec<String>, Error> {
        let sql = "SELECT stream FROM (
                       SELECT stream, journal.rowid AS place,
                           lag(journal.rowid) OVER (ORDER BY assessments.rowid) AS previous
                       FROM assessments JOIN journal USING (stream) WHERE revision = 1
            ) AS listed WHERE place < previous LIMIT 1000";
        self.without_limit(|| self.all(sql, &[], |row| row.get(0)))
    }

    /// Whether any entry of a stream has text beside it.
    pub fn has_bodies(&self, stream: &str) -> Result<bool, Error> {
        let all = self.by_stream().all;
        let sql = format!("SELECT 1 FROM journal WHERE {all} AND body IS NOT NULL LIMIT 1");
        Ok(self.one(&sql, params![stream], |_| Ok(()))?.is_some())
    }

    /// Without its parts.
    pub fn blob_size(&self, digest: &Digest) -> Result<u64, Error> {
        let sql = "SELECT length(bytes) FROM blobs WHERE digest = $1";
        Ok(self.one(sql, params![digest.0], |row| row.get(0))?.unwrap_or_default())
    }

    pub fn size(&self) -> Result<Size, Error> {
        let bytes = self.statements().bytes;
        let sql = format!(
            "SELECT (SELECT count(*) FROM assessments), (SELECT count(*) FROM journal),
                (SELECT count(*) FROM blobs), ({bytes})"
        );
        let read = |row: &Row| {
            Ok(Size {
                assessments: row.get(0)?,
                entries: row.get(1)?,
                blobs: row.get(2)?,
                bytes: row.get(3)?,
            })
        };
        Ok(self.without_limit(|| self.one(&sql, &[], read))?.unwrap_or_default())
    }
}

impl Writer<'_> {
    /// Changes rows that later appends depend on, and that are not locked by stream.
    fn rewrite(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.without_limit(|| self.transaction.rewrite(sql, params))
    }

    /// Like all that follow, it is for a write whose scope is the store.
    pub fn clear_projections(&self) -> Result<(), Error> {
        let tables = ["DELETE FROM heads", "DELETE FROM assessments", "DELETE FROM labels"];
        tables.iter().try_for_each(|sql| self.rewrite(sql, &[]))
    }

    /// Makes the tables that index the journal again, from the journal alone.
    pub fn reindex(&self) -> Result<(), Error> {
        self.transaction.reindex()
    }

    pub fn add_head(&self, stream: &str, head: Head) -> Result<(), Error> {
        let sql = "INSERT INTO heads VALUES ($1, $2, $3)";
        self.rewrite(sql, params![stream, head.revision, head.digest.0])
    }

    pub fn erase_bodies(&self, stream: &str) -> Result<(), Error> {
        let all = self.by_stream().all;
        let sql = format!("UPDATE journal SET body = NULL WHERE {all} AND body IS NOT NULL");
        self.rewrite(&sql, params![stream])
    }

    /// Forgets every heartbeat and process.
    pub fn forget_workers(&self) -> Result<(), Error> {
        let tables = ["DELETE FROM heartbeats", "DELETE FROM processes"];
        tables.iter().try_for_each(|sql| self.rewrite(sql, &[]))
    }
}

impl Store {
    /// On SQLite, leaves no trace of an erased row in the database or its log, and other writers
    /// wait meanwhile. On PostgreSQL, it only frees the rows' space.
    pub fn scrub(&self) -> Result<(), Error> {
        self.engine.scrub()
    }

    /// On SQLite, moves the log's commits into the database if they fit. Work that frees a full
    /// disk begins with it: once the log has taken the last room, it cannot be emptied any more.
    pub fn fold_log(&self) {
        self.engine.fold_log();
    }

    /// On SQLite, copies the log's commits into the database while writers go on. Closing does the
    /// same, and after this has little left to copy.
    pub fn copy_log(&self) {
        self.engine.copy_log();
    }

    /// Sees to it that no power cut can take back what has been read. It needs no room.
    pub fn make_durable(&self) -> Result<(), Error> {
        self.engine.make_durable()
    }

    /// Faults in the database's schema and migration history, and in SQLite's pages and indexes.
    pub fn structural_faults(&self) -> Result<Vec<String>, Error> {
        self.read(|reader| reader.transaction.structural_faults())
    }
}
