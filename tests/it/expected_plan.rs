//! `verify --config`, against each way in which a plan can be laxer than the auditor's.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, words},
    evidence::forge,
    scene::COMPLETE,
    subjects::{ACTIONS, CLEAN, UNPINNED, with_workflow},
};

const ROLE: &str = "[[role]]\nid = 'w'\ncommand = ['./w.sh']\n";
const CONTRACT: &str = "[[contract]]\nid = 'c'\nweakness = 'w'\ncontrol = 'c'\nseverity = 'HIGH'\n\
                        validators = ['w']\nclaim = 'it'\n";

fn strict(workflow: &str) -> Sandbox {
    let sandbox = with_workflow(workflow);
    sandbox.write("strict.toml", [ROLE, CONTRACT].concat());
    sandbox.script("w.sh", &format!("echo '{COMPLETE}'"));
    sandbox
}

/// The faults of the latest assessment's bundle, under the strict configuration.
fn faults(sandbox: &Sandbox, more: &str) -> String {
    sandbox.ok(&words("export latest --format bundle -o b"));
    let line = format!("verify ./b --config strict.toml {more}");
    let (code, reply) = sandbox.json(&words(line.trim_end()), "");
    let faults = column(&reply["value"]["faults"], "message");
    assert_eq!(code == 0, faults == json!([]), "{reply}");
    faults.to_string()
}

#[test]
fn every_laxer_configuration_is_a_fault() {
    let sandbox = strict(UNPINNED);
    sandbox.exits(1, &words("assess repo --config strict.toml"));
    assert_eq!(faults(&sandbox, ""), "[]");

    sandbox.script("other/w.sh", &format!("echo '{COMPLETE}' # lax"));
    let exception =
        "[[exception]]\nrule = 'action-not-pinned'\nreason = 'x'\nexpires = 2999-01-01\n";
    let cases = [
        ("lax.toml", format!("fail_on = 'CRITICAL'\n{ROLE}{CONTRACT}"), "`fail_on`"),
        ("lax.toml", format!("exclude = ['.github/**']\n{ROLE}{CONTRACT}"), "`exclude`"),
        ("lax.toml", format!("[rules]\naction-not-pinned = 'off'\n{ROLE}{CONTRACT}"), "`[rules]`"),
        ("lax.toml", format!("{exception}{ROLE}{CONTRACT}"), "exceptions"),
        ("lax.toml", format!("policies = []\n{ROLE}{CONTRACT}"), ACTIONS),
        ("lax.toml", String::new(), "lacks the role `w`"),
        ("lax.toml", format!("{ROLE}{CONTRACT}rejections = ['any']"), "contract `c`"),
        ("lax.toml", format!("{ROLE}ok_exit_codes = [0, 1]\n{CONTRACT}"), "other settings"),
        ("lax.toml", format!("{ROLE}sandbox = false\n{CONTRACT}"), "other settings"),
        ("other/lax.toml", format!("{ROLE}{CONTRACT}"), "differs in w.sh"),
    ];
    for (name, text, naming) in cases {
        sandbox.write(name, &text);
        sandbox.json(&["assess", "repo", "--config", name], "");
        let found = faults(&sandbox, "");
        assert!(found.contains(naming), "{text}: {found}");
    }
}

#[test]
fn a_departure_is_a_fault_unless_it_is_allowed() {
    let sandbox = strict(UNPINNED);
    sandbox.write("more.toml", format!("{ROLE}{CONTRACT}[[role]]\nid = 'x'\ncommand = ['./w.sh']"));
    sandbox.write("broken.toml", format!("{ROLE}ok_exit_codes = [1]\ntimeout = '1h'\n{CONTRACT}"));
    let accept = "risk accept latest c1.1 --reason x --expires 1d --control x";
    let cases = [
        ("targets", &["assess repo --config strict.toml --target .github"][..]),
        (
            "baseline",
            &[
                "assess repo --config strict.toml",
                "assess repo --config strict.toml --baseline latest",
            ],
        ),
        ("skipped", &["start repo --config strict.toml", "resume latest --skip w"]),
        (
            "updated",
            &["assess repo --config broken.toml", "resume latest --update w --config strict.toml"],
        ),
        ("accepted-risks", &["assess repo --config strict.toml --review", accept]),
        ("extra-checks", &["assess repo --config more.toml"]),
    ];
    for (allowance, lines) in cases {
        lines.iter().for_each(|line| assert_ne!(sandbox.json(&words(line), "").0, 2, "{line}"));
        assert!(faults(&sandbox, "").contains(&format!("`{allowance}` is not allowed")));
        assert_eq!(faults(&sandbox, &format!("--allow {allowance}")), "[]");
    }
}

#[test]
fn a_given_report_may_replace_the_subjects_own_only_if_that_is_allowed() {
    let sandbox = strict(CLEAN);
    sandbox.write("repo/npm-audit.json", "{}");
    sandbox.write("clean.json", r#"{"auditReportVersion":2,"vulnerabilities":{}}"#);
    sandbox.ok(&words("assess repo --config strict.toml --report npm-audit=clean.json"));
    assert!(faults(&sandbox, "").contains("a given report replaced npm-audit.json"));
    assert_eq!(faults(&sandbox, "--allow given-reports"), "[]");
}

#[test]
fn a_forged_contract_of_a_policy_is_a_fault_on_sqlite() {
    let sandbox = strict(CLEAN);
    let id = sandbox.ok(&words("assess repo --config strict.toml"))["id"].take();
    forge(&sandbox, id.as_str().unwrap(), |payload| {
        let mut event: Value = serde_json::from_str(&payload).unwrap();
        if let Some(contract) = event.pointer_mut("/change/created/plan/contracts/0") {
            contract["severity"] = "INFO".into();
        }
        event.to_string()
    });
    assert!(faults(&sandbox, "").contains(ACTIONS));
}

#[test]
fn only_the_subjects_files_can_show_that_a_policy_did_not_apply() {
    let sandbox = strict(CLEAN);
    sandbox.write("repo/package.json", r#"{"name": "a", "private": true}"#);
    sandbox.ok(&words("assess repo --config strict.toml"));
    sandbox.ok(&words("export latest --format bundle -o b"));
    let on_trust = |line| sandbox.ok(&words(line))["left_out_on_trust"].take();
    assert_ne!(on_trust("verify ./b --config strict.toml"), json!([]));
    assert_eq!(on_trust("verify ./b --config strict.toml --subject repo"), json!([]));
    assert_eq!(on_trust("verify latest --config strict.toml"), json!([]));
}
