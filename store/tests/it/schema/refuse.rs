//! Files that must not be opened, and must be left as they are.

use std::fs;

use assize_store::{
    files::DATABASE,
    migrations::{Error, VERSION},
    sqlite::{connect, open, peek},
};
use tempfile::TempDir;

use super::support::*;

fn current() -> Vec<u8> {
    let folder = holding(V1);
    opened(&folder);
    bytes(&folder)
}

fn edited(database: &[u8], sql: &str) -> TempDir {
    let folder = holding(database);
    raw(&folder).execute_batch(sql).unwrap();
    folder
}

fn refusal(folder: &TempDir) -> Option<Error> {
    let before = bytes(folder);
    let error = open(folder.path(), &quiet).err()?;
    assert!(bytes(folder) == before, "the file changed after: {error}");
    assert!(backups(folder).is_empty());
    Some(error)
}

#[track_caller]
fn assert_corrupt(folder: &TempDir, case: &str) {
    for error in [peek(folder.path()).err(), refusal(folder)] {
        assert!(matches!(error, Some(Error::Corrupt(_))), "{case}: {error:?}");
    }
}

#[test]
fn a_newer_or_unknown_version() {
    for version in [i64::from(VERSION) + 1, i32::MAX.into(), 0, -1] {
        let error = refusal(&edited(V1, &format!("PRAGMA user_version = {version}")));
        let named = format!("version {version},");
        assert!(matches!(error, Some(Error::Unsupported(why)) if why.contains(&named)));
    }
}

#[test]
fn a_newer_store_keeps_its_unfolded_log() {
    let folder = holding(V1);
    let path = folder.path().join(DATABASE);
    connect(&path).unwrap().pragma_update(None, "user_version", VERSION + 1).unwrap();
    let log = || fs::read(path.with_extension("db-wal")).unwrap();
    let before = log();
    assert!(matches!(refusal(&folder), Some(Error::Unsupported(_))));
    assert!(!before.is_empty() && log() == before);
}

#[test]
fn another_programs_database() {
    for sql in [
        "CREATE TABLE notes (text)",
        "PRAGMA journal_mode = WAL; CREATE TABLE journal (text); PRAGMA user_version = 1",
        "PRAGMA application_id = 7",
    ] {
        let error = refusal(&edited(b"", sql));
        assert!(matches!(error, Some(Error::Unsupported(why)) if why.contains("another program")));
    }
}

#[test]
fn a_file_that_is_no_database() {
    for file in [&b"some notes\n"[..], &[0; 8192], &[0xff; 8192], b"SQLite format 3\0", b"\n"] {
        assert_corrupt(&holding(file), &format!("{} bytes", file.len()));
    }
}

#[test]
fn a_truncated_store() {
    for whole in [V1, &current()] {
        let end = whole.len();
        for length in [50, 100, 4096, end / 2, end - 4096, end - 512, end - 1, 1] {
            assert_corrupt(&holding(&whole[..length]), &format!("{length} of {end} bytes"));
        }
    }
}

#[test]
fn but_not_a_store_whose_log_holds_the_page_that_a_checkpoint_tore() {
    let folder = holding(&current());
    let path = folder.path().join(DATABASE);
    connect(&path)
        .unwrap()
        .execute("INSERT INTO blobs VALUES (1, zeroblob(9000), NULL)", [])
        .unwrap();
    fs::write(&path, [bytes(&folder), vec![0xff; 1000]].concat()).unwrap();
    let (connection, _) = open(folder.path(), &quiet).unwrap();
    assert!(assize_store::sqlite::structural_faults(&connection, VERSION).unwrap().is_empty());
}

#[test]
fn a_history_with_a_gap_or_with_rows_missing_or_added() {
    let current = current();
    for table in ["migrations", "refinery_schema_history"] {
        for sql in [
            format!("DELETE FROM {table} WHERE version = 1"),
            format!("DELETE FROM {table} WHERE version = {VERSION}"),
            format!("DELETE FROM {table}"),
            format!("DROP TABLE {table}"),
            format!("UPDATE {table} SET version = version + 1 WHERE version = {VERSION}"),
            format!("ALTER TABLE {table} RENAME version TO number"),
            "PRAGMA user_version = 1".into(),
        ] {
            assert_corrupt(&edited(&current, &sql), &sql);
        }
    }
}

/// Refinery's own driver panics on a time or a checksum that it cannot parse.
#[test]
fn a_change_to_any_field_of_the_history() {
    let ours = "store applied_at sql_digest backup backup_digest state_before state_after \
                previous digest";
    let current = current();
    for (table, columns) in
        [("migrations", ours), ("refinery_schema_history", "name applied_on checksum")]
    {
        for column in columns.split(' ') {
            for (version, value) in [(1, "'damaged'"), (VERSION, "'0'"), (VERSION, "x'ff'")] {
                let sql =
                    format!("UPDATE {table} SET {column} = {value} WHERE version = {version}");
                assert_corrupt(&edited(&current, &sql), &sql);
            }
        }
    }
}

#[test]
fn an_old_store_with_damage_that_only_the_full_check_finds() {
    let mut last_page_lost = V1.to_vec();
    last_page_lost[V1.len() - 4096..].fill(0);
    for folder in [
        holding(&last_page_lost),
        edited(V1, "DROP TRIGGER journal_delete"),
        edited(V1, "CREATE TABLE heartbeats (x)"),
    ] {
        assert!(matches!(refusal(&folder), Some(Error::Corrupt(_))));
    }
}
