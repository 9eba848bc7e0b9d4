//! An open store: its writer thread and its readers, on either engine.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::{SystemTime, UNIX_EPOCH},
};

use assize_kernel::Time;
use assize_migrations::{
    self as migrations, DATABASE, IoContext, Progress, Schema, postgres::Address,
};
use rusqlite::Connection;

use crate::{
    Error, Pending, Reader, Scope, Writer,
    job::{self, Job},
    pool::Pool,
    postgres::{self, Server},
    sqlite,
};

type Queue = Sender<Box<dyn Job>>;

/// This host's clock. A command goes by [`Reader::now`].
pub fn now() -> Time {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Time(0).plus(elapsed.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Where a store is.
#[derive(Clone, Debug)]
pub struct Location {
    /// On PostgreSQL, this host's files are under it, in a folder with the store's id.
    pub folder: PathBuf,
    pub postgres: Option<Address>,
}

impl From<&Path> for Location {
    fn from(folder: &Path) -> Self {
        Self { folder: folder.into(), postgres: None }
    }
}

impl Location {
    /// The store's history, with nothing created or migrated.
    pub fn peek(&self) -> Result<Schema, migrations::Error> {
        match &self.postgres {
            Some(address) => migrations::postgres::inspect(&address.connect()?),
            None => migrations::peek(&self.folder),
        }
    }
}

pub struct Store {
    folder: PathBuf,
    schema: Schema,
    pub(crate) backend: Backend,
    writer: Option<(Queue, JoinHandle<()>)>,
}

pub(crate) enum Backend {
    Sqlite {
        readers: Pool<Connection>,
        /// Shared by every process that has the store open, so that a restore can tell.
        _in_use: File,
    },
    Postgres(Arc<Server>),
}

fn spawn(
    serve: impl FnOnce(&Receiver<Box<dyn Job>>) + Send + 'static,
) -> std::io::Result<(Queue, JoinHandle<()>)> {
    let (queue, jobs) = mpsc::channel();
    Ok((queue, thread::Builder::new().name("assize-writer".into()).spawn(move || serve(&jobs))?))
}

impl Store {
    /// Opens a store, creating or migrating it if need be.
    pub fn open(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        let Location { folder, postgres } = location.into();
        let mut folder = std::path::absolute(&folder).at(&folder)?;
        let (schema, backend, writer) = if let Some(address) = postgres {
            let link = address.connect()?;
            let schema = migrations::postgres::open(&link, &folder, progress)?;
            folder.push(schema.store_id());
            migrations::private_folder(&folder)?;
            let server = Arc::new(Server::new(address, &schema, link));
            (
                schema,
                Backend::Postgres(server.clone()),
                spawn(move |jobs| postgres::serve(&server, jobs)),
            )
        } else {
            let _in_use = migrations::lock_file(&folder, "store")?;
            fs4::FileExt::lock_shared(&_in_use).at(&folder)?;
            let ((connection, schema), own) =
                (migrations::open(&folder, progress)?, folder.clone());
            let backend = Backend::Sqlite { readers: Pool::default(), _in_use };
            (schema, backend, spawn(move |jobs| sqlite::serve(&connection, &own, jobs)))
        };
        Ok(Self { writer: Some(writer.at(&folder)?), folder, schema, backend })
    }

    /// The folder with this host's files of the store.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join(DATABASE)
    }

    pub fn postgres(&self) -> Option<&Address> {
        if let Backend::Postgres(server) = &self.backend { Some(&server.address) } else { None }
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
        self.write_in(Scope::Any, work)
    }

    /// Like [`write`](Self::write), for work whose scope is known.
    pub fn write_in<T, E>(
        &self,
        scope: Scope,
        work: impl FnOnce(&Writer) -> Result<T, E> + Send + 'static,
    ) -> Pending<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (job, pending) = job::job(scope, work);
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
        match &self.backend {
            Backend::Sqlite { readers, .. } => sqlite::read(&self.folder, readers, work)?,
            Backend::Postgres(server) => server.read(work)?,
        }
    }
}

impl Drop for Store {
    /// The writer closes last, so that it can fold the log into the database file.
    fn drop(&mut self) {
        if let Backend::Sqlite { readers, .. } = &self.backend {
            readers.clear();
        }
        if let Some((queue, thread)) = self.writer.take() {
            drop(queue);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}
