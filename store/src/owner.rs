//! A runner's ownership: a generation in the journal, and a lock that ends with its process.
//!
//! Each generation has a lock of its own, so a takeover never needs the old owner's.

use std::{
    fmt,
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use assize_migrations::{self as migrations, IoContext};
use fs4::{FileExt, TryLockError};

use crate::{Error, Reader, Store, Writer, engine::SharedLock, files};

/// Held for as long as the runner works.
pub struct Ownership {
    generation: u32,
    shared: Option<Box<dyn SharedLock>>,
    local: LockFile,
}

impl Drop for Ownership {
    /// If the database cannot be told, the lock file stays, and tells this host at least.
    fn drop(&mut self) {
        self.local.stays = self.shared.as_ref().is_some_and(|shared| !shared.release());
    }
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

/// What is known of the runner of one generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Alive,
    /// It has lost its connection to PostgreSQL, or is late with a renewal, and may yet come back.
    InDoubt,
    Gone,
}

/// What a lock file on this host says of its runner.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LocalLock {
    Held,
    /// Its process died, or could not tell the database that it had ended.
    Abandoned {
        /// That of its shared lock, if it had one and there was room to note it.
        key: Option<i64>,
    },
    /// It has ended, or runs on another host.
    Absent,
}

impl Writer<'_> {
    /// Called in the transaction that commits the generation.
    pub fn own(&self, stream: &str, generation: u32) -> Result<Ownership, Error> {
        let folder = &self.opened.folder;
        LockFile::clear(folder, stream, generation.saturating_sub(1));
        let mut local = LockFile::take(folder, stream, generation)?;
        let shared = self.transaction.own(stream, generation)?;
        if let Some(shared) = &shared {
            local.note(shared.key());
        }
        Ok(Ownership { generation, shared, local })
    }
}

impl Reader<'_> {
    pub fn owner(&self, stream: &str, generation: u32) -> Result<Owner, Error> {
        if generation == 0 {
            return Ok(Owner::Gone);
        }
        let local = LockFile::probe(&self.opened.folder, stream, generation)?;
        self.transaction.owner(stream, generation, local)
    }

    /// Whether the runner of this generation is alive, or may be.
    pub fn is_owned(&self, stream: &str, generation: u32) -> Result<bool, Error> {
        Ok(self.owner(stream, generation)? != Owner::Gone)
    }
}

impl Store {
    /// How long to wait for an owner that is [in doubt](Owner::InDoubt). Zero if none ever is.
    pub fn longest_doubt(&self) -> Duration {
        self.engine.longest_doubt()
    }

    /// Whether a process of this host holds the generation, even one that has stalled.
    pub fn runs_here(&self, stream: &str, generation: u32) -> Result<bool, Error> {
        Ok(LockFile::probe(self.folder(), stream, generation)? == LocalLock::Held)
    }

    /// Removes the lock file of a runner that died, once its assessment has ended.
    pub fn forget_owner(&self, stream: &str, generation: u32) {
        LockFile::clear(self.folder(), stream, generation);
    }
}

struct LockFile {
    path: PathBuf,
    file: File,
    /// Whether it is left behind, unlocked.
    stays: bool,
}

impl LockFile {
    fn path(store: &Path, id: &str, generation: u32) -> PathBuf {
        store.join(format!("locks/{id}.{generation}.lock"))
    }

    fn take(store: &Path, id: &str, generation: u32) -> Result<Self, migrations::Error> {
        let path = Self::path(store, id, generation);
        let file = files::lock_file(store, &format!("{id}.{generation}"))?;
        match FileExt::try_lock(&file) {
            Ok(()) => Ok(Self { path, file, stays: false }),
            Err(TryLockError::WouldBlock) => Err(migrations::Error::Busy),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }

    /// A full disk must not keep a runner from starting, so this may fail.
    fn note(&mut self, key: i64) {
        let _ = self.file.set_len(0).and_then(|()| self.file.write_all(&key.to_be_bytes()));
    }

    /// Probes with a shared lock, so that probes never see each other as an owner.
    fn probe(store: &Path, id: &str, generation: u32) -> Result<LocalLock, migrations::Error> {
        let path = Self::path(store, id, generation);
        let mut lock = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(LocalLock::Absent),
            opened => opened.at(&path)?,
        };
        match FileExt::try_lock_shared(&lock) {
            Ok(()) => {
                let mut bytes = [0; 8];
                let key = lock.read_exact(&mut bytes).ok().map(|()| i64::from_be_bytes(bytes));
                Ok(LocalLock::Abandoned { key })
            }
            Err(TryLockError::WouldBlock) => Ok(LocalLock::Held),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }

    /// No one takes a generation twice, so the file of a dead owner can go.
    fn clear(store: &Path, id: &str, generation: u32) {
        if matches!(Self::probe(store, id, generation), Ok(LocalLock::Abandoned { .. })) {
            let _ = fs::remove_file(Self::path(store, id, generation));
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if !self.stays {
            let _ = fs::remove_file(&self.path);
        }
    }
}
