//! A runner's ownership: a generation in the journal, and a lock that ends with its process.
//!
//! Each generation has a lock file of its own, so a takeover never needs the old owner's lock.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use assize_store::migrations::{self, Error, IoContext};
use fs4::{FileExt, TryLockError};

/// Held for as long as the runner works.
#[derive(Debug)]
pub struct Ownership {
    generation: u32,
    path: PathBuf,
    _lock: File,
}

fn lock_path(store: &Path, id: &str, generation: u32) -> PathBuf {
    store.join(format!("locks/{id}.{generation}.lock"))
}

impl Ownership {
    /// Called inside the transaction that commits the generation.
    pub(crate) fn take(store: &Path, id: &str, generation: u32) -> Result<Self, Error> {
        let path = lock_path(store, id, generation);
        let lock = migrations::lock_file(store, &format!("{id}.{generation}"))?;
        match FileExt::try_lock(&lock) {
            Ok(()) => Ok(Self { generation, path, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Busy),
            Err(TryLockError::Error(error)) => Err(error).at(&path),
        }
    }

    pub fn generation(&self) -> u32 {
        self.generation
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Probes with a shared lock, so that probes never see each other as an owner.
pub(crate) fn is_alive(store: &Path, id: &str, generation: u32) -> Result<bool, Error> {
    if generation == 0 {
        return Ok(false);
    }
    let path = lock_path(store, id, generation);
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
