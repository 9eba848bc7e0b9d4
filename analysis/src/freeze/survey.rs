//! A tree that is looked at and not stored, such as the base of a change.

use std::{
    collections::HashMap,
    io,
    sync::{Mutex, PoisonError},
};

use assize_kernel::{Digest, Manifest, limits};

use super::{FreezeError, Keep, Tree};
use crate::POLICIES;

/// A manifest, with the bytes that policies read held in memory.
#[derive(Debug)]
pub struct Survey {
    pub manifest: Manifest,
    bytes: HashMap<Digest, Vec<u8>>,
}

impl Tree {
    pub fn survey(&self) -> Result<Survey, FreezeError> {
        let keep = |path: &str| {
            if POLICIES.iter().any(|policy| policy.reads(path)) {
                Keep::IfWithin(limits::POLICY_INPUT)
            } else {
                Keep::No
            }
        };
        let held = Mutex::new(HashMap::new());
        let hold = |digest, bytes| {
            held.lock().unwrap_or_else(PoisonError::into_inner).insert(digest, bytes);
            Ok(())
        };
        let manifest = self.freeze(&keep, &hold, &|_| ())?.manifest;
        Ok(Survey { manifest, bytes: held.into_inner().unwrap_or_else(PoisonError::into_inner) })
    }
}

impl Survey {
    pub fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        self.bytes.get(digest).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The rows that `head` added or altered as they are there, and those it removed as they were.
    pub fn diff(&self, head: &Manifest) -> Manifest {
        let base = &self.manifest;
        let written = head.rows().iter().filter(|row| base.get(&row.path) != Some(row));
        let removed = base.rows().iter().filter(|row| head.get(&row.path).is_none());
        Manifest::new(written.chain(removed).cloned().collect())
    }
}
