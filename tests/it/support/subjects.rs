//! Small workflows, repositories and reports to assess.

use std::process::Command;

use serde_json::{Value, json};

use super::{Sandbox, commands::words};

pub(crate) const ACTIONS: &str = "security/github-actions-supply-chain";
pub(crate) const WORKFLOW: &str = "repo/.github/workflows/ci.yml";
pub(crate) const CLEAN: &str = "permissions: {}\njobs:\n  test:\n    steps:\n      - run: make\n";
pub(crate) const UNPINNED: &str =
    "permissions: {}\njobs:\n  test:\n    steps:\n      - uses: a/b@v1\n";
pub(crate) const SCRIPT: &str = r#"{"scripts": {"postinstall": "./get.sh"}}"#;

pub(crate) fn with_workflow(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(WORKFLOW, text);
    sandbox
}

pub(crate) fn git(sandbox: &Sandbox, line: &str) -> String {
    let mut git = Command::new("git");
    git.current_dir(sandbox.path("repo"))
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    git.args(words("-c user.name=test -c user.email=test@example.com")).args(words(line));
    let output = git.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A repository on `main`, whose one commit has this workflow.
pub(crate) fn repository(workflow: &str) -> Sandbox {
    let sandbox = with_workflow(workflow);
    git(&sandbox, "init -b main");
    commit(&sandbox);
    sandbox
}

/// The same, registered as `shop`.
pub(crate) fn registered(workflow: &str) -> Sandbox {
    let sandbox = repository(workflow);
    sandbox.ok(&words("repo add shop repo"));
    sandbox
}

/// Where `shop` stands.
pub(crate) fn standing(sandbox: &Sandbox) -> Value {
    sandbox.ok(&words("repo status shop"))["repositories"][0].take()
}

/// Assesses, whatever the verdict, and gives the assessment's id.
#[track_caller]
pub(crate) fn assessed(sandbox: &Sandbox, options: &str) -> String {
    let (_, reply) = sandbox.json(&words(format!("assess repo {options}").trim_end()), "");
    reply["value"]["id"].as_str().unwrap_or_else(|| panic!("{options}: {reply}")).into()
}

pub(crate) fn commit(sandbox: &Sandbox) -> String {
    git(sandbox, "add -A");
    git(sandbox, "commit -m next");
    git(sandbox, "rev-parse HEAD")
}

/// Why the Actions policy is a gap.
pub(crate) fn gap(view: &Value) -> &str {
    let owed = view["coverage"].as_array().unwrap().iter().find(|row| row["obligation"] == ACTIONS);
    owed.unwrap()["reason"].as_str().unwrap()
}

/// A SARIF report with a result of `rule` for each line that holds `word`.
pub(crate) fn scan(tool: &str, rule: &str, word: &str, files: &[(&str, &str)]) -> String {
    let mut results = Vec::new();
    for (path, text) in files {
        for (line, _) in (1..).zip(text.lines()).filter(|(_, text)| text.contains(word)) {
            let place = json!({"artifactLocation": {"uri": path}, "region": {"startLine": line}});
            results.push(json!({"ruleId": rule, "locations": [{"physicalLocation": place}]}));
        }
    }
    json!({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": tool}}, "results": results}]})
        .to_string()
}
