//! Where a registered repository stands.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, listed, refused, words},
    evidence::{fault, forge},
    scene::{COMPLETE, Scene, outside, role},
    served::{Served, token},
    subjects::{
        ACTIONS, CLEAN, UNPINNED, WORKFLOW, assessed, commit, git, registered, repository, standing,
    },
    until,
};

/// Its verdict, and the kinds of its problems.
fn health(sandbox: &Sandbox) -> Value {
    let standing = standing(sandbox);
    json!([standing["verdict"], column(&standing["problems"], "kind")])
}

#[test]
fn only_a_whole_run_counts_and_any_other_says_why_it_does_not() {
    let sandbox = registered(UNPINNED);
    assert_eq!(health(&sandbox), json!([null, []]));
    sandbox.write("repo/a.txt", "");
    commit(&sandbox);
    let failed = assessed(&sandbox, "");
    sandbox.write("lax.toml", "fail_on = 'CRITICAL'");
    let partial = |options: &str| {
        let scope = sandbox.ok(&["status", &assessed(&sandbox, options)])["scope"].take();
        assert_eq!(standing(&sandbox)["assessment"], failed, "{options}");
        assert_eq!(scope["whole"], false);
        scope["partial"].clone()
    };
    assert_eq!(partial("--target a.txt"), "targets");
    assert_eq!(partial(&format!("--baseline {failed}")), "baseline");
    assert_eq!(partial("--base HEAD~1"), "change");
    assert_eq!(partial(&format!("--policy {ACTIONS}")), "policies");
    assert_eq!(partial("--config lax.toml"), "configuration");
    assert_eq!(partial("--commit HEAD~1"), "branch");
    sandbox.write(WORKFLOW, CLEAN);
    assert_eq!(partial(""), "uncommitted");
    git(&sandbox, "switch -c fix");
    commit(&sandbox);
    assert_eq!(partial(""), "branch");
    sandbox.exits(1, &words("repo status --require SATISFIED"));
    assert_eq!(listed(&sandbox, "--repository shop").as_array().unwrap().len(), 9);

    git(&sandbox, "branch -f main");
    let fixed = assessed(&sandbox, "--commit main");
    assert_eq!(standing(&sandbox)["assessment"], fixed);
    assert_eq!(sandbox.ok(&["status", &fixed])["scope"]["reference"], "main");
    sandbox.ok(&words("repo status --require SATISFIED"));
    assert_eq!(listed(&sandbox, "--verdict satisfied")[0], fixed);
    sandbox.ok(&["verify"]);
}

#[test]
fn it_says_since_when_and_what_is_new() {
    let sandbox = registered(UNPINNED);
    let first = sandbox.exits(1, &words("assess repo"));
    sandbox.write(WORKFLOW, format!("{UNPINNED}      - uses: c/d@v2\n"));
    commit(&sandbox);
    let second = assessed(&sandbox, "");
    let now = standing(&sandbox);
    assert_eq!(json!([now["since"], now["assessment"]]), json!([first["created_at"], second]));
    assert_eq!(json!([now["open"], now["blocking"], now["new"]]), json!([2, 2, 1]));
    assert_eq!(column(&now["trend"], "open"), json!([1, 2]));
    assert_eq!(
        column(&sandbox.ok(&words("findings latest --new"))["findings"], "line"),
        json!([6])
    );
}

#[test]
fn a_run_that_is_sealed_after_a_later_one_does_not_count() {
    let sandbox = registered(CLEAN);
    let slow = sandbox.ok(&words("start repo"));
    assert_eq!(slow["waits_for"], "queue");
    sandbox.write(WORKFLOW, UNPINNED);
    commit(&sandbox);
    assessed(&sandbox, "");
    sandbox.ok(&["run", slow["id"].as_str().unwrap()]);
    assert_eq!(health(&sandbox), json!(["FAILED", []]));
}

