//! What is asked of a connection, on any engine. Values have SQLite's types on all of them.

use rusqlite::{
    ToSql,
    types::{FromSql, Value, ValueRef},
};

use crate::{Error, Reason};

/// Parameters are `$1`, `$2` and so on. SQLite numbers them as they first appear.
pub type Params<'a> = &'a [&'a dyn ToSql];

/// Which folder of numbered SQL a database takes.
#[derive(Clone, Copy, Debug)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub trait Database {
    fn dialect(&self) -> Dialect;

    /// Streams rows for as long as `take` gives true. `take` must not query this connection.
    fn each(
        &self,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Result<bool, Error>,
    ) -> Result<(), Error>;

    /// Runs a statement once for each row of parameters.
    fn run_for_each(&self, sql: &str, rows: &[Vec<Value>]) -> Result<(), Error>;

    /// Runs any number of statements that have no parameters.
    fn script(&self, sql: &str) -> Result<(), Error>;
}

/// A row as its driver has it.
pub trait Columns {
    fn count(&self) -> usize;
    fn value(&self, column: usize) -> Result<ValueRef<'_>, Error>;
}

pub struct Row<'a>(pub &'a dyn Columns);

impl Row<'_> {
    pub fn value(&self, column: usize) -> Result<ValueRef<'_>, Error> {
        self.0.value(column)
    }

    pub fn get<T: FromSql>(&self, column: usize) -> Result<T, Error> {
        T::column_result(self.value(column)?).map_err(|cause| {
            let why = format!("column {column} of a row is wrong: {cause}");
            Error::Corrupt(Reason::caused_by(why, cause))
        })
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Result<ValueRef<'_>, Error>> {
        (0..self.0.count()).map(|column| self.value(column))
    }
}

/// Short ways to query a [`Database`].
pub trait Queries: Database {
    fn all<T>(
        &self,
        sql: &str,
        params: Params,
        read: impl Fn(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.each(sql, params, &mut |row| {
            all.push(read(row)?);
            Ok(true)
        })?;
        Ok(all)
    }

    /// The one value that a query gives.
    fn value<T: FromSql>(&self, sql: &str) -> Result<T, Error> {
        let none = || Error::Corrupt("a row is missing".into());
        self.all(sql, &[], |row| row.get(0))?.pop().ok_or_else(none)
    }

    /// A digest of the rows that a query gives. It is the same on every engine.
    fn rows_digest(&self, sql: &str) -> Result<blake3::Hash, Error> {
        let mut hasher = blake3::Hasher::new();
        self.each(sql, &[], &mut |row| {
            for value in row.values() {
                let (tag, number, bytes): (u8, u64, &[u8]) = match value? {
                    ValueRef::Null => (0, 0, &[]),
                    ValueRef::Integer(value) => (1, value.cast_unsigned(), &[]),
                    ValueRef::Real(value) => (2, value.to_bits(), &[]),
                    ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
                    ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
                };
                hasher.update(&[tag]).update(&number.to_be_bytes()).update(bytes);
            }
            Ok(true)
        })?;
        Ok(hasher.finalize())
    }
}

impl<D: Database + ?Sized> Queries for D {}
