//! Comparing two assessments.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, words},
    subjects::{CLEAN, SCRIPT, UNPINNED, WORKFLOW, git, with_workflow},
};

/// Runs `line`, and gives the rules that are new, fixed, unchecked and unchanged since `old`.
fn since(sandbox: &Sandbox, old: &Value, line: &str) -> Value {
    assert_ne!(sandbox.json(&words(line), "").0, 2, "{line}");
    let diff = sandbox.ok(&["diff", old["id"].as_str().unwrap(), "latest"]);
    json!(["new", "fixed", "unchecked", "unchanged"].map(|group| column(&diff[group], "rule")))
}

#[test]
fn findings_are_new_fixed_or_unchanged() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.write("repo/package.json", SCRIPT);
    let old = sandbox.exits(1, &words("assess repo"));
    sandbox.write(WORKFLOW, CLEAN.replace("{}", "write-all"));
    sandbox.write("repo/package.json", format!("\n\n{SCRIPT}"));
    assert_eq!(
        since(&sandbox, &old, "assess repo"),
        json!([["workflow-permissions-write"], ["action-not-pinned"], [], ["install-script"]])
    );
    let text = sandbox.run(&["diff", old["id"].as_str().unwrap(), "latest"], "").stdout;
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains("1 new, 1 fixed, 0 not checked again, 1 unchanged"), "{text}");
}

#[test]
fn what_was_not_looked_for_is_not_fixed() {
    let sandbox = with_workflow(CLEAN);
    sandbox.write("repo/package.json", "{}");
    sandbox.write("repo/a/package.json", SCRIPT);
    sandbox.write("hide.toml", "exclude = ['a/**']");
    let old = sandbox.exits(1, &words("assess repo"));
    let unchecked = json!([[], [], ["install-script"], []]);
    for line in [
        "assess repo --target package.json",
        "assess repo --config hide.toml",
        "assess repo --policy security/github-actions-supply-chain",
        "start repo",
    ] {
        assert_eq!(since(&sandbox, &old, line), unchecked, "{line}");
    }
    sandbox.write("repo/a/package.json", "{");
    assert_eq!(since(&sandbox, &old, "assess repo"), unchecked);
    sandbox.write("repo/a/package.json", SCRIPT);
    git(&sandbox, "init");
    git(&sandbox, "init a");
    assert_eq!(since(&sandbox, &old, "assess repo"), unchecked);
    fs::remove_dir_all(sandbox.path("repo/a")).unwrap();
    assert_eq!(since(&sandbox, &old, "assess repo"), json!([[], ["install-script"], [], []]));
}
