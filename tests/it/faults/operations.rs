//! Each operation under test, with the store that it begins from.

use std::fs;

use super::trial::{COPY, Trial};
use crate::support::{
    project,
    scene::{Scene, outside},
};

const START: &str = "start subject --config assize.toml --key k";
const FENCE: &str = "an-outside-fence-token";
const SUBMIT: &str = "attempt submit --fence an-outside-fence-token --key k";
const FINDING: &str = r#"{"disposition": "COMPLETE", "candidates": [{"id": "c", "weakness": "CWE-89",
    "control": "input", "claim": "built from input", "anchors": [{"path": "a.js", "start": 0, "end": 5}]}]}"#;

/// A subject in which one built-in policy makes one finding.
fn subject(config: &str) -> Scene {
    let scene = Scene::new(&[]);
    scene.write("subject/package.json", r#"{"scripts": {"install": "make"}}"#);
    scene.write("assize.toml", config);
    scene
}

/// With an earlier assessment, which no fault may harm.
fn used(config: &str) -> Scene {
    let scene = subject(config);
    scene.exits(1, &["assess", "subject"]);
    scene
}

fn started(config: &str) -> Scene {
    let scene = used(config);
    scene.ok(&["start", "subject", "--config", "assize.toml"]);
    scene
}

/// With an outside worker that has saved a record.
fn claimed(policies: &str) -> Scene {
    let scene = started(&format!("{policies}\n{}", outside("a", "lease = '9h'")));
    scene.ok(&["attempt", "claim", "latest", "--role", "a", "--fence", FENCE, "--no-copy"]);
    assert_eq!(scene.json(&["attempt", "record", "--fence", FENCE], "1").0, 0);
    scene
}

pub(super) fn create() -> Trial {
    Trial::new(subject(""), START, "")
}

pub(super) fn start() -> Trial {
    Trial::new(used(""), START, "")
}

pub(super) fn submit() -> Trial {
    Trial::new(claimed(""), SUBMIT, FINDING)
}

/// The last role's submission, which goes on to seal.
pub(super) fn seal() -> Trial {
    Trial::new(claimed("policies = []"), SUBMIT, FINDING)
}

pub(super) fn cancel() -> Trial {
    Trial::new(started(""), "cancel latest --key k", "")
}

/// It takes the assessment over, runs the policy and seals.
pub(super) fn resume() -> Trial {
    Trial::new(claimed(""), "resume latest --force --skip a --key k", "")
}

pub(super) fn migration() -> Trial {
    let scene = subject("");
    scene
        .write("store/assize.db", fs::read(project("tests/fixtures/stores/v1/assize.db")).unwrap());
    Trial::new(scene, "store migrate", "")
}

pub(super) fn backup() -> Trial {
    Trial::new(started(""), "store backup -o out/copy.db", "")
}

/// The store has gone on since its backup.
pub(super) fn restore() -> Trial {
    let scene = started("");
    fs::create_dir(scene.path("out")).unwrap();
    scene.ok(&["store", "backup", "-o", COPY]);
    scene.ok(&["cancel", "latest"]);
    Trial::new(scene, "store restore out/copy.db", "")
}
