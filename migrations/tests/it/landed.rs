//! Every store holds the digests of these files, so an edit would lock all of them out.

use std::{collections::BTreeMap, fs};

use crate::support::*;

const LANDED: [(&str, &str); assize_migrations::VERSION as usize] = [
    ("V1__journal.sql", "04a56a439f2c08bb2848e159dba7ecd32f1a84bc1a021dc0fd8ee6884a3f1964"),
    ("V2__workers.sql", "e2543979f42d8543f6131f8c0bccd5f9a955f069aea5f7823ebb65474d6db76c"),
    ("V3__open_work.sql", "25c32a895b8fa49b5f6f4dd17f70a81a7975ab3be8a0bf1e86cdc96bbe6aeebc"),
];

#[test]
fn no_landed_file_has_changed() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sqlite")).unwrap();
    let digest = |file: fs::DirEntry| {
        let digest = blake3::hash(&fs::read(file.path()).unwrap());
        (file.file_name().into_string().unwrap(), digest.to_string())
    };
    let found: BTreeMap<_, _> = files.map(Result::unwrap).map(digest).collect();
    assert_eq!(found, LANDED.map(|(name, digest)| (name.into(), digest.into())).into());
}

#[test]
fn a_history_holds_the_same_digests() {
    let history = opened(holding(b"")).history;
    let digests: Vec<_> = history.iter().map(|row| row.sql_digest.as_str()).collect();
    assert_eq!(digests, LANDED.map(|(_, digest)| digest));
}
