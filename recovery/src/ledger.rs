//! The assessments of one open store.

use std::{path::Path, sync::Arc};

use assize_kernel::{Context, Digest, Idempotency, Refusal};
use assize_store::{Reader, Store, Writer, migrations::Progress};

use crate::{Assessment, Error, Receipt, Request, Session, cache::Cache, now, owner, session};

pub struct Ledger {
    store: Store,
    /// What a queued write needs. It must not keep the store itself open.
    shared: Arc<(Box<Path>, Cache)>,
}

impl Ledger {
    pub fn open(folder: &Path, progress: Progress) -> Result<Self, Error> {
        let store = Store::open(folder, progress)?;
        let shared = Arc::new((store.folder().into(), Cache::new()));
        Ok(Self { store, shared })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.shared.1
    }

    /// Runs `work` in the write transaction. If it fails, nothing of it is kept, but for the
    /// entry of a rejected admission.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Session) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let shared = self.shared.clone();
        let pending = self.store.write(move |writer| {
            match work(&Session { writer, folder: &shared.0, cache: &shared.1 }) {
                Err(error) if !matches!(error.refusal(), Some(Refusal::Rejected { .. })) => {
                    Err(error)
                }
                kept => Ok(kept),
            }
        });
        pending.await?
    }

    /// Blocks, so it must not be called from async code. If `work` fails, nothing of it is kept.
    pub(crate) fn write_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Session) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let shared = self.shared.clone();
        let work =
            move |writer: &Writer| work(&Session { writer, folder: &shared.0, cache: &shared.1 });
        self.store.write(work).wait()
    }

    pub async fn execute(&self, id: &str, request: Request) -> Result<Receipt, Error> {
        let id = id.to_owned();
        self.write(move |session| session.execute(&id, request)).await
    }

    pub fn load(&self, reader: &Reader, id: &str) -> Result<Arc<Assessment>, Error> {
        self.shared.1.load(reader, id)
    }

    /// The assessment in which an attempt started under this fence.
    pub fn fenced(&self, fence: &Digest) -> Result<Arc<Assessment>, Error> {
        self.store.read(|reader| self.shared.1.fenced(reader, fence))
    }

    /// The assessment that an earlier start with this key and request created.
    pub fn started_with(&self, idempotency: Option<Idempotency>) -> Result<Option<String>, Error> {
        self.store.read(|reader| session::started_with(reader, idempotency))
    }

    /// The latest state, with the time and who is alive. It writes nothing.
    pub fn observe(&self, id: &str) -> Result<(Arc<Assessment>, Context), Error> {
        let mut dead = 0;
        loop {
            let now = now();
            let read =
                |reader: &Reader| Ok::<_, Error>((self.load(reader, id)?, reader.heartbeats(id)?));
            let (assessment, heartbeats) = self.store.read(read)?;
            let generation = assessment.state.generation;
            // An owner may have finished and left after the snapshot, so look once more.
            let settled = generation == dead || assessment.state.is_final();
            if settled || owner::is_alive(self.store.folder(), id, generation)? {
                let context =
                    Context { now, owner_alive: !settled, heartbeats, ..Context::default() };
                return Ok((assessment, context));
            }
            dead = generation;
        }
    }
}
