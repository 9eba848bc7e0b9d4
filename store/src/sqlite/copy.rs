//! Filling a SQLite file with the rows of a store on any engine.

use std::path::Path;

use assize_migrations::{Database, Error, IoContext, Progress, copy_rows};
use rusqlite::{Connection, TransactionBehavior};

use super::{
    Sqlite,
    check::{self, APPLICATION_ID},
    connect,
};
use crate::files::{DATABASE, lock_file, restrict, sync_folder};

/// Copies a snapshot into the store at `folder`, which must be absent or have no entry. It
/// commits only if `confirm` then succeeds.
pub(crate) fn fill_folder(
    from: &dyn Database,
    folder: &Path,
    progress: Progress,
    confirm: &dyn Fn() -> Result<(), Error>,
) -> Result<(), Error> {
    let lock = lock_file(folder, "migration")?;
    fs4::FileExt::lock(&lock).at(folder)?;
    let path = folder.join(DATABASE);
    let mut connection = connect(&path)?;
    check::inspect_file(&connection, &path)?;
    restrict(&path, 0o600)?;
    fill_file(from, &mut connection, progress, confirm)?;
    sync_folder(folder)
}

pub(super) fn fill_file(
    from: &dyn Database,
    to: &mut Connection,
    progress: Progress,
    confirm: &dyn Fn() -> Result<(), Error>,
) -> Result<(), Error> {
    let transaction = to.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let had = check::inspect(&transaction)?.version();
    let version = copy_rows(from, &Sqlite(&transaction), had, progress)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", version)?;
    confirm()?;
    Ok(transaction.commit()?)
}
