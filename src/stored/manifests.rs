//! Manifests, read once for all who need one at the same time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use assize_kernel::{Digest, Manifest};
use assize_store::Store;

use crate::Result;

/// It blocks.
pub(crate) fn shared_manifest(store: &Store, digest: Digest) -> Result<Arc<Manifest>> {
    static IN_USE: Mutex<BTreeMap<Digest, Weak<Manifest>>> = Mutex::new(BTreeMap::new());
    let in_use = || IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(manifest) = in_use().get(&digest).and_then(Weak::upgrade) {
        return Ok(manifest);
    }
    let manifest = Arc::new(store.read(|reader| reader.manifest(&digest))?);
    let mut in_use = in_use();
    in_use.retain(|_, manifest| manifest.strong_count() > 0);
    in_use.insert(digest, Arc::downgrade(&manifest));
    Ok(manifest)
}
