//! The append-only, hash-chained journal.

use assize_kernel::{Digest, Frame};
use assize_migrations::Row;
use rusqlite::{Connection, params};

use crate::{
    Error, Reader, Writer,
    postgres::Locked,
    sql::{self, Engine, Read, indexed},
};

/// A page of entries ends once it holds this many bytes.
const PAGE_BYTES: usize = 2 << 20;
/// Or this many of them.
const PAGE_ENTRIES: usize = 8192;

/// The last entry of a stream. The default is the head of a stream that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub revision: u64,
    pub digest: Digest,
}

impl Head {
    /// The head after one more entry.
    pub fn next(self, stream: &str, payload: &[u8]) -> Self {
        let revision = self.revision.saturating_add(1);
        let mut frame = Frame::new("assize.entry.v1");
        frame.field(stream).number(revision).field(self.digest.0).field(payload);
        Self { revision, digest: frame.finish() }
    }
}

/// An entry as it is stored. Nothing in it has been checked.
#[derive(Clone, Debug)]
pub struct Entry {
    pub head: Head,
    pub kind: String,
    pub key: Option<Digest>,
    pub payload: Vec<u8>,
    /// Read only by [`Reader::page`].
    pub body: Option<Vec<u8>>,
}

pub struct Page {
    pub entries: Vec<Entry>,
    /// Whether the stream goes on after these.
    pub more: bool,
}

#[derive(Clone, Copy)]
pub struct NewEntry<'a> {
    pub kind: &'a str,
    pub key: Option<Digest>,
    pub payload: &'a str,
    pub body: Option<&'a [u8]>,
}

fn head(row: &Row) -> Read<Head> {
    Ok(Head { revision: row.get(0)?, digest: sql::digest(row, 1)? })
}

fn entry(row: &Row) -> Read<Entry> {
    Ok(Entry {
        head: head(row)?,
        kind: row.get(2)?,
        key: sql::optional_digest(row, 3)?,
        payload: sql::bytes(row, 4)?.unwrap_or_default(),
        body: sql::bytes(row, 5)?,
    })
}

/// What [`entry`] reads, with no body.
macro_rules! select {
    () => {
        "SELECT revision, digest, kind, key, payload, NULL FROM journal"
    };
}

