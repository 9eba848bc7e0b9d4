//! The append-only, hash-chained journal.

use assize_kernel::{Digest, Frame};
use assize_migrations::Row;
use rusqlite::params;

use crate::{
    Error, Reader, Writer,
    engine::Reads,
    transaction::{self, Read},
};

/// A page of entries ends once it holds this many bytes.
const PAGE_BYTES: usize = 2 << 20;
/// Or this many of them.
const PAGE_ENTRIES: usize = 8192;
/// The schema version that gave the journal its `fence` column.
const FENCES_SINCE: u32 = 6;
/// The one since which a program can be updated.
const UPDATES_SINCE: u32 = 7;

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
pub struct JournalEntry {
    pub head: Head,
    pub kind: String,
    pub key: Option<Digest>,
    pub payload: Vec<u8>,
    /// Read only by [`Reader::page`].
    pub body: Option<Vec<u8>>,
    /// Read only by [`Reader::page`], and only if the store [has fences](Reader::has_fences).
    pub fence: Option<Digest>,
}

pub struct Page {
    pub entries: Vec<JournalEntry>,
    /// Whether the stream goes on after these.
    pub more: bool,
}

#[derive(Clone)]
pub struct NewEntry<'a> {
    pub kind: &'a str,
    pub key: Option<Digest>,
    /// One that is owned is freed as soon as the engine has its own copy.
    pub payload: std::borrow::Cow<'a, str>,
    pub body: Option<&'a [u8]>,
    /// That of the attempt which the entry starts.
    pub fence: Option<Digest>,
}

/// Conditions on the table `journal` that find the entries of the stream `$1` without a scan.
pub(crate) struct ByStream {
    /// The entry whose revision is `$2`.
    pub(crate) at: &'static str,
    pub(crate) last: &'static str,
    pub(crate) all: &'static str,
    /// The entries, of any stream, through which its name is found.
    pub(crate) names: &'static str,
}

impl ByStream {
    /// Where the engine keeps an index of the stream and revision of every entry.
    pub(crate) const INDEXED: Self = Self {
        at: "stream = $1 AND revision = $2",
        last: "stream = $1 ORDER BY revision DESC LIMIT 1",
        all: "stream = $1",
        names: "true",
    };
}

fn head(row: &Row) -> Read<Head> {
    Ok(Head { revision: row.get(0)?, digest: transaction::digest(row, 1)? })
}

fn entry(row: &Row) -> Read<JournalEntry> {
    Ok(JournalEntry {
        head: head(row)?,
        kind: row.get(2)?,
        key: transaction::optional_digest(row, 3)?,
        payload: transaction::bytes(row, 4)?.unwrap_or_default(),
        body: transaction::bytes(row, 5)?,
        fence: transaction::optional_digest(row, 6)?,
    })
}

/// What [`entry`] reads, with no body and no fence.
macro_rules! select_entry {
    () => {
        "SELECT revision, digest, kind, key, payload, NULL, NULL FROM journal"
    };
}
pub(crate) use select_entry;

