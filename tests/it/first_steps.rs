//! The mistakes that a new user makes, and what they are told.

use serde_json::json;

use crate::support::{
    commands::{refused, words},
    scene::{ASSESS, Scene, role},
};

fn printed(scene: &Scene, line: &str) -> String {
    String::from_utf8(scene.run(&words(line), "").stdout).unwrap()
}

#[test]
fn a_preflight_names_the_program_that_is_missing() {
    let absent = "[[role]]\nid = 'absent'\ncommand = ['scan.sh']\n";
    let scene = Scene::new(&[role("there", "", ""), absent.into()]);
    let checks = scene.ok(&words("preflight subject --config assize.toml"))["checks"].take();
    assert_eq!(checks[0]["blocker"], json!(null));
    assert!(checks[1]["blocker"].as_str().unwrap().contains("scan.sh` was not found"), "{checks}");
    assert!(printed(&scene, "preflight subject --config assize.toml").contains("blocks   absent"));
    scene.exits(4, ASSESS);
}

#[test]
fn a_policy_that_applies_and_is_not_selected_is_named() {
    let scene = Scene::new(&[]);
    scene.write("subject/package.json", "{}");
    let view = scene.ok(&words("assess subject --policy security/github-actions-supply-chain"));
    let why = &view["not_applicable"]["security/node-package-lifecycle"];
    assert_eq!(why, "it applies, but was not selected");
}

#[test]
fn an_empty_result_says_why() {
    let scene = Scene::new(&[role("a", "", "")]);
    assert!(printed(&scene, "list").contains("no assessment yet"));
    scene.ok(ASSESS);
    assert!(printed(&scene, "list --state running").contains("no such assessments"));
    assert!(printed(&scene, "store prune --older-than 9d").contains("nothing so old"));
    assert!(printed(&scene, "lease pending").contains("No request"));
}

#[test]
fn a_file_of_another_kind_is_sent_to_its_command() {
    let scene = Scene::new(&[role("a", "", "")]);
    scene.ok(ASSESS);
    refused(&scene, "export latest --format cer", "INVALID_REQUEST", "-o FILE");
    scene.ok(&words("export latest --format cer -o cer.json"));
    let error = scene.json(&words("verify cer.json"), "").1["error"].take();
    assert!(error["hint"].as_str().unwrap().contains("`cert verify`"), "{error}");
}

#[test]
fn only_a_command_that_needs_a_store_minds_a_wrong_one() {
    let scene = Scene::new(&[role("a", "", "")]);
    scene.ok(ASSESS);
    scene.ok(&words("export latest --format bundle -o bundle"));
    scene.ok(&words("verify bundle --store mysql://localhost/db"));
    refused(&scene, "list --store mysql://localhost/db", "INVALID_REQUEST", "postgres://");
    refused(&scene, "list --store host=localhost", "INVALID_REQUEST", "connection string");
    scene.ok(&words("list --store stores/host=ci-1"));
}
