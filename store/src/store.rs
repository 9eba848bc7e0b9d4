//! An open store: its writer thread and its readers, on either engine.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use assize_kernel::Time;
use assize_migrations::{
    self as migrations, DATABASE, IoContext, Progress, Reading, Schema,
    postgres::{Address, Link},
};
use rusqlite::Connection;

use crate::{
    Error, Pending, Reader, Scope, Writer,
    job::{self, Job},
    outage::Outages,
    pool::Pool,
    postgres::{self, Server},
    sqlite,
};

type Queue = Sender<Box<dyn Job>>;

/// This host's clock, or 1970 if it is set before that. A command goes by [`Reader::now`].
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
    opened: Arc<Opened>,
    pub(crate) backend: Backend,
    /// `None` if it can only be read.
    writer: Option<(Queue, JoinHandle<()>)>,
}

/// What every transaction of an open store knows of it.
pub(crate) struct Opened {
    /// The folder with this host's files.
    pub(crate) folder: PathBuf,
    pub(crate) schema: Schema,
    pub(crate) outages: Outages,
}

impl Opened {
    fn new(folder: PathBuf, schema: Schema) -> Arc<Self> {
        Arc::new(Self { folder, schema, outages: Outages::new() })
    }
}

pub(crate) enum Backend {
    Sqlite {
        reading: Reading,
        readers: Pool<Connection>,
        /// Shared by every process that has the store open, so that a restore can tell.
        _in_use: Option<File>,
    },
    Postgres(Arc<Server>),
}

fn spawn(
    serve: impl FnOnce(&Receiver<Box<dyn Job>>) + Send + 'static,
) -> std::io::Result<(Queue, JoinHandle<()>)> {
    let (queue, jobs) = mpsc::channel();
    Ok((queue, thread::Builder::new().name("assize-writer".into()).spawn(move || serve(&jobs))?))
}

fn mark_in_use(folder: &Path) -> Result<File, migrations::Error> {
    let lock = migrations::lock_file(folder, "store")?;
    fs4::FileExt::lock_shared(&lock).at(folder).map(|()| lock)
}

impl Store {
    /// Opens a store, creating or migrating it if need be.
    pub fn open(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        let Location { folder, postgres } = location.into();
        let folder = std::path::absolute(&folder).at(&folder)?;
        if let Some(address) = postgres {
            let link = address.connect()?;
            let schema = migrations::postgres::open(&link, &folder, progress)?;
            migrations::private_folder(&folder.join(schema.store_id()))?;
            return Self::on_postgres(address, link, &folder, schema);
        }
        let in_use = mark_in_use(&folder)?;
        let (connection, schema) = migrations::open(&folder, progress)?;
        migrations::keep_reserve(&folder);
        Self::in_folder(folder, in_use, connection, schema)
    }

    /// Opens a store as it is. If it is older than this build, or its disk is full or read-only,
    /// it can be read and not written.
    pub fn open_to_read(location: impl Into<Location>, progress: Progress) -> Result<Self, Error> {
        let Location { folder, postgres } = location.into();
        let folder = std::path::absolute(&folder).at(&folder)?;
        if let Some(address) = postgres {
            let link = address.connect()?;
            let mut schema = migrations::postgres::inspect(&link)?;
            if schema.version() == 0 {
                schema = migrations::postgres::open(&link, &folder, progress)?;
            }
            // Only a signing key would be written there.
            let _ = migrations::private_folder(&folder.join(schema.store_id()));
            return Self::on_postgres(address, link, &folder, schema);
        }
        let writable = mark_in_use(&folder)
            .and_then(|in_use| Ok((in_use, migrations::open_if_current(&folder, progress)?)));
        match writable {
            Ok((in_use, Some((connection, schema)))) => {
                Self::in_folder(folder, in_use, connection, schema)
            }
            Ok((_in_use, None)) => Self::read_only(folder),
            Err(error) if error.is_passing() || matches!(error, migrations::Error::Io { .. }) => {
                let store = Self::read_only(folder).ok();
                store.filter(|store| store.schema().version() > 0).ok_or(error.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn on_postgres(
        address: Address,
        link: Link,
        local: &Path,
        schema: Schema,
    ) -> Result<Self, Error> {
        let is_current = schema.version() == migrations::VERSION;
        let opened = Opened::new(local.join(schema.store_id()), schema);
        let server = Arc::new(Server::new(address, opened.clone(), link));
        let backend = Backend::Postgres(server.clone());
        let writer = is_current.then(|| spawn(move |jobs| postgres::serve(&server, jobs)));
        Ok(Self { writer: writer.transpose().at(local)?, opened, backend })
    }

    fn in_folder(
        folder: PathBuf,
        in_use: File,
        connection: Connection,
        schema: Schema,
    ) -> Result<Self, Error> {
        let reading = Reading::beside_writer(&folder);
        let backend = Backend::Sqlite { reading, readers: Pool::default(), _in_use: Some(in_use) };
        let opened = Opened::new(folder, schema);
        let shared = opened.clone();
        let writer = spawn(move |jobs| sqlite::serve(&connection, &shared, jobs));
        Ok(Self { writer: Some(writer.at(&opened.folder)?), opened, backend })
    }

    fn read_only(folder: PathBuf) -> Result<Self, Error> {
        let _in_use = migrations::lock_to_read(&folder, "store")?;
        let (reading, connection, schema) = Reading::open(&folder)?;
        let readers = Pool::default();
        readers.give_back(connection);
        let backend = Backend::Sqlite { reading, readers, _in_use };
        Ok(Self { opened: Opened::new(folder, schema), backend, writer: None })
    }

    /// The folder with this host's files of the store.
    pub fn folder(&self) -> &Path {
        &self.opened.folder
    }

    pub fn database(&self) -> PathBuf {
        self.folder().join(DATABASE)
    }

    pub fn postgres(&self) -> Option<&Address> {
        if let Backend::Postgres(server) = &self.backend { Some(&server.address) } else { None }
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
        match &self.writer {
            // If the thread is gone, the dropped job answers for itself.
            Some((queue, _)) => _ = queue.send(job),
            None => job.finish(Err(Error::ReadOnly)),
        }
        pending
    }

    /// Runs `work` on one snapshot, on the calling thread. It should be short.
    pub fn read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        let began = Instant::now();
        let read = match &self.backend {
            Backend::Sqlite { reading, readers, .. } => {
                sqlite::read(&self.opened, reading, readers, work)
            }
            Backend::Postgres(server) => server.read(work),
        };
        read.inspect_err(|error| self.opened.outages.note_error(error, began))?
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
