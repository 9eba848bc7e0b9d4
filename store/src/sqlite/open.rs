//! Opening a store's database, which creates or migrates it first if need be.

use std::{fs::File, path::Path};

use assize_migrations::{
    self as migrations, Database, Error, IoContext, Migrating, Progress, Schema, VERSION,
    VerifiedBackup,
};
use rusqlite::{Connection, TransactionBehavior, config::DbConfig};

use super::{
    Sqlite, back_up,
    check::{self, APPLICATION_ID},
    connect, inspect,
};
use crate::files::{BACKUPS, DATABASE, lock_file, private_folder, restrict, sync_folder};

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
pub(super) fn open_if_current(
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

fn create(connection: &mut Connection, folder: &Path) -> Result<(), Error> {
    restrict(&folder.join(DATABASE), 0o600)?;
    use_wal(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    migrations::create(&InTransaction { database: Sqlite(&transaction), folder }, VERSION)?;
    transaction.commit()?;
    sync_folder(folder)
}

fn migrate(connection: &mut Connection, folder: &Path, progress: Progress) -> Result<(), Error> {
    // Held from before the backup until the commit, so that no write falls between them.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    progress("checking the store before its migration", 0, 0);
    let schema = check::require_sound(&transaction)?;
    migrations::migrate(
        &InTransaction { database: Sqlite(&transaction), folder },
        schema,
        progress,
    )?;
    Ok(transaction.commit()?)
}

struct InTransaction<'a> {
    database: Sqlite<'a>,
    folder: &'a Path,
}

impl Migrating for InTransaction<'_> {
    fn database(&self) -> &dyn Database {
        &self.database
    }

    fn back_up(
        &self,
        name: &dyn Fn(&str) -> String,
        progress: Progress,
    ) -> Result<VerifiedBackup, Error> {
        let backups = self.folder.join(BACKUPS);
        private_folder(&backups)?;
        let path = |state: &str| backups.join(name(state));
        back_up(&self.folder.join(DATABASE), &backups.join("partial"), path, progress)
    }

    fn finish_step(&self, version: u32) -> Result<String, Error> {
        self.database.0.pragma_update(None, "user_version", version)?;
        check::state_digest(self.database.0)
    }
}

#[cfg(test)]
mod tests;
