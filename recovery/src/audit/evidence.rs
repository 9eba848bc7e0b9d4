//! The blobs of a store, as audit replay needs them. What is shared is checked once.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use assize_kernel::{Digest, FileRow, Manifest, Subject};
use assize_store::{Error, Store};
use hashlink::LruCache;

use super::replay::Evidence;

pub(crate) struct Blobs<'a> {
    store: &'a Store,
    /// The changed blobs, if all have been hashed already.
    damaged: Option<BTreeSet<Digest>>,
    manifests: Memo<Digest, Arc<Manifest>>,
    subjects: Memo<(Digest, Digest, u64, bool), ()>,
}

struct Memo<K, V>(Mutex<LruCache<K, Result<V, String>>>);

impl<K: std::hash::Hash + Eq, V: Clone> Memo<K, V> {
    fn new(capacity: usize) -> Self {
        Self(Mutex::new(LruCache::new(capacity)))
    }

    fn get(&self, key: K, compute: impl FnOnce() -> Result<V, String>) -> Result<V, String> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().get(&key) {
            return known.clone();
        }
        let value = compute();
        lock().insert(key, value.clone());
        value
    }
}

impl<'a> Blobs<'a> {
    pub(crate) fn new(store: &'a Store, damaged: Option<BTreeSet<Digest>>) -> Self {
        Self { store, damaged, manifests: Memo::new(4), subjects: Memo::new(4096) }
    }

    fn check(&self, rows: &[FileRow]) -> Result<(), String> {
        let check = |rows: &[FileRow]| {
            self.store.read(|reader| {
                rows.iter().try_for_each(|FileRow { digest, .. }| match &self.damaged {
                    Some(damaged) if !damaged.contains(digest) && reader.has_blob(digest)? => {
                        Ok(())
                    }
                    _ => reader.blob(digest).map(drop),
                })
            })
        };
        rows.chunks(1024).try_for_each(check).map_err(|error: Error| error.to_string())
    }
}

/// The evidence for one assessment.
pub(crate) struct Stored<'a> {
    pub(crate) blobs: &'a Blobs<'a>,
    /// Its source, reports and text were pruned, or never imported.
    pub(crate) erased: bool,
}

impl Evidence for Stored<'_> {
    fn manifest(&self, digest: &Digest) -> Result<Arc<Manifest>, String> {
        self.blobs.manifests.get(*digest, || {
            let manifest = self.blobs.store.read(|reader| reader.manifest(digest));
            manifest.map(Arc::new).map_err(|error| error.to_string())
        })
    }

    fn subject(&self, subject: &Subject) -> Result<(), String> {
        subject.base.iter().try_for_each(|base| self.manifest(&base.diff).map(drop))?;
        if let Some(outlines) = subject.outlines.filter(|_| !self.erased) {
            self.blobs.check(self.manifest(&outlines)?.rows())?;
        }
        self.blobs.subjects.get((subject.digest, subject.kept, subject.files, self.erased), || {
            let kept = check_manifests(subject, self)?;
            if self.erased { Ok(()) } else { self.blobs.check(kept.rows()) }
        })
    }

    fn files(&self, files: &[FileRow]) -> Result<(), String> {
        if self.erased { Ok(()) } else { self.blobs.check(files) }
    }

    fn text_is_optional(&self) -> bool {
        self.erased
    }
}

/// The manifests that replay needs, and that are therefore never erased.
pub(crate) fn manifests_of(subject: &Subject) -> impl Iterator<Item = Digest> {
    [subject.digest, subject.kept].into_iter().chain(subject.base.as_ref().map(|base| base.diff))
}

/// Checks a subject's two manifests against it and each other, and gives that of the kept files.
pub(crate) fn check_manifests(
    subject: &Subject,
    evidence: &dyn Evidence,
) -> Result<Arc<Manifest>, String> {
    let all = evidence.manifest(&subject.digest)?;
    let kept = evidence.manifest(&subject.kept)?;
    let listed = kept.rows().iter().all(|row| all.get(&row.path) == Some(row));
    if all.rows().len() as u64 != subject.files || !listed {
        return Err("its subject does not agree with its manifest".into());
    }
    Ok(kept)
}