impl Reader<'_> {
    pub(crate) fn by_stream(&self) -> &'static ByStream {
        &self.statements().by_stream
    }

    pub fn head(&self, stream: &str) -> Result<Option<Head>, Error> {
        if let Some(head) = self.locked(stream, |it| it.head)? {
            return Ok(head);
        }
        self.one("SELECT revision, digest FROM heads WHERE stream = $1", params![stream], head)
    }

    /// The head that a stream had at `revision`.
    pub fn head_at(&self, stream: &str, revision: u64) -> Result<Option<Head>, Error> {
        let sql = format!("SELECT revision, digest FROM journal WHERE {}", self.by_stream().at);
        self.one(&sql, params![stream, clamp(revision)], head)
    }

    pub fn entry(&self, stream: &str, revision: u64) -> Result<Option<JournalEntry>, Error> {
        let sql = format!("{} WHERE {}", select_entry!(), self.by_stream().at);
        self.one(&sql, params![stream, clamp(revision)], entry)
    }

    /// The entry that a command with this idempotency key wrote.
    pub fn keyed(&self, stream: &str, key: &Digest) -> Result<Option<JournalEntry>, Error> {
        if self.locked(stream, |it| it.unused_keys.contains(key))? == Some(true) {
            return Ok(None);
        }
        self.one(self.statements().keyed, params![stream, key.0], entry)
    }

    /// A store that is opened to read may be older than the `fence` column.
    pub fn has_fences(&self) -> bool {
        self.version() >= FENCES_SINCE
    }

    /// The stream in which an attempt started under this fence.
    pub fn fenced(&self, fence: &Digest) -> Result<Option<String>, Error> {
        if !self.has_fences() {
            return Err(Error::ReadOnly);
        }
        let sql = "SELECT stream FROM journal WHERE fence = $1";
        let mut stream = None;
        self.transaction.each(Reads::Fence(*fence), sql, params![fence.0], &mut |row| {
            stream = Some(row.get(0)?);
            Ok(false)
        })?;
        Ok(stream)
    }

    pub fn body(&self, stream: &str, revision: u64) -> Result<Option<Vec<u8>>, Error> {
        let sql = format!("SELECT body FROM journal WHERE {}", self.by_stream().at);
        let body = |row: &Row| transaction::bytes(row, 0);
        Ok(self.one(&sql, params![stream, clamp(revision)], body)?.flatten())
    }

    /// The entries other than records, from after one revision up to and including another.
    pub fn changes(&self, stream: &str, after: u64, to: u64) -> Result<Vec<JournalEntry>, Error> {
        let sql = format!("{} ORDER BY revision", self.statements().changes);
        self.all(&sql, params![stream, clamp(after), clamp(to)], entry)
    }

    /// An assessment's [`changes`](Self::changes), less those that hold findings and that came
    /// before the start of the attempt with this fence.
    pub fn changes_for(&self, stream: &str, fence: &Digest) -> Result<Vec<JournalEntry>, Error> {
        let sql = format!(
            "{} AND (kind NOT IN ('contribution_admitted', 'contracts_resolved', 'outcomes_derived')
                OR revision > (SELECT min(revision) FROM journal WHERE fence = $4))
            ORDER BY revision",
            self.statements().changes
        );
        self.all(&sql, params![stream, 0_i64, i64::MAX, fence.0], entry)
    }

    /// The next entries after a revision, with their bodies. Long reads go page by page, since a
    /// snapshot held open makes the log grow without bound.
    pub fn page(&self, stream: &str, after: u64) -> Result<Page, Error> {
        let sql = (self.statements().page)(if self.has_fences() { "fence" } else { "NULL" });
        // The first page also shows any row that was put before revision 1.
        let after = if after == 0 { i64::MIN } else { clamp(after) };
        let mut page = Page { entries: Vec::new(), more: false };
        let mut size = 0;
        let read = self.each(&sql, params![stream, after, PAGE_BYTES, PAGE_ENTRIES + 1], |row| {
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

    /// Whether a program of this assessment was updated.
    pub fn has_update(&self, stream: &str) -> Result<bool, Error> {
        let sql = "SELECT stream FROM journal WHERE stream = $1 AND kind = 'updated' LIMIT 1";
        let is_possible = self.version() >= UPDATES_SINCE;
        Ok(is_possible && self.one(sql, params![stream], |row| row.get::<String>(0))?.is_some())
    }

    /// The streams of the newest entries that ask for an approval.
    pub fn asking(&self, limit: usize) -> Result<Vec<String>, Error> {
        let sql = self.statements().asking;
        self.all(sql, params![limit], |row| row.get(0))
    }

    /// The next streams that the journal has entries of, in the order of their names.
    pub fn streams(&self, after: &str, limit: usize) -> Result<Vec<String>, Error> {
        // Each step leaps over a stream's entries, however many they are.
        let names = self.by_stream().names;
        let sql = format!(
            "WITH RECURSIVE next (name) AS (
                SELECT min(stream) FROM journal WHERE stream > $1 AND {names}
                UNION ALL
                SELECT (SELECT min(stream) FROM journal WHERE stream > name AND {names})
                FROM next WHERE name IS NOT NULL
            )
            SELECT name FROM next WHERE name IS NOT NULL LIMIT $2"
        );
        self.all(&sql, params![after, limit], |row| row.get(0))
    }
}

impl Writer<'_> {
    /// Appends an entry, if the stream is still at `expected`.
    pub fn append(&self, stream: &str, expected: Head, entry: NewEntry) -> Result<Head, Error> {
        let head = expected.next(stream, entry.payload.as_bytes());
        let appended = self.transaction.append(stream, expected, head, entry)?;
        if appended { Ok(head) } else { Err(Error::Moved(stream.into())) }
    }
}

/// A database's integers are signed.
pub(crate) fn clamp(revision: u64) -> i64 {
    revision.try_into().unwrap_or(i64::MAX)
}
