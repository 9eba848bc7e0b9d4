//! One transaction. A reader's is a snapshot. A writer's locks each stream before it reads it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    time::Instant,
};

use assize_kernel::{AttemptId, Digest, Frame, Time};
use assize_migrations::{self as migrations, Database, Params, Progress, Row, VerifiedBackup};
use rusqlite::params;

use super::{
    Call, Link, Rows, Server,
    batch::Batch,
    news,
    schema::{self, LOCK_STORE, SHARE_STORE},
};
use crate::{
    Error, Head, Heartbeat, NewEntry, Owner, Scope,
    engine::{LockedStream, Reads, SharedLock, Statements, Transaction},
    journal::{ByStream, select_entry},
    owner::LocalLock,
    sqlite,
    transaction::{self, Read},
};

/// Bytes of writes that are held back.
const MOST_HELD: usize = 8 << 20;

const CHECK: &str = "SELECT digest, (extract(epoch FROM clock_timestamp()) * 1000)::bigint
    FROM migrations ORDER BY version DESC LIMIT 1";
const LOCK: &str = "SELECT pg_advisory_xact_lock($1)";
/// It is a statement of its own, so that its snapshot is taken once the locks are held.
const LOAD: &str = "SELECT wanted, revision, digest, attempt, at, age, boot, uptime
    FROM unnest($1::text[]) AS wanted
    CROSS JOIN LATERAL (SELECT revision, digest FROM heads WHERE stream = wanted LIMIT 1) AS head
    LEFT JOIN LATERAL (SELECT * FROM heartbeats WHERE stream = wanted OFFSET 0) AS beat ON true";

const STATEMENTS: Statements = Statements {
    by_stream: ByStream::INDEXED,
    keyed: concat!(select_entry!(), " WHERE stream = $1 AND key = $2"),
    changes: concat!(
        select_entry!(),
        " WHERE stream = $1 AND revision > $2 AND revision <= $3 AND kind <> 'recorded'"
    ),
    // The server sends all that is asked for, so the query ends one entry past the page.
    page: |fence| {
        format!(
            "SELECT revision, digest, kind, key, payload, body, {fence} FROM (
                SELECT *, sum(octet_length(payload) + coalesce(octet_length(body), 0))
                    OVER (ORDER BY revision ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS before
                FROM journal WHERE stream = $1 AND revision > $2 ORDER BY revision LIMIT $4
            ) AS page WHERE coalesce(before, 0) < $3 ORDER BY revision"
        )
    },
    asking: "SELECT stream FROM journal WHERE kind = 'asked' ORDER BY rowid DESC LIMIT $1",
    unfinished: "SELECT stream FROM assessments WHERE state NOT IN ('SEALED', 'CANCELED') ORDER BY rowid",
    moved_since: "WITH new AS MATERIALIZED (SELECT stream, kind FROM journal WHERE rowid > $1)
        SELECT stream, bool_or(kind <> 'recorded') FROM new GROUP BY stream",
    // `|| ''` has a long list fetched once, and not again for each part.
    parts: "WITH list AS MATERIALIZED (SELECT parts || '' AS digests FROM blobs WHERE digest = $1)
        SELECT (SELECT bytes FROM parts WHERE digest = substr((SELECT digests FROM list), at, 32))
        FROM generate_series(1, (SELECT length(digests) FROM list), 32) AS at",
    bytes: "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
        WHERE relkind = 'r' AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())",
};

pub(super) struct Begun {
    pub(super) clock: (Time, Instant),
    /// `None` for a reader.
    pub(super) locked: Option<HashMap<String, LockedStream>>,
}

pub(super) struct PostgresTransaction<'a> {
    pub(super) server: &'a Server,
    link: &'a Link,
    clock: (Time, Instant),
    locked: Option<RefCell<HashMap<String, LockedStream>>>,
    batch: RefCell<Batch>,
    /// After any error, PostgreSQL would answer a COMMIT by rolling back.
    failure: RefCell<Option<migrations::Error>>,
    /// The server knows nothing of it, so it fails at its first query.
    is_rehearsal: bool,
}

impl Server {
    pub(super) fn lock_of(&self, name: &[u8]) -> i64 {
        let digest = Frame::new("assize.lock.v1").field(self.id()).field(name).finish();
        i64::from_be_bytes(std::array::from_fn(|n| digest.0[n]))
    }

