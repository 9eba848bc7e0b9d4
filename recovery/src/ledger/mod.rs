//! The write path: load a stream's state, have a pure crate decide, and append what it gives.

mod assessment;
mod cache;
mod entry;
mod fence;
mod first_write;
mod heartbeats;
mod leases_and_agents;
mod missions;
mod repositories;
mod session;
mod stream;

use std::sync::Arc;

use assize_kernel::{Context, Digest, Refusal};
use assize_store::{Location, Owner, Reader, Scope, Store, Writer, migrations::Progress};

pub use self::{
    assessment::Assessment,
    entry::{body, decode},
    fence::{FENCE_VARIABLE, fence_digest},
    leases_and_agents::lease_of,
    missions::Chain,
    session::{Receipt, Request, Session},
    stream::{Folded, is_assessment, kind, names, stream_of},
};
pub(crate) use self::{
    cache::Cache,
    entry::fence_of,
    missions::{counted, each_lease},
    stream::append,
};
use crate::{Error, linux};

/// The streams of one open store.
pub struct Ledger {
    store: Store,
    /// A queued write needs it, and must not keep the store itself open.
    cache: Arc<Cache>,
}

impl Ledger {
    pub fn open(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        Ok(Self { store: Store::open(location, progress)?, cache: Cache::new().into() })
    }

    /// See [`Store::open_to_read`].
    pub fn open_to_read(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        Ok(Self { store: Store::open_to_read(location, progress)?, cache: Cache::new().into() })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Runs `work` in the write transaction. If it fails, nothing of it is kept, but for the
    /// entry of a rejected admission or of an expiry.
    pub async fn write<T: Send + 'static>(
        &self,
        scope: Scope,
        work: impl FnOnce(&Session) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let cache = self.cache.clone();
        let pending =
            self.store.commit(scope, move |writer| match work(&Session::new(writer, &cache)) {
                Err(error) if !error.refusal().is_some_and(may_be_journaled) => Err(error),
                kept => Ok(kept),
            });
        pending.await?
    }

    /// Blocks, so it must not be called from async code. If `work` fails, nothing of it is kept.
    pub(crate) fn write_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Session) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let cache = self.cache.clone();
        self.store
            .write_in(Scope::Store, move |writer: &Writer| work(&Session::new(writer, &cache)))
            .wait()
    }

    pub async fn execute(&self, id: &str, request: Request) -> Result<Receipt, Error> {
        let scope = Scope::of(id, request.idempotency);
        let id = id.to_owned();
        self.write(scope, move |session| session.execute(&id, request)).await
    }

    pub fn load(&self, reader: &Reader, id: &str) -> Result<Arc<Assessment>, Error> {
        self.cache.load(reader, id)
    }

    /// The assessment in which this process last saw a fence. It reads nothing.
    pub fn place_of(&self, fence: &Digest) -> Option<Arc<str>> {
        self.cache.place_of(fence)
    }

    /// The id of the assessment in which an attempt started under this fence. It loads no state.
    pub fn find_place(&self, fence: &Digest) -> Result<String, Error> {
        let id = self.store.read(|reader| reader.fenced(fence))?.ok_or(Error::UnknownFence)?;
        self.cache.note_fence(*fence, &id);
        Ok(id)
    }

    /// The assessment in which an attempt started under this fence.
    pub fn fenced(&self, fence: &Digest) -> Result<Arc<Assessment>, Error> {
        self.store.read(|reader| self.cache.fenced(reader, fence))
    }

    /// What is known of an assessment's latest runner.
    pub fn owner(&self, id: &str) -> Result<Owner, Error> {
        self.store.read(|reader| Ok(reader.owner(id, self.load(reader, id)?.state.generation)?))
    }

    /// The latest state, with the time and who is alive. It writes nothing.
    pub fn observe(&self, id: &str) -> Result<(Arc<Assessment>, Context), Error> {
        let mut dead = 0;
        loop {
            let (assessment, context) = self.store.read(|reader| {
                let assessment = self.load(reader, id)?;
                let state = &assessment.state;
                let owner_alive = !state.is_final()
                    && state.generation != dead
                    && reader.is_owned(id, state.generation)?;
                let awaits_base = session::awaits_base(reader, state)?;
                let now = state.clock(reader.now());
                let mut context = Context { now, owner_alive, awaits_base, ..Context::default() };
                if state.running().any(|attempt| attempt.generation.is_none()) {
                    heartbeats::read(reader, id, linux::uptime().as_ref(), &mut context)?;
                }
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

fn may_be_journaled(refusal: &Refusal) -> bool {
    matches!(refusal, Refusal::Rejected { .. } | Refusal::StaleFence)
}
