//! Every store holds the digests of these files, so an edit would lock all of them out.

use std::{collections::BTreeMap, fs};

const LANDED: [(&str, &str); assize_migrations::VERSION as usize] = [
    ("V1__journal.sql", "04a56a439f2c08bb2848e159dba7ecd32f1a84bc1a021dc0fd8ee6884a3f1964"),
    ("V2__workers.sql", "e2543979f42d8543f6131f8c0bccd5f9a955f069aea5f7823ebb65474d6db76c"),
    ("V3__open_work.sql", "25c32a895b8fa49b5f6f4dd17f70a81a7975ab3be8a0bf1e86cdc96bbe6aeebc"),
    ("V4__comparisons.sql", "ac87d746ffadd52f6363a84995c970eb8d8a0059ef62bbe27b356065aefc80fa"),
    ("V5__uptime.sql", "7afe35d6a0e66ae677b82db4b3c851fa9650a6647d2b4071b7e9161b1640d066"),
    ("V6__fence.sql", "ff9a2e7a35f510a555741f4e5d40043913280092d45044a2a3b9a2b7b3f5dcfe"),
    ("V7__programs.sql", "a1efc799ef535bccdbdae6d8259f382a4371859d8cb1b99ed3566bd4d7991e2b"),
    ("V8__layout.sql", "b0271f17dedd5a750396870784b2ea7ccd625687817647420eff9a5f0b0b35c9"),
    ("V9__units.sql", "992b381c98dddda6ead28582a9bf6a129f74a2b4408464380526a6c6342bb4da"),
    ("V10__repositories.sql", "724823091adbaaa7179909f76e6e85f344638f8e6ebb573e6ba2f5b666a151a1"),
    ("V11__uploads.sql", "7e9be86e64870b3255d9c216cb3213c4c629d5094b4d6b5945ddd5ab513fb3e2"),
];

/// The same versions, in `postgres`.
const ON_POSTGRES: [&str; LANDED.len()] = [
    "e0baa1d31c303c5d0f917017f6da4220b9606084efb9e278dd3fdb28d49f87ae",
    "87bbbc234b7d303addf46e6438b0d2ae2ca375831f7585f0cb317e3a5bcec36e",
    "28d7b7b78824af35013303f32204231acb7e710177d59240f00a3e7eeba39052",
    "ac87d746ffadd52f6363a84995c970eb8d8a0059ef62bbe27b356065aefc80fa",
    "25230c663f54ca68c49b6d43b30b318d7d9f0f511daa02e0543e017238874b4e",
    "e06e4532d69cc376db0d4d4905fb9fe2a5c235e7d63b01d90d2df425ad168353",
    "a1efc799ef535bccdbdae6d8259f382a4371859d8cb1b99ed3566bd4d7991e2b",
    "1b5b3abcd4c98729f1af7067e67518e79e2e5f46113ba93c40636f5d66b3cac1",
    "631397294360197fd85656b06564bb42e35fa4b70723df72607e9dad6066c8af",
    "724823091adbaaa7179909f76e6e85f344638f8e6ebb573e6ba2f5b666a151a1",
    "7e9be86e64870b3255d9c216cb3213c4c629d5094b4d6b5945ddd5ab513fb3e2",
];

#[test]
fn no_landed_file_has_changed() {
    let files = |engine| fs::read_dir(format!("{}/{engine}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let digest = |file: fs::DirEntry| {
        let digest = blake3::hash(&fs::read(file.path()).unwrap());
        (file.file_name().into_string().unwrap(), digest.to_string())
    };
    let found = |engine| files(engine).map(Result::unwrap).map(digest).collect::<BTreeMap<_, _>>();
    assert_eq!(found("sqlite"), LANDED.map(|(name, digest)| (name.into(), digest.into())).into());
    let names = LANDED.iter().map(|(name, _)| name.to_string());
    assert_eq!(found("postgres"), names.zip(ON_POSTGRES.map(String::from)).collect());
}
