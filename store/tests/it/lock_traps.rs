//! Closing any descriptor of a file drops all of the process's POSIX locks on it.

use std::{env, fs, process::Command};

use assize_store::sqlite::{back_up, peek};
use rusqlite::Connection;

use crate::support::*;

const DATABASE: &str = "ASSIZE_TEST_DATABASE";

#[test]
#[ignore = "the second process of the tests in this module"]
fn visitor() {
    if let Some(path) = env::var_os(DATABASE) {
        eprint!("{}", count(&Connection::open(path).unwrap(), "journal"));
    }
}

/// Another process counts the entries, and removes the log if it believes that it is alone.
fn visit(folder: &Folder) -> u64 {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "lock_traps::visitor", "--ignored", "--nocapture"])
        .env(DATABASE, folder.database())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap().parse().unwrap()
}

fn entries_seen_after(meddle: impl FnOnce(&Folder)) -> u64 {
    let (folder, store) = new_store();
    append(&store, "s", "1");
    meddle(&folder);
    assert_eq!(visit(&folder), 1);
    append(&store, "s", "2");
    visit(&folder)
}

/// The bundled engine survives while it keeps its lock on the `-shm` file. Whatever reads the
/// whole folder drops that too.
#[test]
#[cfg(target_os = "linux")]
fn reading_the_files_outside_sqlite_hides_later_commits() {
    let seen = entries_seen_after(|folder| {
        for extension in ["db", "db-wal", "db-shm"] {
            fs::read(folder.database().with_extension(extension)).unwrap();
        }
    });
    assert_eq!(seen, 1);
}

#[test]
fn nothing_that_the_store_does_drops_its_locks() {
    let seen = entries_seen_after(|folder| {
        let path = folder.0.path();
        let second = folder.open();
        assert!(second.structural_faults().unwrap().is_empty());
        peek(path).unwrap();
        let name = |_: &str| path.join("copy");
        let copy = back_up(&folder.database(), &path.join("partial"), name, &|_, _, _| ()).unwrap();
        fs::remove_file(copy.path()).unwrap();
    });
    assert_eq!(seen, 2);
}