#[test]
fn no_old_green_is_kept() {
    let sandbox = repository(CLEAN);
    let sound = role("scan", "[ ! -e fail ] || exit 3", "");
    sandbox.write("assize.toml", &sound);
    sandbox.ok(&words("repo add shop repo --config assize.toml"));
    let turns_green = || {
        sandbox.ok(&words("repo assess"));
        assert_eq!(health(&sandbox), json!(["SATISFIED", []]));
    };
    let doubts = |kind: &str| {
        assert_eq!(health(&sandbox), json!(["INDETERMINATE", [kind]]));
        sandbox.exits(3, &words("repo status --require SATISFIED"));
    };
    turns_green();
    for start in ["repo assess", "assess repo --config assize.toml"] {
        sandbox.write("assize.toml", "fail_on = ");
        sandbox.json(&words(start), "");
        doubts("refused");
        sandbox.write("assize.toml", &sound);
        turns_green();
    }
    // A mistake of the caller says nothing of the repository.
    refused(&sandbox, "assess repo --config assize.toml --target none", "NOT_FOUND", "none");
    assert_eq!(health(&sandbox), json!(["SATISFIED", []]));

    sandbox.write("fail", "");
    sandbox.exits(3, &words("repo assess"));
    doubts("stuck");
    assert_eq!(sandbox.ok(&["list"])["assessments"][0]["waits_for"], "person");
    sandbox.ok(&words("cancel latest"));
    doubts("canceled");
    std::fs::remove_file(sandbox.path("fail")).unwrap();
    sandbox.ok(&words("start repo --config assize.toml"));
    doubts("canceled");
    turns_green();

    sandbox.write("assize.toml", format!("fail_on = 'LOW'\n{sound}"));
    doubts("changed");
    turns_green();

    sandbox.ok(&words("repo set shop --no-config"));
    doubts("changed");
    turns_green();
    sandbox.ok(&words("repo set shop --max-age 1ms"));
    doubts("old");
    sandbox.ok(&["verify"]);
}

#[test]
fn assessing_them_all_goes_on_with_a_run_of_the_same_commit() {
    let sandbox = repository(UNPINNED);
    sandbox.write("assize.toml", role("scan", "[ ! -e fail ] || exit 3", ""));
    sandbox.ok(&words("repo add shop repo --config assize.toml"));
    let runs_after = |line: &str| {
        sandbox.json(&words(line), "");
        listed(&sandbox, "--repository shop").as_array().unwrap().len()
    };
    sandbox.write("fail", "");
    assert_eq!(runs_after("repo assess --review"), 1);
    std::fs::remove_file(sandbox.path("fail")).unwrap();
    assert_eq!(runs_after("repo assess --review"), 1);
    assert_eq!(sandbox.ok(&words("status latest"))["under_review"], json!(["c1.1"]));
    assert_eq!(runs_after("repo assess"), 1);
    sandbox.write(WORKFLOW, CLEAN);
    commit(&sandbox);
    assert_eq!(runs_after("repo assess"), 2);
    assert_eq!(health(&sandbox), json!(["SATISFIED", []]));
}

#[test]
fn a_branch_that_has_lost_the_folder_is_refused() {
    let sandbox = repository(CLEAN);
    sandbox.write("repo/api/package.json", "{}");
    commit(&sandbox);
    sandbox.ok(&words("repo add shop repo/api"));
    sandbox.ok(&words("repo assess"));
    git(&sandbox, "branch old");
    git(&sandbox, "mv api service");
    commit(&sandbox);
    git(&sandbox, "switch old");
    sandbox.exits(3, &words("repo assess"));
    assert_eq!(health(&sandbox), json!(["INDETERMINATE", ["refused"]]));
}

#[test]
fn a_folder_that_is_registered_twice_counts_for_the_branch_that_was_assessed() {
    let sandbox = registered(CLEAN);
    git(&sandbox, "switch -c release");
    sandbox.ok(&words("repo add stable repo"));
    let whose = || sandbox.ok(&["status", &assessed(&sandbox, "")])["scope"]["repository"].take();
    assert_eq!(whose(), "stable");
    sandbox.write(WORKFLOW, UNPINNED);
    commit(&sandbox);
    assert_eq!(whose(), "stable");
    sandbox.exits(1, &words("repo status stable --require SATISFIED"));
}

#[test]
fn a_gate_over_nothing_does_not_pass() {
    let sandbox = registered(CLEAN);
    sandbox.exits(3, &words("repo status --require SATISFIED"));
    sandbox.ok(&words("repo assess"));
    sandbox.ok(&words("repo disable shop"));
    sandbox.exits(3, &words("repo status --require SATISFIED"));
    refused(&sandbox, "repo status other --require SATISFIED", "NOT_FOUND", "other");
}

#[test]
fn a_name_that_goes_to_another_folder_takes_no_verdict_along() {
    let sandbox = registered(CLEAN);
    assessed(&sandbox, "");
    sandbox.write("other/a.txt", "");
    sandbox.ok(&words("repo disable shop"));
    sandbox.ok(&words("repo add shop other"));
    assert_eq!(health(&sandbox), json!([null, []]));
    sandbox.ok(&["verify"]);
}

