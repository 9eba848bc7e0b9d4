//! A store in a folder, on SQLite. A backup of any store is a SQLite file too.

mod backup;
mod check;
mod connect;
mod copy;
mod open;
mod places;
mod places_check;
mod reading;
mod swap;
mod transaction;
mod writer;

use std::{
    fs::File,
    path::Path,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use assize_migrations::{self as migrations, IoContext, Progress, Schema};
pub use backup::back_up;
#[cfg(feature = "postgres")]
pub(crate) use backup::back_up_rows;
pub use check::{inspect, inspect_file, structural_faults};
pub(crate) use connect::Sqlite;
pub use connect::{connect, connect_read_only};
pub(crate) use copy::fill_folder;
pub use open::open;
pub use reading::peek;
use rusqlite::Connection;
pub use swap::swap;

use self::{reading::Reading, writer::Committer};
use crate::{
    Error, Reader,
    engine::{Access, Connected, Engine, Listener, Opened},
    files::{self, DATABASE},
    job::Job,
    pool::Pool,
};

struct Folder {
    opened: Arc<Opened>,
    reading: Reading,
    readers: Pool<Connection>,
    /// It belongs to the writer's thread, and closes with that.
    committer: Weak<Mutex<Committer>>,
    /// Shared by every process that has the store open, so that a restore can tell.
    _in_use: Option<File>,
}

pub(crate) fn open_store(
    folder: &Path,
    access: Access,
    progress: Progress,
) -> Result<Connected, Error> {
    if access == Access::Write {
        let in_use = mark_in_use(folder)?;
        let (connection, schema) = open(folder, progress)?;
        files::keep_reserve(folder);
        return Ok(writable(folder, in_use, connection, schema));
    }
    let current = mark_in_use(folder)
        .and_then(|in_use| Ok((in_use, open::open_if_current(folder, progress)?)));
    match current {
        Ok((in_use, Some((connection, schema)))) => {
            Ok(writable(folder, in_use, connection, schema))
        }
        Ok((_in_use, None)) => read_only(folder),
        Err(error) if error.is_passing() || matches!(error, migrations::Error::Io { .. }) => {
            let connected = read_only(folder).ok();
            connected.filter(|it| it.opened.schema.version() > 0).ok_or(error.into())
        }
        Err(error) => Err(error.into()),
    }
}

fn mark_in_use(folder: &Path) -> Result<File, migrations::Error> {
    let lock = files::lock_file(folder, "store")?;
    fs4::FileExt::lock_shared(&lock).at(folder)?;
    Ok(lock)
}

fn writable(folder: &Path, in_use: File, connection: Connection, schema: Schema) -> Connected {
    let opened = Opened::new(folder.into(), schema);
    let committer = Arc::new(Mutex::new(Committer::new(connection, opened.clone())));
    let engine = Arc::new(Folder {
        opened: opened.clone(),
        reading: Reading::beside_writer(folder),
        readers: Pool::default(),
        committer: Arc::downgrade(&committer),
        _in_use: Some(in_use),
    });
    Connected {
        engine,
        opened,
        writer: Some(Box::new(move |queue| writer::serve(&committer, queue))),
    }
}

fn read_only(folder: &Path) -> Result<Connected, Error> {
    let _in_use = files::lock_to_read(folder, "store")?;
    let (reading, connection, schema) = Reading::open(folder)?;
    let opened = Opened::new(folder.into(), schema);
    let readers = Pool::default();
    readers.give_back(connection);
    let committer = Weak::new();
    let engine = Arc::new(Folder { opened: opened.clone(), reading, readers, committer, _in_use });
    Ok(Connected { engine, opened, writer: None })
}

impl Engine for Folder {
    fn read(&self, work: &mut dyn FnMut(&Reader)) -> Result<(), Error> {
        let connection = self.readers.take().map_or_else(|| self.reading.connect(), Ok)?;
        let reader = Reader { transaction: &Sqlite(&connection), opened: &self.opened };
        transaction::begin(&reader, "BEGIN")?;
        work(&reader);
        if reader.one("ROLLBACK", &[], |_| Ok(())).is_ok() {
            self.readers.give_back(connection);
        }
        Ok(self.reading.confirm()?)
    }

    fn commit_here(&self, job: Box<dyn Job>) -> Option<Box<dyn Job>> {
        let Some(committer) = self.committer.upgrade() else { return Some(job) };
        let Ok(mut committer) = committer.try_lock() else { return Some(job) };
        committer.commit_at_once(job)
    }

    fn listen(&self) -> Result<Option<Box<dyn Listener>>, Error> {
        Ok(None)
    }

    fn longest_doubt(&self) -> Duration {
        Duration::ZERO
    }

    fn scrub(&self) -> Result<(), Error> {
        Ok(swap::scrub(&self.opened.folder.join(DATABASE))?)
    }

    fn fold_log(&self) {
        // If it fails, the writes that follow may still fit.
        let _ = swap::fold_log(&self.opened.folder.join(DATABASE));
    }

    fn copy_log(&self) {
        // The writers would need the room more. If it fails, the log still has every commit.
        if !files::is_short_of_room(&self.opened.folder) {
            let _ = swap::copy_log(&self.opened.folder.join(DATABASE));
        }
    }

    fn make_durable(&self) -> Result<(), Error> {
        Ok(swap::sync_log(&self.opened.folder.join(DATABASE))?)
    }

    fn close_idle_readers(&self) {
        self.readers.clear();
    }
}
