//! Batches, and many writers at once.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use assize_store::{Error, NewEntry, Writer};

use crate::support::*;

/// Runs `middle`, after it has appended, in a batch between two good jobs.
fn between_good_jobs(middle: fn() -> Result<(), Error>) -> thread::Result<Result<(), Error>> {
    let (_folder, store) = new_store();
    let job = |payload: &'static str| move |writer: &Writer| push(writer, "s", &note(payload));
    let (before, middle, after) = in_one_batch(&store, || {
        let middle = move |writer: &Writer| {
            job("undone")(writer)?;
            // On PostgreSQL, a query sends the writes that were held back.
            assert_eq!(writer.last("s")?.unwrap().revision, 2);
            job("undone too")(writer).and_then(|_| middle())
        };
        (store.write(job("before")), store.write(middle), store.write(job("after")))
    });
    assert_eq!(before.wait().unwrap().revision, 1);
    assert_eq!(after.wait().unwrap().revision, 2);
    append(&store, "s", "later");
    assert_eq!(payloads(&store, "s"), ["before", "after", "later"]);
    catch_unwind(AssertUnwindSafe(|| middle.wait()))
}

#[test]
fn a_refused_job_does_not_disturb_its_batch() {
    assert!(matches!(between_good_jobs(|| Err(Error::InUse)), Ok(Err(Error::InUse))));
}

#[test]
fn a_panic_reaches_its_caller_and_does_not_disturb_its_batch() {
    let panic = between_good_jobs(|| panic!("a bug")).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"a bug"));
}

#[test]
fn nothing_of_a_batch_is_visible_before_its_commit() {
    let (folder, store) = new_store();
    let outside = std::sync::Arc::new(folder.open());
    let seen = in_one_batch(&store, || {
        drop(store.write(|writer| push(writer, "s", &note("1"))));
        store.write(move |_| outside.read(|reader| reader.size()))
    });
    assert_eq!(seen.wait().unwrap().entries, 0);
    assert_eq!(read(&store, |reader| reader.size()).entries, 1);
}

#[test]
fn on_sqlite_closing_commits_all_that_is_queued_and_folds_in_the_log() {
    let (folder, store) = new_store();
    // More than one batch holds.
    for _ in 0..1200 {
        drop(store.write(|writer| push(writer, "s", &note("{}"))));
    }
    read(&store, |reader| reader.head("s"));
    drop(store);
    let copy = Folder::holding(&std::fs::read(folder.database()).unwrap());
    assert_eq!(entries(&copy.open(), "s").len(), 1200);
}

