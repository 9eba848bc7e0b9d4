//! Replacing or rewriting a store's database, so that a crash leaves the old or the new whole.

use std::{
    fs::{self, File},
    io::ErrorKind::{InvalidInput, NotFound, ReadOnlyFilesystem},
    path::Path,
};

use assize_migrations::{Error, IoContext, Queries};

use super::{Sqlite, connect};
use crate::files::{DATABASE, log_of, private_folder, sync_folder};

/// Writes the database afresh, so that its files hold nothing but its rows. `secure_delete` would
/// not do: it misses the copies that a row leaves behind when it moves from one page to another.
pub(super) fn scrub(database: &Path) -> Result<(), Error> {
    // The log may hold the room that is needed. And a rewrite that fails leaves the log as large as
    // the disk allows, with no room for the database to grow by the commits in it.
    let _ = fold_log(database);
    let sql = "PRAGMA temp_store = FILE; VACUUM";
    let rewritten = connect(database).and_then(|connection| Ok(connection.execute_batch(sql)?));
    let emptied = empty_log(database);
    rewritten.and(emptied)
}

/// Syncs the commits that can be read. One whose process died before its sync could otherwise
/// still be lost to a power cut. It needs no room, and SQLite holds no lock on the log.
pub(super) fn sync_log(database: &Path) -> Result<(), Error> {
    let log = log_of(database)?;
    match File::open(&log).and_then(|file| file.sync_all()) {
        // There is no log, or its file system takes no writes.
        Err(error) if matches!(error.kind(), NotFound | ReadOnlyFilesystem | InvalidInput) => {
            Ok(())
        }
        synced => synced.at(&log),
    }
}

/// Empties the log if the database has room to grow by what is in it. A try that failed would keep
/// the room that it took.
pub(super) fn fold_log(database: &Path) -> Result<(), Error> {
    let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let whole: u64 = Sqlite(&connect(database)?).value(sql)?;
    let growth = whole.saturating_sub(database.metadata().at(database)?.len());
    if growth <= fs4::available_space(database).at(database)? {
        empty_log(database)?;
    }
    Ok(())
}

/// Copies the log's commits into the database file, as far as that needs nobody to wait.
pub(super) fn copy_log(database: &Path) -> Result<(), Error> {
    const TRIES: usize = 5;
    let connection = connect(database)?;
    let mut copied: Option<i64> = None;
    // SQLite syncs the file only after a copy that no commit overtook. The next one shows that.
    for _ in 0..TRIES {
        let pages = connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.get(1))?;
        if copied.replace(pages).is_some_and(|before| pages <= before) {
            break;
        }
    }
    Ok(())
}

/// Moves every commit from the write-ahead log into the database file, and empties the log.
fn empty_log(database: &Path) -> Result<(), Error> {
    let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
    match connect(database)?.query_row(sql, [], |row| row.get(0))? {
        0 => Ok(()),
        _ => Err(Error::Busy),
    }
}

/// Replaces the database of the store at `folder`, which no one may have open, with `staged`.
/// The old one, if there is any, is first copied into the folder `keep`.
pub fn swap(folder: &Path, staged: &Path, keep: &Path) -> Result<(), Error> {
    let database = folder.join(DATABASE);
    let log = format!("{DATABASE}-wal");
    empty_log(staged)?;
    if database.exists() {
        // The old log must go before the new database comes, so the old one has to be whole
        // without it. A database too damaged for that is kept together with its log.
        match empty_log(&database) {
            Ok(()) | Err(Error::Corrupt(_)) => {}
            Err(error) => return Err(error),
        }
        private_folder(keep)?;
        for name in [DATABASE, &log] {
            let from = folder.join(name);
            let to = keep.join(name);
            if from.metadata().is_ok_and(|file| file.len() > 0) {
                fs::copy(from, &to).and_then(|_| File::open(&to)?.sync_all()).at(&to)?;
            }
        }
        sync_folder(keep)?;
    }
    for path in [log, format!("{DATABASE}-shm")].map(|name| folder.join(name)) {
        match fs::remove_file(&path) {
            Err(error) if error.kind() == NotFound => {}
            removed => removed.at(&path)?,
        }
    }
    sync_folder(folder)?;
    fs::rename(staged, &database).at(&database)?;
    sync_folder(folder)
}
