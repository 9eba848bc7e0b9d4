//! Opening a store's database, which creates or migrates it first if need be.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, TransactionBehavior, config::DbConfig};

use crate::{
    Db, Error, IoContext, Progress, Schema, VERSION, VerifiedBackup, back_up,
    check::{self, APPLICATION_ID},
    connect,
    files::restrict,
    history, inspect, lock_file, private_folder, steps, sync_folder,
};

/// The database's name in a store's folder.
pub const DATABASE: &str = "assize.db";
/// The folder that holds the backups of migrations and restores.
pub const BACKUPS: &str = "backups";

/// Gives a connection to the store at `folder`, at the current schema version.
pub fn open(folder: &Path, progress: Progress) -> Result<(Connection, Schema), Error> {
    let (lock, mut connection, mut schema) = open_as_it_is(folder)?;
    if !is_current(&connection, &schema)? {
        fs4::FileExt::unlock(&lock).at(folder)?;
        fs4::FileExt::lock(&lock).at(folder)?;
        // Whoever held the lock before may have done the work.
        schema = inspect(&connection)?;
        if schema.version() == 0 {
            create(&mut connection, folder)?;
        }
        while (1..VERSION).contains(&inspect(&connection)?.version()) {
            migrate(&mut connection, folder, progress)?;
        }
        use_wal(&connection)?;
        schema = inspect(&connection)?;
    }
    adopt(connection, schema)
}

/// Like [`open`], but a store that it would change is left as it is, and gives `None`.
pub fn open_if_current(
    folder: &Path,
    progress: Progress,
) -> Result<Option<(Connection, Schema)>, Error> {
    let (lock, connection, schema) = open_as_it_is(folder)?;
    if schema.version() == 0 {
        drop((lock, connection));
        return open(folder, progress).map(Some);
    }
    is_current(&connection, &schema)?.then(|| adopt(connection, schema)).transpose()
}

/// With a shared lock, which keeps migrations out.
fn open_as_it_is(folder: &Path) -> Result<(File, Connection, Schema), Error> {
    let path = folder.join(DATABASE);
    let lock = lock_file(folder, "migration")?;
    fs4::FileExt::lock_shared(&lock).at(folder)?;
    let connection = connect(&path)?;
    let schema = check::inspect_file(&connection, &path)?;
    Ok((lock, connection, schema))
}

fn is_current(connection: &Connection, schema: &Schema) -> Result<bool, Error> {
    let mode: String = connection.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
    Ok(schema.version() == VERSION && mode == "wal")
}

/// The file is ours, so closing may fold the log into it.
fn adopt(connection: Connection, schema: Schema) -> Result<(Connection, Schema), Error> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((connection, schema))
}

fn use_wal(connection: &Connection) -> Result<(), Error> {
    match connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0))? {
        mode if mode == "wal" => Ok(()),
        _ => Err(Error::Unsupported("this file system cannot hold a write-ahead log".into())),
    }
}

/// All versions in one transaction, so that a new store never needs a backup.
fn create(connection: &mut Connection, folder: &Path) -> Result<(), Error> {
    restrict(&folder.join(DATABASE), 0o600)?;
    use_wal(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    let mut schema = Schema::default();
    while schema.version() < VERSION {
        step(&transaction, &mut schema, None)?;
    }
    transaction.commit()?;
    sync_folder(folder)
}

fn migrate(connection: &mut Connection, folder: &Path, progress: Progress) -> Result<(), Error> {
    // Held from before the backup until the commit, so that no write falls between them.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    progress("checking the store before its migration", 0, 0);
    let mut schema = check::require_sound(&transaction)?;
    let (db, source) = (Db::Sqlite(&transaction), folder.join(DATABASE));
    let back_up =
        |staging: &Path, name: &dyn Fn(&str) -> _| back_up(&source, staging, name, progress);
    migrate_with(db, schema.version(), folder, progress, back_up, |backup| {
        step(&transaction, &mut schema, Some(backup))
    })?;
    Ok(transaction.commit()?)
}

/// One step on either engine, inside a transaction that shuts out other writers.
pub(crate) fn migrate_with(
    db: Db,
    from: u32,
    folder: &Path,
    progress: Progress,
    back_up: impl FnOnce(&Path, &dyn Fn(&str) -> PathBuf) -> Result<VerifiedBackup, Error>,
    step: impl FnOnce(&VerifiedBackup) -> Result<(), Error>,
) -> Result<(), Error> {
    let backups = folder.join(BACKUPS);
    private_folder(&backups)?;
    let name = |state: &str| backups.join(format!("schema-{from}-{state:.16}.db"));
    let backup = back_up(&backups.join("partial"), &name)?;

    progress("migrating", 0, 0);
    let journal = check::journal_digest(db)?;
    step(&backup)?;
    if check::journal_digest(db)? != journal {
        return Err(Error::Corrupt(format!("migration {} would change the journal", from + 1)));
    }
    tracing::warn!(from, to = from + 1, backup = %backup.path().display(), "migrating the store");
    Ok(())
}

fn step(
    connection: &Connection,
    schema: &mut Schema,
    backup: Option<&VerifiedBackup>,
) -> Result<(), Error> {
    let version = schema.version() + 1;
    steps::apply(Db::Sqlite(connection), version)?;
    connection.pragma_update(None, "user_version", version)?;
    let state = check::state_digest(connection)?;
    history::append(Db::Sqlite(connection), schema, backup, state)
}

#[cfg(test)]
mod tests;
