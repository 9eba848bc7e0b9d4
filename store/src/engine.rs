//! All that the shared code asks of an engine. `sqlite` and `postgres` each give it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Arc, mpsc::Receiver},
    time::Duration,
};

use assize_kernel::{AttemptId, Digest, Time};
use assize_migrations::{Database, Params, Progress, Row, Schema, VerifiedBackup};

use crate::{
    Error, Head, Heartbeat, IndexFault, Moved, NewEntry, Owner, Reader, job::Job,
    journal::ByStream, outage::Outages, owner::LocalLock, transaction::Read,
};

/// An open database.
pub(crate) trait Engine: Send + Sync {
    /// Runs `work` once, on one snapshot.
    fn read(&self, work: &mut dyn FnMut(&Reader)) -> Result<(), Error>;
    /// Commits a job on the calling thread, if that is sure to be quick. Otherwise it gives it back.
    fn commit_here(&self, job: Box<dyn Job>) -> Option<Box<dyn Job>> {
        Some(job)
    }
    /// Begins to hear of what any process writes. `None` if the journal must be polled for that.
    fn listen(&self) -> Result<Option<Box<dyn Listener>>, Error>;
    /// The longest time for which an owner is [in doubt](Owner::InDoubt) once it is watched.
    fn longest_doubt(&self) -> Duration;
    /// Gives back the room of erased rows.
    fn scrub(&self) -> Result<(), Error>;
    /// See [`Store::fold_log`](crate::Store::fold_log).
    fn fold_log(&self) {}
    /// See [`Store::copy_log`](crate::Store::copy_log).
    fn copy_log(&self) {}
    /// Sees to it that no power cut can take back what has been read.
    fn make_durable(&self) -> Result<(), Error>;
    fn close_idle_readers(&self);
}

/// A snapshot, or the write transaction. Methods with a default matter only to an engine that has
/// several writers at once, or that sends its statements over a network.
pub(crate) trait Transaction {
    /// The connection itself, which does not see writes that are held back.
    fn database(&self) -> &dyn Database;
    /// Those for a store of this schema version.
    fn statements(&self, version: u32) -> &'static Statements;
    fn now(&self) -> Time;

