//! Copying a store's rows from any engine to any, with every digest unchanged.

use rusqlite::types::Value;

use crate::{Database, Error, Progress, Queries, Reason, history, refinery_adapter};

/// The version that brought each table, its name, the columns that a copy takes, and its order.
/// SQLite's triggers fill the tables that index its journal, so a copy takes none of those.
const TABLES: [(u32, &str, &str, &str); 10] = [
    (1, "journal", "stream, revision, kind, key, digest, payload, body", "rowid"),
    (1, "blobs", "digest, bytes", "rowid"),
    (1, "migrations", history::COLUMNS, "version"),
    (1, "heads", "stream, revision, digest", "stream"),
    (
        1,
        "assessments",
        "stream, created_at, subject, commit_id, start_key, state, verdict",
        "rowid",
    ),
    (1, "labels", "stream, name, value", "stream, name"),
    (2, "heartbeats", "stream, attempt, at", "stream, attempt"),
    (2, "processes", "stream, attempt, pid, started, boot", "stream, attempt"),
    (8, "parts", "digest, bytes", "rowid"),
    (9, "unit_results", "key, stream, output, at", "key"),
];
/// The version that brought each later column which a copy takes, its table, and its name.
const ADDED_COLUMNS: [(u32, &str, &str); 2] = [(6, "journal", "fence"), (8, "blobs", "parts")];

/// Rows are written once there are this many.
const BATCH_ROWS: usize = 256;
/// Or this many bytes of them.
const BATCH_BYTES: usize = 4 << 20;

/// A table as a copy takes it, at one version.
struct Table {
    name: &'static str,
    columns: String,
    order: &'static str,
}

impl Table {
    fn all(version: u32) -> impl Iterator<Item = Self> {
        let known = TABLES.into_iter().filter(move |(since, ..)| *since <= version);
        known.map(move |(_, name, columns, order)| {
            let mut columns = columns.to_owned();
            for (since, table, column) in ADDED_COLUMNS {
                if table == name && since <= version {
                    columns = format!("{columns}, {column}");
                }
            }
            Self { name, columns, order }
        })
    }

    fn select(&self) -> String {
        format!("SELECT {} FROM {} ORDER BY {}", self.columns, self.name, self.order)
    }

    fn insert(&self) -> String {
        let Self { name, columns, .. } = self;
        let marks: Vec<_> = (1..=columns.split(',').count()).map(|n| format!("${n}")).collect();
        format!("INSERT INTO {name} ({columns}) VALUES ({})", marks.join(", "))
    }
}

/// A digest of the rows that a copy takes. It is the same on every engine.
pub fn content_digest(database: &dyn Database, version: u32) -> Result<String, Error> {
    let mut hasher = blake3::Hasher::new();
    for table in Table::all(version) {
        hasher.update(database.rows_digest(&table.select())?.as_bytes());
    }
    Ok(hasher.finalize().to_string())
}

/// Fills `to`, which is at the schema version `had` and must have no entry, inside the caller's
/// transaction. It gives the version that both now have.
pub fn copy_rows(
    from: &dyn Database,
    to: &dyn Database,
    had: u32,
    progress: Progress,
) -> Result<u32, Error> {
    let version = from.value("SELECT max(version) FROM migrations")?;
    let is_copied =
        || Ok::<_, Error>(content_digest(to, version)? == content_digest(from, version)?);
    if had > version || (had > 0 && to.value("SELECT EXISTS (SELECT 1 FROM journal)")?) {
        // The answer to an earlier copy's commit may have been lost.
        if had == version && is_copied()? {
            return Ok(version);
        }
        return Err(Error::Conflict("a store is copied only into an empty one".into()));
    }
    refinery_adapter::apply(to, version)?;
    let mut done = 0;
    for table in Table::all(version) {
        if table.name != "journal" {
            to.script(&format!("DELETE FROM {}", table.name))?;
        }
        let insert = table.insert();
        let mut rows = Vec::new();
        let mut bytes = 0;
        from.each(&table.select(), &[], &mut |row| {
            let mut values = Vec::new();
            for value in row.values() {
                let value = value?;
                bytes += value.as_bytes().map_or(0, <[u8]>::len);
                let owned = Value::try_from(value);
                values.push(
                    owned.map_err(|why| Error::Corrupt(Reason::caused_by(why.to_string(), why)))?,
                );
            }
            rows.push(values);
            done += 1;
            if rows.len() >= BATCH_ROWS || bytes >= BATCH_BYTES {
                to.run_for_each(&insert, &std::mem::take(&mut rows))?;
                bytes = 0;
                progress("copying rows", done, 0);
            }
            Ok(true)
        })?;
        to.run_for_each(&insert, &rows)?;
    }
    // The history is the store's own, and goes wherever the store does.
    to.script(
        "UPDATE refinery_schema_history SET applied_on =
        (SELECT applied_at FROM migrations WHERE version = refinery_schema_history.version)",
    )?;
    progress("comparing the copy", 0, 0);
    if !is_copied()? {
        return Err(Error::Corrupt("its copy does not hold the same rows".into()));
    }
    Ok(version)
}
