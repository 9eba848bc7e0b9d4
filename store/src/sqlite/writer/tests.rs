//! What only the writer's own connection can show.

use std::fs;

use assize_kernel::Digest;
use tempfile::TempDir;

use super::*;
use crate::{Head, NewEntry, Pending, Store};

fn open(folder: &TempDir) -> Store {
    Store::open(folder.path(), &|_, _, _| ()).unwrap()
}

fn pragma(store: &Store, text: &str) -> i64 {
    let sql = format!("PRAGMA {text}");
    store.write(move |writer| writer.one(&sql, &[], |row| row.get(0))).wait().unwrap().unwrap()
}

/// Lets the database grow by only so many pages.
fn leave_room(store: &Store, pages: i64) {
    pragma(store, &format!("max_page_count = {}", pragma(store, "page_count") + pages));
}

/// An idempotent command, which stores a blob and an entry.
fn command(writer: &Writer, number: u8) -> Result<Head, Error> {
    let bytes = [number; 10_000];
    let key = Digest::of(&bytes);
    if let Some(entry) = writer.keyed("s", &key)? {
        return Ok(entry.head);
    }
    let entry = NewEntry {
        kind: "note",
        key: Some(key),
        payload: "{}".into(),
        body: Some(&bytes),
        fence: None,
    };
    let head = writer.append("s", writer.head("s")?.unwrap_or_default(), entry)?;
    writer.put_blob(&key, &bytes).map(|()| head)
}

#[test]
fn every_commit_is_synced_to_a_write_ahead_log() {
    let folder = TempDir::new().unwrap();
    for _created_then_reopened in 0..2 {
        let store = open(&folder);
        assert_eq!(pragma(&store, "synchronous"), 2, "FULL");
        assert_eq!(pragma(&store, "fullfsync"), 1);
        let mode = store.read(|reader| reader.one("PRAGMA journal_mode", &[], |row| row.get(0)));
        assert_eq!(mode.unwrap(), Some("wal".to_owned()));
    }
}

#[test]
fn confirming_writes_to_the_log_though_nothing_changed() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    let log = || fs::metadata(folder.path().join("assize.db-wal")).unwrap().len();
    let before = log();
    store.write(|writer| writer.head("s")).wait().unwrap();
    assert_eq!(log(), before);
    store.write(|writer| writer.confirm()).wait().unwrap();
    assert!(log() > before);
}

#[test]
fn a_full_disk_loses_nothing_acknowledged_and_a_retry_applies_once() {
    // Each amount of room runs out at another statement.
    for room in 0..16 {
        let folder = TempDir::new().unwrap();
        let store = open(&folder);
        let run = |number| store.write(move |writer| command(writer, number));
        let first = run(0).wait().unwrap();
        leave_room(&store, room);
        let answers = [1, 2, 3, 4, 5].map(run).map(Pending::wait);
        let mut acknowledged = vec![first];
        for answer in answers {
            match answer {
                Ok(head) => acknowledged.push(head),
                Err(error) => assert!(error.to_string().contains("disk is full"), "{error}"),
            }
        }
        let stored = |store: &Store| -> Vec<_> {
            let page = store.read(|reader| reader.page("s", 0)).unwrap();
            let blobs = store.read(|reader| reader.blobs(i64::MIN, 100)).unwrap();
            assert_eq!(blobs.len(), page.entries.len());
            page.entries.iter().map(|entry| entry.head).collect()
        };
        assert!(acknowledged.len() < 6);
        assert_eq!(stored(&open(&folder)), acknowledged);

        leave_room(&store, 1000);
        for number in (0..6).chain(0..6) {
            run(number).wait().unwrap();
        }
        assert!(stored(&store).starts_with(&acknowledged));
        assert_eq!(stored(&store).len(), 6);
        assert!(store.structural_faults().unwrap().is_empty());
    }
}

#[test]
fn a_job_that_goes_on_after_its_transaction_was_lost_writes_nothing() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    leave_room(&store, 10);
    let pending = store.write(|writer| {
        let large = vec![0; 1 << 20];
        let _ = writer.put_blob(&Digest::of(&large), &large);
        command(writer, 1)
    });
    assert!(matches!(pending.wait(), Err(Error::RolledBack)));
    assert_eq!(store.read(|reader| reader.head("s")).unwrap(), None);
}

#[test]
fn a_job_that_fills_the_disk_fails_alone() {
    let folder = TempDir::new().unwrap();
    let store = open(&folder);
    leave_room(&store, 30);
    let large = |writer: &Writer| {
        let bytes = vec![0; 1 << 20];
        writer.put_blob(&Digest::of(&bytes), &bytes)
    };
    // The first job holds the transaction open until the others are queued.
    let gate = Arc::new(Mutex::new(()));
    let held = gate.lock().unwrap();
    let shared = gate.clone();
    let before = store.write(move |writer| {
        drop(shared.lock());
        command(writer, 1)
    });
    let filling = store.write(large);
    let after = store.write(|writer| command(writer, 2));
    drop(held);
    assert!(filling.wait().unwrap_err().is_passing());
    assert_eq!([before, after].map(|it| it.wait().unwrap().revision), [1, 2]);
}
