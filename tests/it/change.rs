//! Assessing a change against its base.

use std::fs;

use serde_json::json;

use crate::support::{
    commands::{found, listed, refused, words},
    subjects::{ACTIONS, CLEAN, SCRIPT, UNPINNED, WORKFLOW, commit, gap, git, repository},
};

#[test]
fn the_whole_head_is_judged_and_findings_say_what_changed() {
    let sandbox = repository(UNPINNED);
    let base = git(&sandbox, "rev-parse HEAD");
    sandbox.write("repo/package.json", SCRIPT);
    let on_disk = sandbox.exits(1, &words("assess repo --base main"))["subject"].take();
    assert_eq!(found(&sandbox, "changed"), json!([false, true]));

    let head = commit(&sandbox);
    sandbox.write(WORKFLOW, CLEAN);
    let subject = &sandbox.exits(1, &words("assess repo --base HEAD~ --head HEAD"))["subject"];
    let facts = json!([subject["mode"], subject["base"], subject["commit"]]);
    assert_eq!(facts, json!(["change", base, head]));
    assert_eq!((&subject["diff"], &subject["digest"]), (&on_disk["diff"], &on_disk["digest"]));
    assert_eq!(found(&sandbox, "changed"), json!([false, true]));
    assert_eq!(sandbox.ok(&["verify"])["valid"], true);
}

#[test]
fn deleting_an_input_does_not_switch_its_check_off() {
    let sandbox = repository(UNPINNED);
    fs::remove_file(sandbox.path(WORKFLOW)).unwrap();
    sandbox.write("repo/package.json", "{}");
    for asked in [String::new(), format!(" --policy {ACTIONS}")] {
        sandbox.ok(&words(&format!("assess repo{asked}")));
        let view = sandbox.exits(3, &words(&format!("assess repo --base main{asked}")));
        assert!(gap(&view).contains("applied at the base"), "{view}");
        assert_eq!(view["not_applicable"].get(ACTIONS), None);
    }
    sandbox.ok(&words("assess repo --base main --target package.json"));
    sandbox.ok(&words("assess repo --base main --policy security/node-package-lifecycle"));
}

#[test]
fn a_preflight_holds_with_a_baseline_of_the_base() {
    let sandbox = repository(CLEAN);
    let options = "repo --base main --baseline base";
    let digest = sandbox.ok(&words(&format!("preflight {options}")))["digest"].take();
    let line = format!("assess {options} --preflight {}", digest.as_str().unwrap());
    sandbox.ok(&words(&line));
    refused(&sandbox, &line.replace(" --baseline base", ""), "CONFLICT", "expected the preflight");
    sandbox.write("repo/new", "");
    refused(&sandbox, &line, "CONFLICT", "expected the preflight");
    assert_eq!(listed(&sandbox, "").as_array().unwrap().len(), 2);
}

#[test]
fn drift_is_refused() {
    let sandbox = repository(CLEAN);
    let subject = sandbox.ok(&words("assess repo --base main"))["subject"].take();
    let base = subject["base"].as_str().unwrap();
    let digest = subject["digest"].as_str().unwrap();
    let line = format!(
        "assess repo --base main --expect-branch main --expect-base {base} --expect-digest {digest}"
    );
    sandbox.ok(&words(&line));
    sandbox.write("repo/new", "");
    refused(&sandbox, &line, "CONFLICT", "expected the digest");
    refused(&sandbox, &format!("{line} --baseline base"), "CONFLICT", "expected the digest");
    commit(&sandbox);
    refused(&sandbox, &line, "CONFLICT", "expected the base");
    git(&sandbox, "checkout --detach");
    refused(&sandbox, &line, "CONFLICT", "expected the branch");
    refused(&sandbox, &format!("assess repo --expect-base {base}"), "CONFLICT", "there is none");
    assert_eq!(listed(&sandbox, "").as_array().unwrap().len(), 2);
}

#[test]
fn a_shallow_clone_is_told_a_fetch_that_works() {
    for by_id in [true, false] {
        let sandbox = repository(CLEAN);
        let base = if by_id { git(&sandbox, "rev-parse HEAD") } else { "origin/main".into() };
        git(&sandbox, "checkout -b topic");
        sandbox.write("repo/new", "");
        commit(&sandbox);
        let origin = sandbox.path("repo");
        git(&sandbox, &format!("clone --depth=1 file://{} ../clone", origin.display()));

        let args = ["assess", "clone", "--base", &base];
        let (code, reply) = sandbox.json(&args, "");
        assert_eq!((code, &reply["error"]["code"]), (2, &json!("NOT_FOUND")));
        assert!(!sandbox.path("store").exists());
        let fetch = reply["error"]["message"].as_str().unwrap().split('`').nth(1).unwrap();
        git(&sandbox, &fetch.replacen("git", "-C ../clone", 1).replace('\'', ""));
        sandbox.ok(&args);
    }
}

#[test]
fn a_folder_or_target_may_be_new_in_the_change() {
    let sandbox = repository(CLEAN);
    sandbox.write("repo/new/package.json", SCRIPT);
    for subject in ["repo/new", "repo --target new"] {
        sandbox.exits(1, &words(&format!("assess {subject} --base main --baseline base")));
        assert_eq!(found(&sandbox, "changed"), json!([true]));
    }
}

#[test]
fn each_option_is_part_of_the_request() {
    let sandbox = repository(CLEAN);
    let line = "assess repo --key k --base main";
    sandbox.ok(&words(line));
    refused(&sandbox, "assess repo --key k --base HEAD", "IDEMPOTENCY_CONFLICT", "key");
    for more in [
        "--head main",
        "--review",
        "--baseline base",
        "--baseline latest",
        "--expect-branch main",
        "--expect-digest 0",
    ] {
        refused(&sandbox, &format!("{line} {more}"), "IDEMPOTENCY_CONFLICT", "key");
    }
}

#[test]
fn options_that_do_not_fit_together_are_refused() {
    let sandbox = repository(CLEAN);
    for (options, naming) in [
        ("--head main", "--base"),
        ("--base main --commit main", "--commit"),
        ("--baseline base", "--base"),
        ("--base main --head main --expect-branch main", "branch"),
    ] {
        refused(&sandbox, &format!("assess repo {options}"), "INVALID_REQUEST", naming);
    }
    assert!(!sandbox.path("store").exists());
}

#[test]
fn the_actions_policy_named_on_a_subfolder_is_a_gap() {
    let sandbox = repository(UNPINNED);
    sandbox.write("repo/src/package.json", "{}");
    commit(&sandbox);
    sandbox.ok(&words("assess repo/src"));
    let line = format!("assess repo/src --policy {ACTIONS}");
    assert!(gap(&sandbox.exits(3, &words(&line))).contains("repository's root"));
    fs::remove_file(sandbox.path(WORKFLOW)).unwrap();
    sandbox.exits(3, &words(&format!("{line} --commit main")));
    commit(&sandbox);
    sandbox.ok(&words(&line));
}
