//! `assize cert`, and an assessment as a certificate.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{
    commands::words,
    scene::{ASSESS, Scene, role},
};

fn exported() -> (Scene, Value) {
    let flaky = role("finder", "[ -e tried ] || { touch tried; exit 1; }", "retries = 1");
    let scene = Scene::new(&[flaky, role("checker", "", "after = [\"finder\"]")]);
    scene.ok(ASSESS);
    scene.ok(&words("export latest --format cer -o cer.json"));
    let record = serde_json::from_str(&scene.read("cer.json")).unwrap();
    (scene, record)
}

#[test]
fn an_export_has_each_attempt_and_commits_to_the_journal() {
    let (scene, record) = exported();
    assert_eq!(scene.ok(&words("cert verify cer.json"))["checks"]["topology"], "valid");
    let steps = record["evidence"]["bundle"]["steps"].as_array().unwrap();
    let log = scene.ok(&["log", "latest"]);
    let names: Vec<_> = steps.iter().map(|step| &step["nodeName"]).collect();
    assert_eq!(names, ["finder", "finder", "checker", "assize:seal"]);
    assert_eq!(steps[2]["parentStepIds"], json!([steps[1]["stepId"]]));
    for step in steps {
        let revision = step["metadata"]["revision"].as_u64().unwrap() as usize;
        assert_eq!(step["stateHash"], log["entries"][revision - 1]["digest"]);
    }
    assert_eq!(
        (&steps[3]["stateHash"], &steps[3]["signals"]["verdict"]),
        (&scene.status()["head"], &json!("SATISFIED"))
    );
    assert_eq!(
        scene.run(&words("export latest --format cer"), "").stdout,
        scene.read("cer.json").as_bytes()
    );

    scene.write("changed.json", scene.read("cer.json").replace("SATISFIED", "FAILED"));
    assert_eq!(
        scene.exits(1, &words("cert verify changed.json"))["issues"][0]["code"],
        "CERTIFICATE_HASH_MISMATCH"
    );
}

#[test]
fn more_attempts_than_a_certificate_has_steps_are_exported_in_stretches() {
    let scene = Scene::new(&[role("finder", "", "each = ['*.js']")]);
    (0..260).for_each(|number| scene.write(&format!("subject/{number}.js"), ""));
    scene.ok(ASSESS);
    scene.ok(&words("export latest --format cer -o cer.json"));
    assert_eq!(scene.ok(&words("cert verify cer.json"))["checks"]["topology"], "valid");
    let record: Value = serde_json::from_str(&scene.read("cer.json")).unwrap();
    let steps = record["evidence"]["bundle"]["steps"].as_array().unwrap();
    let attempts: u64 = steps.iter().filter_map(|step| step["signals"]["attempts"].as_u64()).sum();
    assert_eq!(attempts as usize, scene.entries("attempt_started"));
}

#[test]
fn a_bundle_may_name_its_schema_and_a_commitment_must_be_well_formed() {
    let (scene, record) = exported();
    let mut evidence = record["evidence"].clone();
    evidence["bundle"]["schema"] = "another".into();
    scene.write("run.json", evidence.to_string());
    assert_eq!(
        scene.exits(1, &words("cert check run.json"))["issues"][0]["code"],
        "UNKNOWN_SCHEMA"
    );

    let mut evidence = record["evidence"].clone();
    evidence["bundle"]["steps"][0]["signals"]["state"] =
        json!({"scheme": "hmac-sha256-v1", "commitment": "hmac-sha256:short"});
    scene.write("run.json", evidence.to_string());
    let seal = "cert seal run.json --profile cage-governance-v1 --cert-version 0.2";
    assert_eq!(scene.refusal(&words(seal), ""), "INVALID_REQUEST");
}

#[test]
fn openings_go_to_a_new_private_file_and_can_be_handed_on_in_part() {
    let (scene, record) = exported();
    scene.write("run.json", format!("\u{feff}{:#}", record["evidence"]).replace('\n', "\r\n"));
    let seal = words(
        "cert seal run.json --profile cage-governance-v1 --cert-version 0.2 --confidential */signals/verdict --confidential */signals/state --openings all.json",
    );
    scene.write("hidden.json", scene.run(&seal, "").stdout);
    assert!(!scene.read("hidden.json").contains("SATISFIED"));
    assert_eq!(scene.path("all.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(scene.refusal(&seal, ""), "INVALID_REQUEST");
    scene.write(
        "some.json",
        scene.run(&words("cert disclose all.json */signals/verdict"), "").stdout,
    );
    let report = scene.ok(&words("cert verify hidden.json --openings some.json"));
    assert_eq!(report["disclosure"], "VERIFIED");
    assert_eq!(
        report["disclosed"],
        json!({"/evidence/bundle/steps/3/signals/verdict": "SATISFIED"})
    );
    assert_eq!(scene.refusal(&words("cert seal run.json --profile other"), ""), "INVALID_REQUEST");
}

#[test]
fn an_assessment_with_no_attempt_is_certified_too() {
    let scene = Scene::new(&[]);
    scene.exits(3, ASSESS);
    scene.ok(&words("export latest --format cer -o cer.json"));
    assert!(scene.read("cer.json").contains("INDETERMINATE"));
    scene.ok(&words("cert verify cer.json"));
}

#[test]
fn certificates_and_other_files_are_held_to_the_same_json() {
    // Deleting one byte gives each kind of bad syntax, half a surrogate pair, or a repeated key.
    let whole =
        r#" {"a":[1,-20.5e+3,true,null,{}],"aa":"\ud83d\ude00\n","é":{"k":0,"\u006bk":[ ]}} "#;
    let whole = whole.as_bytes();
    for at in 0..whole.len() {
        let bytes = [&whole[..at], &whole[at + 1..]].concat();
        let as_certificate = assize_governance::certificate::read(&bytes).ok();
        assert_eq!(as_certificate, assize_analysis::json::parse(&bytes).ok(), "{at}");
    }
}
