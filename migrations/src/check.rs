//! Whether a database is ours and is sound, and digests of what it holds.

use std::{collections::BTreeSet, fs, path::Path};

use rusqlite::{Connection, types::ValueRef};

use crate::{Db, Error, IoContext, Migration, VERSION, files::log_of, history, steps};

/// "ASZE".
pub(crate) const APPLICATION_ID: i32 = 0x4153_5a45;

/// The checked history of a store. A new store has none.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub history: Vec<Migration>,
}

impl Schema {
    pub fn version(&self) -> u32 {
        self.history.last().map_or(0, |row| row.version)
    }

    pub fn store_id(&self) -> &str {
        self.history.first().map_or("", |row| &row.store)
    }
}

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
    known(Db::Sqlite(connection), version)
}

/// The checked history of a store that says it is at `version`.
pub(crate) fn known(db: Db, version: i64) -> Result<Schema, Error> {
    match u32::try_from(version) {
        Ok(version @ 1..=VERSION) => Ok(Schema { history: history::read(db, version)? }),
        _ => Err(Error::Unsupported(format!(
            "the store has schema version {version}, and this build of Assize knows 1 to {VERSION}"
        ))),
    }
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
    (1..=version).try_for_each(|step| steps::apply(Db::Sqlite(&model), step))?;
    let (wanted, found) = (objects(&model)?, objects(connection)?);
    let names: BTreeSet<_> = wanted.symmetric_difference(&found).map(|(name, _)| name).collect();
    let mut faults: Vec<_> = (names.iter()).map(|name| changed(name)).collect();
    if faults.is_empty() {
        let mut query = connection.prepare("PRAGMA integrity_check(10)")?;
        faults = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        faults.retain(|line| line != "ok");
    }
    Ok(faults)
}

pub(crate) fn changed(name: &str) -> String {
    format!("`{name}` was added to, changed in or dropped from the schema")
}

pub(crate) fn require_sound(connection: &Connection) -> Result<Schema, Error> {
    let schema = inspect(connection)?;
    match structural_faults(connection, schema.version())?.into_iter().next() {
        Some(fault) => Err(Error::Corrupt(fault)),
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
            rows_digest(Db::Sqlite(connection), &format!("SELECT * FROM \"{table}\" NOT INDEXED"))?;
        hasher.update(blake3::hash(table.as_bytes()).as_bytes()).update(rows.as_bytes());
    }
    Ok(hasher.finalize().to_string())
}

/// A digest of what no migration may change.
pub(crate) fn journal_digest(db: Db) -> Result<blake3::Hash, Error> {
    rows_digest(db, "SELECT stream, revision, digest, payload, body FROM journal ORDER BY rowid")
}

pub(crate) fn rows_digest(db: Db, sql: &str) -> Result<blake3::Hash, Error> {
    let mut hasher = blake3::Hasher::new();
    db.each(sql, &[], &mut |row| {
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