#[test]
fn many_writers_on_two_handles_each_land_where_they_were_told() {
    let folder = Folder::new();
    let stores = [folder.open(), folder.open()];
    let receipts: Vec<_> = thread::scope(|scope| {
        let spawn = |worker: usize| {
            let store = &stores[worker % 2];
            let one = move |turn| {
                let payload = format!("{worker}.{turn}");
                write(store, move |writer| Ok((push(writer, "s", &note(&payload))?, payload)))
            };
            scope.spawn(move || (0..20).map(one).collect::<Result<Vec<_>, _>>().unwrap())
        };
        let workers: Vec<_> = (0..16).map(spawn).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    for store in &stores {
        let stored = payloads(store, "s");
        assert_eq!(stored.len(), 320);
        for (head, payload) in &receipts {
            assert_eq!(&stored[head.revision as usize - 1], payload);
        }
    }
}

#[test]
fn of_many_that_append_at_one_head_one_wins() {
    let folder = Folder::new();
    let stores = [folder.open(), folder.open()];
    let head = append(&stores[0], "s", "1");
    let racers = stores.iter().cycle().take(16);
    let pending: Vec<_> = racers
        .map(|store| store.write(move |writer| writer.append("s", head, note("2"))))
        .collect();
    let refusals: Vec<_> = pending.into_iter().filter_map(|one| one.wait().err()).collect();
    assert_eq!(refusals.len(), 15);
    assert!(refusals.iter().all(|error| matches!(error, Error::Moved(_))));
    assert_eq!(payloads(&stores[1], "s"), ["1", "2"]);
}

#[test]
fn a_read_keeps_its_snapshot_while_others_commit() {
    let (_folder, store) = new_store();
    let head = append(&store, "s", "1");
    let seen = read(&store, |reader| {
        append(&store, "s", "2");
        reader.head("s")
    });
    assert_eq!(seen, Some(head));
}

#[test]
fn an_owner_is_alive_to_others_until_it_lets_go() {
    let (folder, store) = new_store();
    let other = folder.open();
    let alive = || [1, 2].map(|generation| read(&other, |reader| reader.is_owned("s", generation)));
    let own = |generation| write(&store, move |writer| writer.own("s", generation)).unwrap();
    let first = own(1);
    let second = own(2);
    assert_eq!(alive(), [true, true]);
    drop(first);
    assert_eq!(alive(), [false, true]);
    drop((second, store));
    assert_eq!(alive(), [false, false]);
}

#[test]
fn another_handle_hears_which_streams_grew() {
    let (folder, store) = new_store();
    let other = folder.open();
    let mut watch = assize_store::Watch::default();
    assert!(other.moved(&mut watch).unwrap().is_none());
    let recorded = NewEntry { kind: "recorded", ..note("1") };
    write(&store, |writer| push(writer, "undone", &note("1")).and(Err::<(), _>(Error::InUse)))
        .unwrap_err();
    write(&store, move |writer| push(writer, "a", &note("1")).and(push(writer, "b", &recorded)))
        .unwrap();
    let mut heard = (0..2000).map(|_| other.moved(&mut watch).unwrap().unwrap());
    let heard = heard.find(|moved| !moved.is_empty()).unwrap();
    assert_eq!(
        Vec::from_iter(heard.iter().map(|it| (&*it.stream, it.changed))),
        [("a", true), ("b", false)]
    );
}

/// Appends a record once for each key, as a caller that has the store to itself. Gives its revision.
fn lone_record(store: &assize_store::Store, key: u8) -> Result<u64, Error> {
    let key = assize_kernel::Digest::of(&[key]);
    let scope = assize_store::Scope::Record("s".into(), Some(key));
    let commit = store.commit(scope, move |writer| match writer.keyed("s", &key)? {
        Some(first) => Ok(first.head.revision),
        None => {
            let record = NewEntry { kind: "recorded", key: Some(key), ..note("1") };
            Ok(push(writer, "s", &record)?.revision)
        }
    });
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(commit)
}

#[test]
fn lone_records_apply_once_and_follow_what_another_handle_wrote() {
    for repeats in [false, true] {
        let (folder, store) = new_store();
        let revisions = [1, 2, 3].map(|key| lone_record(&store, key).unwrap());
        assert_eq!(revisions, [1, 2, 3]);
        if repeats {
            assert_eq!(lone_record(&store, 2).unwrap(), 2);
        }
        append(&folder.open(), "s", "other");
        assert_eq!(lone_record(&store, 4).unwrap(), 5);
        assert_eq!(payloads(&store, "s"), ["1", "1", "1", "other", "1"]);
    }
}

#[test]
fn a_lone_record_waits_for_a_handle_that_holds_its_stream() {
    let (folder, store) = new_store();
    let other = folder.open();
    for key in 1..=3 {
        lone_record(&store, key).unwrap();
    }
    let (hold, is_held) = std::sync::mpsc::channel();
    let slow = other.write(move |writer| {
        let head = writer.head("s")?.unwrap();
        hold.send(()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        writer.append("s", head, note("slow"))
    });
    is_held.recv().unwrap();
    assert_eq!(lone_record(&store, 4).unwrap(), 5);
    assert_eq!(slow.wait().unwrap().revision, 4);
}

#[test]
fn a_scope_sees_the_keys_of_its_own_batch_and_of_other_handles() {
    let (folder, store) = new_store();
    let other = folder.open();
    let key = assize_kernel::Digest::of(b"key");
    let once = |store: &assize_store::Store| {
        store.write_in(assize_store::Scope::Stream("s".into(), vec![key]), move |writer| {
            match writer.keyed("s", &key)? {
                Some(first) => Ok(first.head),
                None => push(writer, "s", &NewEntry { key: Some(key), ..note("1") }),
            }
        })
    };
    let all = in_one_batch(&store, || [&store, &store, &other, &other].map(once));
    assert_eq!(all.map(|it| it.wait().unwrap().revision), [1; 4]);
}
