//! New stores.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

use assize_store::{
    files::DATABASE,
    migrations::{Error, IoContext, VERSION},
    sqlite::{open, peek, structural_faults},
};
use tempfile::TempDir;

use super::support::*;

#[test]
fn no_file_an_empty_one_or_no_tables_is_a_new_store() {
    let emptied = TempDir::new().unwrap();
    raw(&emptied).execute_batch("CREATE TABLE t (x); DROP TABLE t").unwrap();
    for folder in [TempDir::new().unwrap(), holding(b""), emptied] {
        assert_eq!(peek(folder.path()).unwrap().version(), 0);
        let (connection, schema) = open(folder.path(), &quiet).unwrap();
        assert_eq!(schema.version(), VERSION);
        assert!(structural_faults(&connection, VERSION).unwrap().is_empty());
        assert!(schema.history.iter().all(|row| row.backup.is_none()));
        assert!(backups(&folder).is_empty());
    }
}

#[test]
fn each_store_has_an_id_of_its_own_and_keeps_it() {
    let folder = holding(b"");
    let first = opened(&folder);
    let before = bytes(&folder);
    assert_eq!(opened(&folder).history, first.history);
    assert!(bytes(&folder) == before);
    assert_ne!(opened(holding(b"")).store_id(), first.store_id());
}

#[test]
fn only_its_owner_can_read_a_new_store() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("file:odd name?mode=memory/store");
    let _open = open(&folder, &quiet).unwrap();
    for name in [".", DATABASE, "assize.db-wal", "assize.db-shm"] {
        let mode = fs::metadata(folder.join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[test]
fn a_full_disk_outside_sqlite_is_reported_as_full() {
    let error = Err::<(), _>(io::ErrorKind::StorageFull.into()).at(Path::new("backups"));
    assert!(matches!(error, Err(Error::Full(why)) if why.contains("backups")));
}

#[test]
fn a_history_holds_the_digest_of_each_file_of_sql() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../migrations/sqlite");
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    let version = |file: &Path| {
        let name = file.file_name().unwrap().to_str().unwrap();
        name[1..name.find('_').unwrap()].parse::<u32>().unwrap()
    };
    files.sort_by_key(|file| version(file));
    let digests = files.iter().map(|file| blake3::hash(&fs::read(file).unwrap()).to_string());
    assert!(digests.eq(opened(holding(b"")).history.into_iter().map(|row| row.sql_digest)));
}
