//! Replacing or rewriting a store's database, so that a crash leaves the old or the new whole.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::Path,
};

use crate::{DATABASE, Error, IoContext, connect, private_folder, sync_folder};

/// Writes the database afresh, so that its files hold nothing but its rows. `secure_delete` is not
/// enough: it misses the copies that a row leaves behind when it moves from one page to another.
pub fn scrub(database: &Path) -> Result<(), Error> {
    connect(database)?.execute_batch("PRAGMA temp_store = FILE; VACUUM")?;
    empty_log(database)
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
    let (database, log) = (folder.join(DATABASE), format!("{DATABASE}-wal"));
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
            let (from, to) = (folder.join(name), keep.join(name));
            if from.metadata().is_ok_and(|file| file.len() > 0) {
                fs::copy(from, &to).and_then(|_| File::open(&to)?.sync_all()).at(&to)?;
            }
        }
        sync_folder(keep)?;
    }
    for path in [log, format!("{DATABASE}-shm")].map(|name| folder.join(name)) {
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.at(&path)?,
        }
    }
    sync_folder(folder)?;
    fs::rename(staged, &database).at(&database)?;
    sync_folder(folder)
}