#[test]
fn one_command_assesses_each_branch_whatever_is_on_disk_or_is_refused() {
    let sandbox = registered(UNPINNED);
    sandbox.write(WORKFLOW, CLEAN);
    sandbox.write("gone/a.txt", "");
    sandbox.write("plain/package.json", "{}");
    sandbox.ok(&words("repo add gone gone"));
    sandbox.ok(&words("repo add plain plain"));
    std::fs::remove_dir_all(sandbox.path("gone")).unwrap();
    let all = sandbox.exits(1, &words("repo assess"))["repositories"].take();
    assert_eq!(column(&all, "verdict"), json!([null, "SATISFIED", "FAILED"]));
    assert_eq!(all[0]["problems"][0]["kind"], "refused");
}

#[test]
fn a_server_fetches_before_each_start_and_has_the_standing_in_its_metrics() {
    let sandbox = repository(CLEAN);
    git(&sandbox, "clone . ../clone");
    sandbox.ok(&words("repo add shop clone --fetch"));
    let server = Served::at(&sandbox, "127.0.0.1:0", "", token(&sandbox, "admin", "admin"));
    let verdict_of = |request: Value| {
        let started = server.post("assessments", request).value();
        server.reaches(started["id"].as_str().unwrap(), "SEALED")["verdict"].take()
    };
    let has_metric = |line: &str| server.send("GET /metrics", &[], "").body.contains(line);
    assert_eq!(verdict_of(json!({"repository": "shop"})), "SATISFIED");
    assert!(has_metric(r#"assize_repository_satisfied{repository="shop"} 1"#));

    std::fs::rename(sandbox.path("repo"), sandbox.path("away")).unwrap();
    assert!(
        server.post("assessments", json!({"repository": "shop"})).body.contains("cannot fetch")
    );
    assert!(has_metric(r#"assize_repository_satisfied{repository="shop"} 0"#));
    assert!(has_metric(r#"assize_repository_problem{kind="refused",repository="shop"} 1"#));
    let reader = format!("Authorization: Bearer {}", token(&sandbox, "reader", "read"));
    let shown = server.send("GET /v1/repositories", &[&reader], "").body;
    assert!(shown.contains("was refused") && !shown.contains("fetch"), "{shown}");
    // A run that fetches nothing does not make up for it.
    assert_eq!(sandbox.ok(&words("assess clone"))["scope"]["partial"], "branch");
    assert_eq!(health(&sandbox), json!(["INDETERMINATE", ["refused"]]));

    std::fs::rename(sandbox.path("away"), sandbox.path("repo")).unwrap();
    sandbox.write(WORKFLOW, UNPINNED);
    commit(&sandbox);
    assert_eq!(verdict_of(json!({"repository": "shop", "commit": "main"})), "FAILED");
    assert_eq!(server.get("repositories")["repositories"][0], standing(&sandbox));
    assert_eq!(health(&sandbox), json!(["FAILED", []]));
}

#[test]
fn a_request_that_saw_an_older_state_gives_up_no_attempt_that_began_since() {
    let scene = Scene::new(&[outside("agent", "lease = '1h'"), outside("other", "lease = '1h'")]);
    let server = Served::new(&scene, "");
    let id = server.start();
    assert_eq!(scene.status()["waits_for"], "worker");
    scene.claim("agent", "the-first-fence-token");
    scene.ok(&words("attempt fail --fence the-first-fence-token"));
    let seen = scene.status()["revision"].take();
    let send = |deed: &str, mut body: Value| {
        body["seen_revision"] = seen.clone();
        server.post(&format!("assessments/{id}/{deed}"), body)
    };

    // Other work does not make a request stale.
    scene.claim("other", "the-other-fence-token");
    scene.json(&words("attempt submit --fence the-other-fence-token"), COMPLETE);
    send("resume", json!({})).value();
    scene.claim("agent", "the-second-fence-token");
    assert_eq!(send("resume", json!({"skip": ["agent"]})).refusal(), "409 CONFLICT");
    assert_eq!(send("cancel", json!({})).refusal(), "409 CONFLICT");
    scene.json(&words("attempt submit --fence the-second-fence-token"), COMPLETE);
    until("the seal", || scene.status()["verdict"] == "SATISFIED");
}

#[test]
fn verify_finds_a_forged_standing_on_sqlite() {
    let sandbox = registered(UNPINNED);
    assessed(&sandbox, "");
    forge(&sandbox, "repo/shop", |payload| payload.replace("FAILED", "SATISFIED"));
    assert!(fault(&sandbox, &[]).contains("its standing is not what assessment"));
}
