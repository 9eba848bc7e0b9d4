//! Digests, appending and finding entries.

use assize_kernel::Digest;
use assize_store::{Error, Head, NewEntry};

use crate::support::*;

const STREAM: &str = "01a2ae65-9284-7400-b0e6-abff13c63844";
const FIRST: &str = "5938cc1a78a3eb2bf44d86c7e5d0625f7008f12e01e71a5d298483f3669173c0";
const SECOND: &str = "0bd8119b4a377b337ee85612e3eeae80e690410bde1b02393b57642679b646db";

#[test]
fn entries_of_the_first_schema_keep_their_digests() {
    let folder = Folder::holding(V1);
    let store = folder.open();
    let streams = read(&store, |reader| reader.streams("", 100));
    assert_eq!(streams.iter().map(|stream| entries(&store, stream).len()).sum::<usize>(), 64);

    let old = entries(&store, STREAM);
    let (_folder, again) = new_store();
    for (payload, pinned) in payloads(&store, STREAM).into_iter().zip([FIRST, SECOND]) {
        let head = write(&again, move |writer| push(writer, STREAM, &note(&payload))).unwrap();
        assert_eq!(head.digest.to_string(), pinned);
        assert_eq!(head, old[head.revision as usize - 1].head);
    }
}

#[test]
fn a_stored_digest_is_blake3_of_length_prefixed_fields() {
    let (_folder, store) = new_store();
    append(&store, "s", "é");
    append(&store, "s", "{ }");
    let framed = |revision: u8, previous: [u8; 32], payload: &str| {
        let parts: [&[u8]; 7] = [
            b"\0\0\0\0\0\0\0\x0fassize.entry.v1\0\0\0\0\0\0\0\x01s",
            &[0, 0, 0, 0, 0, 0, 0, 8],
            &[0, 0, 0, 0, 0, 0, 0, revision],
            &[0, 0, 0, 0, 0, 0, 0, 32],
            &previous,
            &[0, 0, 0, 0, 0, 0, 0, payload.len() as u8],
            payload.as_bytes(),
        ];
        Digest::of(&parts.concat()).0
    };
    let stored =
        |revision| read(&store, |reader| reader.entry("s", revision)).unwrap().head.digest.0;
    assert_eq!(stored(1), framed(1, [0; 32], "é"));
    assert_eq!(stored(2), framed(2, stored(1), "{ }"));
}

#[test]
fn only_the_current_head_can_be_appended_to() {
    let (_folder, store) = new_store();
    let stale = append(&store, "s", "1");
    let head = append(&store, "s", "2");
    let wrong = [
        Head::default(),
        stale,
        head.next("s", b"never stored"),
        Head { digest: stale.digest, ..head },
        Head { revision: 1, ..head },
        Head { revision: 3, ..head },
        Head { revision: u64::MAX, ..head },
    ];
    for expected in wrong {
        let result = write(&store, move |writer| writer.append("s", expected, note("x")));
        assert!(matches!(result, Err(Error::Moved(_))), "{expected:?}: {result:?}");
    }
    write(&store, move |writer| writer.append("s", head, note("3"))).unwrap();
    assert_eq!(payloads(&store, "s"), ["1", "2", "3"]);
}

#[test]
fn a_new_stream_starts_only_from_the_empty_head() {
    let (_folder, store) = new_store();
    let other = append(&store, "other", "1");
    for expected in [other, Head { revision: 0, ..other }] {
        let result = write(&store, move |writer| writer.append("s", expected, note("x")));
        assert!(matches!(result, Err(Error::Moved(_))), "{expected:?}: {result:?}");
    }
    assert!(entries(&store, "s").is_empty());
}

#[test]
fn a_key_finds_its_entry_in_its_own_stream() {
    let (_folder, store) = new_store();
    let key = Digest::of(b"key");
    append(&store, "a", "plain");
    append(&store, "b", "plain");
    let keyed = NewEntry { key: Some(key), ..note("keyed") };
    let head = write(&store, move |writer| push(writer, "a", &keyed)).unwrap();
    let find = |stream, key| read(&store, |reader| reader.keyed(stream, &key)).map(|e| e.head);
    assert_eq!(find("a", key), Some(head));
    assert_eq!(find("b", key), None);
    assert_eq!(find("a", Digest::of(b"another")), None);
}

#[test]
fn a_body_can_be_erased_and_the_chain_still_holds() {
    let (folder, store) = new_store();
    let entry = NewEntry { body: Some(b"secret\0\xff"), ..note("1") };
    write(&store, move |writer| push(writer, "s", &entry)).unwrap();
    assert_eq!(read(&store, |reader| reader.body("s", 1)).unwrap(), b"secret\0\xff");

    folder.tamper("UPDATE journal SET body = NULL");
    assert_eq!(read(&store, |reader| reader.body("s", 1)), None);
    assert_eq!(payloads(&store, "s"), ["1"]);
}

#[test]
fn changes_leave_out_records_and_keep_to_their_range() {
    let (_folder, store) = new_store();
    for kind in ["created", "recorded", "began", "recorded", "sealed"] {
        write(&store, move |writer| push(writer, "s", &NewEntry { kind, ..note("{}") })).unwrap();
    }
    let revisions = |after, to| -> Vec<_> {
        let changes = read(&store, |reader| reader.changes("s", after, to));
        changes.iter().map(|entry| entry.head.revision).collect()
    };
    assert_eq!(revisions(0, u64::MAX), [1, 3, 5]);
    assert_eq!(revisions(1, 3), [3]);
    assert!(revisions(u64::MAX, u64::MAX).is_empty());
}

#[test]
fn a_fence_finds_its_stream_and_so_it_does_before_its_commit() {
    let (_folder, store) = new_store();
    let fence = Digest::of(b"fence");
    let found = write(&store, move |writer| {
        push(writer, "other", &note("{}"))?;
        push(writer, "s", &NewEntry { fence: Some(fence), ..note("{}") })?;
        writer.fenced(&fence)
    });
    assert_eq!(found.unwrap().as_deref(), Some("s"));
    assert_eq!(read(&store, |reader| reader.fenced(&fence)).as_deref(), Some("s"));
    assert_eq!(read(&store, |reader| reader.fenced(&Digest::of(b"another"))), None);
    assert_eq!(entries(&store, "s")[0].fence, Some(fence));
}
