//! The files that a run's policies read. Most are read several times, by finders and validators.

use std::{
    collections::BTreeMap,
    io,
    sync::{Mutex, MutexGuard, PoisonError},
};

use assize_kernel::Digest;

use super::{Assize, NewBlobs};

/// Bytes past which no more is remembered.
const REMEMBERED: usize = 8 << 20;

/// Each was written or checked by this process, so a damaged copy in the store is still noticed.
#[derive(Default)]
pub(crate) struct Inputs {
    written: NewBlobs,
    read: Mutex<Read>,
}

#[derive(Default)]
struct Read {
    blobs: BTreeMap<Digest, Vec<u8>>,
    bytes: usize,
}

impl Inputs {
    /// For the run that follows a start, which has just `written` these.
    pub(crate) fn new(written: NewBlobs) -> Self {
        Self { written, read: Mutex::default() }
    }

    /// It blocks.
    pub(crate) fn get(&self, assize: &Assize, digest: &Digest) -> io::Result<Vec<u8>> {
        let known = self.written.get(digest).cloned();
        if let Some(bytes) = known.or_else(|| self.read().blobs.get(digest).cloned()) {
            return Ok(bytes);
        }
        let bytes = assize.blob(digest)?;
        let mut read = self.read();
        if read.bytes + bytes.len() <= REMEMBERED {
            read.bytes += bytes.len();
            read.blobs.insert(*digest, bytes.clone());
        }
        Ok(bytes)
    }

    fn read(&self) -> MutexGuard<'_, Read> {
        self.read.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
