//! A process that runs assessments for its callers.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{Semaphore, broadcast, watch};

use super::supervisor::Supervisor;
use crate::{Assize, Error, ErrorCode, Result, report::paged::Paged};

/// Freezes, replays and exports that run at once. Each uses every core.
const HEAVY_AT_ONCE: usize = 4;

/// How a server runs assessments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hosting {
    /// Resume the work that a crash or a shutdown interrupted.
    pub auto_resume: bool,
    /// How many assessments may run local roles at once. The default is 4.
    pub runs: usize,
    /// How many more may wait before starts are refused. The default is 256.
    pub queue: usize,
    /// Variables that every command role gets. `ASSIZE` names a program that they may run.
    pub environment: Vec<(OsString, OsString)>,
    /// The providers that `POST /v1/execute` may call.
    #[cfg(feature = "http-client")]
    pub broker: crate::effects::Broker,
}

impl Default for Hosting {
    fn default() -> Self {
        Self {
            auto_resume: false,
            runs: 4,
            queue: 256,
            environment: vec![],
            #[cfg(feature = "http-client")]
            broker: Default::default(),
        }
    }
}

/// What the supervisor and the callers tell each other.
#[derive(Default)]
pub(crate) struct Workload {
    /// Assessments that a caller has just started or changed.
    pub(super) handed: BTreeSet<String>,
    /// The outside roles that can be claimed in each assessment.
    pub(crate) ready: BTreeMap<String, Vec<String>>,
    pub(crate) running: usize,
    pub(crate) waiting: usize,
    pub(crate) unfinished: usize,
    pub(crate) interrupted: usize,
}

/// The streams that have grown. `None` if any may have.
pub(super) type News = Option<Arc<[String]>>;

#[derive(Clone)]
pub(crate) struct Host(pub(super) Arc<Common>);

pub(super) struct Common {
    hosting: Hosting,
    pub(super) news: broadcast::Sender<News>,
    workload: Mutex<Workload>,
    stopping: watch::Sender<bool>,
    admitted: Semaphore,
    heavy: Semaphore,
    paged: Paged,
}

impl Host {
    pub(crate) fn new(hosting: Hosting) -> Self {
        let admitted = hosting.queue.saturating_add(HEAVY_AT_ONCE).min(Semaphore::MAX_PERMITS);
        Self(Arc::new(Common {
            hosting,
            news: broadcast::Sender::new(64),
            workload: Mutex::default(),
            stopping: watch::Sender::new(false),
            admitted: Semaphore::new(admitted),
            heavy: Semaphore::new(HEAVY_AT_ONCE),
            paged: Paged::default(),
        }))
    }

    /// Looks after assessments until [`stop`](Self::stop): every one of the store, or else only
    /// those that it is handed. No worker outlives the call.
    pub(crate) async fn supervise(&self, assize: Assize, whole_store: bool) {
        if whole_store {
            // Remote workers may have been knocking while no server was up.
            assize.store().forgive_silence();
        }
        Supervisor::new(self.clone(), assize, whole_store).run().await;
    }

    pub(crate) fn hosting(&self) -> &Hosting {
        &self.0.hosting
    }

    pub(crate) fn paged(&self) -> &Paged {
        &self.0.paged
    }

    pub(crate) fn stop(&self) {
        self.0.stopping.send_replace(true);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        *self.0.stopping.borrow()
    }

    pub(crate) fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.0.stopping.subscribe();
        async move { _ = stopping.wait_for(|&stopping| stopping).await }
    }

    pub(crate) fn workload(&self) -> MutexGuard<'_, Workload> {
        self.0.workload.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn hand(&self, id: &str) {
        self.workload().handed.insert(id.into());
    }

    /// Tells whenever a stream may have grown, from now on.
    pub(crate) fn follow(&self, stream: &str) -> Follower {
        Follower { stream: stream.into(), news: self.0.news.subscribe() }
    }

    pub(crate) fn check_queue(&self) -> Result<()> {
        let workload = self.workload();
        let hosting = &self.0.hosting;
        let full =
            workload.running + workload.waiting >= hosting.runs.saturating_add(hosting.queue);
        if full { Err(full_queue()) } else { Ok(()) }
    }

    /// Gives `work` its turn, or refuses at once if too much is waiting.
    pub(crate) async fn heavy<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _admitted = self.0.admitted.try_acquire().map_err(|_| full_queue())?;
        let _turn = self.0.heavy.acquire().await.map_err(Error::internal)?;
        work.await
    }
}

fn full_queue() -> Error {
    Error::new(ErrorCode::Unavailable, "the server's queue is full").with_hint("try again later")
}

pub(crate) struct Follower {
    stream: String,
    news: broadcast::Receiver<News>,
}

impl Follower {
    pub(crate) async fn grown(&mut self) {
        while let Ok(Some(streams)) = self.news.recv().await
            && !streams.contains(&self.stream)
        {}
    }
}
