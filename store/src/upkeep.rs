//! The queries of work on the whole store: checkpoints, rebuilding, pruning and restoring.

use assize_kernel::Digest;
use assize_migrations as migrations;
use rusqlite::params;

use crate::{Error, Head, Reader, Store, Writer, sql};

/// How much a store holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub assessments: u64,
    pub entries: u64,
    pub blobs: u64,
    pub bytes: u64,
}

impl Reader<'_> {
    /// A stream's head as the journal has it, whatever the projection says.
    pub fn last(&self, stream: &str) -> Result<Option<Head>, Error> {
        let sql = "SELECT revision, digest FROM journal WHERE stream = ?
                   ORDER BY revision DESC LIMIT 1";
        self.one(sql, [stream], |row| {
            Ok(Head { revision: row.get(0)?, digest: sql::digest(row, 1)? })
        })
    }

    /// The next streams in the order in which they began, each with its place in the journal.
    pub fn arrivals(&self, after: i64, limit: usize) -> Result<Vec<(i64, String)>, Error> {
        let sql = "SELECT rowid, stream FROM journal WHERE rowid > ? AND revision = 1
                   ORDER BY rowid LIMIT ?";
        self.all(sql, params![after, limit], |row| row.try_into())
    }

    /// Assessments that are listed out of their order, which would change what `latest` names.
    pub fn misplaced(&self) -> Result<Vec<String>, Error> {
        let sql = "SELECT stream FROM (
                       SELECT stream, journal.rowid AS place,
                           lag(journal.rowid) OVER (ORDER BY assessments.rowid) AS previous
                       FROM assessments CROSS JOIN journal USING (stream) WHERE revision = 1
                   ) WHERE place < previous LIMIT 1000";
        self.all(sql, [], |row| row.get(0))
    }

    pub fn blob_size(&self, digest: &Digest) -> Result<u64, Error> {
        let sql = "SELECT length(bytes) FROM blobs WHERE digest = ?";
        Ok(self.one(sql, [digest.0], |row| row.get(0))?.unwrap_or_default())
    }

    pub fn size(&self) -> Result<Size, Error> {
        let sql = "SELECT (SELECT count(*) FROM assessments), (SELECT count(*) FROM journal),
                       (SELECT count(*) FROM blobs), page_count * page_size
                   FROM pragma_page_count, pragma_page_size";
        let (assessments, entries, blobs, bytes) =
            self.one(sql, [], |row| row.try_into())?.unwrap_or_default();
        Ok(Size { assessments, entries, blobs, bytes })
    }
}

impl Writer<'_> {
    pub fn clear_projections(&self) -> Result<(), Error> {
        let tables = ["DELETE FROM heads", "DELETE FROM assessments", "DELETE FROM labels"];
        tables.iter().try_for_each(|sql| self.run(sql, []).map(drop))
    }

    pub fn add_head(&self, stream: &str, head: Head) -> Result<(), Error> {
        let sql = "INSERT INTO heads VALUES (?, ?, ?)";
        self.run(sql, params![stream, head.revision, head.digest.0]).map(drop)
    }

    pub fn erase_bodies(&self, stream: &str) -> Result<(), Error> {
        let sql = "UPDATE journal SET body = NULL WHERE stream = ? AND body IS NOT NULL";
        self.run(sql, [stream]).map(drop)
    }

    pub fn erase_blob(&self, digest: &Digest) -> Result<(), Error> {
        self.run("DELETE FROM blobs WHERE digest = ?", [digest.0]).map(drop)
    }

    /// Forgets every heartbeat and process.
    pub fn forget_workers(&self) -> Result<(), Error> {
        let tables = ["DELETE FROM heartbeats", "DELETE FROM processes"];
        tables.iter().try_for_each(|sql| self.run(sql, []).map(drop))
    }
}

impl Store {
    /// Leaves no trace of an erased row in the database or its log. Other writers wait meanwhile.
    pub fn scrub(&self) -> Result<(), Error> {
        Ok(migrations::scrub(&self.database())?)
    }
}
