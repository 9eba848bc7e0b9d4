//! Risk review.

use serde_json::json;

use crate::support::{
    Sandbox,
    commands::{found, refused, words},
    subjects::{CLEAN, SCRIPT, UNPINNED, with_workflow},
};

const ACCEPT_HIGH: &str = "risk accept latest c1.1 --reason why --control watched --expires";

fn under_review() -> Sandbox {
    let sandbox = with_workflow(UNPINNED);
    sandbox.write("repo/package.json", SCRIPT);
    let view = sandbox.exits(4, &words("assess repo --review"));
    assert_eq!(json!([view["state"], view["under_review"]]), json!(["BLOCKED", ["c1.1", "c3.1"]]));
    sandbox
}

#[test]
fn the_last_acceptance_seals() {
    let sandbox = under_review();
    let first = format!("{ACCEPT_HIGH} 7d --key k");
    let view = sandbox.ok(&words(&first));
    assert_eq!(json!([view["state"], view["under_review"]]), json!(["BLOCKED", ["c3.1"]]));
    assert_eq!(sandbox.ok(&words(&first))["revision"], view["revision"]);
    refused(&sandbox, &format!("{ACCEPT_HIGH} 6d --key k"), "IDEMPOTENCY_CONFLICT", "key");
    sandbox.exits(4, &words("run latest"));

    let last = "risk accept latest c3.1 --reason why --control watched --expires 30d";
    assert_eq!(sandbox.ok(&words(last))["verdict"], "SATISFIED");
    assert_eq!(found(&sandbox, "waiver"), json!(["accepted", "accepted"]));
    assert_eq!(sandbox.ok(&words("verify latest"))["verdict"], "SATISFIED");
}

#[test]
fn a_denial_is_final_and_fails() {
    let sandbox = under_review();
    sandbox.ok(&words("risk deny latest c1.1 --reason no"));
    refused(&sandbox, &format!("{ACCEPT_HIGH} 1d"), "CONFLICT", "not waiting");
    sandbox.ok(&words("risk deny latest c3.1 --reason no"));
    sandbox.exits(1, &words("run latest"));
}

#[test]
fn a_refused_decision_changes_nothing() {
    let sandbox = under_review();
    let before = sandbox.ok(&words("status latest"));
    for (terms, code, naming) in [
        ("8d", "INVALID_REQUEST", "7 days"),
        ("2020-01-01", "INVALID_REQUEST", "in the past"),
        ("soon", "INVALID_REQUEST", "7d"),
        ("1d --expect-revision 1", "CONFLICT", "revision"),
    ] {
        refused(&sandbox, &format!("{ACCEPT_HIGH} {terms}"), code, naming);
    }
    refused(&sandbox, "risk deny latest c9.9 --reason no", "NOT_FOUND", "c9.9");
    let mut as_role = sandbox.command(&words(&format!("{ACCEPT_HIGH} 1d")));
    let output = as_role.env("ASSIZE_FENCE", "any").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("UNAUTHORIZED"));
    assert_eq!(sandbox.ok(&words("status latest")), before);
}

#[test]
fn with_nothing_blocking_there_is_no_review() {
    with_workflow(CLEAN).ok(&words("assess repo --review"));
}
