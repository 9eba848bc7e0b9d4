//! A runner's ownership: a generation in the journal, and a lock that ends with its process.
//!
//! Each generation has a lock of its own, so a takeover never needs the old owner's.

use std::{
    fmt,
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use assize_migrations::{self as migrations, IoContext};
use fs4::{FileExt, TryLockError};

use crate::{Error, Reader, Writer, sql::Engine};

/// Held for as long as the runner works.
pub struct Ownership {
    generation: u32,
    _lock: Box<dyn Send + Sync>,
}

impl Ownership {
    pub fn generation(&self) -> u32 {
        self.generation
    }
}

impl fmt::Debug for Ownership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ownership").field(&self.generation).finish()
    }
}

impl Writer<'_> {
    /// Called in the transaction that commits the generation.
    pub fn own(&self, stream: &str, generation: u32) -> Result<Ownership, Error> {
        let _lock: Box<dyn Send + Sync> = match self.0.0 {
            Engine::Sqlite(_, folder) => Box::new(LockFile::take(folder, stream, generation)?),
            Engine::Postgres(transaction) => Box::new(transaction.own(stream, generation)?),
        };
        Ok(Ownership { generation, _lock })
    }
}

impl Reader<'_> {
    /// Whether the runner of this generation is alive.
    pub fn is_owned(&self, stream: &str, generation: u32) -> Result<bool, Error> {
        match self.0 {
            _ if generation == 0 => Ok(false),
            Engine::Sqlite(_, folder) => Ok(LockFile::is_held(folder, stream, generation)?),
            Engine::Postgres(transaction) => transaction.is_owned(stream, generation),
        }
    }
}

struct LockFile {
    path: PathBuf,
    _file: File,
}

impl LockFile {
    fn path(store: &Path, id: &str, generation: u32) -> PathBuf {
        store.join(format!("locks/{id}.{generation}.lock"))
    }

    fn take(store: &Path, id: &str, generation: u32) -> Result<Self, migrations::Error> {
        let path = Self::path(store, id, generation);
        let file = migrations::lock_file(store, &format!("{id}.{generation}"))?;
        match FileExt::try_lock(&file) {
            Ok(()) => Ok(Self { path, _file: file }),
            Err(TryLockError::WouldBlock) => Err(migrations::Error::Busy),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }

    /// Probes with a shared lock, so that probes never see each other as an owner.
    fn is_held(store: &Path, id: &str, generation: u32) -> Result<bool, migrations::Error> {
        let path = Self::path(store, id, generation);
        let lock = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            opened => opened.at(&path)?,
        };
        match FileExt::try_lock_shared(&lock) {
            Ok(()) => {
                // Its owner died, and no one takes a generation twice.
                let _ = fs::remove_file(&path);
                Ok(false)
            }
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
