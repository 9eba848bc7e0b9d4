//! The assessments of one open store.

use std::sync::Arc;

use assize_kernel::{Context, Digest, Refusal};
use assize_store::{Location, Reader, Scope, Store, Writer, migrations::Progress};

use crate::{Assessment, Error, Receipt, Request, Session, cache::Cache, session};

pub struct Ledger {
    store: Store,
    /// A queued write needs it, and must not keep the store itself open.
    cache: Arc<Cache>,
}

impl Ledger {
    pub fn open(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        Ok(Self { store: Store::open(location, progress)?, cache: Cache::new().into() })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Runs `work` in the write transaction. If it fails, nothing of it is kept, but for the
    /// entry of a rejected admission.
    pub async fn write<T: Send + 'static>(
        &self,
        scope: Scope,
        work: impl FnOnce(&Session) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let cache = self.cache.clone();
        let pending =
            self.store.write_in(scope, move |writer| match work(&Session::new(writer, &cache)) {
                Err(error) if !matches!(error.refusal(), Some(Refusal::Rejected { .. })) => {
                    Err(error)
                }
                kept => Ok(kept),
            });
        pending.await?
    }

    /// Blocks, so it must not be called from async code. If `work` fails, nothing of it is kept.
    pub(crate) fn write_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Session) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let cache = self.cache.clone();
        self.store
            .write_in(Scope::Store, move |writer: &Writer| work(&Session::new(writer, &cache)))
            .wait()
    }

    pub async fn execute(&self, id: &str, request: Request) -> Result<Receipt, Error> {
        let (scope, id) = (Scope::of(id, request.idempotency), id.to_owned());
        self.write(scope, move |session| session.execute(&id, request)).await
    }

    pub fn load(&self, reader: &Reader, id: &str) -> Result<Arc<Assessment>, Error> {
        self.cache.load(reader, id)
    }

    /// The assessment in which this process last saw a fence. It reads nothing.
    pub fn place_of(&self, fence: &Digest) -> Option<Arc<str>> {
        self.cache.place_of(fence)
    }

    /// The assessment in which an attempt started under this fence.
    pub fn fenced(&self, fence: &Digest) -> Result<Arc<Assessment>, Error> {
        self.store.read(|reader| self.cache.fenced(reader, fence))
    }

    /// The latest state, with the time and who is alive. It writes nothing.
    pub fn observe(&self, id: &str) -> Result<(Arc<Assessment>, Context), Error> {
        let mut dead = 0;
        loop {
            let (assessment, context) = self.store.read(|reader| {
                let (now, assessment) = (reader.now(), self.load(reader, id)?);
                let state = &assessment.state;
                let owner_alive = !state.is_final()
                    && state.generation != dead
                    && reader.is_owned(id, state.generation)?;
                let heartbeats = session::heartbeats(reader, &assessment)?;
                let awaits_base = session::awaits_base(reader, state)?;
                let context =
                    Context { now, owner_alive, awaits_base, heartbeats, ..Context::default() };
                Ok::<_, Error>((assessment, context))
            })?;
            // An owner may have finished and left after the snapshot, so look once more.
            let state = &assessment.state;
            if context.owner_alive || state.generation == dead || state.is_final() {
                return Ok((assessment, context));
            }
            dead = state.generation;
        }
    }
}
