//! One transaction. A writer's has the whole database to itself.

use std::path::Path;

use assize_kernel::{AttemptId, Digest, Time};
use assize_migrations::{Database, Params, Progress, Queries, Row, VERSION, VerifiedBackup};
use rusqlite::{Connection, MAIN_DB, params};

use super::{Sqlite, backup, check, places, places_check};
use crate::{
    Error, Head, Heartbeat, IndexFault, NewEntry, Owner, Reader,
    engine::{Reads, SharedLock, Statements, Transaction},
    journal::{ByStream, clamp, select_entry},
    owner::LocalLock,
    transaction::{Read, bytes},
};

/// A larger blob is read and written in place. A statement would hold up to two more copies of it.
const IN_STATEMENT: usize = 1 << 20;

const STATEMENTS: Statements = Statements {
    by_stream: places::BY_STREAM,
    keyed: places::KEYED,
    page: places::page,
    ..BEFORE_PLACES
};

/// For an older store that is only read.
const BEFORE_PLACES: Statements = Statements {
    by_stream: ByStream::INDEXED,
    keyed: concat!(select_entry!(), " INDEXED BY journal_keys WHERE stream = $1 AND key = $2"),
    changes: concat!(
        select_entry!(),
        " INDEXED BY journal_changes
        WHERE stream = $1 AND revision > $2 AND revision <= $3 AND kind <> 'recorded'"
    ),
    page: |fence| {
        format!(
            "SELECT revision, digest, kind, key, payload, body, {fence} FROM journal
            WHERE stream = $1 AND revision > $2 AND $3 ORDER BY revision LIMIT $4"
        )
    },
    asking: "SELECT stream FROM journal INDEXED BY journal_asks
        WHERE kind = 'asked' ORDER BY rowid DESC LIMIT $1",
    unfinished: "SELECT stream FROM assessments INDEXED BY assessments_unfinished
        WHERE state NOT IN ('SEALED', 'CANCELED') ORDER BY rowid",
    moved_since: "SELECT stream, max(kind <> 'recorded') FROM journal NOT INDEXED
        WHERE rowid > $1 GROUP BY stream",
    parts: "WITH RECURSIVE list (digests) AS MATERIALIZED (SELECT parts FROM blobs WHERE digest = $1),
        starts (at, size) AS (
            SELECT 1, length(digests) FROM list
            UNION ALL SELECT at + 32, size FROM starts WHERE at + 32 <= size
        )
        SELECT (SELECT bytes FROM parts WHERE digest = substr((SELECT digests FROM list), at, 32)) FROM starts",
    bytes: "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
};

/// Another process may have migrated the store since this one opened it.
pub(super) fn begin(reader: &Reader, sql: &str) -> Result<(), Error> {
    reader.one(sql, &[], |_| Ok(()))?;
    let version = reader.one("PRAGMA user_version", &[], |row| row.get::<i64>(0))?;
    if version == Some(reader.version().into()) { Ok(()) } else { Err(Error::migrated()) }
}

impl Sqlite<'_> {
    /// A full or failing disk can end the transaction, and a later write would commit by itself.
    fn still_open(&self) -> Result<&Connection, Error> {
        if self.0.is_autocommit() { Err(Error::RolledBack) } else { Ok(self.0) }
    }

    /// Gives the number of rows changed.
    fn execute(&self, sql: &str, params: Params) -> Result<usize, Error> {
        Ok(self.still_open()?.prepare_cached(sql)?.execute(params)?)
    }

    fn has_blob(&self, digest: &Digest) -> Result<bool, Error> {
        let mut query = self.0.prepare_cached("SELECT 1 FROM blobs WHERE digest = $1")?;
        Ok(query.exists(params![digest.0])?)
    }

    /// False if the stream is not at `expected`.
    fn move_head(&self, stream: &str, expected: Head, head: Head) -> Result<bool, Error> {
        let moved = match expected.revision {
            0 if expected != Head::default() => 0,
            0 => self.execute(
                "INSERT OR IGNORE INTO heads VALUES ($1, 1, $2)",
                params![stream, head.digest.0],
            )?,
            _ => self.execute(
                "UPDATE heads SET revision = revision + 1, digest = $1
                WHERE stream = $2 AND revision = $3 AND digest = $4",
                params![head.digest.0, stream, clamp(expected.revision), expected.digest.0],
            )?,
        };
        Ok(moved > 0)
    }
}

