//! The tables that index SQLite's journal.

use assize_kernel::Digest;
use assize_store::{Head, IndexFault, NewEntry, Scope, Store};

use crate::support::*;

const STREAMS: [&str; 3] = ["a", "b", "c"];
const TABLES: [&str; 5] = ["places", "new_places", "keys", "recent_keys", "new_keys"];
/// Enough of them in each stream to put rows in every table.
const REVISIONS: u64 = 11_700;

/// Each stream has the same keys, and each two of them have the same prefix.
fn key(revision: u64) -> Digest {
    let mut key = Digest::of(&(revision / 2).to_be_bytes());
    key.0[31] = (revision % 2) as u8;
    key
}

fn fill(store: &Store, revisions: std::ops::RangeInclusive<u64>) {
    write(store, move |writer| {
        for revision in revisions {
            let key = Some(key(revision));
            let entry = NewEntry { kind: "recorded", key, body: Some(b"text"), ..note("{}") };
            STREAMS.iter().try_for_each(|stream| push(writer, stream, &entry).map(drop))?;
        }
        Ok(())
    })
    .unwrap();
}

fn faults(store: &Store) -> Vec<IndexFault> {
    read(store, |reader| reader.index_faults(None))
}

fn assert_all_found(store: &Store, revisions: u64) {
    assert_eq!(faults(store), []);
    assert_eq!(read(store, |reader| reader.streams("", 9)), STREAMS);
    for stream in STREAMS {
        let heads: Vec<Head> = entries(store, stream).iter().map(|it| it.head).collect();
        assert_eq!(heads.len() as u64, revisions);
        read(store, |reader| {
            for head in &heads {
                assert_eq!(reader.head_at(stream, head.revision)?, Some(*head));
                assert_eq!(reader.keyed(stream, &key(head.revision))?.unwrap().head, *head);
            }
            assert_eq!(reader.last(stream)?.as_ref(), heads.last());
            assert_eq!(reader.head_at(stream, revisions + 1)?, None);
            assert!(reader.keyed(stream, &key(revisions + 1))?.is_none());
            Ok(())
        });
    }
}

#[test]
fn an_entry_is_found_whichever_table_has_it_and_after_a_rewrite() {
    let (folder, store) = new_store();
    // Two writers, which share nothing but the file.
    let other = folder.open();
    for (turn, first) in (1..REVISIONS).step_by(900).enumerate() {
        fill([&store, &other][turn % 2], first..=first + 899);
    }
    assert!(TABLES.iter().all(|table| count(&folder.raw(), table) > 0));
    assert_all_found(&store, REVISIONS);

    store.write_in(Scope::Store, |writer| writer.erase_bodies("b")).wait().unwrap();
    assert_eq!(count(&folder.raw(), "journal WHERE body IS NULL"), REVISIONS);
    assert_eq!(STREAMS.map(|name| read(&store, |it| it.has_bodies(name))), [true, false, true]);
    store.scrub().unwrap();
    assert_all_found(&other, REVISIONS);
}

#[test]
fn a_job_that_fails_takes_back_the_move_that_it_caused() {
    let (folder, store) = new_store();
    fill(&store, 1..=680);
    let failed = write(&store, |writer| {
        (0..20).try_for_each(|_| push(writer, "a", &note("{}")).map(drop))?;
        Err::<(), _>(assize_store::Error::InUse)
    });
    assert!(failed.is_err() && count(&folder.raw(), "places") == 0);
    fill(&store, 681..=700);
    assert!(count(&folder.raw(), "places") > 0);
    assert_all_found(&store, 700);
}

#[test]
fn only_the_next_revision_is_taken_once_the_last_has_moved() {
    let (folder, store) = new_store();
    append(&store, "idle", "1");
    append(&store, "idle", "2");
    fill(&store, 1..=700);
    let raw = folder.raw();
    let sql = "INSERT INTO journal VALUES ('idle', ?, 'note', NULL, x'00', '{}', NULL, NULL)";
    assert_eq!(
        [1, 2, 4, 3, 3].map(|it| raw.execute(sql, [it]).is_ok()).map(u8::from),
        [0, 0, 0, 1, 0]
    );
}

#[test]
fn damage_to_any_table_is_found_and_mended() {
    let (folder, store) = new_store();
    fill(&store, 1..=REVISIONS);
    let mut edits = vec![
        "INSERT INTO new_places SELECT * FROM places WHERE place = 9; DELETE FROM places WHERE place = 9"
            .to_owned(),
    ];
    for table in TABLES {
        let row = format!("place = (SELECT max(place) FROM {table})");
        edits.push(format!("DELETE FROM {table} WHERE {row}"));
        edits.push(format!("UPDATE {table} SET place = place + 1 WHERE {row}"));
        edits.push(format!("INSERT INTO {table} VALUES (-1, 1, 1)"));
    }
    drop(store);
    let sound = std::fs::read(folder.database()).unwrap();
    for edit in edits {
        let copy = Folder::holding(&sound);
        copy.tamper(&edit);
        let store = copy.open();
        assert_ne!(faults(&store), [], "{edit}");
        write(&store, |writer| writer.reindex()).unwrap();
        assert_eq!(faults(&store), [], "{edit}");
    }
}

#[test]
fn an_entry_that_got_past_the_triggers_is_found() {
    let (folder, store) = new_store();
    for payload in ["1", "2", "3"] {
        append(&store, "s", payload);
    }
    let raw = folder.raw();
    raw.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
    raw.execute_batch("INSERT INTO journal SELECT * FROM journal WHERE revision = 2").unwrap();
    assert_eq!(faults(&store), [IndexFault::Gap("s".into(), 4)]);
    let own = read(&store, |reader| reader.index_faults(Some("s")));
    assert_eq!(own, [IndexFault::Places("s".into(), 2)]);
}

#[test]
fn a_commit_of_many_long_streams_writes_fewer_pages_than_it_has_streams() {
    let (folder, store) = new_store();
    let round = |revisions: std::ops::RangeInclusive<u64>| {
        write(&store, move |writer| {
            for (revision, stream) in revisions.flat_map(|it| (0..64).map(move |n| (it, n))) {
                let entry = NewEntry { kind: "recorded", key: Some(key(revision)), ..note("{}") };
                push(writer, &format!("{stream:036}"), &entry)?;
            }
            Ok(())
        })
        .unwrap();
    };
    round(1..=300);
    folder.tamper("PRAGMA wal_checkpoint(TRUNCATE)");
    (301..=332).for_each(|revision| round(revision..=revision));
    let pages = folder.log_size() / 4096;
    assert!(pages < 32 * 30, "{pages}");
}
