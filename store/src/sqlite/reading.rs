//! Reading a store's database, on a disk that may be full or take no writes.
//!
//! SQLite's readers and writers meet in a file beside the database. Where that cannot be made, no
//! writer is at work, so the database is read without it, for as long as nothing changes.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use assize_migrations::{Error, IoContext, Schema};
use rusqlite::{Connection, ErrorCode, ffi};

use super::{check, connect::connect_with, connect_read_only};
use crate::files::{DATABASE, lock_to_read, log_of};

/// The way in which connections read one database.
pub(super) struct Reading {
    path: PathBuf,
    /// If they take no locks, the files as they were at first.
    unlocked: Option<Stamps>,
}

/// The size and the time of change of a database, and of its log unless that is empty.
#[derive(PartialEq)]
struct Stamps {
    database: (u64, SystemTime),
    log: Option<(u64, SystemTime)>,
}

impl Stamps {
    fn of(path: &Path) -> Result<Self, Error> {
        let stamp = |path: &Path| fs::metadata(path).and_then(|it| Ok((it.len(), it.modified()?)));
        let log = stamp(&log_of(path)?).ok().filter(|(size, _)| *size > 0);
        Ok(Self { database: stamp(path).at(path)?, log })
    }
}

impl Reading {
    /// For a store that this process has open for writing.
    pub(super) fn beside_writer(folder: &Path) -> Self {
        Self { path: folder.join(DATABASE), unlocked: None }
    }

    /// Finds a way to read the store at `folder`, and gives a first connection.
    pub(super) fn open(folder: &Path) -> Result<(Self, Connection, Schema), Error> {
        let _no_migration = lock_to_read(folder, "migration")?;
        let mut reading = Self::beside_writer(folder);
        let (connection, schema) = match reading.inspect() {
            Err(error) if lacks_shared_file(&error) => {
                reading.unlocked = Some(Stamps::of(&reading.path)?);
                reading.inspect()?
            }
            inspected => inspected?,
        };
        Ok((reading, connection, schema))
    }

    fn inspect(&self) -> Result<(Connection, Schema), Error> {
        let connection = self.connect()?;
        let schema = check::inspect_file(&connection, &self.path)?;
        Ok((connection, schema))
    }

    pub(super) fn connect(&self) -> Result<Connection, Error> {
        match &self.unlocked {
            None => connect_read_only(&self.path),
            Some(Stamps { log: None, .. }) => connect_with(&self.path, "immutable=1"),
            // `immutable` would pass over the log's commits. In this mode its index is in memory.
            Some(_) => {
                let connection = connect_with(&self.path, "vfs=unix-none")?;
                connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
                Ok(connection)
            }
        }
    }

    /// Whether all that has been read so far can be believed.
    pub(super) fn confirm(&self) -> Result<(), Error> {
        match &self.unlocked {
            Some(first) if *first != Stamps::of(&self.path)? => Err(Error::Conflict(
                "the store was written to while it was read without locks; try again".into(),
            )),
            _ => Ok(()),
        }
    }
}

fn lacks_shared_file(error: &Error) -> bool {
    use ffi::{SQLITE_IOERR_SHMMAP, SQLITE_IOERR_SHMOPEN, SQLITE_IOERR_SHMSIZE};
    let Error::Sql(cause) = error else { return matches!(error, Error::Full(_)) };
    cause.sqlite_error().is_some_and(|it| {
        matches!(it.code, ErrorCode::CannotOpen | ErrorCode::ReadOnly)
            || matches!(
                it.extended_code,
                SQLITE_IOERR_SHMOPEN | SQLITE_IOERR_SHMSIZE | SQLITE_IOERR_SHMMAP
            )
    })
}

/// The history of the store at `folder`, with nothing created or migrated.
pub fn peek(folder: &Path) -> Result<Schema, Error> {
    let path = folder.join(DATABASE);
    if !path.try_exists().at(&path)? {
        return Ok(Schema::default());
    }
    Reading::open(folder).map(|(_, _, schema)| schema)
}
