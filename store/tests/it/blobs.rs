//! Content-addressed bytes.

use assize_kernel::{Digest, FileKind, FileRow, Manifest};
use assize_store::{Error, Scope, Store, migrations::Error::Corrupt};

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

/// The manifest of a tree with these files, of which `changed` has other bytes.
fn manifest(files: impl Iterator<Item = u32>, changed: u32) -> Vec<u8> {
    let row = |number: u32| {
        let size = if number == changed { 1000 } else { 0 };
        let digest = Digest::of(&vec![0; size]);
        FileRow {
            path: format!("src/{number}.js"),
            kind: FileKind::File,
            size: size as u64,
            digest,
        }
    };
    Manifest::new(files.map(row).collect()).encode()
}

fn keep(store: &Store, bytes: &[u8]) -> Digest {
    let copy = bytes.to_vec();
    let digest = write(store, move |writer| {
        let digest = put(writer, &copy)?;
        assert!(writer.missing_blobs(&[digest])?.is_empty());
        Ok(digest)
    });
    assert!(read(store, |reader| reader.blob(digest.as_ref().unwrap())) == bytes);
    digest.unwrap()
}

/// The size of the parts that only other blobs than `kept` have.
fn size_beside(store: &Store, kept: Digest) -> u64 {
    let loose = store.write_in(Scope::Store, move |writer| writer.loose_parts(|it| *it == kept));
    loose.wait().unwrap().iter().map(|(_, size)| size).sum()
}

#[test]
fn a_changed_added_or_removed_file_adds_little_to_a_large_manifest() {
    let (_folder, store) = new_store();
    let first = keep(&store, &manifest(1..20_000, 0));
    let mut before = size_beside(&store, first);
    assert_eq!(before, 0);
    for next in [manifest(1..20_000, 777), manifest(1..20_001, 0), manifest(2..20_000, 0)] {
        keep(&store, &next);
        let after = size_beside(&store, first);
        assert!((1..70_000).contains(&(after - before)), "{before} to {after}");
        before = after;
    }
    assert_eq!(read(&store, |reader| reader.size()).blobs, 4);
}

#[test]
fn a_part_is_loose_only_once_no_manifest_lists_it() {
    let (_folder, store) = new_store();
    let bytes = [manifest(1..2000, 0), manifest(1..2000, 5)];
    let [gone, kept] = bytes.each_ref().map(|bytes| keep(&store, bytes));
    let erased = store.write_in(Scope::Store, move |writer| {
        assert_eq!(writer.loose_parts(|_| true)?, []);
        writer.erase_blob(&gone)?;
        let loose = writer.loose_parts(|_| true)?;
        loose.iter().try_for_each(|(digest, _)| writer.erase_part(digest)).map(|()| loose.len())
    });
    assert!(erased.wait().unwrap() > 0);
    assert_eq!(size_beside(&store, kept), 0);
    assert!(read(&store, |reader| reader.blob(&kept)) == bytes[1]);
    keep(&store, &bytes[0]);
}

#[test]
fn a_manifest_with_a_changed_or_missing_part_is_refused() {
    for edit in [
        "UPDATE parts SET bytes = substr(bytes, 2) WHERE rowid = 2",
        "DELETE FROM parts WHERE rowid = 2",
        "UPDATE blobs SET parts = substr(parts, 33)",
        "UPDATE blobs SET parts = NULL",
    ] {
        let (folder, store) = new_store();
        let digest = keep(&store, &manifest(1..2000, 0));
        folder.tamper(edit);
        let read = store.read(|reader| reader.blob(&digest));
        assert!(matches!(read, Err(Error::Database(Corrupt(_)))), "{edit}");
    }
}

#[test]
fn a_file_that_only_begins_like_a_manifest_comes_back_whole() {
    let (_folder, store) = new_store();
    for rest in [vec![0; 100_000], [vec![7; 2 << 20], vec![0]].concat()] {
        keep(&store, &[manifest(1..2, 0), rest].concat());
    }
}
