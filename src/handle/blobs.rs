//! Freezing a tree into the store.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use assize_analysis::{Frozen, Keep, Tree};
use assize_kernel::{Digest, FileKind, FileRow, Manifest};
use assize_store::{Pending, Scope};

use crate::{Assize, Result, stored::manifests::share_manifest};

/// Blobs are committed in batches of about this size, so that memory stays bounded and other
/// writers get their turn.
const BATCH_BYTES: usize = 8 << 20;

type Blobs = BTreeMap<Digest, Vec<u8>>;

/// What a start has just stored and still has in memory. Its run need not read that back.
#[derive(Clone)]
pub(crate) struct JustStored {
    /// The last batch of the subject's files.
    pub(super) files: Arc<Blobs>,
    /// It is shared for as long as it is held.
    _manifest: Arc<Manifest>,
}

/// A batch whose commit is queued.
#[derive(Default)]
struct Sent {
    blobs: Arc<Blobs>,
    /// `None` if the store has them all.
    write: Option<Pending<(), assize_store::Error>>,
}

impl Sent {
    fn wait(self) -> Result<Arc<Blobs>> {
        self.write.map(Pending::wait).transpose()?;
        Ok(self.blobs)
    }
}

#[derive(Default)]
struct Batch {
    blobs: Blobs,
    bytes: usize,
}

/// Bytes on their way into the store. What is there already is not written again.
pub(crate) struct BlobSink<'a> {
    assize: &'a Assize,
    batch: Mutex<Batch>,
    /// What [`send_ahead`](Self::send_ahead) has taken out of the batch.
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
        if batch.bytes < BATCH_BYTES { Ok(()) } else { self.send(&mut batch)?.wait().map(drop) }
    }

    pub(crate) fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let held = self.batch().blobs.get(digest).cloned();
        let held = held.or_else(|| self.ahead().blobs.get(digest).cloned());
        held.map_or_else(|| self.assize.blob(digest), Ok)
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.send(&mut self.batch())?.wait().map(drop)
    }

    /// Has the subject's files written while the caller plans. It is called once, and then
    /// [`finish_subject`](Self::finish_subject) waits for them.
    pub(crate) fn send_ahead(&self) -> Result<()> {
        *self.ahead() = self.send(&mut self.batch())?;
        Ok(())
    }

    /// `digest` is that of the manifest.
    pub(crate) fn finish_subject(
        &self,
        digest: Digest,
        manifest: Arc<Manifest>,
    ) -> Result<JustStored> {
        self.finish()?;
        let files = std::mem::take(&mut *self.ahead()).wait()?;
        share_manifest(digest, &manifest);
        Ok(JustStored { files, _manifest: manifest })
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
        let blobs = Arc::new(std::mem::take(batch).blobs);
        let digests: Vec<_> = blobs.keys().copied().collect();
        let missing = self.assize.store().read(|reader| reader.missing_blobs(&digests))?;
        if missing.is_empty() {
            return Ok(Sent { blobs, write: None });
        }
        let all = blobs.clone();
        let write = self.assize.store().write_in(Scope::blobs(), move |writer| {
            let mut new = missing.iter().filter_map(|digest| all.get_key_value(digest));
            new.try_for_each(|(digest, bytes)| writer.put_blob(digest, bytes))
        });
        Ok(Sent { blobs, write: Some(write) })
    }
}
