//! Baselines: an assessment, a bundle, or the base commit.

use std::fs;

use serde_json::json;

use crate::{
    assess::{CLEAN, SCRIPT, UNPINNED, WORKFLOW, found, listed, refused, with_workflow, words},
    change::{ACTIONS, commit, gap, repository},
    scene::role,
    support::Sandbox,
};

fn assessments(sandbox: &Sandbox) -> usize {
    listed(sandbox, "").as_array().unwrap().len()
}

#[test]
fn a_moved_finding_is_known_and_a_second_copy_is_new() {
    let sandbox = with_workflow(UNPINNED);
    let old = sandbox.exits(1, &words("assess repo"))["id"].take();
    sandbox.write(WORKFLOW, format!("# moved\n{UNPINNED}"));
    assert_eq!(sandbox.ok(&words("assess repo --baseline latest"))["gate"]["baseline"], old);
    sandbox.write(WORKFLOW, format!("{UNPINNED}      - uses: a/b@v1\n"));
    sandbox.exits(1, &words("assess repo --baseline latest"));
    assert_eq!(found(&sandbox, "waiver"), json!(["baseline", null]));
    assert_eq!(sandbox.ok(&["verify"])["valid"], true);
}

#[test]
fn only_a_sealed_assessment_is_a_baseline() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.ok(&words("start repo"));
    refused(&sandbox, "assess repo --baseline latest", "CONFLICT", "RUNNING");
    refused(&sandbox, "assess repo --baseline ffff", "NOT_FOUND", "ffff");
    assert_eq!(assessments(&sandbox), 1);
}

#[test]
fn a_policy_that_applied_in_the_baseline_must_still_apply() {
    let sandbox = with_workflow(CLEAN);
    sandbox.write("repo/package.json", "{}");
    let old = sandbox.ok(&words("assess repo"));
    let line = format!("assess repo --baseline {}", old["id"].as_str().unwrap());
    sandbox.ok(&words(&format!("{line} --target package.json")));
    fs::remove_file(sandbox.path(WORKFLOW)).unwrap();
    assert!(gap(&sandbox.exits(3, &words(&line))).contains("applied in the baseline"));

    // One that ran only because it was asked for has not been switched off.
    sandbox.ok(&["assess", "repo", "--policy", ACTIONS]);
    sandbox.ok(&["assess", "repo", "--policy", ACTIONS, "--baseline", "latest"]);
}

#[test]
fn a_bundle_is_verified_and_needs_no_store() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.exits(1, &words("assess repo"));
    sandbox.ok(&words("export latest --format bundle -o old.bundle"));
    sandbox.ok(&words("--store other assess repo --baseline old.bundle"));

    let bundle = sandbox.read("old.bundle");
    for damaged in [&bundle.replace("HIGH", "INFO"), &bundle[..bundle.len() / 2], ""] {
        sandbox.write("bad.bundle", damaged);
        let (code, reply) = sandbox.json(&words("assess repo --baseline bad.bundle"), "");
        assert_eq!(code, 2, "{reply}");
        assert!(reply["error"]["message"].as_str().unwrap().contains("bad.bundle"), "{reply}");
    }
    assert_eq!(assessments(&sandbox), 1);
}

#[test]
fn a_change_cannot_bring_its_own_baseline() {
    let sandbox = repository(CLEAN);
    sandbox.ok(&words("assess repo"));
    sandbox.write(WORKFLOW, UNPINNED);
    sandbox.exits(1, &words("--store other assess repo"));
    for file in ["repo/own.bundle", "latest"] {
        sandbox.ok(&words(&format!("--store other export latest --format bundle -o {file}")));
    }
    sandbox.exits(1, &words("assess repo --base main --baseline latest"));
    let line = "assess repo --base main --baseline repo/own.bundle";
    refused(&sandbox, line, "INVALID_REQUEST", "its own baseline");
    commit(&sandbox);
    sandbox.ok(&words(line));

    std::os::unix::fs::symlink("..", sandbox.path("repo/link")).unwrap();
    let line = "assess repo --base main --baseline repo/link/latest";
    refused(&sandbox, line, "INVALID_REQUEST", "its own baseline");
}

#[test]
fn the_base_is_assessed_once_for_a_key() {
    let sandbox = repository(UNPINNED);
    sandbox.write("repo/package.json", SCRIPT);
    let line = words("assess repo --base main --baseline base --key k --label pr=1");
    let view = sandbox.exits(1, &line);
    assert_eq!(found(&sandbox, "blocking"), json!([false, true]));
    let base = sandbox.ok(&["status", view["gate"]["baseline"].as_str().unwrap()]);
    assert_eq!(base["subject"]["commit"], view["subject"]["base"]);
    assert_eq!(base["labels"], json!({"purpose": "baseline"}));

    commit(&sandbox);
    assert_eq!(sandbox.exits(1, &line), view);
    assert_eq!(assessments(&sandbox), 2);
}

#[test]
fn the_base_is_not_reviewed() {
    let sandbox = repository(UNPINNED);
    sandbox.ok(&words("start repo --base main --baseline base --review"));
    sandbox.ok(&words("run latest"));
}

#[test]
fn an_unfinished_base_is_an_error_and_a_repeat_continues_it() {
    let sandbox = repository(CLEAN);
    sandbox.write(WORKFLOW, UNPINNED);
    sandbox.write("assize.toml", role("scan", "[ -e go ] || exit 1", ""));
    let line = "assess repo --config assize.toml --base main --baseline base --key k";
    refused(&sandbox, line, "CONFLICT", "the change was not assessed");
    sandbox.write("go", "");
    let base = sandbox.ok(&words("resume latest"));
    assert_eq!(sandbox.exits(1, &words(line))["gate"]["baseline"], base["id"]);
    assert_eq!(assessments(&sandbox), 2);
}

#[test]
fn a_killed_base_is_resumed_by_its_key() {
    let sandbox = repository(UNPINNED);
    sandbox.write("subject/alive", "");
    sandbox.write("assize.toml", role("scan", "await go", ""));
    let line = words("assess repo --config assize.toml --base main --baseline base --key k");
    let runner = sandbox.spawn(&line);
    crate::support::until("the base's worker", || !sandbox.read("scan.pids").is_empty());
    drop(runner);
    sandbox.write("go", "");
    sandbox.ok(&line);
    assert_eq!(assessments(&sandbox), 2);
}

#[test]
fn a_report_on_the_head_does_not_excuse_itself() {
    let sandbox = repository(CLEAN);
    sandbox.write("leaks.json", r#"[{"RuleID": "key", "File": "a", "StartLine": 1}]"#);
    let line = "assess repo --base main --baseline base --report gitleaks=leaks.json";
    assert_eq!(sandbox.exits(1, &words(line))["tally"]["blocking"], 1);
}

#[test]
fn a_forgotten_report_is_a_gap() {
    let sandbox = with_workflow(CLEAN);
    sandbox.write("leaks.json", "[]");
    let one = "assess repo --report gitleaks=leaks.json";
    sandbox.ok(&words(&format!("{one} --report gitleaks=leaks.json")));
    let view = sandbox.exits(3, &words(&format!("{one} --baseline latest")));
    assert!(view["coverage"].to_string().contains("2 reports in the baseline"), "{view}");
}
