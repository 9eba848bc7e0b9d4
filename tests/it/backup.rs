//! Backup and restore, and the files that `-o` must leave alone.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::support::{
    evidence::{FENCE, bytes, database, failed, fault, forge, holds, reset, send},
    scene::{ASSESS, COMPLETE, Scene, attempts, exit_code, outside, role},
};

const BACKUP: &[&str] = &["store", "backup", "-o", "backup.db"];
const RESTORE: &[&str] = &["store", "restore", "backup.db"];

#[test]
fn a_restore_revives_no_fence_and_keeps_what_it_replaces() {
    let scene = Scene::started(&[outside("a", "lease = '1h'")]);
    scene.claim("a", FENCE);
    send(&scene, "record", FENCE, "1");
    let key = scene.ok(&["key", "show"]);
    let digest = scene.ok(BACKUP)["digest"].take();
    assert_eq!(digest, blake3::hash(&bytes(&scene, "backup.db")).to_string());
    assert!(!holds(&bytes(&scene, "backup.db"), scene.read("store/signing.key").trim()));
    send(&scene, "record", FENCE, "2");
    scene.ok(&["checkpoint", "-o", "heads"]);
    scene.write("store/work/notes.txt", "not Assize's");

    let restored = scene.ok(RESTORE);
    assert_eq!(restored["ended_attempts"], 1);
    assert_eq!(scene.read("store/work/notes.txt"), "not Assize's");
    assert_eq!(fs::read_dir(scene.path("store/work")).unwrap().count(), 1);
    assert_eq!(attempts(&scene.status()), ["a restored"]);
    assert_eq!(scene.refusal(&["attempt", "submit", "--fence", FENCE], COMPLETE), "STALE_FENCE");
    assert_eq!(scene.ok(&["key", "show"]), key);
    assert_eq!(scene.ok(&["verify"])["streams"], 2);
    assert!(fault(&scene, &["--checkpoint", "heads"]).contains("checkpoint"));
    scene.ok(&["resume", "latest", "--no-run"]);
    assert_eq!(scene.claim("a", "another-long-fence")["records"], json!([1]));

    let kept = format!("{}/assize.db", restored["kept"].as_str().unwrap());
    scene.ok(&["store", "restore", &kept]);
    scene.ok(&["verify", "--checkpoint", "heads"]);
}

#[test]
fn a_store_in_use_is_backed_up_but_not_restored() {
    let scene = Scene::new(&[role("a", "await go", "")]);
    let runner = scene.spawn(ASSESS);
    scene.worker("a");
    scene.ok(BACKUP);
    assert_eq!(scene.refusal(RESTORE, ""), "UNAVAILABLE");
    scene.write("go", "");
    assert_eq!(exit_code(runner), Some(0));
    scene.ok(RESTORE);
    assert_eq!(scene.ok(&["resume", "latest"])["verdict"], "SATISFIED");
    scene.ok(&["verify"]);
}

#[test]
fn a_store_that_cannot_be_opened_is_restored_and_kept_as_it_was() {
    let (scene, id) = failed();
    scene.ok(BACKUP);
    let sound = bytes(&scene, "store/assize.db");
    for damaged in [b"no database".repeat(999), sound[..sound.len() / 2 + 1].into()] {
        reset(&scene, &damaged);
        assert_eq!(scene.refusal(&["list"], ""), "CORRUPT_STORE");
        let kept = scene.ok(RESTORE)["kept"].take();
        assert!(bytes(&scene, &format!("{}/assize.db", kept.as_str().unwrap())) == damaged);
        scene.ok(&["verify", &id, "--require", "FAILED"]);
    }
}

#[test]
fn a_restore_says_if_the_backup_is_of_another_store() {
    let (scene, _) = failed();
    scene.ok(BACKUP);
    scene.ok(&["list", "--store", "other"]);
    for (store, is_other) in [("store", false), ("new", false), ("other", true)] {
        assert_eq!(scene.ok(&[RESTORE, &["--store", store]].concat())["other_store"], is_other);
    }
}

#[test]
fn a_bad_backup_is_refused_and_the_store_stays() {
    let (scene, id) = failed();
    scene.ok(BACKUP);
    let sound = bytes(&scene, "backup.db");
    let live = bytes(&scene, "store/assize.db");
    forge(&scene, &id, |payload| payload.replace("VALIDATED", "REJECTED"));
    let mut bad = vec![bytes(&scene, "store/assize.db"), b"[".repeat(1 << 20)];
    reset(&scene, &live);
    bad.extend([0, 1, 4096, sound.len() - 4096, sound.len() - 1].map(|end| sound[..end].into()));
    for text in ["secret-claim", "secret-source", "unauthenticated"] {
        let mut damaged = sound.clone();
        for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(text.as_bytes())) {
            damaged[at] ^= 1;
        }
        bad.push(damaged);
    }
    for (index, content) in bad.iter().enumerate() {
        let name = format!("bad-{index}.db");
        scene.write(&name, content);
        assert_eq!(scene.refusal(&["store", "restore", &name], ""), "INVALID_REQUEST", "{name}");
    }
    assert_eq!(scene.refusal(&["store", "restore", "store/assize.db"], ""), "INVALID_REQUEST");
    assert!(bytes(&scene, "store/assize.db") == live);
    assert!(
        !scene.path("store/backups").exists() && !scene.path("store/.assize-restoring").exists()
    );
}

#[test]
fn a_damaged_store_does_not_replace_a_good_backup() {
    let (scene, _) = failed();
    scene.ok(BACKUP);
    let good = bytes(&scene, "backup.db");
    database(&scene).execute_batch("DELETE FROM journal WHERE revision = 4").unwrap();
    assert_eq!(scene.refusal(BACKUP, ""), "CORRUPT_STORE");
    assert!(bytes(&scene, "backup.db") == good);
}

#[test]
fn no_output_lands_on_a_file_of_the_store() {
    let (scene, _) = failed();
    let key = scene.ok(&["key", "show"]);
    symlink("store/assize.db", scene.path("link")).unwrap();
    symlink("store", scene.path("alias")).unwrap();
    let commands = [&BACKUP[..2], &["checkpoint"], &["export", "latest", "--format", "bundle"]];
    let refused = |paths: &[&str]| {
        for (command, path) in commands.iter().flat_map(|c| paths.iter().map(move |p| (c, p))) {
            let args = [command, &["-o", path][..]].concat();
            assert_eq!(scene.refusal(&args, ""), "INVALID_REQUEST", "{args:?}");
        }
    };
    refused(&["store/assize.db", "store/assize.db-wal", "link", "alias/signing.key", "store"]);
    refused(&["store/backups", "subject/../store/locks/store.lock"]);

    fs::rename(scene.path("store/assize.db"), scene.path("moved.db")).unwrap();
    symlink(scene.path("moved.db"), scene.path("store/assize.db")).unwrap();
    refused(&["store/assize.db", "moved.db", "moved.db-wal"]);
    scene.ok(&["key", "show", "--store", "other"]);
    refused(&["other/assize.db", "other/signing.key"]);
    scene.ok(&["checkpoint", "-o", "store/workflow.checkpoint"]);
    scene.ok(&["verify", "--checkpoint", "store/workflow.checkpoint"]);
    assert_eq!(scene.ok(&["key", "show"]), key);
}