impl Transaction for Sqlite<'_> {
    fn database(&self) -> &dyn Database {
        self
    }

    fn statements(&self, version: u32) -> &'static Statements {
        if version < places::SINCE { &BEFORE_PLACES } else { &STATEMENTS }
    }

    fn now(&self) -> Time {
        crate::now()
    }

    fn each(
        &self,
        _: Reads,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Read<bool>,
    ) -> Result<(), Error> {
        Ok(Database::each(self, sql, params, take)?)
    }

    fn run(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.execute(sql, params).map(drop)
    }

    fn confirm(&self) -> Result<(), Error> {
        Ok(self.still_open()?.pragma_update(None, "user_version", VERSION)?)
    }

    fn append(
        &self,
        stream: &str,
        expected: Head,
        head: Head,
        entry: NewEntry,
    ) -> Result<bool, Error> {
        if !self.move_head(stream, expected, head)? {
            return Ok(false);
        }
        let key = entry.key.map(|key| key.0);
        let fence = entry.fence.map(|fence| fence.0);
        let NewEntry { kind, payload, body, .. } = entry;
        let sql = "INSERT INTO journal VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let mut insert = self.still_open()?.prepare_cached(sql)?;
        let row = params![stream, head.revision, kind, key, head.digest.0, payload, body, fence];
        (1..).zip(row).try_for_each(|(index, value)| insert.raw_bind_parameter(index, value))?;
        // SQLite has copied it, and makes one more copy for the row.
        drop(payload);
        Ok(insert.raw_execute()? > 0)
    }

    fn set_heartbeat(
        &self,
        stream: &str,
        attempt: AttemptId,
        beat: Heartbeat,
    ) -> Result<(), Error> {
        let (boot, uptime) = beat.uptime.map(|it| (it.boot, it.time.0)).unzip();
        let sql = "REPLACE INTO heartbeats VALUES ($1, $2, $3, $4, $5, $6)";
        self.run(sql, params![stream, attempt.0, beat.at.0, beat.age_ms, boot, uptime])
    }

    fn blob(&self, digest: &Digest) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT rowid, CASE WHEN octet_length(bytes) <= $1 THEN bytes END
            FROM blobs WHERE digest = $2";
        let read = |row: &Row| {
            if let Some(small) = bytes(row, 1)? {
                return Ok(small);
            }
            let blob = self.0.blob_open(MAIN_DB, "blobs", "bytes", row.get(0)?, true)?;
            let mut large = vec![0; blob.len()];
            blob.read_at_exact(&mut large, 0)?;
            Ok(large)
        };
        Ok(self.all(sql, params![IN_STATEMENT, digest.0], read)?.pop())
    }

    fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>, Error> {
        let mut missing = Vec::new();
        for digest in digests {
            if !self.has_blob(digest)? {
                missing.push(*digest);
            }
        }
        Ok(missing)
    }

    fn put_blob(&self, digest: &Digest, bytes: &[u8], parts: Option<&[u8]>) -> Result<(), Error> {
        if self.has_blob(digest)? {
            return Ok(());
        }
        if bytes.len() <= IN_STATEMENT {
            return self
                .run("INSERT INTO blobs VALUES ($1, $2, $3)", params![digest.0, bytes, parts]);
        }
        let sql = "INSERT INTO blobs VALUES ($1, zeroblob($2), NULL)";
        self.run(sql, params![digest.0, bytes.len()])?;
        let row = self.0.last_insert_rowid();
        let mut blob = self.0.blob_open(MAIN_DB, "blobs", "bytes", row, false)?;
        blob.write_at(bytes, 0)?;
        Ok(blob.close()?)
    }

    fn erase_blob(&self, digest: &Digest) -> Result<(), Error> {
        self.run("DELETE FROM blobs WHERE digest = $1", params![digest.0])
    }

    /// There is no other host, so the lock file says it all.
    fn own(&self, _: &str, _: u32) -> Result<Option<Box<dyn SharedLock>>, Error> {
        Ok(None)
    }

    fn owner(&self, _: &str, _: u32, local: LocalLock) -> Result<Owner, Error> {
        Ok(if local == LocalLock::Held { Owner::Alive } else { Owner::Gone })
    }

    fn back_up(&self, path: &Path, progress: Progress) -> Result<VerifiedBackup, Error> {
        Ok(backup::back_up_snapshot(self.0, path, |_| path.into(), progress)?)
    }

    fn structural_faults(&self) -> Result<Vec<String>, Error> {
        Ok(check::structural_faults(self.0, check::inspect(self.0)?.version())?)
    }

    fn index_faults(&self, version: u32, only: Option<&str>) -> Result<Vec<IndexFault>, Error> {
        match only {
            _ if version < places::SINCE => Ok(vec![]),
            None => places_check::faults(self.0),
            Some(stream) => {
                let fault =
                    |row: &Row| Ok(IndexFault::Places(stream.into(), row.get(0).unwrap_or(1)));
                Ok(self.all(places::UNPLACED_CHANGES, params![stream], fault)?)
            }
        }
    }

    fn reindex(&self) -> Result<(), Error> {
        places::REINDEX.iter().try_for_each(|sql| self.run(sql, &[]))
    }
}
