//! Queries on either engine. Values have SQLite's types on both.

use rusqlite::{
    Connection, ToSql, params_from_iter,
    types::{FromSql, ValueRef},
};

use crate::{
    Error,
    postgres::{self, Call, Link},
};

/// Parameters are `$1`, `$2` and so on. SQLite numbers them as they first appear.
pub type Params<'a> = &'a [&'a dyn ToSql];

#[derive(Clone, Copy)]
pub enum Db<'a> {
    Sqlite(&'a Connection),
    Postgres(&'a Link),
}

pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl Row<'_> {
    pub fn value(&self, column: usize) -> Result<ValueRef<'_>, Error> {
        match self {
            Self::Sqlite(row) => Ok(row.get_ref(column)?),
            Self::Postgres(row) => postgres::value(row, column),
        }
    }

    pub fn get<T: FromSql>(&self, column: usize) -> Result<T, Error> {
        let wrong = |why| Error::Corrupt(format!("column {column} of a row is wrong: {why}"));
        T::column_result(self.value(column)?).map_err(wrong)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Result<ValueRef<'_>, Error>> {
        let columns = match self {
            Self::Sqlite(row) => row.as_ref().column_count(),
            Self::Postgres(row) => row.len(),
        };
        (0..columns).map(|column| self.value(column))
    }
}

impl Db<'_> {
    /// Whichever of two things is this engine's.
    pub fn pick<T>(self, sqlite: T, postgres: T) -> T {
        if matches!(self, Self::Sqlite(_)) { sqlite } else { postgres }
    }

    /// Streams rows for as long as `take` gives true. `take` must not query this connection.
    pub fn each(
        self,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        match self {
            Self::Sqlite(connection) => {
                let mut query = connection.prepare_cached(sql)?;
                let mut rows = query.query(params)?;
                while let Some(row) = rows.next()?
                    && take(&Row::Sqlite(row))?
                {}
                Ok(())
            }
            Self::Postgres(link) => link.each(&Call::with(sql, params)?, take),
        }
    }

    pub(crate) fn all<T>(
        self,
        sql: &str,
        params: Params,
        read: impl Fn(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.each(sql, params, &mut |row| read(row).map(|it| all.push(it)).map(|()| true))?;
        Ok(all)
    }

    /// The one value that a query gives.
    pub(crate) fn value<T: FromSql>(self, sql: &str) -> Result<T, Error> {
        let none = || Error::Corrupt("a row is missing".into());
        self.all(sql, &[], |row| row.get(0))?.pop().ok_or_else(none)
    }

    /// Runs a statement once for each row of parameters.
    pub(crate) fn run<P: ToSql>(self, sql: &str, rows: &[Vec<P>]) -> Result<(), Error> {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare_cached(sql)?;
                Ok(rows
                    .iter()
                    .try_for_each(|row| statement.execute(params_from_iter(row)).map(drop))?)
            }
            Self::Postgres(link) => {
                let calls = rows.iter().map(|row| Call::with(sql, row));
                link.pipeline(&calls.collect::<Result<Vec<_>, _>>()?).map(drop)
            }
        }
    }

    pub(crate) fn script(self, sql: &str) -> Result<(), Error> {
        match self {
            Self::Sqlite(connection) => Ok(connection.execute_batch(sql)?),
            Self::Postgres(link) => link.script(sql),
        }
    }
}
