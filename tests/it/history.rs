//! When a finding of a registered repository came, moved and went, and searching for one.

use serde_json::json;

use crate::support::{
    commands::{column, found, words},
    subjects::{
        CLEAN, UNPINNED, WORKFLOW, assessed, commit, git, registered, standing, with_workflow,
    },
};

#[test]
fn a_history_has_each_turn_in_order() {
    let sandbox = registered(UNPINNED);
    let first = assessed(&sandbox, "--review");
    sandbox.ok(&words("risk accept latest c1.1 --reason soon --control watched --expires 1d"));
    assessed(&sandbox, "");
    git(&sandbox, "mv .github/workflows/ci.yml .github/workflows/test.yml");
    commit(&sandbox);
    let moved = assessed(&sandbox, "");
    sandbox.ok(&words("risk withdraw latest c1.1 --reason exposed"));
    let last = assessed(&sandbox, "");
    assert_eq!(found(&sandbox, "first_seen")[0]["assessment"], first);
    sandbox.write("repo/.github/workflows/test.yml", CLEAN);
    commit(&sandbox);
    let fixed = assessed(&sandbox, "");
    assessed(&sandbox, "");

    for asked in [&first, &last] {
        let history = sandbox.ok(&["history", asked, "c1.1"])["history"].take();
        let kinds = ["first_seen", "accepted", "moved", "withdrawn", "fixed"];
        assert_eq!(column(&history, "kind"), json!(kinds));
        assert_eq!(column(&history, "assessment"), json!([first, first, moved, first, fixed]));
    }
}

#[test]
fn a_run_that_could_not_see_a_finding_neither_fixes_it_nor_makes_it_new() {
    let sandbox = registered(UNPINNED);
    let first = assessed(&sandbox, "");
    sandbox.write(WORKFLOW, "jobs: [");
    commit(&sandbox);
    assessed(&sandbox, "");
    assessed(&sandbox, "");
    let history = sandbox.ok(&["history", &first, "c1.1"])["history"].take();
    assert_eq!(column(&history, "kind"), json!(["first_seen", "unchecked"]));

    sandbox.write(WORKFLOW, UNPINNED);
    commit(&sandbox);
    assessed(&sandbox, "");
    assert_eq!(found(&sandbox, "first_seen")[0]["assessment"], first);
    assert_eq!(standing(&sandbox)["new"], 0);
}

#[test]
fn a_review_that_nobody_finishes_still_counts_as_the_first_sighting() {
    let sandbox = registered(UNPINNED);
    let first = assessed(&sandbox, "--review");
    assessed(&sandbox, "--review");
    assert_eq!(found(&sandbox, "first_seen")[0]["assessment"], first);
}

#[test]
fn a_search_ignores_case_and_outer_spaces_and_finds_ids_and_places() {
    let steps = "      - run: make\n".repeat(45);
    let sandbox = with_workflow(&format!("{UNPINNED}{steps}      - uses: Other/Tool@v2\n"));
    sandbox.exits(1, &words("assess repo"));
    for (text, lines) in [
        (" other/TOOL ", json!([51])),
        ("C1.1", json!([5])),
        ("ci.yml:5", json!([5])),
        (".github/workflows/ci.yml:51", json!([51])),
        ("ci.yml:1", json!([])),
    ] {
        let findings = sandbox.ok(&["findings", "latest", "--text", text])["findings"].take();
        assert_eq!(column(&findings, "line"), lines, "{text}");
    }
}

#[test]
fn a_list_with_no_finding_says_whether_that_is_clean() {
    let sandbox = with_workflow(CLEAN);
    let said = || String::from_utf8(sandbox.run(&words("findings latest"), "").stdout).unwrap();
    sandbox.ok(&words("assess repo"));
    assert!(said().contains("checks are complete"));
    sandbox.ok(&words("start repo"));
    sandbox.ok(&words("cancel latest"));
    assert!(said().contains("not known to be clean"));
}
