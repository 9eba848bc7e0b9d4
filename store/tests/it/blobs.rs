//! Content-addressed bytes.

use assize_kernel::Digest;
use assize_store::{Error, migrations::Error::Corrupt};

use crate::support::*;

#[test]
fn each_content_is_stored_once_and_comes_back_whole() {
    let (_folder, store) = new_store();
    for bytes in [&b""[..], b"\0\xff", b"\0\xff", &[7; 100_000]] {
        let digest = write(&store, move |writer| put(writer, bytes)).unwrap();
        assert_eq!(read(&store, |reader| reader.blob(&digest)), bytes);
    }
    assert_eq!(read(&store, |reader| reader.size()).blobs, 3);
    let asked = [&b""[..], b"other", b"\0\xff"].map(Digest::of);
    assert_eq!(read(&store, |reader| reader.missing_blobs(&asked)), [asked[1]]);
    let own = move |writer: &assize_store::Writer| {
        put(writer, b"other").and_then(|_| writer.missing_blobs(&asked))
    };
    assert_eq!(write(&store, own).unwrap(), []);
}

#[test]
fn a_large_blob_comes_back_whole_and_is_checked() {
    let (folder, store) = new_store();
    let bytes: Vec<_> = (0..400_000u32).flat_map(u32::to_le_bytes).collect();
    let copy = bytes.clone();
    let digest = write(&store, move |writer| put(writer, &copy)).unwrap();
    assert!(read(&store, |reader| reader.blob(&digest)) == bytes);
    folder.tamper("UPDATE blobs SET bytes = substr(bytes, 2)");
    assert!(matches!(store.read(|reader| reader.blob(&digest)), Err(Error::Database(Corrupt(_)))));
}

#[test]
fn a_missing_blob_is_told_from_a_changed_one() {
    let (folder, store) = new_store();
    let digest = write(&store, |writer| put(writer, b"text")).unwrap();
    let blob = || store.read(|reader| reader.blob(&digest));
    folder.tamper("UPDATE blobs SET bytes = 'test'");
    assert!(matches!(blob(), Err(Error::Database(Corrupt(_)))));
    folder.tamper("DELETE FROM blobs");
    assert!(matches!(blob(), Err(Error::MissingBlob(missing)) if missing == digest));
}

#[test]
fn a_citing_job_sees_only_the_blobs_that_commit_with_it() {
    let (_folder, store) = new_store();
    let cite = |text: &'static str| {
        store.write(move |writer| {
            let head = push(writer, "s", &note(text))?;
            let digest = Digest::of(text.as_bytes());
            writer.has_blob(&digest)?.then_some(head).ok_or(Error::MissingBlob(digest))
        })
    };
    let [kept, undone] = in_one_batch(&store, || {
        drop(store.write(|writer| put(writer, b"kept")));
        drop(store.write(|writer| put(writer, b"undone").and(Err::<(), _>(Error::InUse))));
        ["kept", "undone"].map(cite)
    });
    kept.wait().unwrap();
    assert!(matches!(undone.wait(), Err(Error::MissingBlob(_))));
    assert_eq!(payloads(&store, "s"), ["kept"]);
}
