//! Risk acceptances that hold in a registered repository.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, found, refused, words},
    evidence::{fault, forge},
    subjects::{
        CLEAN, UNPINNED, WORKFLOW, assessed, commit, git, registered, repository, standing,
    },
    until,
};

const TERMS: &str = "--reason soon --control watched --expires";

/// A repository whose one finding was accepted, and the id of that review.
fn accepted(until: &str) -> (Sandbox, String) {
    let sandbox = registered(UNPINNED);
    let review = assessed(&sandbox, "--review");
    sandbox.ok(&words(&format!("risk accept latest c1.1 {TERMS} {until}")));
    (sandbox, review)
}

fn waivers(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.ok(&words(line))["waivers"].take()
}

#[test]
fn an_acceptance_follows_its_finding_and_covers_no_copy() {
    let (sandbox, review) = accepted("6d");
    git(&sandbox, "mv .github/workflows/ci.yml .github/workflows/test.yml");
    commit(&sandbox);
    sandbox.ok(&words("assess repo"));
    let decision = &found(&sandbox, "decision")[0];
    assert_eq!(json!([decision["assessment"], decision["controls"]]), json!([review, ["watched"]]));
    assert!(decision["by"][0].as_str().unwrap().starts_with("unauthenticated:"));
    assert_eq!(standing(&sandbox)["expiring"], 1);
    for format in ["markdown", "html", "sarif --with-waived"] {
        sandbox.ok(&words(&format!("export latest -o out --format {format}")));
        let text = sandbox.read("out");
        assert!(
            ["accepted by unauth", "soon", "watched"].iter().all(|it| text.contains(it)),
            "{text}"
        );
    }

    // The bundle has its own copy, and an auditor must allow for it.
    sandbox.ok(&words("export latest --format bundle -o bundle"));
    sandbox.ok(&words("verify bundle --require SATISFIED"));
    sandbox.write("empty.toml", "");
    assert!(fault(&sandbox, &words("bundle --config empty.toml")).contains("accepted-risks"));

    sandbox.write(WORKFLOW, UNPINNED.replace("test:", "other:"));
    commit(&sandbox);
    sandbox.exits(1, &words("assess repo"));
    assert_eq!(found(&sandbox, "waiver"), json!([null, "accepted"]));
    git(&sandbox, "rm .github/workflows/test.yml");
    commit(&sandbox);
    sandbox.exits(1, &words("assess repo"));
    sandbox.ok(&["verify"]);
}

#[test]
fn it_does_not_pass_to_an_exact_copy_when_the_original_goes() {
    let (sandbox, _) = accepted("6d");
    sandbox.write("repo/.github/workflows/copy.yml", UNPINNED);
    commit(&sandbox);
    sandbox.exits(1, &words("assess repo"));
    git(&sandbox, "rm .github/workflows/ci.yml");
    commit(&sandbox);
    sandbox.exits(1, &words("assess repo"));
}

#[test]
fn a_refusal_ends_each_acceptance_of_its_finding_under_any_name() {
    for (branches, refusal) in
        [(false, "withdraw"), (false, "deny"), (true, "withdraw"), (true, "deny")]
    {
        let sandbox = registered(UNPINNED);
        if branches {
            git(&sandbox, "switch -c change");
            sandbox.write("repo/a.txt", "");
            commit(&sandbox);
        }
        let one = assessed(&sandbox, "--review");
        git(&sandbox, "mv .github/workflows/ci.yml .github/workflows/test.yml");
        commit(&sandbox);
        let other = assessed(&sandbox, "--review");
        sandbox.ok(&words(&format!("risk accept {one} c1.1 {TERMS} 6d")));
        if refusal == "withdraw" {
            sandbox.ok(&words(&format!("risk accept {other} c1.1 {TERMS} 1d")));
        }
        sandbox.ok(&words(&format!("risk {refusal} {other} c1.1 --reason no")));
        for options in [" --base HEAD --baseline base", "", ""] {
            sandbox.exits(1, &words(&format!("assess repo{options}")));
        }
        sandbox.ok(&["verify"]);
    }
}

#[test]
fn a_baseline_does_not_carry_a_withdrawn_acceptance_into_a_clone() {
    let (sandbox, review) = accepted("6d");
    git(&sandbox, "clone . ../clone");
    let line = format!("assess clone --baseline {review}");
    sandbox.ok(&words(&line));
    sandbox.ok(&words(&format!("risk withdraw {review} c1.1 --reason exposed")));
    sandbox.exits(1, &words(&line));
}

#[test]
fn it_holds_in_no_other_repository() {
    let (sandbox, _) = accepted("6d");
    git(&sandbox, "clone . ../fork");
    sandbox.exits(1, &words("assess fork --label repository=shop"));
    sandbox.ok(&words("repo add fork fork"));
    sandbox.exits(1, &words("assess fork"));
}

#[test]
fn one_from_the_review_of_a_change_holds_once_that_is_merged() {
    let sandbox = registered(CLEAN);
    assessed(&sandbox, "");
    git(&sandbox, "switch -c change");
    sandbox.write(WORKFLOW, UNPINNED);
    commit(&sandbox);
    sandbox.exits(4, &words("assess repo --base main --baseline base --review"));
    sandbox.ok(&words(&format!("risk accept latest c1.1 {TERMS} 6d")));
    git(&sandbox, "branch -f main");
    assert_eq!(sandbox.ok(&words("repo assess"))["repositories"][0]["open"], 1);
}

