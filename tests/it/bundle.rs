//! Bundles: what they hold, what they prove, and importing them. And the key that signs them.

use std::{fs, os::unix::fs::PermissionsExt};

use assize::{SigningKey, Verdict, Verify};
use assize_kernel::Frame;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{
    evidence::{FENCE, REPORT, SOURCE, TEXTS, bytes, failed, fault, holds},
    project,
    scene::{ASSESS, Scene, outside, role},
};

const EXPORT: &[&str] = &["export", "latest", "--format", "bundle", "-o", "bundle"];

/// A scene with no store, which was handed the bundle.
fn auditor(scene: &Scene) -> Scene {
    let auditor = Scene::new(&[]);
    auditor.write("bundle", bytes(scene, "bundle"));
    auditor
}

/// Signs the lines of a bundle, less its signature, with a key of the forger's own.
fn sign_again(lines: &[String]) -> String {
    let key = SigningKey::from_bytes(&[7; 32]);
    let mut frame = Frame::new("assize.signed.v1");
    let mut header: Value = serde_json::from_str(&lines[0]).unwrap();
    header["signer"] = json!(key.public());
    let lines = [&[header.to_string()], &lines[1..]].concat();
    let digest = lines.iter().fold(&mut frame, Frame::field).finish();
    let last = json!({"signature": BASE64_STANDARD.encode(key.sign(&digest.0))});
    format!("{}\n{last}\n", lines.join("\n"))
}

#[test]
fn a_bundle_holds_no_secret_and_text_only_on_request() {
    let (scene, _) = failed();
    for with_text in [false, true] {
        scene.ok(&[EXPORT, if with_text { &["--with-text"] } else { &[] }].concat());
        let mut bundle = bytes(&scene, "bundle");
        for line in scene.read("bundle").lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            bundle.extend(BASE64_STANDARD.decode(line["manifest"].as_str().unwrap_or("")).unwrap());
        }
        for secret in [SOURCE, REPORT, FENCE, scene.read("store/signing.key").trim()] {
            assert!(!holds(&bundle, secret), "{secret}");
        }
        assert_eq!(TEXTS.map(|text| holds(&bundle, text)), [with_text; 3]);
        let auditor = auditor(&scene);
        assert_eq!(auditor.ok(&["verify", "bundle"])["verdict"], "FAILED");
        assert!(!auditor.path("store").exists() && !auditor.path("home").exists());
    }
}

#[test]
fn the_signer_the_verdict_and_the_tree_can_be_required() {
    let (scene, id) = failed();
    scene.ok(EXPORT);
    scene.ok(&["checkpoint", "-o", "heads"]);
    let key = scene.ok(&["key", "show"])["public_key"].take();
    let other = scene.ok(&["key", "generate", "--print"])["public_key"].take();
    let key = key.as_str().unwrap();
    let other = other.as_str().unwrap();
    assert_eq!(scene.ok(&["verify", "bundle"])["signer_checked"], false);
    let pinned = ["verify", "bundle", "--public-key", other, "--public-key", key];
    assert_eq!(scene.ok(&pinned)["signer_checked"], true);
    assert!(fault(&scene, &["bundle", "--public-key", other]).contains(key));
    assert_eq!(scene.ok(&["verify", "bundle", "--checkpoint", "heads"])["anchored"], true);
    for pointless in [["--public-key", key], ["--require", "FAILED"], ["--subject", "subject"]] {
        assert_eq!(scene.refusal(&[&["verify"], &pointless[..]].concat(), ""), "INVALID_REQUEST");
    }

    for what in ["bundle", &id] {
        scene.ok(&["verify", what, "--require", "FAILED", "--subject", "subject"]);
        assert!(fault(&scene, &[what, "--require", "SATISFIED"]).contains("is FAILED"));
        let differs = |path| assert!(fault(&scene, &[what, "--subject", "subject"]).contains(path));
        scene.write("subject/b.js", "");
        differs("b.js");
        fs::remove_file(scene.path("subject/b.js")).unwrap();
        scene.write("subject/a.js", "safe()");
        differs("a.js");
        fs::remove_file(scene.path("subject/a.js")).unwrap();
        differs("a.js");
        scene.write("subject/a.js", SOURCE);
    }
}