impl Reader<'_> {
    /// In a write on PostgreSQL, locks a stream and gives `look` what was read with the lock.
    pub(crate) fn locked<T>(
        &self,
        stream: &str,
        look: impl FnOnce(&mut Locked) -> T,
    ) -> Result<Option<T>, Error> {
        match self.0 {
            Engine::Sqlite(_) => Ok(None),
            Engine::Postgres(transaction) => transaction.locked(stream, look),
        }
    }

    pub fn head(&self, stream: &str) -> Result<Option<Head>, Error> {
        if let Some(head) = self.locked(stream, |it| it.head)? {
            return Ok(head);
        }
        self.one("SELECT revision, digest FROM heads WHERE stream = $1", params![stream], head)
    }

    /// The head that a stream had at `revision`.
    pub fn head_at(&self, stream: &str, revision: u64) -> Result<Option<Head>, Error> {
        let sql = "SELECT revision, digest FROM journal WHERE stream = $1 AND revision = $2";
        self.one(sql, params![stream, clamp(revision)], head)
    }

    pub fn entry(&self, stream: &str, revision: u64) -> Result<Option<Entry>, Error> {
        let sql = concat!(select!(), " WHERE stream = $1 AND revision = $2");
        self.one(sql, params![stream, clamp(revision)], entry)
    }

    /// The entry that a command with this idempotency key wrote.
    pub fn keyed(&self, stream: &str, key: &Digest) -> Result<Option<Entry>, Error> {
        if self.locked(stream, |it| it.unused_keys.contains(key))? == Some(true) {
            return Ok(None);
        }
        let sql = indexed!(self, select!(), "journal_keys", "WHERE stream = $1 AND key = $2");
        self.one(sql, params![stream, key.0], entry)
    }

    pub fn body(&self, stream: &str, revision: u64) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT body FROM journal WHERE stream = $1 AND revision = $2";
        let body = |row: &Row| sql::bytes(row, 0);
        Ok(self.one(sql, params![stream, clamp(revision)], body)?.flatten())
    }

    /// The entries other than records, from after one revision up to and including another.
    pub fn changes(&self, stream: &str, after: u64, to: u64) -> Result<Vec<Entry>, Error> {
        let sql = indexed!(
            self,
            select!(),
            "journal_changes",
            "WHERE stream = $1 AND revision > $2 AND revision <= $3 AND kind <> 'recorded' ORDER BY revision"
        );
        self.all(sql, params![stream, clamp(after), clamp(to)], entry)
    }

    /// The next entries after a revision, with their bodies. Long reads go page by page, since a
    /// snapshot held open makes the log grow without bound.
    pub fn page(&self, stream: &str, after: u64) -> Result<Page, Error> {
        // PostgreSQL sends all that is asked for, so there the query ends one entry past the page.
        let sql = self.db().pick(
            "SELECT revision, digest, kind, key, payload, body FROM journal
            WHERE stream = $1 AND revision > $2 AND $3 ORDER BY revision LIMIT $4",
            "SELECT revision, digest, kind, key, payload, body FROM (
                SELECT *, sum(octet_length(payload) + coalesce(octet_length(body), 0))
                    OVER (ORDER BY revision ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS before
                FROM journal WHERE stream = $1 AND revision > $2 ORDER BY revision LIMIT $4
            ) AS page WHERE coalesce(before, 0) < $3 ORDER BY revision",
        );
        // The first page also shows any row that was put before revision 1.
        let after = if after == 0 { i64::MIN } else { clamp(after) };
        let (mut page, mut size) = (Page { entries: Vec::new(), more: false }, 0);
        let read = self.each(sql, params![stream, after, PAGE_BYTES, PAGE_ENTRIES + 1], |row| {
            page.more = size >= PAGE_BYTES || page.entries.len() == PAGE_ENTRIES;
            if !page.more {
                let entry = entry(row)?;
                size += entry.payload.len() + entry.body.as_ref().map_or(0, Vec::len);
                page.entries.push(entry);
            }
            Ok(!page.more)
        });
        match read {
            // A damaged entry begins a page, so that the caller knows its revision.
            Err(_) if !page.entries.is_empty() => Ok(Page { more: true, ..page }),
            read => read.map(|()| page),
        }
    }

    /// The streams of the newest entries that ask for an approval.
    pub fn asking(&self, limit: usize) -> Result<Vec<String>, Error> {
        let sql = indexed!(
            self,
            "SELECT stream FROM journal",
            "journal_asks",
            "WHERE kind = 'asked' ORDER BY rowid DESC LIMIT $1"
        );
        self.all(sql, params![limit], |row| row.get(0))
    }

    /// The next streams that the journal has entries of, in the order of their names.
    pub fn streams(&self, after: &str, limit: usize) -> Result<Vec<String>, Error> {
        // Each step leaps over a stream's entries, however many they are.
        let sql = "WITH RECURSIVE next (name) AS (
                SELECT min(stream) FROM journal WHERE stream > $1
                UNION ALL
                SELECT (SELECT min(stream) FROM journal WHERE stream > name) FROM next WHERE name IS NOT NULL
            )
            SELECT name FROM next WHERE name IS NOT NULL LIMIT $2";
        self.all(sql, params![after, limit], |row| row.get(0))
    }
}

impl Writer<'_> {
    /// Appends an entry, if the stream is still at `expected`.
    pub fn append(&self, stream: &str, expected: Head, entry: &NewEntry) -> Result<Head, Error> {
        let head = expected.next(stream, entry.payload.as_bytes());
        let appended = match self.0.0 {
            Engine::Sqlite(connection) => append(connection, stream, expected, head, entry)?,
            Engine::Postgres(transaction) => transaction.append(stream, expected, head, entry)?,
        };
        if appended { Ok(head) } else { Err(Error::Moved(stream.into())) }
    }
}

/// False if the stream is not at `expected`.
fn append(
    connection: &Connection,
    stream: &str,
    expected: Head,
    head: Head,
    entry: &NewEntry,
) -> Result<bool, Error> {
    let moved = match expected.revision {
        0 if expected != Head::default() => 0,
        0 => sql::execute(
            connection,
            "INSERT OR IGNORE INTO heads VALUES ($1, 1, $2)",
            params![stream, head.digest.0],
        )?,
        _ => sql::execute(
            connection,
            "UPDATE heads SET revision = revision + 1, digest = $1
            WHERE stream = $2 AND revision = $3 AND digest = $4",
            params![head.digest.0, stream, clamp(expected.revision), expected.digest.0],
        )?,
    };
    let NewEntry { kind, key, payload, body } = entry;
    let row =
        params![stream, head.revision, kind, key.map(|key| key.0), head.digest.0, payload, body];
    let insert = "INSERT INTO journal VALUES ($1, $2, $3, $4, $5, $6, $7)";
    Ok(moved > 0 && sql::execute(connection, insert, row)? > 0)
}

/// SQLite's integers are signed.
fn clamp(revision: u64) -> i64 {
    revision.try_into().unwrap_or(i64::MAX)
}
