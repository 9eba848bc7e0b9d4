//! `assize init`.

use serde_json::json;

use crate::support::{
    Sandbox,
    commands::{column, refused, with_tools, words},
    subjects::{ACTIONS, CLEAN, SCRIPT, with_workflow},
};

const ASSESS: &str = "assess repo --config repo/assize.toml";

#[test]
fn a_policy_that_comes_to_apply_runs_and_it_never_overwrites() {
    let sandbox = with_workflow(CLEAN);
    assert_eq!(with_tools(&sandbox, 0, "init repo")["path"], "repo/assize.toml");
    assert!(!sandbox.path("store").exists());
    let text = sandbox.read("repo/assize.toml");
    assert!(assize::catalog().policies.iter().all(|policy| text.contains(policy.id)), "{text}");
    assert_eq!(
        column(&sandbox.ok(&words(ASSESS))["coverage"], "obligation"),
        json!([ACTIONS, "security/github-actions-injection"])
    );
    sandbox.write("repo/package.json", SCRIPT);
    sandbox.exits(1, &words(ASSESS));

    sandbox.write("repo/assize.toml", "# mine");
    refused(&sandbox, "init repo", "CONFLICT", "exists");
    assert_eq!(sandbox.read("repo/assize.toml"), "# mine");
}

#[test]
fn where_none_applies_yet_none_is_turned_off() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/README.md", "");
    with_tools(&sandbox, 0, "init repo");
    sandbox.write("repo/package.json", SCRIPT);
    sandbox.exits(1, &words(ASSESS));
}

#[test]
fn it_says_which_scanners_need_the_network() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/a.py", "");
    with_tools(&sandbox, 0, "init repo");
    let text = sandbox.read("repo/assize.toml");
    let needs_it = |name: &str| {
        let heading = format!("# Scanner: {name}.");
        text.lines().find(|line| line.starts_with(&heading)).unwrap().contains("the network")
    };
    assert!(needs_it("semgrep") && !needs_it("bandit"), "{text}");
}

#[test]
fn its_commented_settings_are_valid() {
    let sandbox = with_workflow(CLEAN);
    with_tools(&sandbox, 0, "init repo");
    let text = sandbox.read("repo/assize.toml").replace("YYYY-MM-DD", "2020-01-01");
    let lines = text.lines().take_while(|line| !line.starts_with("# Scanner:"));
    let settings = lines.filter_map(|line| line.strip_prefix("# "));
    let settings: Vec<_> = settings.filter(|l| l.contains(" = ") || l.starts_with('[')).collect();
    sandbox.write("repo/assize.toml", settings.join("\n"));
    let gate = &sandbox.ok(&words(ASSESS))["gate"];
    assert_eq!(json!([gate["fail_on"], gate["exceptions"][0]["expired"]]), json!(["MEDIUM", true]));
}
