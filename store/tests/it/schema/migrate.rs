//! Moving an old store forward.

use std::{
    fs,
    panic::catch_unwind,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use assize_store::{
    files::BACKUPS,
    migrations::{Error, VERSION},
    sqlite::{connect_read_only, inspect, open, peek, structural_faults},
};
use rusqlite::ErrorCode;

use super::support::*;

const TABLES: [&str; 5] = ["journal", "blobs", "heads", "assessments", "labels"];

#[test]
fn every_row_is_kept_and_the_history_is_chained() {
    let original = holding(V1);
    let folder = holding(V1);
    let old = peek(folder.path()).unwrap();
    assert_eq!(old.version(), 1);
    assert!(bytes(&folder) == V1);

    let (connection, schema) = open(folder.path(), &quiet).unwrap();
    assert_eq!(schema.version(), VERSION);
    assert!(structural_faults(&connection, VERSION).unwrap().is_empty());
    assert_eq!(rows(&connection, "journal").len(), 64);
    let entries = "(SELECT rowid, stream, revision, kind, key, digest, payload, body FROM journal)";
    for table in [entries, "(SELECT digest, bytes FROM blobs)", "heads", "assessments", "labels"] {
        assert!(rows(&connection, table) == rows(&raw(&original), table), "{table}");
    }
    assert_eq!(schema.history[0], old.history[0]);
    for pair in schema.history.windows(2) {
        assert_eq!(pair[1].previous.as_ref(), Some(&pair[0].digest));
        assert_eq!(pair[1].store, old.store_id());
    }
}

#[test]
fn each_older_attempt_gets_its_fence_and_no_other_entry_gets_one() {
    let folder = holding(V1);
    let (connection, _) = open(folder.path(), &quiet).unwrap();
    let stored =
        "(SELECT rowid, lower(hex(fence)) FROM journal WHERE fence IS NOT NULL ORDER BY rowid)";
    let wanted = "(SELECT rowid, payload ->> '$.change.attempt_started.fence' FROM journal
        WHERE kind = 'attempt_started' ORDER BY rowid)";
    assert!(!rows(&connection, wanted).is_empty());
    assert_eq!(rows(&connection, stored), rows(&connection, wanted));
}

#[test]
fn the_history_names_a_backup_that_is_the_old_store() {
    let original = holding(V1);
    let folder = holding(V1);
    let row = opened(&folder).history.remove(1);
    assert_eq!(backups(&folder).len(), VERSION as usize - 1);
    let path = folder.path().join(BACKUPS).join(row.backup.unwrap());
    let file = fs::read(&path).unwrap();
    assert_eq!(row.backup_digest.unwrap(), blake3::hash(&file).to_string());

    let backup = connect_read_only(&path).unwrap();
    assert_eq!(inspect(&backup).unwrap().version(), 1);
    assert!(structural_faults(&backup, 1).unwrap().is_empty());
    for table in TABLES {
        assert!(rows(&backup, table) == rows(&raw(&original), table), "{table}");
    }

    let restored = holding(&file);
    let schema = |folder: &_| opened(folder).history.remove(1);
    assert_eq!(schema(&restored).state_before, Some(row.state_before.unwrap()));
    assert_eq!(rows(&raw(&restored), "pragma_journal_mode"), [["wal".to_owned().into()]]);
}

#[test]
fn no_write_falls_between_the_backup_and_the_step() {
    let folder = holding(V1);
    let tries = AtomicU32::new(0);
    let intrude = |_: &str, _, _| {
        let error = raw(&folder).execute_batch("PRAGMA busy_timeout = 0; DELETE FROM heads");
        assert_eq!(error.unwrap_err().sqlite_error_code(), Some(ErrorCode::DatabaseBusy));
        tries.fetch_add(1, Relaxed);
    };
    open(folder.path(), &intrude).unwrap();
    assert!(tries.into_inner() >= 3);
}

#[test]
fn the_next_open_finishes_an_interrupted_migration() {
    for stage in ["checking", "verifying", "migrating"] {
        let folder = holding(V1);
        let stop = |doing: &str, _, _| assert!(!doing.starts_with(stage), "interrupted");
        assert!(catch_unwind(|| open(folder.path(), &stop).map(drop)).is_err());
        assert_eq!(peek(folder.path()).unwrap().version(), 1);
        assert_eq!(opened(&folder).version(), VERSION);
        assert_eq!(backups(&folder).len(), VERSION as usize - 1, "{stage}");
    }
}

#[test]
fn what_a_crashed_backup_left_does_not_get_into_the_next() {
    let folder = holding(V1);
    let backups_folder = folder.path().join(BACKUPS);
    fs::create_dir(&backups_folder).unwrap();
    for name in ["partial", "partial-wal", "partial-journal"] {
        fs::write(backups_folder.join(name), &V1[..5000]).unwrap();
    }
    assert_eq!(opened(&folder).version(), VERSION);
    assert_eq!(backups(&folder).len(), VERSION as usize - 1);
}

#[test]
fn without_a_good_backup_nothing_migrates() {
    let folder = holding(V1);
    let spoil = |doing: &str, _, _| {
        if doing.starts_with("verifying") {
            let copy = rusqlite::Connection::open(&backups(&folder)[0]).unwrap();
            copy.execute("DELETE FROM heads", []).unwrap();
        }
    };
    assert!(matches!(open(folder.path(), &spoil), Err(Error::Corrupt(_))));
    assert!(backups(&folder).is_empty());

    fs::remove_dir(folder.path().join(BACKUPS)).unwrap();
    fs::write(folder.path().join(BACKUPS), "not a folder").unwrap();
    assert!(matches!(open(folder.path(), &quiet), Err(Error::Io { .. })));
    assert!(bytes(&folder) == V1);
}