#[test]
fn after_a_withdrawal_nothing_excuses_the_finding() {
    let (sandbox, review) = accepted("6d");
    let relying = assessed(&sandbox, "");
    sandbox.ok(&words("risk withdraw latest c1.1 --reason exposed"));
    refused(
        &sandbox,
        &format!("risk withdraw {review} c1.1 --reason again"),
        "CONFLICT",
        "already",
    );
    let now = standing(&sandbox);
    assert_eq!(
        json!([now["verdict"], now["problems"][0]["kind"]]),
        json!(["INDETERMINATE", "lapsed"])
    );
    assert_eq!(waivers(&sandbox, "waivers"), json!([]));
    assert_eq!(waivers(&sandbox, "waivers --ended")[0]["withdrawn"]["reason"], "exposed");

    for options in ["", " --baseline latest", " --base HEAD --baseline base"] {
        sandbox.exits(1, &words(&format!("assess repo{options}")));
    }
    sandbox.ok(&["verify", &relying, "--require", "SATISFIED"]);
    sandbox.exits(4, &words("assess repo --review"));
    sandbox.ok(&words(&format!("risk accept latest c1.1 {TERMS} 1d")));
    sandbox.ok(&words("assess repo"));
    sandbox.ok(&["verify"]);
}

#[test]
fn a_review_that_is_open_does_not_seal_on_what_was_withdrawn_meanwhile() {
    let (sandbox, _) = accepted("6d");
    sandbox.write(WORKFLOW, format!("{UNPINNED}      - uses: c/d@v2\n"));
    commit(&sandbox);
    assert_eq!(sandbox.exits(4, &words("assess repo --review"))["under_review"], json!(["c1.2"]));
    sandbox.ok(&words("risk withdraw latest c1.1 --reason exposed"));
    let view = sandbox.ok(&words(&format!("risk accept latest c1.2 {TERMS} 1d")));
    assert_eq!(json!([view["verdict"], view["under_review"]]), json!([null, ["c1.1"]]));
    assert_eq!(sandbox.ok(&words("risk deny latest c1.1 --reason no"))["verdict"], "FAILED");
    sandbox.ok(&["verify"]);
}

#[test]
fn a_denial_in_another_review_ends_it() {
    let sandbox = registered(UNPINNED);
    let [one, other] = [(); 2].map(|()| assessed(&sandbox, "--review"));
    sandbox.ok(&words(&format!("risk accept {one} c1.1 {TERMS} 1d")));
    sandbox.ok(&words(&format!("risk deny {other} c1.1 --reason no")));
    sandbox.exits(1, &words("assess repo"));
}

#[test]
fn once_it_has_expired_the_verdict_lapses_and_the_finding_blocks() {
    let (sandbox, _) = accepted("3s");
    until("its expiry", || waivers(&sandbox, "waivers") == json!([]));
    assert_ne!(standing(&sandbox)["verdict"], "SATISFIED");
    sandbox.exits(1, &words("assess repo"));
    assert_eq!(found(&sandbox, "decision")[0]["reason"], "soon");
}

#[test]
fn several_findings_are_decided_together_or_not_at_all() {
    let sandbox = registered(&format!("{UNPINNED}      - uses: c/d@v2\n"));
    assessed(&sandbox, "--review");
    refused(&sandbox, &format!("risk accept latest c1.1 c1.9 {TERMS} 1d"), "NOT_FOUND", "c1.9");
    let undecided = || column(&sandbox.ok(&words("findings latest --undecided"))["findings"], "id");
    assert_eq!(undecided(), json!(["c1.1", "c1.2"]));
    let both = format!("risk accept latest c1.1 c1.2 {TERMS} 1d --key k");
    assert_eq!(sandbox.ok(&words(&both)), sandbox.ok(&words(&both)));
    assert_eq!(undecided(), json!([]));
    assert_eq!(standing(&sandbox)["verdict"], "SATISFIED");
}

#[test]
fn exceptions_and_acceptances_are_listed_by_expiry() {
    let sandbox = repository(UNPINNED);
    let exception =
        |date| format!("[[exception]]\nrule = 'r'\nreason = '{date}'\nexpires = {date}\n");
    sandbox.write("assize.toml", exception("2099-01-01") + &exception("2020-01-01"));
    sandbox.ok(&words("repo add shop repo --config assize.toml"));
    assessed(&sandbox, "--review --config assize.toml");
    sandbox.ok(&words(&format!("risk accept latest c1.1 {TERMS} 2d")));
    let all = waivers(&sandbox, "waivers");
    assert_eq!(column(&all, "reason"), json!(["2020-01-01", "soon", "2099-01-01"]));
    assert_eq!(column(&all, "ended"), json!([true, false, false]));
    assert_eq!(
        column(&waivers(&sandbox, "waivers --within 3d"), "kind"),
        json!(["exception", "accepted"])
    );
}

#[test]
fn verify_finds_a_copy_of_an_acceptance_that_was_never_made_on_sqlite() {
    let (sandbox, review) = accepted("6d");
    let relying = assessed(&sandbox, "");
    forge(&sandbox, &review, |payload| payload.replace("unauthenticated:", "someone:"));
    assert!(fault(&sandbox, &[&relying]).contains("never made"));
}
