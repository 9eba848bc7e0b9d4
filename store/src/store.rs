//! An open store: its writer thread and its readers.

use std::{
    path::Path,
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use assize_kernel::Time;
use assize_migrations::{IoContext, Progress, Schema};

use crate::{
    Error, Location, Pending, Reader, Scope, Writer,
    engine::{Access, Connected, Engine, Opened, Serve},
    job::{self, Job},
};

/// This host's clock, or 1970 if it is set before that. A command goes by [`Reader::now`].
pub fn now() -> Time {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time(0).plus(elapsed.as_millis().try_into().unwrap_or(u64::MAX))
}

pub struct Store {
    location: Location,
    opened: Arc<Opened>,
    pub(crate) engine: Arc<dyn Engine>,
    /// `None` if it can only be read.
    writer: Option<WriterThread>,
    /// Each caller of [`commit`](Self::commit) holds a copy until it has its answer.
    callers: Arc<()>,
}

struct WriterThread {
    queue: Sender<Box<dyn Job>>,
    thread: JoinHandle<()>,
}

impl WriterThread {
    fn spawn(serve: Serve) -> std::io::Result<Self> {
        let (queue, jobs) = mpsc::channel();
        let thread =
            thread::Builder::new().name("assize-writer".into()).spawn(move || serve(&jobs))?;
        Ok(Self { queue, thread })
    }
}

impl Store {
    /// Opens a store, creating or migrating it if need be.
    pub fn open(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        Self::connect(location.into(), Access::Write, progress)
    }

    /// Opens a store as it is. If it is older than this build, or its disk is full or read-only,
    /// it can be read and not written.
    pub fn open_to_read(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        Self::connect(location.into(), Access::Read, progress)
    }

    fn connect(location: Location, access: Access, progress: Progress) -> Result<Self, Error> {
        let location = location.absolute()?;
        let Connected { engine, opened, writer } = location.connect(access, progress)?;
        let writer = writer.map(WriterThread::spawn).transpose().at(&opened.folder)?;
        Ok(Self { location, opened, engine, writer, callers: Arc::default() })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The folder with this host's files of the store.
    pub fn folder(&self) -> &Path {
        &self.opened.folder
    }

    /// The migration history, as it was checked on opening.
    pub fn schema(&self) -> &Schema {
        &self.opened.schema
    }

    /// Has each outside worker's lease count from now, since none could be heard before.
    pub fn forgive_silence(&self) {
        self.opened.outages.note(Duration::MAX);
    }

    /// Queues `work` for the write transaction. If it fails, its own writes are undone and the
    /// rest of its batch stands. So too if it panics, and the panic resumes in whoever waits.
    /// A copy of it is run for each try, so what it captures should be cheap to clone.
    pub fn write<T, E>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T, E> + Clone + Send + 'static,
    ) -> Pending<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.write_in(Scope::Any, work)
    }

    /// Like [`write`](Self::write), for work whose scope is known.
    pub fn write_in<T, E>(
        &self,
        scope: Scope,
        work: impl FnOnce(&Writer) -> Result<T, E> + Clone + Send + 'static,
    ) -> Pending<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (job, pending) = job::job(scope, work);
        self.queue(job);
        pending
    }

    /// Like [`write_in`](Self::write_in), and waits. A lone caller's record may be committed on
    /// its own thread, since waking another one and being woken by it costs as much as the commit.
    pub async fn commit<T, E>(
        &self,
        scope: Scope,
        work: impl FnOnce(&Writer) -> Result<T, E> + Clone + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let caller = self.callers.clone();
        let is_alone = || Arc::strong_count(&caller) == 2;
        let is_lone_record = matches!(scope, Scope::Record(..)) && is_alone();
        if is_lone_record {
            // The other tasks of this thread may be about to write, and should share the commit.
            tokio::task::yield_now().await;
        }
        let (job, pending) = job::job(scope, work);
        if !(is_lone_record && is_alone()) {
            self.queue(job);
        } else if let Some(job) = self.engine.commit_here(job) {
            self.queue(job);
        }
        pending.await
    }

    fn queue(&self, job: Box<dyn Job>) {
        match &self.writer {
            // If the thread is gone, the dropped job answers for itself.
            Some(writer) => _ = writer.queue.send(job),
            None => job.finish(Err(Error::ReadOnly)),
        }
    }

    /// Runs `work` on one snapshot, on the calling thread. It should be short.
    pub fn read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        let began = Instant::now();
        let mut work = Some(work);
        let mut result = None;
        let read = self.engine.read(&mut |reader| result = work.take().map(|work| work(reader)));
        read.inspect_err(|error| self.opened.outages.note_error(error, began))?;
        result.ok_or(Error::Stopped)?
    }
}

impl Drop for Store {
    /// The writer closes last, so that it can fold the log into the database file.
    fn drop(&mut self) {
        self.engine.close_idle_readers();
        if let Some(WriterThread { queue, thread }) = self.writer.take() {
            drop(queue);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}
