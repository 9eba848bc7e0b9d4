//! The two views of a transaction, and the little that all their queries share.

use std::ops::Deref;

use assize_kernel::Digest;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use crate::Error;

/// One consistent snapshot of the store.
pub struct Reader<'a>(pub(crate) &'a Connection);

/// The write transaction. It reads its own writes.
pub struct Writer<'a>(pub(crate) Reader<'a>);

impl<'a> Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.0
    }
}

impl Reader<'_> {
    pub(crate) fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Error> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(crate) fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C, Error> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

impl Writer<'_> {
    /// A full or failing disk can end the transaction, and a later write would commit by itself.
    fn transaction(&self) -> Result<&Connection, Error> {
        if self.0.0.is_autocommit() { Err(Error::RolledBack) } else { Ok(self.0.0) }
    }

    /// Gives the number of rows changed.
    pub(crate) fn run(&self, sql: &str, params: impl Params) -> Result<usize, Error> {
        Ok(self.transaction()?.prepare_cached(sql)?.execute(params)?)
    }

    /// Makes this transaction sync even if it changes nothing.
    ///
    /// A commit whose process died before its sync can be read, yet still be lost to a power
    /// cut. So a repeated command syncs before it answers with the first receipt.
    pub fn confirm(&self) -> Result<(), Error> {
        Ok(self.transaction()?.pragma_update(None, "user_version", assize_migrations::VERSION)?)
    }
}

pub(crate) fn digest(row: &Row, column: usize) -> rusqlite::Result<Digest> {
    row.get(column).map(Digest)
}

pub(crate) fn optional_digest(row: &Row, column: usize) -> rusqlite::Result<Option<Digest>> {
    Ok(row.get::<_, Option<_>>(column)?.map(Digest))
}

/// A column's bytes, whether it holds text or a blob.
pub(crate) fn bytes<'a>(row: &'a Row, column: usize) -> rusqlite::Result<Option<&'a [u8]>> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?)
}
