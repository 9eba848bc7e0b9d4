//! Manifests that are stored in parts, through everything that moves or erases a blob.

use assize_kernel::Digest;
use serde_json::json;

use crate::support::{
    commands::words,
    evidence::{FENCE, PRUNE, send},
    scene::{ASSESS, COMPLETE, Scene, outside},
};

const FILES: usize = 600;

/// A sealed assessment of a large tree, and a begun one of that tree with one file changed.
fn two_trees() -> Scene {
    let scene = Scene::new(&[outside("agent", "lease = '1h'")]);
    (0..FILES).for_each(|number| scene.write(&format!("subject/{number:0100}"), ""));
    let start = [&["start"], &ASSESS[1..]].concat();
    scene.ok(&start);
    scene.claim("agent", FENCE);
    send(&scene, "submit", FENCE, COMPLETE);
    scene.write("subject/a.js", "changed");
    scene.ok(&start);
    scene
}

#[test]
fn they_are_copied_restored_bundled_and_transferred() {
    let scene = two_trees();
    let on = |store: &str, line: &str| scene.ok(&[vec!["--store", store], words(line)].concat());
    let key = scene.ok(&["key", "show"])["public_key"].as_str().unwrap().to_owned();
    let sealed = scene.ok(&["list"])["assessments"][1]["id"].as_str().unwrap().to_owned();
    scene.ok(&words("store copy copied"));
    scene.ok(&words("store backup -o backup.db"));
    on("restored", "store restore backup.db");
    scene.ok(&["export", &sealed, "--format", "bundle", "-o", "bundle"]);
    on("imported", &format!("store import bundle --public-key {key}"));
    scene.ok(&words("export latest --format transfer -o transfer"));
    on("moved", &format!("store import transfer --public-key {key}"));
    for store in ["copied", "restored", "imported", "moved"] {
        assert_eq!(on(store, "verify")["valid"], true, "{store}");
    }
}

#[test]
fn a_prune_erases_only_the_parts_that_no_other_manifest_shares() {
    let scene = two_trees();
    let store = scene.store();
    let subject = scene.status()["subject"]["digest"].clone();
    let subject: Digest = serde_json::from_value(subject).unwrap();
    let mut uncited = store.read(|reader| reader.blob(&subject)).unwrap();
    let whole = uncited.len() as u64;
    uncited.extend(format!("file 0 {subject} uncited\0").as_bytes());
    store.write(move |writer| writer.put_blob(&Digest::of(&uncited), &uncited)).wait().unwrap();

    let mut planned = scene.ok(&[PRUNE, &["--dry-run"]].concat());
    assert!((100..whole / 2).contains(&planned["bytes"].as_u64().unwrap()), "{planned}");
    planned["dry_run"] = json!(false);
    assert_eq!(scene.ok(PRUNE), planned);
    assert_eq!(scene.ok(PRUNE)["bytes"], 0);
    assert_eq!(scene.ok(&["verify"])["valid"], true);
}
