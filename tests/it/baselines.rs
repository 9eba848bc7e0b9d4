//! Baselines: an assessment, a bundle, or the base commit.

use std::fs;

use serde_json::json;

use crate::support::{
    Sandbox,
    commands::{found, listed, refused, words},
    scene::role,
    subjects::{
        ACTIONS, CLEAN, SCRIPT, UNPINNED, WORKFLOW, commit, gap, repository, with_workflow,
    },
    until,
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
    let id = sandbox.ok(&words("start repo"))["id"].take();
    refused(
        &sandbox,
        &format!("assess repo --baseline {}", id.as_str().unwrap()),
        "CONFLICT",
        "RUNNING",
    );
    refused(&sandbox, "assess repo --baseline latest", "NOT_FOUND", "no earlier assessment");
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
fn a_baseline_is_judged_with_the_files_that_are_not_stored_yet() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/package.json", "{}");
    let old = sandbox.run(&words("assess repo --policy security/pnpm-lockfile-integrity"), "");
    assert_ne!(old.status.code(), Some(2));
    sandbox.ok(&words("export latest --format bundle -o old.bundle"));
    let key = sandbox.ok(&words("key show"))["public_key"].take();
    let digest = sandbox.ok(&words("status latest"))["subject"]["digest"].take();
    // With an expected digest, nothing is stored until the plan is made.
    sandbox.ok(&words(&format!(
        "--store other assess repo --baseline old.bundle --public-key {} --expect-digest {}",
        key.as_str().unwrap(),
        digest.as_str().unwrap(),
    )));
}

#[test]
fn a_bundle_is_verified_and_needs_a_trusted_signer() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.exits(1, &words("assess repo"));
    sandbox.ok(&words("export latest --format bundle -o old.bundle"));
    let line = "--store other assess repo --baseline old.bundle";
    refused(&sandbox, line, "UNAUTHORIZED", "not trusted");
    let key = sandbox.ok(&words("key show"))["public_key"].take();
    let key = key.as_str().unwrap();
    assert!(
        sandbox
            .command(&words(line))
            .env("ASSIZE_PUBLIC_KEY", key)
            .output()
            .unwrap()
            .status
            .success()
    );
    sandbox
        .ok(&words(&format!("--store other start repo --baseline old.bundle --public-key {key}")));
    fs::rename(sandbox.path("old.bundle"), sandbox.path("moved")).unwrap();
    sandbox.ok(&words("--store other store prune --before 2999-01-01"));
    sandbox.ok(&words("--store other run latest"));
    fs::rename(sandbox.path("moved"), sandbox.path("old.bundle")).unwrap();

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
    let key = sandbox.ok(&words("--store other key show"))["public_key"].take();
    let trusting = format!("assess repo --base main --public-key {}", key.as_str().unwrap());
    for file in ["repo/own.bundle", "latest"] {
        sandbox.ok(&words(&format!("--store other export latest --format bundle -o {file}")));
    }
    sandbox.exits(1, &words("assess repo --base main --baseline latest"));
    let line = &format!("{trusting} --baseline repo/own.bundle");
    refused(&sandbox, line, "INVALID_REQUEST", "its own baseline");
    commit(&sandbox);
    sandbox.ok(&words(line));

    std::os::unix::fs::symlink("..", sandbox.path("repo/link")).unwrap();
    let line = &format!("{trusting} --baseline repo/link/latest");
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

    assert_eq!(sandbox.exits(1, &line), view);
    commit(&sandbox);
    refused(&sandbox, &line.join(" "), "IDEMPOTENCY_CONFLICT", view["id"].as_str().unwrap());
    assert_eq!(assessments(&sandbox), 2);
}

#[test]
fn the_base_is_not_reviewed() {
    let sandbox = repository(UNPINNED);
    sandbox.ok(&words("start repo --base main --baseline base --review"));
    sandbox.ok(&words("run latest"));
}