    /// Gives rows to `take` for as long as it gives true.
    fn each(
        &self,
        reads: Reads,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Read<bool>,
    ) -> Result<(), Error>;
    /// It may be held back, and sent after entries that are appended meanwhile.
    fn run(&self, sql: &str, params: Params) -> Result<(), Error>;
    /// Runs a statement in its order among the entries, which may change any stream.
    fn rewrite(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.run(sql, params)
    }
    /// Runs `work` once. Its statements may take as long as the store is large.
    fn without_limit(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Locks a stream, and gives `look` what was read with the lock, if this transaction does so.
    fn lock(&self, _stream: &str, _look: &mut dyn FnMut(&mut LockedStream)) -> Result<(), Error> {
        Ok(())
    }
    /// See [`Writer::reserve`](crate::Writer::reserve).
    fn reserve(&self, _unique: &Digest) {}
    /// See [`Writer::confirm`](crate::Writer::confirm).
    fn confirm(&self) -> Result<(), Error>;

    /// False if the stream is not at `expected`.
    fn append(
        &self,
        stream: &str,
        expected: Head,
        head: Head,
        entry: NewEntry,
    ) -> Result<bool, Error>;
    fn set_heartbeat(&self, stream: &str, attempt: AttemptId, beat: Heartbeat)
    -> Result<(), Error>;

    /// The bytes as they are stored.
    fn blob(&self, digest: &Digest) -> Result<Option<Vec<u8>>, Error>;
    fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>, Error>;
    fn put_blob(&self, digest: &Digest, bytes: &[u8], parts: Option<&[u8]>) -> Result<(), Error>;
    fn erase_blob(&self, digest: &Digest) -> Result<(), Error>;

    /// Shows other hosts that this process owns a generation. `None` if there can be no other.
    fn own(&self, stream: &str, generation: u32) -> Result<Option<Box<dyn SharedLock>>, Error>;
    /// `local` is what this host's lock file says.
    fn owner(&self, stream: &str, generation: u32, local: LocalLock) -> Result<Owner, Error>;

    /// Writes this snapshot to `path` as a SQLite file, and verifies that.
    fn back_up(&self, path: &Path, progress: Progress) -> Result<VerifiedBackup, Error>;
    fn structural_faults(&self) -> Result<Vec<String>, Error>;
    /// See [`Reader::index_faults`]. An engine whose journal has only its own indexes has none.
    fn index_faults(&self, _version: u32, _only: Option<&str>) -> Result<Vec<IndexFault>, Error> {
        Ok(vec![])
    }
    /// See [`Writer::reindex`](crate::Writer::reindex).
    fn reindex(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// What other hosts see of an owner.
pub(crate) trait SharedLock: Send + Sync {
    /// No other owner has it, even of the same generation.
    fn key(&self) -> i64;
    /// False if the database could not be told in time.
    fn release(&self) -> bool;
}

/// The queries that each engine must word in its own way, to get the right plan.
pub(crate) struct Statements {
    pub(crate) by_stream: ByStream,
    /// An entry, by its stream and idempotency key.
    pub(crate) keyed: &'static str,
    /// The entries other than records, by stream, revision before the first, and last revision.
    /// It ends with its conditions.
    pub(crate) changes: &'static str,
    /// Words the query for a page of entries, given what to select as their fence. Its parameters
    /// are the stream, the revision before the first, the page's bytes and its most rows.
    pub(crate) page: fn(fence: &str) -> String,
    /// The streams of the newest `asked` entries, by how many are wanted.
    pub(crate) asking: &'static str,
    pub(crate) unfinished: &'static str,
    /// Each stream with entries after a place, and whether any of those is no record.
    pub(crate) moved_since: &'static str,
    /// The bytes of a blob's parts in their order, by its digest.
    pub(crate) parts: &'static str,
    /// The size of the database.
    pub(crate) bytes: &'static str,
}

/// What a query reads, so that the writes which cannot change its answer may stay held back.
#[derive(Clone, Copy)]
pub(crate) enum Reads {
    Anything,
    Blobs,
    /// The entry that has this fence.
    Fence(Digest),
}

/// A stream that a transaction has locked, with that transaction's own writes.
#[derive(Clone, Default)]
pub(crate) struct LockedStream {
    pub(crate) head: Option<Head>,
    pub(crate) heartbeats: BTreeMap<AttemptId, Heartbeat>,
    /// Idempotency keys that no entry has.
    pub(crate) unused_keys: BTreeSet<Digest>,
}

pub(crate) trait Listener: Send {
    /// What has been announced since the last call. `None` if some of it may be lost.
    fn heard(&self) -> Option<Vec<Moved>>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// An older store is migrated.
    Write,
    /// An older store is left as it is, and one that takes no writes is opened all the same.
    Read,
}

pub(crate) type Queue = Receiver<Box<dyn Job>>;
/// Commits what is queued, until the queue is closed.
pub(crate) type Serve = Box<dyn FnOnce(&Queue) + Send>;

/// What an engine gives when it opens a store.
pub(crate) struct Connected {
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) opened: Arc<Opened>,
    /// `None` if the store can only be read.
    pub(crate) writer: Option<Serve>,
}

/// What every transaction of an open store knows of it.
pub(crate) struct Opened {
    /// The folder with this host's files.
    pub(crate) folder: PathBuf,
    pub(crate) schema: Schema,
    pub(crate) outages: Outages,
}

impl Opened {
    pub(crate) fn new(folder: PathBuf, schema: Schema) -> Arc<Self> {
        Arc::new(Self { folder, schema, outages: Outages::new() })
    }
}

/// The fault of a table, an index or a trigger that is not as the migrations made it.
pub(crate) fn changed_object(name: &str) -> String {
    format!("`{name}` was added to, changed in or dropped from the schema")
}
