//! Freezing a tree into the store.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use assize_analysis::{Frozen, Keep, Tree};
use assize_kernel::{Digest, FileKind, FileRow};
use assize_store::{Pending, Scope};

use crate::{Assize, Result};

/// Blobs are committed in batches of about this size, so that memory stays bounded and other
/// writers get their turn.
const BATCH_BYTES: usize = 8 << 20;

/// The blobs of a batch that were new to the store. The others must be read from there, since that
/// shows if their stored copy is damaged.
pub(crate) type NewBlobs = Arc<BTreeMap<Digest, Vec<u8>>>;

#[derive(Default)]
struct Batch {
    blobs: BTreeMap<Digest, Vec<u8>>,
    bytes: usize,
}

/// A batch whose commit is queued.
#[derive(Default)]
struct Sent {
    blobs: NewBlobs,
    /// `None` if there is nothing to wait for.
    write: Option<Pending<(), assize_store::Error>>,
}

impl Sent {
    fn wait(&mut self) -> Result<()> {
        Ok(self.write.take().map_or(Ok(()), Pending::wait)?)
    }
}

/// Bytes on their way into the store. What is there already is not written again.
pub(crate) struct BlobSink<'a> {
    assize: &'a Assize,
    batch: Mutex<Batch>,
    /// What [`send_ahead`](Self::send_ahead) last took out of the batch.
    ahead: Mutex<Sent>,
    dry: bool,
}

impl<'a> BlobSink<'a> {
    pub(crate) fn new(assize: &'a Assize) -> Self {
        Self { assize, batch: Mutex::default(), ahead: Mutex::default(), dry: false }
    }

    /// One that holds what it is given in memory, and never commits.
    pub(crate) fn dry(assize: &'a Assize) -> Self {
        Self { dry: true, ..Self::new(assize) }
    }

    pub(crate) fn is_dry(&self) -> bool {
        self.dry
    }

    fn batch(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ahead(&self) -> MutexGuard<'_, Sent> {
        self.ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, bytes: Vec<u8>) -> Result<Digest> {
        let digest = Digest::of(&bytes);
        self.put(digest, bytes).map(|()| digest)
    }

    /// Adds bytes that the journal knows by a name, such as a report.
    pub(crate) fn add_file(&self, name: String, bytes: Vec<u8>) -> Result<FileRow> {
        let size = bytes.len() as u64;
        Ok(FileRow { path: name, kind: FileKind::File, size, digest: self.add(bytes)? })
    }

    fn put(&self, digest: Digest, bytes: Vec<u8>) -> Result<()> {
        let mut batch = self.batch();
        batch.bytes += bytes.len();
        batch.blobs.insert(digest, bytes);
        if batch.bytes < BATCH_BYTES { Ok(()) } else { self.send(&mut batch)?.wait() }
    }

    /// Until [`finish`](Self::finish), the store alone may lack what was added.
    pub(crate) fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let held = self.batch().blobs.get(digest).cloned();
        let held = held.or_else(|| self.ahead().blobs.get(digest).cloned());
        held.map_or_else(|| self.assize.blob(digest), Ok)
    }

    /// Has the batch written while the caller goes on.
    pub(crate) fn send_ahead(&self) -> Result<()> {
        let sent = self.send(&mut self.batch())?;
        std::mem::replace(&mut *self.ahead(), sent).wait()
    }

    pub(crate) fn sent_ahead(&self) -> NewBlobs {
        self.ahead().blobs.clone()
    }

    /// Waits until the store has all that was added.
    pub(crate) fn finish(&self) -> Result<()> {
        let mut last = self.send(&mut self.batch())?;
        self.ahead().wait().and(last.wait())
    }

    pub(crate) fn freeze(
        &self,
        tree: &Tree,
        keep: &(dyn Fn(&str) -> Keep + Sync),
    ) -> Result<Frozen> {
        let total = tree.file_count() as u64;
        let progress = self.assize.progress();
        let sink = |digest, bytes| Ok(self.put(digest, bytes)?);
        Ok(tree.freeze(keep, &sink, &|done| progress("freezing files", done as u64, total))?)
    }

    fn send(&self, batch: &mut Batch) -> Result<Sent> {
        if self.dry || batch.blobs.is_empty() {
            return Ok(Sent::default());
        }
        let mut held = std::mem::take(batch).blobs;
        let digests: Vec<_> = held.keys().copied().collect();
        let missing = self.assize.store().read(|reader| reader.missing_blobs(&digests))?;
        if missing.is_empty() {
            return Ok(Sent::default());
        }
        let new = missing.iter().filter_map(|digest| held.remove_entry(digest));
        let blobs = NewBlobs::new(new.collect());
        let queued = blobs.clone();
        let write = self.assize.store().write_in(Scope::blobs(), move |writer| {
            queued.iter().try_for_each(|(digest, bytes)| writer.put_blob(digest, bytes))
        });
        Ok(Sent { blobs, write: Some(write) })
    }
}
