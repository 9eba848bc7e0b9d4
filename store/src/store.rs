//! An open store: its writer thread, its readers, and its share of the store's lock.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, Sender},
    },
    thread::{self, JoinHandle},
};

use assize_migrations::{self as migrations, DATABASE, IoContext, Progress, Schema};
use rusqlite::Connection;

use crate::{
    Error, Pending, Reader, Writer,
    writer::{self, Job},
};

const IDLE_READERS: usize = 16;

type Queue = Sender<Box<dyn Job>>;

pub struct Store {
    folder: PathBuf,
    schema: Schema,
    readers: Mutex<Vec<Connection>>,
    writer: Option<(Queue, JoinHandle<()>)>,
    /// Shared by every process that has the store open, so that a restore can tell.
    _in_use: File,
}

impl Store {
    /// Opens the store in `folder`, creating or migrating it if need be.
    pub fn open(folder: &Path, progress: Progress) -> Result<Self, Error> {
        let folder = std::path::absolute(folder).at(folder)?;
        let in_use = migrations::lock_file(&folder, "store")?;
        fs4::FileExt::lock_shared(&in_use).at(&folder)?;
        let (connection, schema) = migrations::open(&folder, progress)?;
        let (queue, jobs) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("assize-writer".into())
            .spawn(move || writer::serve(&connection, &jobs))
            .at(&folder)?;
        let writer = Some((queue, thread));
        Ok(Self { folder, schema, readers: Mutex::default(), writer, _in_use: in_use })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join(DATABASE)
    }

    /// The migration history, as it was checked on opening.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Queues `work` for the write transaction. If it fails, its own writes are undone and the
    /// rest of its batch stands. So too if it panics, and the panic resumes in whoever waits.
    pub fn write<T, E>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T, E> + Send + 'static,
    ) -> Pending<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (job, pending) = writer::job(work);
        if let Some((queue, _)) = &self.writer {
            // If the thread is gone, the dropped job answers for itself.
            let _ = queue.send(job);
        }
        pending
    }

    /// Runs `work` on one snapshot, on the calling thread. It should be short.
    pub fn read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        let idle = self.idle_readers().pop();
        let connect = || migrations::connect_read_only(&self.database());
        let connection = idle.map_or_else(connect, Ok).map_err(Error::from)?;
        let reader = Reader(&connection);
        reader.one("BEGIN", [], |_| Ok(()))?;
        reader.check_version()?;
        let result = work(&reader);
        if reader.one("ROLLBACK", [], |_| Ok(())).is_ok() {
            let mut idle = self.idle_readers();
            if idle.len() < IDLE_READERS {
                idle.push(connection);
            }
        }
        result
    }

    /// Faults in the database's pages, indexes, schema and migration history.
    pub fn structural_faults(&self) -> Result<Vec<String>, Error> {
        self.read(|reader| {
            let version = migrations::inspect(reader.0)?.version();
            Ok(migrations::structural_faults(reader.0, version)?)
        })
    }

    fn idle_readers(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Store {
    /// The writer closes last, so that it can fold the log into the database file.
    fn drop(&mut self) {
        self.idle_readers().clear();
        if let Some((queue, thread)) = self.writer.take() {
            drop(queue);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}
