//! Ways to get a backup wrong. Each test shows the naive way failing, and then ours.

use std::{
    fs,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use assize_store::{migrations::Progress, sqlite::back_up};
use rusqlite::{
    Connection,
    backup::{Backup, StepResult},
};

use crate::support::*;

fn backup_of(source: &Folder, progress: Progress) -> Folder {
    let copy = Folder::new();
    let staging = copy.0.path().join("partial");
    back_up(&source.database(), &staging, |_| copy.database(), progress).unwrap();
    assert_eq!(fs::read_dir(&copy.0).unwrap().count(), 1, "a backup is one file");
    copy
}

#[test]
fn a_backup_holds_the_commits_that_a_file_copy_loses() {
    let folder = Folder::new();
    append(&folder.open(), "s", "in the file");
    let store = folder.open();
    append(&store, "s", "in the log");
    assert_eq!(payloads(&backup_of(&folder, &|_, _, _| ()).open(), "s").len(), 2);

    let naive = Folder::holding(&fs::read(folder.database()).unwrap());
    assert!(naive.open().structural_faults().unwrap().is_empty());
    assert_eq!(payloads(&naive.open(), "s"), ["in the file"]);
}

#[test]
fn a_backup_finishes_while_the_write_lock_is_held() {
    let (folder, store) = new_store();
    append(&store, "s", "1");
    let holder = folder.raw();
    holder.execute_batch("BEGIN IMMEDIATE; DELETE FROM heads").unwrap();

    let mut target = Connection::open_in_memory().unwrap();
    let naive = Backup::new(&holder, &mut target).unwrap();
    for _ in 0..10 {
        assert_eq!(naive.step(-1).unwrap(), StepResult::Busy);
    }
    assert_eq!(payloads(&backup_of(&folder, &|_, _, _| ()).open(), "s"), ["1"]);
}

#[test]
fn commits_beside_a_backup_do_not_restart_it() {
    let (folder, store) = new_store();
    // Enough for three of our steps.
    write(&store, |writer| put(writer, &vec![1; 17 << 20])).unwrap();

    let source = folder.raw();
    let mut target = Connection::open_in_memory().unwrap();
    let naive = Backup::new(&source, &mut target).unwrap();
    for _ in 0..5 {
        assert_eq!(naive.step(100).unwrap(), StepResult::More);
        assert_eq!(naive.progress().pagecount - naive.progress().remaining, 100);
        append(&store, "s", "before");
    }

    let copied = AtomicU64::new(0);
    let copy = backup_of(&folder, &|_, done, _| {
        if done > 0 {
            assert!(copied.swap(done, Relaxed) < done, "it started again");
            append(&store, "s", "beside");
        }
    });
    assert_eq!(entries(&store, "s").len(), 7);
    assert_eq!(payloads(&copy.open(), "s"), ["before"; 5]);
}
