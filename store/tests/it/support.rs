//! A store in a temporary folder, and short ways to use it.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
};

use assize_kernel::Digest;
use assize_store::{
    Error, Head, JournalEntry, Location, NewEntry, Reader, Store, Writer, files::DATABASE,
};
use rusqlite::Connection;
use tempfile::TempDir;

pub(crate) const V1: &[u8] = include_bytes!("../../../tests/fixtures/stores/v1/assize.db");

pub(crate) struct Folder(pub(crate) TempDir, Location);

impl Folder {
    /// On PostgreSQL, with a schema of its own.
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let Ok(server) = std::env::var("ASSIZE_TEST_POSTGRES") else {
            return Self::on_sqlite(folder);
        };
        let schema = format!("s{}", fastrand::u64(..));
        let url = format!("{server}&options=-csearch_path%3D{schema}");
        let location = Location::postgres(&url, folder.path().into()).unwrap();
        let folder = Self(folder, location);
        folder.tamper(&format!("CREATE SCHEMA {schema}"));
        folder
    }

    fn on_sqlite(folder: TempDir) -> Self {
        let location = folder.path().into();
        Self(folder, location)
    }

    pub(crate) fn holding(database: &[u8]) -> Self {
        let folder = Self::on_sqlite(TempDir::new().unwrap());
        fs::write(folder.database(), database).unwrap();
        folder
    }

    pub(crate) fn try_open(&self) -> Result<Store, Error> {
        Store::open(self.1.clone(), &|_, _, _| ())
    }

    pub(crate) fn open(&self) -> Store {
        self.try_open().unwrap()
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.0.path().join(DATABASE)
    }

    /// Goes behind the store's back, on either engine.
    pub(crate) fn tamper(&self, sql: &str) {
        #[cfg(feature = "postgres")]
        if let Location::Postgres { address, .. } = &self.1 {
            return address.connect().unwrap().script(sql).unwrap();
        }
        self.raw().execute_batch(sql).unwrap();
    }

    /// A connection with none of the store's care.
    pub(crate) fn raw(&self) -> Connection {
        Connection::open(self.database()).unwrap()
    }

    pub(crate) fn log_size(&self) -> u64 {
        fs::metadata(self.database().with_extension("db-wal")).unwrap().len()
    }
}

pub(crate) fn new_store() -> (Folder, Store) {
    let folder = Folder::new();
    let store = folder.open();
    (folder, store)
}

pub(crate) fn note(payload: &str) -> NewEntry<'_> {
    NewEntry { kind: "note", key: None, payload: payload.into(), body: None, fence: None }
}

/// Appends at whatever head the stream has.
pub(crate) fn push(writer: &Writer, stream: &str, entry: &NewEntry) -> Result<Head, Error> {
    writer.append(stream, writer.head(stream)?.unwrap_or_default(), entry.clone())
}

pub(crate) fn put(writer: &Writer, bytes: &[u8]) -> Result<Digest, Error> {
    let digest = Digest::of(bytes);
    writer.put_blob(&digest, bytes).map(|()| digest)
}

pub(crate) fn write<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(&Writer) -> Result<T, Error> + Clone + Send + 'static,
) -> Result<T, Error> {
    store.write(work).wait()
}

pub(crate) fn read<T>(store: &Store, work: impl FnOnce(&Reader) -> Result<T, Error>) -> T {
    store.read(work).unwrap()
}

pub(crate) fn append(store: &Store, stream: &'static str, payload: &'static str) -> Head {
    write(store, move |writer| push(writer, stream, &note(payload))).unwrap()
}

/// Whatever `queue` queues is committed in one transaction.
pub(crate) fn in_one_batch<T>(store: &Store, queue: impl FnOnce() -> T) -> T {
    let (_release, gate) = mpsc::channel::<()>();
    let gate = Arc::new(Mutex::new(gate));
    drop(store.write(move |_| Ok::<_, Error>(gate.lock().unwrap().recv())));
    queue()
}

/// A whole stream, with its chain checked.
pub(crate) fn entries(store: &Store, stream: &str) -> Vec<JournalEntry> {
    let mut entries = Vec::new();
    let mut head = Head::default();
    let mut more = true;
    while more {
        let page = read(store, |reader| reader.page(stream, head.revision));
        more = page.more;
        for entry in page.entries {
            head = head.next(stream, &entry.payload);
            assert_eq!(entry.head, head);
            entries.push(entry);
        }
    }
    assert_eq!(read(store, |reader| reader.head(stream)).unwrap_or_default(), head);
    entries
}

pub(crate) fn payloads(store: &Store, stream: &str) -> Vec<String> {
    let entries = entries(store, stream).into_iter();
    entries.map(|entry| String::from_utf8(entry.payload).unwrap()).collect()
}

pub(crate) fn count(connection: &Connection, table: &str) -> u64 {
    connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}
