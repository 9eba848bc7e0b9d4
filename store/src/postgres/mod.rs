//! A store on PostgreSQL, which several hosts share. Each locks only the streams that it writes.

mod batch;
mod driver;
mod news;
mod owner;
mod presence;
mod schema;
mod shortcut;
mod transaction;
mod watchdog;
mod writer;

use std::{
    cell::Cell,
    path::Path,
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::Duration,
};

use assize_migrations::{self as migrations, Progress, VERSION};
pub use driver::{Address, Link};
use driver::{Call, Rows};
pub(crate) use schema::{fill, inspect};
use transaction::PostgresTransaction;

use crate::{
    Error, Reader,
    engine::{Access, Connected, Engine, Listener, Opened, Serve},
    files::private_folder,
    pool::Pool,
};

/// Threads that read at once. A server has few connections to give.
const READERS: usize = 8;

struct Server {
    address: Address,
    opened: Arc<Opened>,
    /// Of the last row of the migration history, as it was on opening.
    history: String,
    idle: Pool<Link>,
    /// The threads that are reading.
    reading: Mutex<usize>,
    reader_left: Condvar,
    presence: presence::Presence,
    overdue: owner::Overdue,
}

/// This host's files go under `local`, in the folder with the store's id.
pub(crate) fn open_store(
    address: &Address,
    local: &Path,
    access: Access,
    progress: Progress,
) -> Result<Connected, Error> {
    let link = address.connect()?;
    let found = match access {
        Access::Read => Some(inspect(&link)?).filter(|schema| schema.version() > 0),
        Access::Write => None,
    };
    let schema = found.map_or_else(|| schema::open(&link, local, progress), Ok)?;
    let folder = local.join(schema.store_id());
    // A reader would write only a signing key there.
    if let Err(error) = private_folder(&folder)
        && access == Access::Write
    {
        return Err(error.into());
    }
    let opened = Opened::new(folder, schema);
    let server = Arc::new(Server::new(address.clone(), opened.clone(), link));
    let engine = server.clone();
    let serve: Serve = Box::new(move |queue| writer::serve(&server, queue));
    let writer = (opened.schema.version() == VERSION).then_some(serve);
    Ok(Connected { engine, opened, writer })
}

impl Server {
    fn new(address: Address, opened: Arc<Opened>, link: Link) -> Self {
        let history =
            opened.schema.history.last().map(|row| row.digest.clone()).unwrap_or_default();
        let idle = Pool::default();
        idle.give_back(link);
        Self {
            address,
            opened,
            history,
            idle,
            reading: Mutex::default(),
            reader_left: Condvar::new(),
            presence: presence::Presence::default(),
            overdue: owner::Overdue::default(),
        }
    }

    fn id(&self) -> &str {
        self.opened.schema.store_id()
    }

    /// Tries `begin` on an idle connection, and on a new one if the server has dropped that.
    fn connected<T>(
        &self,
        idle: Option<Link>,
        begin: impl Fn(&Link) -> Result<T, Error>,
    ) -> Result<(Link, T), Error> {
        if let Some(link) = idle {
            match begin(&link) {
                Err(Error::Database(migrations::Error::Disconnected(_))) => self.idle.clear(),
                begun => return Ok((link, begun?)),
            }
        }
        let link = self.address.reconnect()?;
        begin(&link).map(|begun| (link, begun))
    }
}

impl Engine for Server {
    fn read(&self, work: &mut dyn FnMut(&Reader)) -> Result<(), Error> {
        let _turn = Turn::take(self)?;
        let (link, begun) =
            self.connected(self.idle.take(), |link| transaction::begin_reading(self, link))?;
        work(&Reader {
            transaction: &PostgresTransaction::new(self, &link, begun),
            opened: &self.opened,
        });
        link.roll_back();
        self.idle.give_back(link);
        Ok(())
    }

    fn listen(&self) -> Result<Option<Box<dyn Listener>>, Error> {
        Ok(Some(Box::new(news::Subscription::new(self)?)))
    }

    fn longest_doubt(&self) -> Duration {
        self.address.patience()
    }

    fn scrub(&self) -> Result<(), Error> {
        let link = self.address.reconnect()?;
        Ok(link.without_limit(|| link.script("VACUUM journal, blobs"))?)
    }

    /// No one sees a commit before it is synced.
    fn make_durable(&self) -> Result<(), Error> {
        Ok(())
    }

    fn close_idle_readers(&self) {
        self.idle.clear();
    }
}

thread_local! {
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

/// A thread's leave to read. A read within a read needs none, or all might wait for each other.
struct Turn<'a>(&'a Server);

impl<'a> Turn<'a> {
    fn take(server: &'a Server) -> Result<Option<Self>, Error> {
        if IS_READING.get() {
            return Ok(None);
        }
        let count = server.reading.lock().unwrap_or_else(PoisonError::into_inner);
        let waited =
            server
                .reader_left
                .wait_timeout_while(count, server.address.patience(), |count| *count >= READERS);
        let (mut count, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        if waited.timed_out() {
            return Err(migrations::Error::Postgres(
                "every connection for reading is in use".into(),
            )
            .into());
        }
        *count += 1;
        IS_READING.set(true);
        Ok(Some(Self(server)))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.reading.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        IS_READING.set(false);
        self.0.reader_left.notify_one();
    }
}