#[test]
fn a_required_verdict_and_an_import_need_a_trusted_signer() {
    const REQUIRE: &[&str] = &["verify", "bundle", "--require", "FAILED"];
    const IMPORT: &[&str] = &["store", "import", "bundle"];
    let (scene, _) = failed();
    scene.ok(EXPORT);
    assert_eq!(scene.ok(REQUIRE)["signer_checked"], true);
    assert_eq!(scene.ok(IMPORT)["signer_checked"], true);

    let key = scene.ok(&["key", "show"])["public_key"].as_str().unwrap().to_owned();
    let other = SigningKey::from_bytes(&[7; 32]).public().to_string();
    let secret = fs::read_to_string(scene.store().folder().join("signing.key")).unwrap();
    let auditor = auditor(&scene);
    let exit = |args, name, value: &str| {
        auditor.command(args).env(name, value).output().unwrap().status.code().unwrap()
    };
    assert!(fault(&auditor, &REQUIRE[1..]).contains("not a trusted public key"));
    let both = format!("{other}, {key}");
    for (keys, code) in [("", 1), (&other, 1), ("ed25519:1", 2), (&key, 0), (&both, 0)] {
        assert_eq!(exit(REQUIRE, "ASSIZE_PUBLIC_KEY", keys), code, "{keys}");
    }
    let flagged = [REQUIRE, &["--public-key", &other]].concat();
    assert_eq!(exit(&flagged, "ASSIZE_PUBLIC_KEY", &key), 1);
    assert_eq!(exit(REQUIRE, "ASSIZE_SIGNING_KEY", &secret), 0);
    assert!(!auditor.path("store").exists() && !auditor.path("home").exists());

    assert_eq!(auditor.refusal(IMPORT, ""), "INVALID_REQUEST");
    assert_eq!(exit(IMPORT, "ASSIZE_PUBLIC_KEY", &both), 0);
    assert_eq!(exit(IMPORT, "ASSIZE_SIGNING_KEY", &secret), 0);
    assert_eq!(exit(&["verify"], "ASSIZE_PUBLIC_KEY", &other), 0);
    assert!(!auditor.store().folder().join("signing.key").exists());
}

#[tokio::test]
async fn the_library_meets_no_requirement_without_a_key() {
    let mut verify = Verify::default();
    verify.require = Some(Verdict::Failed);
    let bundle = project("tests/fixtures/files/v1/bundle");
    let unchecked = verify.clone().bundle(&bundle).await.unwrap();
    assert_eq!((unchecked.valid, unchecked.verdict), (false, None));
    verify.public_keys.extend(unchecked.signer);
    assert!(verify.bundle(&bundle).await.unwrap().valid);
}

