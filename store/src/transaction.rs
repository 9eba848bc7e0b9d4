//! The two views of a transaction, and the little that all their queries share.

use std::ops::Deref;

use assize_kernel::{Digest, Outage, Time};
use assize_migrations::{self as migrations, Params, Row};

use crate::{
    Error,
    engine::{LockedStream, Opened, Reads, Statements, Transaction},
};

/// What reading a row gives.
pub(crate) type Read<T> = Result<T, migrations::Error>;

/// One consistent snapshot of the store.
pub struct Reader<'a> {
    pub(crate) transaction: &'a dyn Transaction,
    pub(crate) opened: &'a Opened,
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
        self.transaction.now()
    }

    /// The last time that this process found the store out of reach, by the clock of `now`.
    pub fn outage(&self, now: Time) -> Option<Outage> {
        self.opened.outages.last(now)
    }

    /// When this process opened the store, by the clock of `now`.
    pub fn opened_at(&self, now: Time) -> Time {
        self.opened.outages.opened(now)
    }

    /// A store that is only read may be older than this build.
    pub(crate) fn version(&self) -> u32 {
        self.opened.schema.version()
    }

    pub(crate) fn statements(&self) -> &'static Statements {
        self.transaction.statements(self.version())
    }

    /// Runs `work`, whose statements may take as long as the store is large.
    pub(crate) fn without_limit<T>(&self, work: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        let mut result = Err(Error::Stopped);
        self.transaction.without_limit(&mut || result = work());
        result
    }

    /// Gives `look` what was read with a stream's lock. `None` if this transaction locks no streams.
    pub(crate) fn locked<T>(
        &self,
        stream: &str,
        look: impl Fn(&mut LockedStream) -> T,
    ) -> Result<Option<T>, Error> {
        let mut seen = None;
        self.transaction.lock(stream, &mut |locked| seen = Some(look(locked)))?;
        Ok(seen)
    }

    /// Gives rows to `take` for as long as it gives true.
    pub(crate) fn each(
        &self,
        sql: &str,
        params: Params,
        mut take: impl FnMut(&Row) -> Read<bool>,
    ) -> Result<(), Error> {
        self.transaction.each(Reads::Anything, sql, params, &mut take)
    }

    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: Params,
        read: impl Fn(&Row) -> Read<T>,
    ) -> Result<Option<T>, Error> {
        let mut first = None;
        self.each(sql, params, |row| {
            first = Some(read(row)?);
            Ok(false)
        })?;
        Ok(first)
    }

    pub(crate) fn all<T, C: Default + Extend<T>>(
        &self,
        sql: &str,
        params: Params,
        read: impl Fn(&Row) -> Read<T>,
    ) -> Result<C, Error> {
        let mut all = C::default();
        self.each(sql, params, |row| {
            all.extend([read(row)?]);
            Ok(true)
        })?;
        Ok(all)
    }
}

impl Writer<'_> {
    /// It may be sent later, and after any entries that are appended meanwhile.
    pub(crate) fn run(&self, sql: &str, params: Params) -> Result<(), Error> {
        self.transaction.run(sql, params)
    }

    /// Makes this transaction sync even if it changes nothing.
    ///
    /// On SQLite, a commit whose process died before its sync can be read, yet still be lost to a
    /// power cut. So a repeated command syncs before it answers with the first receipt.
    pub fn confirm(&self) -> Result<(), Error> {
        self.transaction.confirm()
    }

    /// Makes every other writer that reserves this digest wait until this one has committed.
    pub fn reserve(&self, unique: &Digest) {
        self.transaction.reserve(unique);
    }
}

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
