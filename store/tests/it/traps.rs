//! Ways to lose data with SQLite. Each test shows the naive way failing, and then ours.

use assize_store::{
    Error,
    migrations::{Error::Unsupported, VERSION},
};
use rusqlite::ErrorCode::{ConstraintViolation, DatabaseBusy};

use crate::support::*;

const INSERT: &str = "INSERT INTO journal (stream, revision, kind, key, digest, payload, body) VALUES ('raw', 1, 'note', NULL, x'00', '{}', NULL)";

#[test]
fn the_bundled_engine_is_free_of_the_wal_reset_bug() {
    assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
}

#[test]
fn an_idle_process_stops_once_another_has_migrated() {
    let folder = Folder::holding(V1);
    let naive = folder.raw();
    let before = count(&naive, "journal");
    let store = folder.open();
    naive.execute(INSERT, []).unwrap();
    assert_eq!(count(&naive, "journal"), before + 1);

    append(&store, "s", "1");
    read(&store, |reader| reader.head("s"));
    naive.pragma_update(None, "user_version", VERSION + 1).unwrap();
    let written = write(&store, |writer| push(writer, "s", &note("2")));
    assert!(matches!(written, Err(Error::Database(Unsupported(_)))));
    assert!(matches!(store.read(|reader| reader.head("s")), Err(Error::Database(Unsupported(_)))));
    assert_eq!(count(&naive, "journal"), before + 2);
}

#[test]
fn replace_does_not_get_past_the_triggers() {
    let replacements = [
        "REPLACE INTO journal SELECT stream, revision, kind, key, digest, 'forged', body, fence FROM journal",
        "REPLACE INTO journal (rowid, stream, revision, kind, digest, payload)
         VALUES (1, 'new', 1, 'note', x'00', 'forged')",
    ];
    for sql in replacements {
        let (folder, store) = new_store();
        append(&store, "s", "true");
        let raw = folder.raw();
        assert_eq!(
            raw.execute(sql, []).unwrap_err().sqlite_error_code(),
            Some(ConstraintViolation)
        );
        assert_eq!(payloads(&store, "s"), ["true"]);

        raw.execute_batch(&format!("DROP TRIGGER journal_insert; {sql}")).unwrap();
        assert_eq!(count(&raw, "journal WHERE payload = 'true'"), 0);
        assert_eq!(store.structural_faults().unwrap().len(), 1);
    }
}

#[test]
fn no_statement_changes_removes_or_skips_an_entry() {
    let (folder, store) = new_store();
    append(&store, "s", "1");
    for sql in [
        "DELETE FROM journal",
        "UPDATE journal SET payload = '2'",
        "UPDATE journal SET body = x'00'",
        "INSERT INTO journal (stream, revision, kind, key, digest, payload, body) VALUES ('s', 3, 'note', NULL, x'00', '3', NULL)",
        "INSERT INTO journal (stream, revision, kind, key, digest, payload, body) VALUES ('s', 0, 'note', NULL, x'00', '0', NULL)",
    ] {
        let error = folder.raw().execute(sql, []).unwrap_err();
        assert_eq!(error.sqlite_error_code(), Some(ConstraintViolation), "{sql}");
    }
    assert_eq!(payloads(&store, "s"), ["1"]);
}

#[test]
fn erasing_a_body_cannot_change_a_fence() {
    let (folder, store) = new_store();
    let entry = assize_store::NewEntry { body: Some(b"text"), ..note("1") };
    write(&store, move |writer| push(writer, "s", &entry)).unwrap();
    let error =
        folder.raw().execute("UPDATE journal SET body = NULL, fence = x'00'", []).unwrap_err();
    assert_eq!(error.sqlite_error_code(), Some(ConstraintViolation));
    assert_eq!(folder.raw().execute("UPDATE journal SET body = NULL", []).unwrap(), 1);
}

#[test]
fn a_write_never_has_to_upgrade_from_a_read() {
    let (folder, store) = new_store();
    let naive = folder.raw();
    naive.execute_batch("PRAGMA busy_timeout = 60000; BEGIN").unwrap();
    count(&naive, "journal");
    append(&store, "s", "1");
    assert_eq!(naive.execute(INSERT, []).unwrap_err().sqlite_error_code(), Some(DatabaseBusy));

    let rival = folder.raw();
    rival.execute_batch("PRAGMA busy_timeout = 0").unwrap();
    let rival = std::sync::Arc::new(std::sync::Mutex::new(rival));
    let between = write(&store, move |writer| {
        let head = writer.head("s")?.unwrap();
        let between = rival.lock().unwrap().execute(INSERT, []);
        writer.append("s", head, note("2")).map(|_| between)
    });
    assert_eq!(between.unwrap().unwrap_err().sqlite_error_code(), Some(DatabaseBusy));
}

#[test]
fn paging_lets_the_log_be_reused_where_a_long_reader_does_not() {
    const MIB: u64 = 1 << 20;
    let log_after = |hold_snapshot: bool| {
        let (folder, store) = new_store();
        let naive = folder.raw();
        if hold_snapshot {
            naive.execute_batch("BEGIN").unwrap();
        }
        count(&naive, "journal");
        for turn in 0..12 {
            let payload = "x".repeat(MIB as usize);
            write(&store, move |writer| push(writer, "s", &note(&payload))).unwrap();
            assert_eq!(read(&store, |reader| reader.page("s", turn)).entries.len(), 1);
        }
        folder.log_size()
    };
    assert!(log_after(true) > 12 * MIB);
    assert!(log_after(false) < 6 * MIB);
}
