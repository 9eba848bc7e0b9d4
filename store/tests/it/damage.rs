//! Flipped bits give errors, never a panic.

use std::fs;

use assize_store::{Error, Filter, Store};

use crate::support::*;

/// Tries every kind of access, and counts those that fail.
fn failures(store: &Store) -> usize {
    let streams = store.read(|reader| reader.streams("", 100)).unwrap_or_default();
    let blobs = store.read(|reader| reader.blobs(i64::MIN, 100)).unwrap_or_default();
    let mut results = vec![
        store.structural_faults().and_then(|faults| match faults.first() {
            Some(fault) => Err(Error::corrupt(fault)),
            None => Ok(()),
        }),
        store.read(|reader| reader.list(&Filter::default(), 100)).map(drop),
        store.read(|reader| reader.stray_streams()).map(drop),
    ];
    results.extend(blobs.iter().map(|blob| store.read(|reader| reader.blob(&blob.1)).map(drop)));
    for stream in &streams {
        results.push(store.read(|reader| reader.page(stream, 0)).map(drop));
        results.push(store.read(|reader| reader.changes(stream, 0, u64::MAX)).map(drop));
    }
    let append = move |writer: &assize_store::Writer| {
        streams.iter().try_for_each(|stream| push(writer, stream, &note("{}")).map(drop))
    };
    results.push(write(store, append));
    results.iter().filter(|result| result.is_err()).count()
}

/// Gives how many of the damaged copies were refused, and how many opened and failed later.
fn flip_bits(sound: &[u8]) -> (u32, u32) {
    assert_eq!(failures(&Folder::holding(sound).open()), 0);
    let mut refused = 0;
    let mut failed = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = sound.to_vec();
        for _ in 0..random.u32(1..8) {
            // A page keeps its structure at its start, and fills with rows from its end.
            let page = random.usize(..bytes.len() / 4096) * 4096;
            let offset = [0..100, 3500..4096, 0..4096][random.usize(..3)].clone();
            bytes[page + random.usize(offset)] ^= 1 << random.u8(..8);
        }
        println!("seed {seed}");
        let folder = Folder::holding(&bytes);
        match folder.try_open() {
            Ok(store) => failed += u32::from(failures(&store) > 0),
            Err(error) => {
                assert!(fs::read(folder.database()).unwrap() == bytes, "changed after: {error}");
                refused += 1;
            }
        }
    }
    (refused, failed)
}

#[test]
fn in_a_store_that_must_migrate() {
    assert!(flip_bits(V1).0 > 0);
}

#[test]
fn in_a_current_store() {
    let folder = Folder::holding(V1);
    drop(folder.open());
    let (refused, failed) = flip_bits(&fs::read(folder.database()).unwrap());
    assert!(refused > 0 && failed > 0);
}
