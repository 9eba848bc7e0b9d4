//! Manifests, read once for all who need one at the same time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use assize_kernel::{Digest, Manifest};
use assize_store::Store;

use crate::Result;

static IN_USE: Mutex<BTreeMap<Digest, Weak<Manifest>>> = Mutex::new(BTreeMap::new());

fn in_use() -> MutexGuard<'static, BTreeMap<Digest, Weak<Manifest>>> {
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It blocks.
pub(crate) fn shared_manifest(store: &Store, digest: Digest) -> Result<Arc<Manifest>> {
    if let Some(manifest) = in_use().get(&digest).and_then(Weak::upgrade) {
        return Ok(manifest);
    }
    let manifest = Arc::new(store.read(|reader| reader.manifest(&digest))?);
    share_manifest(digest, &manifest);
    Ok(manifest)
}

/// Spares others the reading of a manifest, for as long as someone holds it.
pub(crate) fn share_manifest(digest: Digest, manifest: &Arc<Manifest>) {
    let mut in_use = in_use();
    in_use.retain(|_, manifest| manifest.strong_count() > 0);
    in_use.insert(digest, Arc::downgrade(manifest));
}
