//! A copy of a live database that is known to be whole and on disk.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use assize_migrations::{Database, Error, IoContext, Progress, VerifiedBackup};
use rusqlite::{
    Connection,
    backup::{Backup, StepResult},
};

use super::{check, connect, connect_read_only, copy::fill_file};
use crate::files::{restrict, sync_folder};

const PAGES_PER_STEP: i32 = 2048;

/// Copies one snapshot of the database at `source` to `staging`, verifies the copy, and renames
/// it to what `name` makes of its state digest. Nothing is left at `staging`.
pub fn back_up(
    source: &Path,
    staging: &Path,
    name: impl FnOnce(&str) -> PathBuf,
    progress: Progress,
) -> Result<VerifiedBackup, Error> {
    // A connection of its own, in one read transaction: from the writer's connection a backup
    // hangs, and without the transaction each commit beside it would start it again.
    let mut reader = connect_read_only(source)?;
    let snapshot = reader.transaction()?;
    back_up_snapshot(&snapshot, staging, name, progress)
}

/// Like [`back_up`], of a read transaction.
pub(super) fn back_up_snapshot(
    snapshot: &Connection,
    staging: &Path,
    name: impl FnOnce(&str) -> PathBuf,
    progress: Progress,
) -> Result<VerifiedBackup, Error> {
    verified(copy(snapshot, staging, progress), staging, name, progress)
}

/// Like [`back_up`], row by row, of a snapshot on any engine.
pub(crate) fn back_up_rows(
    source: &dyn Database,
    staging: &Path,
    name: impl FnOnce(&str) -> PathBuf,
    progress: Progress,
) -> Result<VerifiedBackup, Error> {
    let copied = private_file(staging).and_then(|()| {
        let mut target = connect(staging)?;
        target.execute_batch("PRAGMA journal_mode = OFF")?;
        fill_file(source, &mut target, progress, &|| Ok(()))?;
        check::state_digest(&target)
    });
    verified(copied, staging, name, progress)
}

fn private_file(path: &Path) -> Result<(), Error> {
    File::create(path).at(path)?;
    restrict(path, 0o600)
}

/// `copied` is the state digest that the file at `staging` must have.
fn verified(
    copied: Result<String, Error>,
    staging: &Path,
    name: impl FnOnce(&str) -> PathBuf,
    progress: Progress,
) -> Result<VerifiedBackup, Error> {
    let result = copied.and_then(|state| {
        let mut file = File::open(staging).at(staging)?;
        file.sync_all().at(staging)?;
        let digest = blake3::Hasher::new().update_reader(&mut file).at(staging)?.finalize();
        progress("verifying the backup", 0, 0);
        let copy = connect_read_only(staging)?;
        check::require_sound(&copy)?;
        if check::state_digest(&copy)? != state {
            return Err(Error::Corrupt("its backup does not hold the same rows".into()));
        }
        let path = name(&state);
        fs::rename(staging, &path).at(&path)?;
        sync_folder(path.parent().unwrap_or(Path::new(".")))?;
        Ok(VerifiedBackup::new(path, digest.to_string(), state))
    });
    if result.is_err() {
        let _ = fs::remove_file(staging);
    }
    result
}

/// Gives the state digest of the snapshot that it copied.
fn copy(snapshot: &Connection, staging: &Path, progress: Progress) -> Result<String, Error> {
    let size: u64 = snapshot.query_row(
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        [],
        |row| row.get(0),
    )?;

    private_file(staging)?;
    let free = fs4::available_space(staging).at(staging)?;
    if free < size {
        return Err(Error::Full(
            format!("a backup needs {size} bytes, and {free} are free").into(),
        ));
    }
    let mut target = connect(staging)?;
    target.execute_batch("PRAGMA journal_mode = OFF")?;
    let backup = Backup::new(snapshot, &mut target)?;
    loop {
        match backup.step(PAGES_PER_STEP)? {
            StepResult::Done => break,
            StepResult::More => {
                let pages = backup.progress();
                progress(
                    "backing up",
                    (pages.pagecount - pages.remaining) as u64,
                    pages.pagecount as u64,
                );
            }
            _ => return Err(Error::Busy),
        }
    }
    drop(backup);
    drop(target);
    // The copy's header still says WAL. A backup should be one file, readable anywhere.
    connect(staging)?.execute_batch("PRAGMA journal_mode = DELETE")?;
    check::state_digest(snapshot)
}
