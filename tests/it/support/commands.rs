//! Short ways to run a command and to read its answer.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use super::Sandbox;

pub(crate) fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

pub(crate) fn column(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

pub(crate) fn found(sandbox: &Sandbox, name: &str) -> Value {
    column(&sandbox.ok(&["findings", "latest"])["findings"], name)
}

pub(crate) fn listed(sandbox: &Sandbox, filter: &str) -> Value {
    column(&sandbox.ok(&words(format!("list {filter}").trim_end()))["assessments"], "id")
}

#[track_caller]
pub(crate) fn refused(sandbox: &Sandbox, line: &str, code: &str, naming: &str) {
    let (exit, reply) = sandbox.json(&words(line), "");
    let error = &reply["error"];
    let facts = json!([exit, reply["ok"], error["code"], error["retryable"]]);
    assert_eq!(facts, json!([2, false, code, false]), "{line}: {reply}");
    assert!(error["message"].as_str().unwrap().contains(naming), "{line}: {reply}");
}

/// Runs a command that finds git and the installed stand-ins, and no scanner of this host.
#[track_caller]
pub(crate) fn with_tools(sandbox: &Sandbox, code: i32, line: &str) -> Value {
    let git = sandbox.path("bin/git");
    if !git.exists() {
        fs::create_dir_all(sandbox.path("bin")).unwrap();
        symlink(which::which("git").unwrap(), git).unwrap();
    }
    let mut command = sandbox.command(&words(&format!("--json {line}")));
    command.env("PATH", sandbox.path("bin")).env("NODE_ENV", "production");
    // The stand-ins leave their evidence in the scratch folder, which no preset may write to.
    command.env("ASSIZE_NO_SANDBOX", "1");
    let output = command.output().unwrap();
    let mut reply: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(code), "{line}: {reply}");
    reply[if code == 2 { "error" } else { "value" }].take()
}
