//! The append-only, hash-chained journal.

use assize_kernel::{Digest, Frame};
use rusqlite::{Row, params};

use crate::{Error, Reader, Writer, sql};

/// A page of entries ends once it holds this many bytes.
const PAGE_BYTES: usize = 2 << 20;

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

pub struct NewEntry<'a> {
    pub kind: &'a str,
    pub key: Option<Digest>,
    pub payload: &'a str,
    pub body: Option<&'a [u8]>,
}

fn head(row: &Row) -> rusqlite::Result<Head> {
    Ok(Head { revision: row.get(0)?, digest: sql::digest(row, 1)? })
}

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    Ok(Entry {
        head: head(row)?,
        kind: row.get(2)?,
        key: sql::optional_digest(row, 3)?,
        payload: sql::bytes(row, 4)?.unwrap_or_default().into(),
        body: sql::bytes(row, 5)?.map(Vec::from),
    })
}

/// A query for what [`entry`] reads.
macro_rules! select {
    ($body:literal, $rest:literal) => {
        concat!("SELECT revision, digest, kind, key, payload, ", $body, " FROM journal ", $rest)
    };
}

impl Reader<'_> {
    pub fn head(&self, stream: &str) -> Result<Option<Head>, Error> {
        self.one("SELECT revision, digest FROM heads WHERE stream = ?", [stream], head)
    }

    /// The head that a stream had at `revision`.
    pub fn head_at(&self, stream: &str, revision: u64) -> Result<Option<Head>, Error> {
        let sql = "SELECT revision, digest FROM journal WHERE stream = ? AND revision = ?";
        self.one(sql, params![stream, clamp(revision)], head)
    }

    pub fn entry(&self, stream: &str, revision: u64) -> Result<Option<Entry>, Error> {
        let sql = select!("NULL", "WHERE stream = ? AND revision = ?");
        self.one(sql, params![stream, clamp(revision)], entry)
    }

    /// The entry that a command with this idempotency key wrote.
    pub fn keyed(&self, stream: &str, key: &Digest) -> Result<Option<Entry>, Error> {
        let sql = select!("NULL", "INDEXED BY journal_keys WHERE stream = ? AND key = ?");
        self.one(sql, params![stream, key.0], entry)
    }

    pub fn body(&self, stream: &str, revision: u64) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT body FROM journal WHERE stream = ? AND revision = ?";
        let body = |row: &Row| Ok(sql::bytes(row, 0)?.map(Vec::from));
        Ok(self.one(sql, params![stream, clamp(revision)], body)?.flatten())
    }

    /// The entries other than records, from after one revision up to and including another.
    pub fn changes(&self, stream: &str, after: u64, to: u64) -> Result<Vec<Entry>, Error> {
        let sql = select!(
            "NULL",
            "INDEXED BY journal_changes WHERE stream = ? AND revision > ? AND revision <= ?
             AND kind <> 'recorded' ORDER BY revision"
        );
        self.all(sql, params![stream, clamp(after), clamp(to)], entry)
    }

    /// The next entries after a revision, with their bodies. Long reads go page by page, since a
    /// snapshot held open makes the log grow without bound.
    pub fn page(&self, stream: &str, after: u64) -> Result<Page, Error> {
        let sql = select!("body", "WHERE stream = ? AND revision > ? ORDER BY revision");
        let mut query = self.0.prepare_cached(sql)?;
        // The first page also shows any row that was put before revision 1.
        let after = if after == 0 { i64::MIN } else { clamp(after) };
        let (mut entries, mut size) = (Vec::new(), 0);
        for entry in query.query_map(params![stream, after], entry)? {
            // A damaged entry begins a page, so that the caller knows its revision.
            if size >= PAGE_BYTES || (entry.is_err() && !entries.is_empty()) {
                return Ok(Page { entries, more: true });
            }
            let entry = entry?;
            size += entry.payload.len() + entry.body.as_ref().map_or(0, Vec::len);
            entries.push(entry);
        }
        Ok(Page { entries, more: false })
    }

    /// The streams of the newest entries that ask for an approval.
    pub fn asking(&self, limit: usize) -> Result<Vec<String>, Error> {
        let sql = "SELECT stream FROM journal INDEXED BY journal_asks
                   WHERE kind = 'asked' ORDER BY rowid DESC LIMIT ?";
        self.all(sql, [limit], |row| row.get(0))
    }

    /// The next streams that the journal has entries of, in the order of their names.
    pub fn streams(&self, after: &str, limit: usize) -> Result<Vec<String>, Error> {
        let mut streams = Vec::<String>::new();
        while streams.len() < limit {
            let sql = "SELECT stream FROM journal WHERE stream > ? ORDER BY stream LIMIT 1";
            match self.one(sql, [streams.last().map_or(after, |last| last)], |row| row.get(0))? {
                Some(stream) => streams.push(stream),
                None => break,
            }
        }
        Ok(streams)
    }
}

impl Writer<'_> {
    /// Appends an entry, if the stream is still at `expected`.
    pub fn append(&self, stream: &str, expected: Head, entry: &NewEntry) -> Result<Head, Error> {
        let head = expected.next(stream, entry.payload.as_bytes());
        let moved = match expected.revision {
            0 if expected != Head::default() => 0,
            0 => self.run(
                "INSERT OR IGNORE INTO heads VALUES (?, 1, ?)",
                params![stream, head.digest.0],
            )?,
            _ => self.run(
                "UPDATE heads SET revision = revision + 1, digest = ?
                 WHERE stream = ? AND revision = ? AND digest = ?",
                params![head.digest.0, stream, clamp(expected.revision), expected.digest.0],
            )?,
        };
        if moved == 0 {
            return Err(Error::Moved(stream.into()));
        }
        let key = entry.key.map(|key| key.0);
        self.run(
            "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                stream,
                head.revision,
                entry.kind,
                key,
                head.digest.0,
                entry.payload,
                entry.body
            ],
        )?;
        Ok(head)
    }
}

/// SQLite's integers are signed.
fn clamp(revision: u64) -> i64 {
    revision.try_into().unwrap_or(i64::MAX)
}
