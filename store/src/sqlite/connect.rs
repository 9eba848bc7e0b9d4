//! Connections, with the settings that durability rests on.

use std::{path::Path, time::Duration};

use assize_migrations::{Columns, Database, Dialect, Error, IoContext, Params, Row};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{
    Connection, OpenFlags,
    config::DbConfig,
    params_from_iter,
    types::{Value, ValueRef},
};

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(15);

/// Opens or creates a database. Every commit is synced. Freed pages are not overwritten, which
/// would take room in the log when a prune has none: [`scrub`](crate::Store::scrub) rewrites the file.
pub fn connect(path: &Path) -> Result<Connection, Error> {
    let connection = open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = FAST;",
    )?;
    Ok(connection)
}

pub fn connect_read_only(path: &Path) -> Result<Connection, Error> {
    open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Like [`connect_read_only`], with a parameter of SQLite's URIs.
pub(crate) fn connect_with(path: &Path, parameter: &str) -> Result<Connection, Error> {
    let path = std::path::absolute(path).at(path)?;
    let escaped = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    open_named(format!("file:{escaped}?{parameter}").as_ref(), flags)
}

fn open(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    // An absolute path cannot be mistaken for a `file:` URI.
    open_named(&std::path::absolute(path).at(path)?, flags)
}

fn open_named(name: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    let connection = Connection::open_with_flags(name, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Until the file is known to be ours, closing must leave it byte for byte as it was.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // Otherwise a statement with a range or a limit is compiled again for each new value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// A connection, as the migrations and the shared queries use it.
pub(crate) struct Sqlite<'a>(pub(crate) &'a Connection);

impl Database for Sqlite<'_> {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn each(
        &self,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let mut query = self.0.prepare_cached(sql)?;
        let mut rows = query.query(params)?;
        while let Some(row) = rows.next()? {
            if !take(&Row(&SqliteRow(row)))? {
                break;
            }
        }
        Ok(())
    }

    fn run_for_each(&self, sql: &str, rows: &[Vec<Value>]) -> Result<(), Error> {
        let mut statement = self.0.prepare_cached(sql)?;
        for row in rows {
            statement.execute(params_from_iter(row))?;
        }
        Ok(())
    }

    fn script(&self, sql: &str) -> Result<(), Error> {
        Ok(self.0.execute_batch(sql)?)
    }
}

struct SqliteRow<'a>(&'a rusqlite::Row<'a>);

impl Columns for SqliteRow<'_> {
    fn count(&self) -> usize {
        self.0.as_ref().column_count()
    }

    fn value(&self, column: usize) -> Result<ValueRef<'_>, Error> {
        Ok(self.0.get_ref(column)?)
    }
}