    /// Another host may have migrated the store since this one opened it.
    fn checked_clock(&self, rows: &Rows) -> Result<(Time, Instant), Error> {
        match rows.iter().next() {
            Some(row) if row.get::<String>(0)? == self.history => {
                let now = Time(row.get(1)?);
                self.opened.outages.note_clock(now);
                Ok((now, Instant::now()))
            }
            _ => Err(Error::migrated()),
        }
    }
}

pub(super) fn begin_reading(server: &Server, link: &Link) -> Result<Begun, Error> {
    let answers = link.pipeline(&[
        Call::new("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
        Call::new(CHECK),
    ])?;
    Ok(Begun { clock: server.checked_clock(&answers[1])?, locked: None })
}

/// Locks and reads those of the scopes' streams that are free. It waits for none of them, so two
/// batches cannot each hold what the other begins with.
pub(super) fn begin_writing(
    server: &Server,
    link: &Link,
    scopes: &[&Scope],
) -> Result<Begun, Error> {
    let mut streams = BTreeMap::<&str, LockedStream>::new();
    let mut keys = Vec::new();
    let mut store_lock = SHARE_STORE;
    for scope in scopes {
        if let Some((name, own)) = scope.stream().filter(|(name, _)| is_storable(name)) {
            streams.entry(name).or_default().unused_keys.extend(own);
            keys.extend(own.iter().map(|key| key.0));
        } else if matches!(scope, Scope::Store) {
            store_lock = LOCK_STORE;
        }
    }
    let locks: Vec<_> = streams.keys().map(|name| server.lock_of(name.as_bytes())).collect();
    let answers = link.pipeline(&[
        Call::new("BEGIN"),
        limit_stalls(server),
        Call::new(store_lock),
        Call::new("SELECT pg_try_advisory_xact_lock(key) FROM unnest($1::bigint[]) AS key")
            .and(locks),
        Call::new(LOAD).and(Vec::from_iter(streams.keys().map(|name| name.to_string()))),
        Call::new("SELECT key FROM journal WHERE key = ANY($1)").and(keys),
        Call::new(CHECK),
    ])?;
    let clock = server.checked_clock(&answers[6])?;
    let used =
        answers[5].iter().map(|row| transaction::digest(&row, 0)).collect::<Read<BTreeSet<_>>>()?;
    let mut locked = HashMap::with_capacity(streams.len());
    for ((name, mut stream), was_free) in streams.into_iter().zip(answers[3].iter()) {
        stream.unused_keys.retain(|key| !used.contains(key));
        if was_free.get::<bool>(0)? {
            locked.insert(name.to_owned(), stream);
        }
    }
    load(&mut locked, &answers[4])?;
    Ok(Begun { clock, locked: Some(locked) })
}

/// The server ends the transaction of a host that has stalled, and so frees its streams. One that
/// stalls while it is being answered is not idle, but its socket fills up.
pub(super) fn limit_stalls(server: &Server) -> Call {
    let sql = "SELECT set_config('idle_in_transaction_session_timeout', $1, true),
        set_config('tcp_user_timeout', $1, false)";
    Call::new(sql).and(server.address.tenure.as_millis().to_string())
}

/// What an error of a pipeline that ends in COMMIT says of that commit.
pub(super) fn of_commit(error: Error) -> Error {
    match error {
        Error::Database(lost @ migrations::Error::Disconnected(_)) => Error::OutcomeUnknown(lost),
        other => other,
    }
}

fn load(locked: &mut HashMap<String, LockedStream>, rows: &Rows) -> Read<()> {
    for row in rows.iter() {
        if let Some(stream) = locked.get_mut(&row.get::<String>(0)?) {
            stream.head =
                Some(Head { revision: row.get(1)?, digest: transaction::digest(&row, 2)? });
            if row.get::<Option<i64>>(3)?.is_some() {
                let (attempt, beat) = Heartbeat::read(&row, 3)?;
                stream.heartbeats.insert(attempt, beat);
            }
        }
    }
    Ok(())
}

fn is_storable(text: &str) -> bool {
    !text.contains('\0')
}

impl<'a> PostgresTransaction<'a> {
    pub(super) fn new(server: &'a Server, link: &'a Link, Begun { clock, locked }: Begun) -> Self {
        Self {
            server,
            link,
            clock,
            locked: locked.map(RefCell::new),
            batch: RefCell::default(),
            failure: RefCell::default(),
            is_rehearsal: false,
        }
    }

    /// One that only collects what a job would write, if the store were as `assumed`.
    pub(super) fn rehearsal(server: &'a Server, link: &'a Link, assumed: Begun) -> Self {
        Self { is_rehearsal: true, ..Self::new(server, link, assumed) }
    }

    /// What it holds back. `None` if it has failed.
    pub(super) fn into_writes(self) -> Option<Batch> {
        self.failure.into_inner().is_none().then(|| self.batch.into_inner())
    }

    /// A stream that it has locked, with its own writes.
    pub(super) fn stream(&self, name: &str) -> Option<LockedStream> {
        self.locked.as_ref()?.borrow().get(name).cloned()
    }

    pub(super) fn began(&self) -> Instant {
        self.clock.1
    }

    fn send(&self, calls: impl IntoIterator<Item = Call>) -> Result<Rows, Error> {
        self.query(Reads::Anything, calls)
    }

    /// Sends `calls`, after what is held back if they need that, and gives the rows of the last.
    fn query(&self, reads: Reads, calls: impl IntoIterator<Item = Call>) -> Result<Rows, Error> {
        if self.is_rehearsal {
            self.failure.replace(Some(migrations::Error::Busy));
        }
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        let mut all = self.batch.borrow_mut().drain(reads);
        all.extend(calls);
        let answers = self
            .link
            .pipeline(&all)
            .inspect_err(|error| _ = self.failure.replace(Some(error.clone())));
        Ok(answers?.pop().unwrap_or_default())
    }

    fn defer_blob(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.batch.borrow_mut().defer_blob(Call::with(sql, params)?);
        self.bound()
    }

    fn bound(&self) -> Result<(), Error> {
        if self.batch.borrow().bytes < MOST_HELD { Ok(()) } else { self.send([]).map(drop) }
    }

    pub(super) fn writes(&self) -> bool {
        self.locked.is_some()
    }

    pub(super) fn has_locked(&self, stream: &str) -> bool {
        !is_storable(stream)
            || self.locked.as_ref().is_some_and(|locked| locked.borrow().contains_key(stream))
    }

    /// Gives `look` a stream, once it is locked. `None` in a reader.
    fn locked<T>(
        &self,
        stream: &str,
        look: impl FnOnce(&mut LockedStream) -> T,
    ) -> Result<Option<T>, Error> {
        let Some(locked) = &self.locked else { return Ok(None) };
        if !self.has_locked(stream) {
            let lock = Call::new(LOCK).and(self.server.lock_of(stream.as_bytes()));
            let rows = self.send([lock, Call::new(LOAD).and(vec![stream.to_owned()])])?;
            let mut one = HashMap::from([(stream.into(), LockedStream::default())]);
            load(&mut one, &rows)?;
            locked.borrow_mut().extend(one);
        }
        Ok(locked.borrow_mut().get_mut(stream).map(look))
    }

    /// Each stream is locked and read again when it is next needed.
    fn forget(&self) {
        self.locked.iter().for_each(|locked| locked.borrow_mut().clear());
    }

    pub(super) fn end_job(&self, succeeded: bool) {
        // What was undone may be in any stream that is held, and may have taken its lock with it.
        if self.batch.borrow_mut().end_job(succeeded) {
            self.forget();
        }
    }

    pub(super) fn commit(self) -> Result<(), Error> {
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        let news = news::announce(self.server, &self.batch.borrow().moved);
        self.send(news.into_iter().chain([Call::new("COMMIT")])).map(drop).map_err(of_commit)
    }
}

impl Transaction for PostgresTransaction<'_> {
    fn database(&self) -> &dyn Database {
        self.link
    }

    fn statements(&self, _: u32) -> &'static Statements {
        &STATEMENTS
    }

    fn now(&self) -> Time {
        self.clock.0.plus(self.clock.1.elapsed().as_millis() as u64)
    }

    fn each(
        &self,
        reads: Reads,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Read<bool>,
    ) -> Result<(), Error> {
        let rows = match Call::with(sql, params) {
            // No row can have such a text.
            Err(migrations::Error::Nul) => return Ok(()),
            call => self.query(reads, [call?])?,
        };
        for row in rows.iter() {
            if !take(&row)? {
                break;
            }
        }
        Ok(())
    }

    fn run(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.batch.borrow_mut().defer(Call::with(sql, params)?);
        self.bound()
    }

    fn without_limit(&self, work: &mut dyn FnMut()) {
        self.link.without_limit(work);
    }

    fn lock(&self, stream: &str, look: &mut dyn FnMut(&mut LockedStream)) -> Result<(), Error> {
        self.locked(stream, look).map(drop)
    }

    /// No one sees a commit before it is synced.
    fn confirm(&self) -> Result<(), Error> {
        Ok(())
    }

    fn reserve(&self, unique: &Digest) {
        // Whatever it guards is a query, which sends this first.
        self.batch.borrow_mut().precede(Call::new(LOCK).and(self.server.lock_of(&unique.0)));
    }

    fn rewrite(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.run(sql, params)?;
        self.forget();
        self.send([]).map(drop)
    }

    fn append(
        &self,
        stream: &str,
        expected: Head,
        head: Head,
        entry: NewEntry,
    ) -> Result<bool, Error> {
        if ![stream, entry.kind, &entry.payload].into_iter().all(is_storable) {
            return Err(migrations::Error::Nul.into());
        }
        let advance = |it: &mut LockedStream| {
            let is_there = it.head.unwrap_or_default() == expected;
            if is_there {
                it.head = Some(head);
                if let Some(key) = entry.key {
                    it.unused_keys.remove(&key);
                }
                self.batch.borrow_mut().append(stream, head, entry);
            }
            is_there
        };
        let appended = self.locked(stream, advance)? == Some(true);
        self.bound().map(|()| appended)
    }

    fn set_heartbeat(
        &self,
        stream: &str,
        attempt: AttemptId,
        beat: Heartbeat,
    ) -> Result<(), Error> {
        self.locked(stream, |it| it.heartbeats.insert(attempt, beat.clone()))?
            .ok_or(migrations::Error::Nul)?;
        self.batch.borrow_mut().beat(stream, attempt, beat);
        Ok(())
    }

    fn blob(&self, digest: &Digest) -> Result<Option<Vec<u8>>, Error> {
        let call = Call::new("SELECT bytes FROM blobs WHERE digest = $1").and(digest.0);
        let rows = self.query(Reads::Blobs, [call])?;
        Ok(rows.iter().next().map(|row| row.get(0)).transpose()?)
    }

    fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>, Error> {
        let sql = "SELECT wanted FROM unnest($1::bytea[]) AS wanted
            WHERE (SELECT true FROM blobs WHERE digest = wanted) IS NULL";
        let call = Call::new(sql).and(Vec::from_iter(digests.iter().map(|it| it.0)));
        let rows = self.query(Reads::Blobs, [call])?;
        Ok(rows.iter().map(|row| transaction::digest(&row, 0)).collect::<Read<_>>()?)
    }

    fn put_blob(&self, digest: &Digest, bytes: &[u8], parts: Option<&[u8]>) -> Result<(), Error> {
        let insert =
            "INSERT INTO blobs (digest, bytes, parts) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.defer_blob(insert, params![digest.0, bytes, parts])
    }

    fn erase_blob(&self, digest: &Digest) -> Result<(), Error> {
        self.defer_blob("DELETE FROM blobs WHERE digest = $1", params![digest.0])
    }

    fn own(&self, stream: &str, generation: u32) -> Result<Option<Box<dyn SharedLock>>, Error> {
        Ok(Some(Box::new(self.take_ownership(stream, generation)?)))
    }

    fn owner(&self, stream: &str, generation: u32, local: LocalLock) -> Result<Owner, Error> {
        self.judge_owner(stream, generation, local)
    }

    fn back_up(&self, path: &Path, progress: Progress) -> Result<VerifiedBackup, Error> {
        Ok(sqlite::back_up_rows(self.link, path, |_| path.into(), progress)?)
    }

    fn structural_faults(&self) -> Result<Vec<String>, Error> {
        Ok(schema::structural_faults(self.link, schema::inspect(self.link)?.version())?)
    }
}
