//! Recently used states. One is trusted only if the journal has its head, so neither another
//! process nor a failed commit can make it stale.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use assize_governance::Fold;
use assize_kernel::Digest;
use assize_store::{Head, Reader};
use hashlink::LruCache;

use super::{Assessment, Folded, stream_of};
use crate::Error;

/// Bytes of payload. The state used last is kept, whatever its size.
const BUDGET: usize = 8 << 20;
/// What even the smallest state counts for.
const OVERHEAD: usize = 8 << 10;
/// Bytes of payload between two landmarks.
const LANDMARK: usize = 16 << 10;
const FENCES: usize = 4096;
const OTHER_STREAMS: usize = 1024;

pub(crate) struct Cache(Mutex<Inner>);

struct Inner {
    states: LruCache<String, Arc<Assessment>>,
    /// Up to two earlier forms of a large state, which share most of its memory. A reader whose
    /// snapshot lies before a commit starts from one, and so need not fold and copy it all again.
    landmarks: HashMap<String, Vec<Arc<Assessment>>>,
    weight: usize,
    /// Where to look for a fence first.
    fences: LruCache<Digest, Arc<str>>,
    others: LruCache<String, Arc<dyn Any + Send + Sync>>,
}

impl Cache {
    pub(crate) fn new() -> Self {
        let states = LruCache::new_unbounded();
        let fences = LruCache::new(FENCES);
        let others = LruCache::new(OTHER_STREAMS);
        Self(Mutex::new(Inner { states, landmarks: HashMap::new(), weight: 0, fences, others }))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where this fence was last seen.
    pub(crate) fn place_of(&self, fence: &Digest) -> Option<Arc<str>> {
        self.lock().fences.get(fence).cloned()
    }

    pub(crate) fn note_fence(&self, fence: Digest, id: &str) {
        self.lock().fences.insert(fence, id.into());
    }

    /// The assessment in which an attempt started under this fence.
    pub(crate) fn fenced(&self, reader: &Reader, fence: &Digest) -> Result<Arc<Assessment>, Error> {
        if let Some(Ok(assessment)) = self.place_of(fence).map(|id| self.load(reader, &id))
            && assessment.state.attempt_with(fence).is_some()
        {
            return Ok(assessment);
        }
        let id = reader.fenced(fence)?.ok_or(Error::UnknownFence)?;
        self.note_fence(*fence, &id);
        self.load(reader, &id)
    }

    /// The assessment as `reader` sees it.
    pub(crate) fn load(&self, reader: &Reader, id: &str) -> Result<Arc<Assessment>, Error> {
        let head = reader.head(id)?.ok_or_else(|| Error::NotFound(id.into()))?;
        let cached = self.lock().states.get(id).cloned();
        if let Some(cached) = cached.as_ref().filter(|cached| cached.head == head) {
            return Ok(cached.clone());
        }
        let mut starts = self.lock().landmarks.get(id).cloned().unwrap_or_default();
        starts.extend(cached);
        starts.sort_by_key(|start| start.head.revision);
        let mut assessment = Assessment::new(id);
        for start in starts.iter().rev() {
            if reader.head_at(id, start.head.revision)? == Some(start.head) {
                assessment = Assessment::clone(start);
                break;
            }
        }
        assessment.catch_up(reader, head)?;
        let assessment = Arc::new(assessment);
        self.lock().put(assessment.clone());
        Ok(assessment)
    }

    /// A stream that is no assessment, as `reader` sees it.
    pub(crate) fn folded<F: Fold>(
        &self,
        reader: &Reader,
        stream: &str,
    ) -> Result<Arc<Folded<F>>, Error> {
        self.folded_at(reader, stream, reader.head(stream)?)
    }

    /// Like [`folded`](Self::folded), by the journal alone. In a write it takes no lock, so the
    /// stream may move on before the commit.
    pub(crate) fn peek<F: Fold>(
        &self,
        reader: &Reader,
        name: &str,
    ) -> Result<Arc<Folded<F>>, Error> {
        let stream = stream_of::<F>(name);
        self.folded_at(reader, &stream, reader.last(&stream)?)
    }

    fn folded_at<F: Fold>(
        &self,
        reader: &Reader,
        stream: &str,
        head: Option<Head>,
    ) -> Result<Arc<Folded<F>>, Error> {
        let Some(head) = head else { return Ok(Arc::default()) };
        let cached = self.lock().others.get(stream).cloned();
        let mut folded = match cached.and_then(|any| any.downcast::<Folded<F>>().ok()) {
            Some(cached) if cached.head == head => return Ok(cached),
            Some(cached) if reader.head_at(stream, cached.head.revision)? == Some(cached.head) => {
                Folded::clone(&cached)
            }
            _ => Folded::default(),
        };
        folded.catch_up(reader, stream, head)?;
        Ok(self.update_folded(stream.into(), folded.into(), |_| {}))
    }

    pub(crate) fn update_folded<F: Fold>(
        &self,
        stream: String,
        mut folded: Arc<Folded<F>>,
        change: impl FnOnce(&mut Folded<F>),
    ) -> Arc<Folded<F>> {
        let others = &mut self.lock().others;
        others.remove(&stream);
        change(Arc::make_mut(&mut folded));
        others.insert(stream, folded.clone());
        folded
    }

    /// Changes a state in place, unless someone else is still looking at it.
    pub(crate) fn update(
        &self,
        mut assessment: Arc<Assessment>,
        change: impl FnOnce(&mut Assessment),
    ) -> Arc<Assessment> {
        let mut inner = self.lock();
        inner.remove(&assessment.id);
        change(Arc::make_mut(&mut assessment));
        inner.put(assessment.clone());
        assessment
    }
}

impl Inner {
    fn remove(&mut self, id: &str) {
        self.weight -= self.states.remove(id).map_or(0, |old| OVERHEAD + old.weight);
    }

    fn put(&mut self, assessment: Arc<Assessment>) {
        self.remove(&assessment.id);
        self.weight += OVERHEAD + assessment.weight;
        while self.weight > BUDGET
            && let Some((_, oldest)) = self.states.remove_lru()
        {
            self.weight -= OVERHEAD + oldest.weight;
            self.landmarks.remove(&oldest.id);
        }
        if assessment.weight >= LANDMARK {
            let landmarks = self.landmarks.entry(assessment.id.clone()).or_default();
            if landmarks.last().is_none_or(|last| last.weight + LANDMARK <= assessment.weight) {
                landmarks.drain(..landmarks.len().saturating_sub(1));
                landmarks.push(Arc::new(Assessment::clone(&assessment)));
            }
        }
        self.states.insert(assessment.id.clone(), assessment);
    }
}
