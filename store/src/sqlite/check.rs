//! Whether a database is ours and is sound, and digests of what it holds.

use std::{collections::BTreeSet, fs, path::Path};

use assize_migrations::{self as migrations, Error, IoContext, Queries, Schema};
use rusqlite::Connection;

use super::Sqlite;
use crate::{engine::changed_object, files::log_of};

/// "ASZE".
pub(crate) const APPLICATION_ID: i32 = 0x4153_5a45;

/// The quick check, whose cost does not grow with the store.
pub fn inspect(connection: &Connection) -> Result<Schema, Error> {
    let (application, version, objects): (i32, i64, u64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    if (application, version, objects) == (0, 0, 0) {
        return Ok(Schema::default());
    }
    if application != APPLICATION_ID {
        return Err(Error::Unsupported("this is another program's database".into()));
    }
    Schema::read(&Sqlite(connection), version)
}

/// The quick check, and that the file ends where a page does. SQLite fills a short last page
/// with zeros, and takes a file of one byte for an empty one.
pub fn inspect_file(connection: &Connection, path: &Path) -> Result<Schema, Error> {
    // While a snapshot of an empty log is held, no checkpoint writes to the file.
    let snapshot = connection.unchecked_transaction()?;
    let schema = inspect(&snapshot)?;
    let page: u64 = snapshot.query_row("PRAGMA page_size", [], |row| row.get(0))?;
    // A checkpoint that was cut short can leave part of a page, but then the log has all of it.
    let logged = fs::metadata(log_of(path)?).is_ok_and(|log| log.len() > 0);
    if !logged && !fs::metadata(path).at(path)?.len().is_multiple_of(page) {
        return Err(Error::Corrupt("the file was cut short, or is no database".into()));
    }
    Ok(schema)
}

/// The full check: every page and index, and every table and trigger that should be there.
pub fn structural_faults(connection: &Connection, version: u32) -> Result<Vec<String>, Error> {
    let model = Connection::open_in_memory()?;
    if version > 0 {
        migrations::apply(&Sqlite(&model), version)?;
    }
    let wanted = objects(&model)?;
    let found = objects(connection)?;
    let names: BTreeSet<_> = wanted.symmetric_difference(&found).map(|(name, _)| name).collect();
    let mut faults: Vec<_> = names.iter().map(|name| changed_object(name)).collect();
    if faults.is_empty() {
        let mut query = connection.prepare("PRAGMA integrity_check(10)")?;
        faults = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        faults.retain(|line| line != "ok");
    }
    Ok(faults)
}

pub(crate) fn require_sound(connection: &Connection) -> Result<Schema, Error> {
    let schema = inspect(connection)?;
    match structural_faults(connection, schema.version())?.into_iter().next() {
        Some(fault) => Err(Error::Corrupt(fault.into())),
        None => Ok(schema),
    }
}

/// An auditor's `ANALYZE` is no damage, and refinery words its own table, so both are left out.
fn objects(connection: &Connection) -> Result<BTreeSet<(String, Option<String>)>, Error> {
    let mut query = connection.prepare(
        "SELECT name, iif(name = 'refinery_schema_history', NULL, sql) FROM sqlite_schema
         WHERE NOT (type = 'table' AND name IN ('sqlite_stat1', 'sqlite_stat4'))",
    )?;
    Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

/// A digest of every row of every table.
pub(crate) fn state_digest(connection: &Connection) -> Result<String, Error> {
    let mut hasher = blake3::Hasher::new();
    let mut query =
        connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")?;
    for table in query.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?.replace('"', "\"\"");
        let rows =
            Sqlite(connection).rows_digest(&format!("SELECT * FROM \"{table}\" NOT INDEXED"))?;
        hasher.update(blake3::hash(table.as_bytes()).as_bytes()).update(rows.as_bytes());
    }
    Ok(hasher.finalize().to_string())
}
