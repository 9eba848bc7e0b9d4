//! Pruning: what must be gone from the disk, and what must stay.

use std::fs;

use serde_json::json;

use crate::support::{
    evidence::{
        FENCE, PRUNE, REPORT, SOURCE, TEXTS, bytes, database, failed, fault, holds, on_disk, reset,
        send,
    },
    project,
    scene::{ASSESS, COMPLETE, Scene, outside},
};

#[test]
fn the_text_goes_and_the_verdict_still_verifies() {
    let (scene, id) = failed();
    scene.ok(&["checkpoint", "-o", "heads"]);
    let secrets = || [TEXTS[0], TEXTS[1], TEXTS[2], SOURCE, REPORT].map(|s| on_disk(&scene, s));
    assert_eq!(scene.ok(&["store", "prune", "--older-than", "1d"])["assessments"], json!([]));
    let mut planned = scene.ok(&[PRUNE, &["--dry-run"]].concat());
    assert_eq!((&planned["assessments"], &planned["blobs"]), (&json!([id]), &json!(2)));
    assert_eq!(secrets(), [true; 5]);

    planned["dry_run"] = json!(false);
    assert_eq!(scene.ok(PRUNE), planned);
    assert_eq!(secrets(), [false; 5]);
    assert_eq!(scene.ok(PRUNE)["assessments"], json!([]));
    assert_eq!(scene.ok(&["verify", "--checkpoint", "heads"])["streams"], 2);
    assert_eq!(scene.ok(&["findings", &id])["findings"][0]["blocking"], true);
    assert_eq!(scene.run(&["run", &id], "").status.code(), Some(1));
    scene.ok(&["export", &id, "--format", "bundle", "--with-text", "-o", "bundle"]);
    scene.ok(&["verify", "bundle", "--require", "FAILED", "--subject", "subject"]);
}

/// SQLite moves rows between pages as it deletes their neighbours, and leaves copies behind.
#[test]
fn no_copy_is_left_between_the_rows_that_stay() {
    let scene = Scene::new(&[outside("a", "lease = '1h'")]);
    let mut rng = fastrand::Rng::with_seed(4);
    let shared = |file: usize| format!("shared-{file};").repeat(file % 40 + 1);
    for round in 0..4 {
        for file in 0..300 {
            let own = format!("erased-{round}-{file};").repeat(rng.usize(1..40));
            let is_shared = round == 3 || rng.u8(..5) < 2;
            scene.write(&format!("subject/{file}"), if is_shared { shared(file) } else { own });
        }
        scene.ok(&[&["start"], &ASSESS[1..]].concat());
        if round < 3 {
            scene.ok(&["cancel", "latest"]);
        }
    }
    // Another process has the store open, so closing it does not clear the log.
    let mut reader = scene.spawn(&["log", "latest", "--follow"]);
    assert_eq!(scene.ok(PRUNE)["assessments"].as_array().unwrap().len(), 3);
    assert!(!on_disk(&scene, "erased-") && reader.0.try_wait().unwrap().is_none());

    let copy = scene.claim("a", FENCE)["subject_dir"].as_str().unwrap().to_owned();
    assert!((0..300).all(|file| scene.read(&format!("{copy}/{file}")) == shared(file)));
    send(&scene, "submit", FENCE, COMPLETE);
    scene.ok(&["verify"]);
}

#[test]
fn old_migration_backups_go_and_the_others_are_named() {
    let scene = Scene::new(&[]);
    reset(&scene, &fs::read(project("tests/fixtures/stores/v1/assize.db")).unwrap());
    scene.ok(&["store", "migrate"]);
    let backup = scene.ok(&["store", "status"])["migrations"][1]["backup"].take();
    assert_eq!(scene.ok(&["store", "prune", "--older-than", "1d"])["backups_left"][0], backup);
    scene.ok(&["store", "backup", "-o", "store/backups/mine.db"]);
    let pruned = scene.ok(PRUNE);
    assert_eq!((&pruned["backups"][0], &pruned["backups_left"]), (&backup, &json!(["mine.db"])));
    assert_eq!(fs::read_dir(scene.path("store/backups")).unwrap().count(), 1);
    scene.ok(&["verify"]);
}

#[test]
fn a_prune_does_not_cover_up_damage() {
    let (scene, _) = failed();
    database(&scene)
        .execute_batch("UPDATE journal SET body = '0' WHERE kind = 'recorded'")
        .unwrap();
    assert_eq!(scene.refusal(PRUNE, ""), "CORRUPT_STORE");
    assert!(fault(&scene, &[]).contains("text beside it"));
    assert!(holds(&bytes(&scene, "store/assize.db"), SOURCE));
}
