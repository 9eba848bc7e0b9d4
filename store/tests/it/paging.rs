//! Long reads, a part at a time.

use assize_store::{Error, NewEntry, migrations::Error::Corrupt};

use crate::support::*;

#[test]
fn pages_are_bounded_by_bytes_and_miss_nothing() {
    let (_folder, store) = new_store();
    for size in [1 << 20, 1 << 20, 3 << 20, 1, 1] {
        let body = vec![1; size];
        write(&store, move |writer| push(writer, "s", &NewEntry { body: Some(&body), ..note("") }))
            .unwrap();
    }
    let page = |after| {
        let page = read(&store, |reader| reader.page("s", after));
        (page.entries.iter().map(|entry| entry.head.revision).collect::<Vec<_>>(), page.more)
    };
    assert_eq!(page(0), (vec![1, 2], true));
    assert_eq!(page(2), (vec![3], true));
    assert_eq!(page(3), (vec![4, 5], false));
    assert_eq!(page(5), (vec![], false));
    assert_eq!(page(u64::MAX), (vec![], false));
}

#[test]
fn a_page_ends_before_a_damaged_entry() {
    let (folder, store) = new_store();
    append(&store, "s", "1");
    folder.tamper("INSERT INTO journal (stream, revision, kind, key, digest, payload, body) VALUES ('s', 2, 'note', NULL, 'no digest', '2', NULL)");
    let page = read(&store, |reader| reader.page("s", 0));
    assert_eq!((page.entries.len(), page.more), (1, true));
    assert!(matches!(store.read(|reader| reader.page("s", 1)), Err(Error::Database(Corrupt(_)))));
}

#[test]
fn streams_and_blobs_go_on_from_their_cursor() {
    let (_folder, store) = new_store();
    let digests = ["c", "a", "b", "a"].map(|name| {
        append(&store, name, "{}");
        write(&store, move |writer| put(writer, name.as_bytes())).unwrap()
    });
    assert_eq!(read(&store, |reader| reader.streams("", 2)), ["a", "b"]);
    assert_eq!(read(&store, |reader| reader.streams("b", 2)), ["c"]);

    let mut blobs = read(&store, |reader| reader.blobs(i64::MIN, 2));
    assert_eq!(blobs.len(), 2);
    blobs.extend(read(&store, |reader| reader.blobs(blobs[1].0, 2)));
    assert_eq!(blobs.iter().map(|blob| blob.1).collect::<Vec<_>>(), digests[..3]);
}
