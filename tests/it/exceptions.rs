//! Exceptions, `fail_on` and `exclude`.

use serde_json::json;

use crate::support::{
    commands::{column, found, words},
    subjects::{SCRIPT, UNPINNED, WORKFLOW, with_workflow},
};

const ASSESS: &str = "assess repo --config assize.toml";

fn exception(rule: &str, expires: &str) -> String {
    format!("[[exception]]\nrule = '{rule}'\nreason = 'Known.'\nexpires = {expires}\n")
}

#[test]
fn expired_and_unused_exceptions_are_reported() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.write("repo/package.json", SCRIPT);
    let tables = [
        exception("action-not-pinned", "2999-01-01"),
        exception("install-script", "2020-01-01"),
        exception("job-permissions-write", "2999-01-01"),
    ];
    sandbox.write("assize.toml", tables.concat());
    let exceptions = &sandbox.exits(1, &words(ASSESS))["gate"]["exceptions"];
    assert_eq!(column(exceptions, "expired"), json!([false, true, false]));
    assert_eq!(column(exceptions, "unused"), json!([false, false, true]));
    assert_eq!(found(&sandbox, "blocking"), json!([false, true]));
    let text = String::from_utf8(sandbox.run(&["status", "latest"], "").stdout).unwrap();
    assert!(text.contains("expired  the exception for install-script ended 2020-01-02"), "{text}");
    assert!(text.contains("unused   the exception for job-permissions-write"), "{text}");

    // Behind a gap, an exception may still be needed.
    sandbox.write(WORKFLOW, "jobs: [");
    let exceptions = &sandbox.exits(1, &words(ASSESS))["gate"]["exceptions"];
    assert_eq!(column(exceptions, "unused"), json!([false, false, false]));
}

#[test]
fn fail_on_lets_lower_severities_through_and_no_gap() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.write("repo/package.json", SCRIPT);
    sandbox.write("assize.toml", "fail_on = 'HIGH'");
    assert_eq!(sandbox.exits(1, &words(ASSESS))["gate"]["fail_on"], "HIGH");
    assert_eq!(found(&sandbox, "waiver"), json!([null, "below_threshold"]));
    sandbox.write(WORKFLOW, "jobs: [");
    sandbox.exits(3, &words(ASSESS));
}

#[test]
fn coverage_says_what_was_excluded() {
    let sandbox = with_workflow(UNPINNED);
    sandbox.write("repo/package.json", "{}");
    sandbox.write("repo/fixtures/package.json", SCRIPT);
    sandbox.write("assize.toml", "exclude = ['fixtures/**']");
    let view = sandbox.exits(1, &words(ASSESS));
    assert_eq!(found(&sandbox, "rule"), json!(["action-not-pinned"]));
    assert_eq!(view["subject"]["files"], 3);
    let notes = json!(["read 1 package.json file", "excluded fixtures/**"]);
    assert_eq!(view["coverage"][1]["notes"], notes);
}
