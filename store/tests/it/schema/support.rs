//! Store folders to test on.

use std::{
    fs,
    path::{Path, PathBuf},
};

use assize_store::{
    files::{BACKUPS, DATABASE},
    migrations::Schema,
    sqlite::open,
};
use rusqlite::{Connection, types::Value};
use tempfile::TempDir;

pub(crate) const V1: &[u8] = include_bytes!("../../../../tests/fixtures/stores/v1/assize.db");

pub(crate) fn quiet(_: &str, _: u64, _: u64) {}

pub(crate) fn holding(database: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(DATABASE), database).unwrap();
    folder
}

pub(crate) fn opened(folder: impl AsRef<Path>) -> Schema {
    open(folder.as_ref(), &quiet).unwrap().1
}

pub(crate) fn raw(folder: &TempDir) -> Connection {
    Connection::open(folder.path().join(DATABASE)).unwrap()
}

pub(crate) fn bytes(folder: &TempDir) -> Vec<u8> {
    fs::read(folder.path().join(DATABASE)).unwrap()
}

pub(crate) fn backups(folder: &TempDir) -> Vec<PathBuf> {
    let files = fs::read_dir(folder.path().join(BACKUPS)).into_iter().flatten();
    files.map(|file| file.unwrap().path()).collect()
}

pub(crate) fn rows(connection: &Connection, table: &str) -> Vec<Vec<Value>> {
    let mut query = connection.prepare(&format!("SELECT * FROM {table}")).unwrap();
    let columns = query.column_count();
    let rows = query.query_map([], |row| (0..columns).map(|column| row.get(column)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}
