//! Migrations on the server that `ASSIZE_TEST_POSTGRES` names. `.ci/postgres` starts one.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
};

use tempfile::TempDir;

use super::*;
use crate::sqlite::connect_read_only;

const QUIET: Progress = &|_, _, _| ();

/// A store of version 1 with one entry, in a schema of its own.
fn old_store() -> (Address, Link, TempDir) {
    let url = std::env::var("ASSIZE_TEST_POSTGRES").unwrap();
    let local = TempDir::new().unwrap();
    let schema =
        format!("m{:.16}", blake3::hash(local.path().as_os_str().as_encoded_bytes()).to_string());
    let address = Address::parse(&format!("{url}&options=-csearch_path%3D{schema}")).unwrap();
    let link = address.connect().unwrap();
    link.script(&format!("CREATE SCHEMA {schema}")).unwrap();
    open_at(&link, 1, local.path(), QUIET).unwrap();
    link.script("INSERT INTO journal VALUES ('s', 1, 'note', NULL, '\\x00', '{}', 'text')")
        .unwrap();
    (address, link, local)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_several_hosts_one_migrates_and_each_step_has_its_backup() {
    let (address, link, local) = old_store();
    let before = content_digest(&link, 1).unwrap();
    let host = || open(&address.connect().unwrap(), local.path(), QUIET).unwrap().history;
    let histories =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(host)).map(|it| it.join().unwrap()));
    assert!(histories.iter().all(|it| *it == histories[0] && it.len() == VERSION as usize));
    let backups = local.path().join(&histories[0][0].store).join(BACKUPS);
    assert_eq!(backups.read_dir().unwrap().count(), VERSION as usize - 1);
    let row = &histories[0][1];
    let path = backups.join(histories[0][1].backup.as_ref().unwrap());
    assert_eq!(row.backup_digest, Some(blake3::hash(&std::fs::read(&path).unwrap()).to_string()));
    let backup = connect_read_only(&path).unwrap();
    assert_eq!(sqlite::inspect(&backup).unwrap().history, histories[0][..1]);
    assert!(sqlite::structural_faults(&backup, 1).unwrap().is_empty());
    assert_eq!(content_digest(&sqlite::Sqlite(&backup), 1).unwrap(), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_step_that_fails_or_has_no_backup_leaves_the_old_version() {
    let (_, link, local) = old_store();
    std::fs::write(local.path().join("file"), "").unwrap();
    open(&link, &local.path().join("file"), QUIET).unwrap_err();
    link.script("CREATE VIEW owners AS SELECT 1").unwrap();
    open(&link, local.path(), QUIET).unwrap_err();
    assert_eq!(inspect(&link).unwrap().version(), 1);
    link.script("DROP VIEW owners").unwrap();
    assert_eq!(open(&link, local.path(), QUIET).unwrap().version(), VERSION);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_foreign_or_damaged_store_is_refused() {
    for (damage, expected) in [
        ("UPDATE migrations SET version = 99", "schema version 99"),
        ("COMMENT ON TABLE migrations IS NULL", "another program's"),
        ("UPDATE migrations SET applied_at = 'never'", "history was changed"),
        ("ALTER TABLE journal SET UNLOGGED", "UNLOGGED"),
        ("ALTER TABLE journal DROP CONSTRAINT journal_stream_revision_key", "revision_key"),
        (
            "CREATE OR REPLACE FUNCTION journal_follow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END'",
            "`journal_insert`",
        ),
        ("DELETE FROM migrations", "does not end at version 1"),
        ("ALTER TABLE journal DISABLE TRIGGER journal_delete", "`journal_delete`"),
    ] {
        let (_, link, local) = old_store();
        link.script(damage).unwrap();
        let error = open(&link, local.path(), QUIET).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_journal_takes_only_its_next_entry() {
    let (_, link, _local) = old_store();
    for sql in [
        "INSERT INTO journal VALUES ('s', 3, 'note', NULL, '', '{}')",
        "INSERT INTO journal VALUES ('s', 1, 'note', NULL, '', '{}')",
        "INSERT INTO journal VALUES ('s', 0, 'note', NULL, '', '{}')",
        "UPDATE journal SET payload = '[]', body = NULL",
        "UPDATE journal SET body = 'other'",
        "DELETE FROM journal",
        "TRUNCATE journal",
    ] {
        assert!(matches!(link.script(sql), Err(Error::Corrupt(_))), "{sql}");
    }
    link.script("UPDATE journal SET body = NULL").unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_older_attempt_gets_its_fence_which_then_cannot_change() {
    let (_, link, local) = old_store();
    let fence = "ab".repeat(32);
    let payload =
        format!(r#"{{"actor":"\u0000","change":{{"attempt_started":{{"fence":"{fence}"}}}}}}"#);
    link.script(&format!(
        "INSERT INTO journal VALUES ('s', 2, 'attempt_started', NULL, '', '{payload}', 'text')"
    ))
    .unwrap();
    open(&link, local.path(), QUIET).unwrap();
    let stored = link.value::<Vec<u8>>("SELECT fence FROM journal WHERE revision = 2");
    assert_eq!(stored.unwrap(), [0xab; 32]);
    let edit = link.script("UPDATE journal SET fence = NULL, body = NULL");
    assert!(matches!(edit, Err(Error::Corrupt(_))));
    link.script("UPDATE journal SET body = NULL").unwrap();
}

const SILENCE: Duration = Duration::from_secs(2);

#[test]
#[ignore = "needs PostgreSQL"]
fn healthy_work_outlasts_every_limit_and_those_behind_it_are_told_to_retry() {
    let (address, link, _local) = old_store();
    let other = address.connect().unwrap();
    other.script("SET lock_timeout = 100").unwrap();
    link.script("SET idle_in_transaction_session_timeout = 1000; SET statement_timeout = 1000")
        .unwrap();
    alone_unless_silent(&link, SILENCE, |_| {
        assert!(matches!(alone(&other, |_| Ok(())), Err(Error::Busy)));
        thread::sleep(SILENCE * 2);
        link.script("SELECT pg_sleep(1.5)")
    })
    .unwrap();
    alone(&other, |_| Ok(())).unwrap();
    assert_eq!(inspect(&link).unwrap().version(), 1);
}

/// The test runs itself as the process that is stopped, with the URL in this variable.
const STOPPED: &str = "ASSIZE_TEST_STOPPED";

#[test]
#[ignore = "needs PostgreSQL"]
fn the_server_ends_the_work_of_a_stopped_process_even_while_it_sends_it_rows() {
    if let Ok(url) = std::env::var(STOPPED) {
        let link = Address::parse(&url).unwrap().connect().unwrap();
        let _ = alone_unless_silent(&link, SILENCE, |_| {
            link.script("UPDATE journal SET body = NULL")?;
            let rows = "SELECT repeat('x', 100000) FROM generate_series(1, 10000)";
            link.each(rows, &[], &mut |_| {
                eprintln!("stopping");
                Ok(Command::new("sh").args(["-c", "kill -STOP $PPID"]).status().unwrap().success())
            })
        });
        return;
    }
    let (address, link, _local) = old_store();
    let socket = std::env::var("ASSIZE_TEST_POSTGRES_FOLDER").unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "the_server_ends_the_work_of_a_stopped_process"])
        .env(STOPPED, format!("{}&host={socket}", address.secret_url()))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let said = BufReader::new(child.stderr.as_mut().unwrap()).lines().next();
    let next = alone(&link, |_| Ok(()));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(said.unwrap().unwrap(), "stopping");
    next.unwrap();
    assert!(link.value::<bool>("SELECT body IS NOT NULL FROM journal").unwrap());
}