#[test]
fn a_change_waits_for_its_base_and_is_resumed_with_it() {
    for (resume, code) in
        [("resume latest", 1), ("resume latest --force", 1), ("resume latest --skip scan", 1)]
    {
        let sandbox = repository(CLEAN);
        sandbox.write(WORKFLOW, UNPINNED);
        sandbox.write("assize.toml", role("scan", "[ -e go ] || exit 1", ""));
        let view = sandbox
            .exits(4, &words("assess repo --config assize.toml --base main --baseline base"));
        assert!(view["blockers"][0].as_str().unwrap().contains("its base"), "{view}");
        if !resume.contains("skip") {
            sandbox.write("go", "");
        }
        assert_eq!(sandbox.exits(code, &words(resume))["id"], view["id"]);
        assert_eq!(listed(&sandbox, "--state sealed").as_array().unwrap().len(), 2);
        assert_eq!(sandbox.ok(&["verify"])["valid"], true);
    }
}

#[test]
fn a_kill_in_the_base_or_in_the_change_ends_with_the_changes_verdict() {
    for killed_in_run in [1, 2] {
        let sandbox = repository(CLEAN);
        sandbox.write(WORKFLOW, UNPINNED);
        sandbox.write("subject/alive", "");
        let script = format!("[ $(wc -l < scan.pids) != {killed_in_run} ] || await never");
        sandbox.write("assize.toml", role("scan", &script, ""));
        let runner =
            sandbox.spawn(&words("assess repo --config assize.toml --base main --baseline base"));
        until("a worker", || sandbox.read("scan.pids").lines().count() == killed_in_run);
        drop(runner);
        assert_eq!(sandbox.ok(&words("status latest"))["interrupted"], true);
        assert_eq!(sandbox.exits(1, &words("resume latest"))["subject"]["mode"], "change");
        assert_eq!(sandbox.read("scan.pids").lines().count(), 3);
    }
}

#[test]
fn canceling_a_change_cancels_its_base() {
    let sandbox = repository(CLEAN);
    sandbox.write("assize.toml", role("scan", "exit 1", ""));
    sandbox.exits(4, &words("assess repo --config assize.toml --base main --baseline base"));
    sandbox.ok(&words("cancel latest"));
    assert_eq!(listed(&sandbox, "--state canceled").as_array().unwrap().len(), 2);
}

#[test]
fn latest_is_of_the_same_folder_and_no_run_that_was_stopped_by_a_gate() {
    let sandbox = repository(CLEAN);
    let clean = sandbox.ok(&words("assess repo"))["id"].take();
    sandbox.write(WORKFLOW, UNPINNED);
    sandbox.write("other/.github/workflows/ci.yml", UNPINNED);
    sandbox.exits(1, &words("assess other"));
    sandbox.exits(1, &words("assess repo --base main"));
    commit(&sandbox);
    sandbox.write("repo/package.json", SCRIPT);
    sandbox.exits(1, &words("assess repo --base main --baseline base"));
    for _ in 0..2 {
        assert_eq!(
            sandbox.exits(1, &words("assess repo --baseline latest"))["gate"]["baseline"],
            clean
        );
    }
}

#[test]
fn a_denied_risk_blocks_in_spite_of_a_baseline() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.exits(4, &words("assess repo --review"));
    let mut old = sandbox.ok(&words("risk deny latest c1.1 --reason no"));
    for _ in 0..2 {
        old = sandbox.exits(1, &["assess", "repo", "--baseline", old["id"].as_str().unwrap()]);
    }
}

#[test]
fn a_killed_base_is_resumed_by_its_key() {
    let sandbox = repository(UNPINNED);
    sandbox.write("subject/alive", "");
    sandbox.write("assize.toml", role("scan", "await go", ""));
    let line = words("assess repo --config assize.toml --base main --baseline base --key k");
    let runner = sandbox.spawn(&line);
    until("the base's worker", || !sandbox.read("scan.pids").is_empty());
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
    assert!(view["coverage"].to_string().contains("this lacks: leaks.json"), "{view}");
}

#[test]
fn a_denial_holds_though_latest_skips_its_run() {
    let sandbox = Sandbox::new();
    sandbox.write(WORKFLOW, UNPINNED);
    sandbox.exits(1, &words("assess repo"));
    let expired = "[[exception]]\nrule = 'action-not-pinned'\nreason = 'r'\nexpires = 2020-01-01";
    sandbox.write("c.toml", expired);
    sandbox.exits(4, &words("assess repo --config c.toml --baseline latest --review"));
    sandbox.ok(&words("risk deny latest c1.1 --reason no"));
    sandbox.exits(1, &words("assess repo --baseline latest"));
}
