//! The two views of a transaction, and the little that all their queries share.

use std::ops::Deref;

use assize_kernel::{Digest, Outage, Time};
use assize_migrations::{self as migrations, Db, Params, Row};
use rusqlite::Connection;

use crate::{Error, now, postgres::Transaction, store::Opened};

/// What reading a row gives.
pub(crate) type Read<T> = Result<T, migrations::Error>;

/// One consistent snapshot of the store.
pub struct Reader<'a>(pub(crate) Engine<'a>, pub(crate) &'a Opened);

#[derive(Clone, Copy)]
pub(crate) enum Engine<'a> {
    Sqlite(&'a Connection),
    Postgres(&'a Transaction<'a>),
}

/// The write transaction. It reads its own writes, and no one else changes a stream whose head,
/// keys or heartbeats it has read.
pub struct Writer<'a>(pub(crate) Reader<'a>);

impl<'a> Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.0
    }
}

impl Reader<'_> {
    /// The time on the store's clock, which all its hosts share.
    pub fn now(&self) -> Time {
        match self.0 {
            Engine::Sqlite(_) => now(),
            Engine::Postgres(transaction) => transaction.now(),
        }
    }

    /// The last time that this process found the store out of reach, by the clock of `now`.
    pub fn outage(&self, now: Time) -> Option<Outage> {
        self.1.outages.last(now)
    }

    /// When this process opened the store, by the clock of `now`.
    pub fn opened_at(&self, now: Time) -> Time {
        self.1.outages.opened(now)
    }

    /// A store that is only read may be older than this build.
    pub(crate) fn version(&self) -> u32 {
        self.1.schema.version()
    }

    pub(crate) fn db(&self) -> Db<'_> {
        match self.0 {
            Engine::Sqlite(connection) => Db::Sqlite(connection),
            Engine::Postgres(transaction) => Db::Postgres(transaction.link),
        }
    }

    /// Runs `work`, whose statements may take as long as the store is large.
    pub(crate) fn without_limit<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.0 {
            Engine::Sqlite(_) => work(),
            Engine::Postgres(transaction) => transaction.link.without_limit(work),
        }
    }

    /// Gives rows to `take` for as long as it gives true.
    pub(crate) fn each(
        &self,
        sql: &str,
        params: Params,
        mut take: impl FnMut(&Row) -> Read<bool>,
    ) -> Result<(), Error> {
        match self.0 {
            Engine::Sqlite(_) => Ok(self.db().each(sql, params, &mut take)?),
            Engine::Postgres(transaction) => transaction.each(sql, params, &mut take),
        }
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: Params,
        read: impl Fn(&Row) -> Read<T>,
    ) -> Result<Option<T>, Error> {
        let mut first = None;
        self.each(sql, params, |row| read(row).map(|it| first = Some(it)).map(|()| false))?;
        Ok(first)
    }

    pub(crate) fn all<T, C: Default + Extend<T>>(
        &self,
        sql: &str,
        params: Params,
        read: impl Fn(&Row) -> Read<T>,
    ) -> Result<C, Error> {
        let mut all = C::default();
        self.each(sql, params, |row| read(row).map(|it| all.extend([it])).map(|()| true))?;
        Ok(all)
    }
}

impl Writer<'_> {
    /// On PostgreSQL it is sent later, and after any entries that are appended meanwhile.
    pub(crate) fn run(&self, sql: &str, params: Params) -> Result<(), Error> {
        match self.0.0 {
            Engine::Sqlite(connection) => execute(connection, sql, params).map(drop),
            Engine::Postgres(transaction) => transaction.defer(sql, params),
        }
    }

    /// Makes this transaction sync even if it changes nothing.
    ///
    /// On SQLite, a commit whose process died before its sync can be read, yet still be lost to a
    /// power cut. So a repeated command syncs before it answers with the first receipt.
    pub fn confirm(&self) -> Result<(), Error> {
        match self.0.0 {
            Engine::Sqlite(connection) => {
                Ok(open(connection)?.pragma_update(None, "user_version", migrations::VERSION)?)
            }
            Engine::Postgres(_) => Ok(()),
        }
    }

    /// Makes every other writer that reserves this digest wait until this one has committed.
    pub fn reserve(&self, unique: &Digest) {
        if let Engine::Postgres(transaction) = self.0.0 {
            transaction.reserve(unique);
        }
    }
}

/// A full or failing disk can end the transaction, and a later write would commit by itself.
fn open(connection: &Connection) -> Result<&Connection, Error> {
    if connection.is_autocommit() { Err(Error::RolledBack) } else { Ok(connection) }
}

/// Gives the number of rows changed.
pub(crate) fn execute(connection: &Connection, sql: &str, params: Params) -> Result<usize, Error> {
    Ok(open(connection)?.prepare_cached(sql)?.execute(params)?)
}

/// A query that SQLite must be told the index for.
macro_rules! indexed {
    ($reader:expr, $select:expr, $index:literal, $rest:literal) => {
        $reader.db().pick(
            concat!($select, " INDEXED BY ", $index, " ", $rest),
            concat!($select, " ", $rest),
        )
    };
}
pub(crate) use indexed;

pub(crate) fn digest(row: &Row, column: usize) -> Read<Digest> {
    row.get(column).map(Digest)
}

pub(crate) fn optional_digest(row: &Row, column: usize) -> Read<Option<Digest>> {
    Ok(row.get::<Option<_>>(column)?.map(Digest))
}

/// A column's bytes, whether it holds text or a blob.
pub(crate) fn bytes(row: &Row, column: usize) -> Read<Option<Vec<u8>>> {
    Ok(row.value(column)?.as_bytes_or_null().map_err(rusqlite::Error::from)?.map(Vec::from))
}
