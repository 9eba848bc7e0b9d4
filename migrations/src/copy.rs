//! Copying a store's rows from either engine to either, with every digest unchanged.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior, types::Value};

use crate::{
    DATABASE, Db, Error, IoContext, Progress,
    check::{self, APPLICATION_ID},
    connect,
    files::restrict,
    lock_file,
    postgres::{self, Address},
    steps, sync_folder,
};

/// The version that brought each table, its name, the columns that a copy takes, and its order.
const TABLES: [(u32, &str, &str, &str); 8] = [
    (1, "journal", "stream, revision, kind, key, digest, payload, body", "rowid"),
    (1, "blobs", "digest, bytes", "rowid"),
    (1, "migrations", crate::history::COLUMNS, "version"),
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
];
/// Rows are written once there are this many, or this many bytes of them.
const BATCH: (usize, usize) = (256, 4 << 20);

/// Each table's name, its columns, and the query for its rows.
fn tables(version: u32) -> impl Iterator<Item = (&'static str, &'static str, String)> {
    let known = TABLES.into_iter().filter(move |(since, ..)| *since <= version);
    known.map(|(_, name, columns, order)| {
        (name, columns, format!("SELECT {columns} FROM {name} ORDER BY {order}"))
    })
}

/// A digest of the rows that a copy takes. It is the same on both engines.
pub(crate) fn content_digest(db: Db, version: u32) -> Result<String, Error> {
    let mut hasher = blake3::Hasher::new();
    for (_, _, select) in tables(version) {
        hasher.update(check::rows_digest(db, &select)?.as_bytes());
    }
    Ok(hasher.finalize().to_string())
}

/// Copies a snapshot into the store at `folder`, which must be absent or have no entry. It
/// commits only if `confirm` then succeeds.
pub fn copy_to_folder(
    from: Db,
    folder: &Path,
    progress: Progress,
    confirm: &dyn Fn() -> Result<(), Error>,
) -> Result<(), Error> {
    let (lock, path) = (lock_file(folder, "migration")?, folder.join(DATABASE));
    fs4::FileExt::lock(&lock).at(folder)?;
    let mut connection = connect(&path)?;
    check::inspect_file(&connection, &path)?;
    restrict(&path, 0o600)?;
    fill_file(from, &mut connection, progress, confirm)?;
    sync_folder(folder)
}

/// Like [`copy_to_folder`], into a PostgreSQL database.
pub fn copy_to_postgres(
    from: Db,
    address: &Address,
    progress: Progress,
    confirm: &dyn Fn() -> Result<(), Error>,
) -> Result<(), Error> {
    let link = address.connect()?;
    postgres::alone(&link, |schema| {
        fill(from, Db::Postgres(&link), schema.version(), progress)?;
        confirm()
    })
}

pub(crate) fn fill_file(
    from: Db,
    to: &mut Connection,
    progress: Progress,
    confirm: &dyn Fn() -> Result<(), Error>,
) -> Result<(), Error> {
    let transaction = to.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let had = check::inspect(&transaction)?.version();
    let version = fill(from, Db::Sqlite(&transaction), had, progress)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", version)?;
    confirm()?;
    Ok(transaction.commit()?)
}

/// `had` is the schema version of `to`. It gives the version that both now have.
fn fill(from: Db, to: Db, had: u32, progress: Progress) -> Result<u32, Error> {
    let version = from.value("SELECT max(version) FROM migrations")?;
    if had > version || (had > 0 && to.value("SELECT EXISTS (SELECT 1 FROM journal)")?) {
        // The answer to an earlier copy's commit may have been lost.
        let is_copied = had == version && content_digest(to, had)? == content_digest(from, had)?;
        let other = || Error::Conflict("a store is copied only into an empty one".into());
        return is_copied.then_some(version).ok_or_else(other);
    }
    (had + 1..=version).try_for_each(|step| steps::apply(to, step))?;
    let mut done = 0;
    for (name, columns, select) in tables(version) {
        if name != "journal" {
            to.script(&format!("DELETE FROM {name}"))?;
        }
        let marks: Vec<_> = (1..=columns.split(',').count()).map(|n| format!("${n}")).collect();
        let insert = format!("INSERT INTO {name} ({columns}) VALUES ({})", marks.join(", "));
        let (mut rows, mut bytes) = (Vec::new(), 0);
        from.each(&select, &[], &mut |row| {
            let mut values = Vec::new();
            for value in row.values() {
                let value = value?;
                bytes += value.as_bytes().map_or(0, <[u8]>::len);
                values.push(Value::try_from(value).map_err(|why| Error::Corrupt(why.to_string()))?);
            }
            rows.push(values);
            done += 1;
            if rows.len() >= BATCH.0 || bytes >= BATCH.1 {
                to.run(&insert, &std::mem::take(&mut rows))?;
                bytes = 0;
                progress("copying rows", done, 0);
            }
            Ok(true)
        })?;
        to.run(&insert, &rows)?;
    }
    // The history is the store's own, and goes wherever the store does.
    to.script(
        "UPDATE refinery_schema_history SET applied_on =
        (SELECT applied_at FROM migrations WHERE version = refinery_schema_history.version)",
    )?;
    progress("comparing the copy", 0, 0);
    match content_digest(to, version)? == content_digest(from, version)? {
        true => Ok(version),
        false => Err(Error::Corrupt("its copy does not hold the same rows".into())),
    }
}
