//! `verify --rerun`, against each way in which a signer can lie about the work.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{refused, words},
    evidence::{PRUNE, bytes, failed, forge},
    project,
    scene::{ASSESS, COMPLETE, Scene},
    subjects::{CLEAN, UNPINNED, WORKFLOW, scan, with_workflow},
};

/// Each role that has this result, with its reason.
fn with_result(verified: &Value, result: &str) -> Vec<String> {
    let rows = verified["reruns"].as_array().unwrap().iter().filter(|row| row["result"] == result);
    rows.map(|row| {
        format!("{}: {}", row["role"].as_str().unwrap(), row["reason"].as_str().unwrap_or("-"))
    })
    .collect()
}

fn verify(sandbox: &Sandbox, code: i32, line: &str) -> Value {
    sandbox.exits(code, &words(&format!("verify {line}")))
}

fn bundle(sandbox: &Sandbox) {
    sandbox.ok(&words("export latest --format bundle -o b"));
}

/// A scanner on `PATH`, of this version, that reports each line of `a.py` which holds `word`.
fn install(sandbox: &Sandbox, version: &str, word: &str) {
    let report = scan("scan", "eval", word, &[("a.py", &sandbox.read("repo/a.py"))]);
    sandbox.script("bin/scan", &format!("[ -z \"$1\" ] && echo '{report}' || echo {version}"));
}

fn with_scanner() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.put_on_path("bin");
    sandbox.write("repo/a.py", "x = 1\neval(x)\n");
    let role = "id = 's'\ncommand = ['scan']\nversion = ['scan', '--version']\noutput = 'sarif'";
    sandbox.write("c.toml", format!("policies = []\n[[role]]\n{role}"));
    sandbox
}

#[test]
fn honest_policies_are_reproduced_from_the_store_or_a_folder_on_sqlite() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.write("repo/npm-audit.json", r#"{"auditReportVersion":2,"vulnerabilities":{}}"#);
    let roles = sandbox.exits(1, &["assess", "repo"])["roles"].as_array().unwrap().len();
    bundle(&sandbox);
    let before = bytes(&sandbox, "store/assize.db");
    for line in ["latest --rerun", "./b --rerun --subject repo"] {
        assert_eq!(with_result(&verify(&sandbox, 0, line), "REPRODUCED").len(), roles, "{line}");
    }
    assert!(bytes(&sandbox, "store/assize.db") == before);

    refused(&sandbox, "verify ./b --rerun", "INVALID_REQUEST", "without the subject's files");
    sandbox.ok(PRUNE);
    refused(&sandbox, "verify latest --rerun", "INVALID_REQUEST", "without the subject's files");
    verify(&sandbox, 0, "latest --rerun --subject repo");
}

#[test]
fn a_clean_result_that_was_moved_to_another_tree_differs_on_sqlite() {
    let sandbox = with_workflow(UNPINNED);
    let bad = sandbox.exits(1, &["assess", "repo"])["subject"]["digest"].take();
    sandbox.write(WORKFLOW, CLEAN);
    let clean = sandbox.ok(&["assess", "repo"]);
    let digest = clean["subject"]["digest"].as_str().unwrap();
    forge(&sandbox, clean["id"].as_str().unwrap(), |it| it.replace(digest, bad.as_str().unwrap()));
    sandbox.write(WORKFLOW, UNPINNED);
    bundle(&sandbox);

    verify(&sandbox, 0, "./b --subject repo --require SATISFIED");
    for line in ["latest --rerun", "./b --subject repo --require SATISFIED --rerun"] {
        let differing = with_result(&verify(&sandbox, 1, line), "DIFFERS");
        let named = "the journal lacks 1 finding (action-not-pinned in .github/workflows/ci.yml:5)";
        assert!(differing.len() == 1 && differing[0].ends_with(named), "{differing:?}");
    }
}

#[test]
fn another_file_in_place_of_the_subjects_report_differs_on_sqlite() {
    let sandbox = Sandbox::new();
    let clean = r#"{"auditReportVersion":2,"vulnerabilities":{}}"#;
    sandbox.write("repo/clean.json", clean);
    sandbox.write("repo/npm-audit.json", "{}");
    let bad = sandbox.json(&words("assess repo --policy security/npm-dependency-audit"), "").1;
    sandbox.write("repo/npm-audit.json", clean);
    let good = sandbox.ok(&words("assess repo --policy security/npm-dependency-audit"));
    let [from, to] = [&good, &bad["value"]].map(|it| it["subject"]["digest"].as_str().unwrap());
    forge(&sandbox, good["id"].as_str().unwrap(), |it| it.replace(from, to));
    sandbox.write("repo/npm-audit.json", "{}");
    assert!(with_result(&verify(&sandbox, 0, "latest --rerun"), "REPRODUCED").is_empty());
    let differing = with_result(&verify(&sandbox, 1, "latest --rerun --subject repo"), "DIFFERS");
    assert!(differing[0].ends_with("is not the subject's npm-audit.json"), "{differing:?}");
}

#[test]
fn a_role_gets_the_attempts_and_the_records_that_it_had() {
    let scene = Scene::new(&["[[role]]\nid = 'w'\ncommand = ['./w.sh']\nretries = 1".into()]);
    let first = r#"grep -q half || { echo '"half"' | "$ASSIZE" attempt record; exit 1; }"#;
    scene.script("w.sh", &format!("{first}\necho '{COMPLETE}'"));
    scene.ok(ASSESS);
    let verified = verify(&scene, 0, "latest --config assize.toml --rerun --trust-nothing");
    assert_eq!(with_result(&verified, "REPRODUCED"), ["w: -"]);
    verify(&scene, 1, "latest --rerun --trust-nothing");
}

