//! Freezing a tree into the store.

use std::sync::{Mutex, PoisonError};

use assize_analysis::{Frozen, Keep, Tree};
use assize_kernel::Digest;

use crate::{Assize, Result};

/// Blobs are committed in batches of about this size, so that memory stays bounded and other
/// writers get their turn.
const BATCH_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Batch {
    blobs: Vec<(Digest, Vec<u8>)>,
    bytes: usize,
}

/// Bytes on their way into the store. What is there already is dropped at once.
pub(crate) struct BlobSink<'a> {
    assize: &'a Assize,
    batch: Mutex<Batch>,
}

impl<'a> BlobSink<'a> {
    pub(crate) fn new(assize: &'a Assize) -> Self {
        Self { assize, batch: Mutex::default() }
    }

    pub(crate) fn add(&self, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.put(digest, bytes).map(|()| digest)
    }

    fn put(&self, digest: Digest, bytes: Vec<u8>) -> Result<()> {
        if self.assize.store().read(|reader| reader.has_blob(&digest))? {
            return Ok(());
        }
        let mut batch = self.batch.lock().unwrap_or_else(PoisonError::into_inner);
        batch.bytes += bytes.len();
        batch.blobs.push((digest, bytes));
        if batch.bytes < BATCH_BYTES {
            Ok(())
        } else {
            commit(self.assize, std::mem::take(&mut batch))
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        commit(self.assize, self.batch.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn freeze(
        &self,
        tree: Tree,
        keep: &(dyn Fn(&str) -> Keep + Sync),
    ) -> Result<Frozen> {
        let (total, progress) = (tree.file_count() as u64, self.assize.progress());
        let sink = |digest, bytes| Ok(self.put(digest, bytes)?);
        Ok(tree.freeze(keep, &sink, &|done| progress("freezing files", done as u64, total))?)
    }
}

fn commit(assize: &Assize, batch: Batch) -> Result<()> {
    if batch.blobs.is_empty() {
        return Ok(());
    }
    let write = assize.store().write(move |writer| {
        batch.blobs.iter().try_for_each(|(digest, bytes)| writer.put_blob(digest, bytes))
    });
    Ok(write.wait()?)
}