#[test]
fn a_good_signature_does_not_save_a_bad_journal() {
    let (scene, _) = failed();
    scene.ok(&[EXPORT, &["--with-text"]].concat());
    let mut lines: Vec<_> = scene.read("bundle").lines().map(String::from).collect();
    lines.pop();
    scene.write("forged", sign_again(&lines));
    scene.ok(&["verify", "forged"]);

    let replaced = |from, to| lines.iter().map(|line| line.replace(from, to)).collect::<Vec<_>>();
    let without = |part| lines.iter().filter(|line| !line.contains(part)).cloned().collect();
    for (forged, why) in [
        (replaced("FAILED", "SATISFIED"), "its digest does not match"),
        (replaced(TEXTS[1], "harmless"), "the text beside it was changed"),
        (without(r#""kind":"sealed""#), "no seal"),
        (without(r#""kind":"recorded""#), "it is missing"),
        (without(r#"{"manifest""#), "not in the bundle"),
    ] {
        scene.write("forged", sign_again(&forged));
        let message = fault(&scene, &["forged"]);
        assert!(message.contains(why), "{why}: {message}");
        let forger = SigningKey::from_bytes(&[7; 32]).public().to_string();
        let import = ["store", "import", "forged", "--store", "other", "--public-key", &forger];
        assert_eq!(scene.refusal(&import, ""), "INVALID_REQUEST");
    }
    assert_eq!(scene.ok(&["store", "status", "--store", "other"])["entries"], 0);
}

#[test]
fn an_import_is_whole_applies_once_and_verifies() {
    let (scene, id) = failed();
    scene.ok(EXPORT);
    let auditor = auditor(&scene);
    let own = auditor.ok(&["key", "show"])["public_key"].take();
    let pinned = ["store", "import", "bundle", "--public-key", own.as_str().unwrap()];
    assert_eq!(auditor.refusal(&pinned, ""), "INVALID_REQUEST");
    assert_eq!(auditor.refusal(&pinned[..3], ""), "INVALID_REQUEST");
    assert_eq!(auditor.ok(&["store", "status"])["entries"], 0);
    let signer = scene.ok(&["key", "show"])["public_key"].take();
    let trusted = ["store", "import", "bundle", "--public-key", signer.as_str().unwrap()];
    assert_eq!(auditor.ok(&trusted)["added"], true);
    assert_eq!(auditor.ok(&trusted)["added"], false);

    assert_eq!(auditor.ok(&["log", &id]), scene.ok(&["log", &id]));
    assert_eq!(auditor.ok(&["findings", &id])["findings"][0]["blocking"], true);
    assert_eq!(auditor.run(&["run", &id], "").status.code(), Some(1));
    assert_eq!(auditor.ok(&["store", "rebuild"])["repaired"], json!([]));
    auditor.ok(EXPORT);
    assert_eq!(auditor.ok(&["verify", "bundle"])["signer"], own);
    // The bundle's idempotency key is its maker's, and answers no start here.
    assert_ne!(auditor.ok(&["start", "subject", "--key", "k"])["id"], id);
    auditor.ok(&["verify"]);
}

#[test]
fn an_import_never_replaces_a_journal() {
    let scene = Scene::started(&[role("a", "", "")]);
    scene.ok(&["store", "backup", "-o", "early.db"]);
    scene.ok(&["run", "latest"]);
    scene.ok(EXPORT);
    scene.ok(&["store", "restore", "early.db"]);
    assert_eq!(scene.refusal(&["store", "import", "bundle"], ""), "CONFLICT");
}

#[test]
fn an_unsealed_assessment_is_not_exported_and_meets_no_requirement() {
    let scene = Scene::started(&[outside("a", "")]);
    assert_eq!(scene.refusal(EXPORT, ""), "CONFLICT");
    assert!(fault(&scene, &["latest", "--require", "SATISFIED"]).contains("not sealed"));
}

#[test]
fn the_key_is_private_is_never_replaced_and_never_reaches_a_worker() {
    let scene = Scene::new(&[role("a", "env > seen", "")]);
    let stored = scene.ok(&["key", "generate"]);
    assert_eq!(scene.refusal(&["key", "generate"], ""), "CONFLICT");
    let mode = fs::metadata(scene.path("store/signing.key")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    let secret = scene.read("store/signing.key");
    scene.write("store/signing.key", format!("\u{feff}{}\r\n", secret.trim()));
    assert_eq!(scene.ok(&["key", "show"]), stored);

    let shared = scene.ok(&["key", "generate", "--print"]);
    let secret = shared["signing_key"].as_str().unwrap();
    let with = |key, args| scene.command(args).env("ASSIZE_SIGNING_KEY", key).output().unwrap();
    assert!(with(secret, ASSESS).status.success() && with(secret, EXPORT).status.success());
    assert!(scene.read("seen").contains("ASSIZE_FENCE") && !scene.read("seen").contains(secret));
    assert_eq!(scene.ok(&["verify", "bundle"])["signer"], shared["public_key"]);
    for wrong in ["", &secret[1..]] {
        let output = with(wrong, EXPORT);
        assert!(output.status.code() == Some(2) && !holds(&output.stderr, &secret[1..]));
    }
}