#[test]
fn a_validator_that_ended_before_its_finder_is_taken_on_trust() {
    let sandbox = Sandbox::new();
    for name in ["assize.toml", "find.sh", "check.sh", "subject/search.js"] {
        let text = fs::read_to_string(project("examples/long").join(name)).unwrap();
        sandbox.script(name, &text.replace("sleep 1", ""));
    }
    let config = sandbox.read("assize.toml").replace(r#"after = ["finder"]"#, "");
    let finder = r#"id = "finder""#;
    sandbox.write("assize.toml", config.replace(finder, &format!("{finder}\nafter = ['checker']")));
    sandbox.json(&words("assess subject --config assize.toml"), "");
    let unrun =
        with_result(&verify(&sandbox, 0, "latest --config assize.toml --rerun"), "NOT_RERUN");
    assert!(unrun[0].starts_with("checker: it was not given the candidates"), "{unrun:?}");
}

#[test]
fn a_scanner_that_was_a_stand_in_differs_and_its_version_is_named() {
    let sandbox = with_scanner();
    install(&sandbox, "fake-1", "nothing");
    sandbox.ok(&words("assess repo --config c.toml"));
    bundle(&sandbox);
    let unrun = with_result(&verify(&sandbox, 0, "./b --subject repo --rerun"), "NOT_RERUN");
    assert_eq!(unrun.len(), 3, "{unrun:?}");

    let line = "./b --subject repo --rerun --config c.toml";
    assert_eq!(with_result(&verify(&sandbox, 0, line), "REPRODUCED").len(), 3);
    install(&sandbox, "real-2", "eval");
    let differing = with_result(&verify(&sandbox, 1, line), "DIFFERS");
    let why = "s: the journal lacks 1 finding (eval in a.py:2); its tool's version was `fake-1`, and is now `real-2`";
    assert!(differing.contains(&why.into()), "{differing:?}");

    sandbox.script("bin/scan", "[ -n \"$1\" ] && echo 3");
    assert!(with_result(&verify(&sandbox, 1, line), "DIFFERS")[0].starts_with("s: it fails"));
    fs::remove_file(sandbox.path("bin/scan")).unwrap();
    assert!(
        with_result(&verify(&sandbox, 0, line), "NOT_RERUN")
            .iter()
            .any(|it| it.contains("not found"))
    );
}

#[test]
fn a_file_that_the_plan_kept_from_a_scanner_is_scanned_on_sqlite() {
    let sandbox = with_scanner();
    let reports =
        ["eval", "nothing"].map(|word| scan("scan", "eval", word, &[("a.py", "x = 1\neval(x)\n")]));
    sandbox.script(
        "bin/scan",
        &format!("[ -e a.py ] && echo '{}' || echo '{}'", reports[0], reports[1]),
    );
    sandbox.write("repo/b.txt", "");
    let whole = sandbox.exits(1, &words("assess repo --config c.toml"))["subject"]["digest"].take();
    fs::rename(sandbox.path("repo/a.py"), sandbox.path("a.py")).unwrap();
    let part = sandbox.ok(&words("assess repo --config c.toml"));
    forge(&sandbox, part["id"].as_str().unwrap(), |payload| {
        let mut event: Value = serde_json::from_str(&payload).unwrap();
        for (place, value) in [
            ("/created/plan/subject/digest", &whole),
            ("/created/plan/subject/files", &json!(2)),
            ("/sealed/subject", &whole),
        ] {
            event["change"].pointer_mut(place).into_iter().for_each(|it| *it = value.clone());
        }
        event.to_string()
    });
    fs::rename(sandbox.path("a.py"), sandbox.path("repo/a.py")).unwrap();
    verify(&sandbox, 0, "latest --subject repo --config c.toml --require SATISFIED");
    assert!(
        !with_result(
            &verify(&sandbox, 1, "latest --subject repo --config c.toml --rerun"),
            "DIFFERS"
        )
        .is_empty()
    );
    let unrun = with_result(&verify(&sandbox, 0, "latest --config c.toml --rerun"), "NOT_RERUN");
    assert!(unrun.iter().any(|it| it.contains("does not have a.py")), "{unrun:?}");
}

#[test]
fn a_finder_and_its_validator_are_run_again_from_a_bundle_with_no_text() {
    let sandbox = Sandbox::new();
    for name in ["assize.toml", "find.sh", "check.sh", "subject/search.js"] {
        let text = fs::read_to_string(project("examples/long").join(name)).unwrap();
        sandbox.script(name, &text.replace("sleep 1", ""));
    }
    sandbox.exits(1, &words("assess subject --config assize.toml"));
    bundle(&sandbox);
    let line = "./b --subject subject --config assize.toml --rerun";
    assert_eq!(with_result(&verify(&sandbox, 0, line), "REPRODUCED"), ["finder: -", "checker: -"]);

    // Nothing but the auditor's own program is run, and this one is not the plan's.
    sandbox.script("check.sh", "exit 1");
    let verified = verify(&sandbox, 1, line);
    assert_eq!(
        with_result(&verified, "NOT_RERUN"),
        ["checker: its program is not the configuration's"]
    );
}

#[test]
fn outside_workers_are_taken_on_trust_and_the_summary_says_so() {
    let (scene, id) = failed();
    let output = scene.run(&["verify", &id, "--rerun", "--config", "assize.toml"], "");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("a: an outside worker did it"), "{text}");
    assert!(text.contains("Of 5 roles: 3 reproduced, 0 different, 2 taken on trust."), "{text}");
}
