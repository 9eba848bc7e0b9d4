//! A store on PostgreSQL, which several hosts share. Each locks only the streams that it writes.

mod batch;
mod news;
mod owner;
mod presence;
mod transaction;
mod writer;

use std::{
    cell::Cell,
    sync::{Arc, Condvar, Mutex, PoisonError},
};

use assize_migrations::{
    self as migrations,
    postgres::{Address, Link},
};
pub(crate) use batch::Reads;
pub(crate) use news::Listener;
pub(crate) use presence::Held;
pub(crate) use transaction::{Locked, Transaction};
pub(crate) use writer::serve;

use crate::{Error, Reader, pool::Pool, sql::Engine, store::Opened};

/// Threads that read at once. A server has few connections to give.
const READERS: usize = 8;

pub(crate) struct Server {
    pub(crate) address: Address,
    opened: Arc<Opened>,
    /// Of the last row of the migration history, as it was on opening.
    history: String,
    idle: Pool<Link>,
    reading: (Mutex<usize>, Condvar),
    presence: presence::Presence,
    overdue: owner::Overdue,
}

impl Server {
    pub(crate) fn new(address: Address, opened: Arc<Opened>, link: Link) -> Self {
        let history =
            opened.schema.history.last().map(|row| row.digest.clone()).unwrap_or_default();
        let (idle, reading, presence): (Pool<_>, _, _) = Default::default();
        idle.give_back(link);
        Self {
            address,
            opened,
            history,
            idle,
            reading,
            presence,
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

    pub(crate) fn read<T>(&self, work: impl FnOnce(&Reader) -> T) -> Result<T, Error> {
        let _turn = Turn::take(self)?;
        let (link, begun) =
            self.connected(self.idle.take(), |link| transaction::begin_reading(self, link))?;
        let result =
            work(&Reader(Engine::Postgres(&Transaction::new(self, &link, begun)), &self.opened));
        link.roll_back();
        self.idle.give_back(link);
        Ok(result)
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
        let (count, freed) = &server.reading;
        let count = count.lock().unwrap_or_else(PoisonError::into_inner);
        let waited =
            freed.wait_timeout_while(count, server.address.patience(), |count| *count >= READERS);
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
        let (count, freed) = &self.0.reading;
        *count.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        IS_READING.set(false);
        freed.notify_one();
    }
}
