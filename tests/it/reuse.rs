//! Which results are taken from an earlier assessment, which never are, and how that is audited.

use std::fs;

use serde_json::json;

use crate::support::{
    Sandbox,
    commands::{column, found, words},
    evidence::{PRUNE, database, fault, forge},
    scene::{ASSESS, COMPLETE, Scene},
    subjects::{commit, git},
    units::{runs, scanned, units},
};

fn with(flags: &str) -> Vec<&str> {
    [ASSESS, &words(flags)].concat()
}

#[test]
fn only_a_changed_file_is_read_again_and_a_batch_gives_each_file_its_own_findings() {
    let scene = scanned("batch = 4", "");
    scene.write("subject/c.py", "eval(y)\n");
    scene.exits(1, ASSESS);
    runs(&scene);
    scene.write("subject/c.py", "mended\n");
    let preflight = scene.ok(&words("preflight subject --config assize.toml"));
    let check = preflight["checks"].as_array().unwrap().iter().find(|it| it["obligation"] == "w");
    assert_eq!(check.unwrap()["units"]["reused"], 3);

    assert_eq!(units(&scene.exits(1, ASSESS), "w"), [4, 4, 3]);
    assert_eq!((runs(&scene), found(&scene, "path")), (vec!["c.py".into()], json!(["d.py"])));
    assert_eq!(units(&scene.exits(1, &with("--no-reuse")), "w"), [4, 4, 0]);
    scene.ok(&["verify"]);
}

#[test]
fn a_scanner_may_print_absolute_paths_and_need_not_encode_them() {
    let scene = scanned("batch = 9", r#"files=$(for file in $files; do echo "$PWD/$file"; done)"#);
    scene.write("subject/e%20f.py", "eval(y)\n");
    scene.exits(1, ASSESS);
    scene.write("subject/d.py", "");
    assert_eq!(units(&scene.exits(1, ASSESS), "w"), [5, 5, 4]);
    assert_eq!(found(&scene, "path"), json!(["e%20f.py"]));
}

#[test]
fn the_work_of_a_canceled_assessment_is_reused() {
    let scene = scanned("", r#"[ $files != a.py ] || [ -e "$HERE/mended" ] || exit 1"#);
    scene.exits(4, ASSESS);
    scene.ok(&["cancel", "latest"]);
    scene.write("mended", "");
    assert_eq!(units(&scene.exits(1, ASSESS), "w"), [4, 4, 3]);
}

#[test]
fn some_results_are_never_reused() {
    let failing = r#"echo '{"version":"2.1.0","runs":[{"tool":{"driver":{"name":"t"}},"results":[],"invocations":[{"executionSuccessful":false}]}]}'; exit"#;
    let elsewhere = r#"echo 'eval' > other.py; files=other.py"#;
    let cases = [
        ("reuse = 'never'", "", 1),
        ("reuse = '1ms'", "", 1),
        ("sandbox = false", "", 1),
        ("", failing, 3),
        ("batch = 4", elsewhere, 1),
    ];
    for (keys, first, code) in cases {
        let scene = scanned(keys, first);
        scene.exits(code, ASSESS);
        assert_eq!(units(&scene.exits(code, ASSESS), "w"), [4, 4, 0], "{keys} {first}");
    }
}

#[test]
fn a_whole_role_is_reused_if_it_says_so_unless_it_was_partial() {
    for (printed, reused) in [(COMPLETE, 1), (r#"{"disposition": "PARTIAL"}"#, 0)] {
        let role = format!("[[role]]\nid = 'w'\ncommand = ['echo', '{printed}']\nreuse = '1d'");
        let scene = Scene::new(&[role]);
        let again = |flags: &[&str]| units(&scene.json(flags, "").1["value"], "w")[2];
        assert_eq!([again(ASSESS), again(ASSESS), again(&with("--target a.js"))], [0, reused, 0]);
        scene.write("subject/new", "");
        assert_eq!(again(ASSESS), 0);
    }
}

#[test]
fn what_a_worker_passed_over_in_a_change_is_no_answer_for_a_whole_assessment() {
    let scene = scanned("", r#"case $task in *'"changed":[]'*) files=/dev/null; esac"#);
    fs::rename(scene.path("subject"), scene.path("repo")).unwrap();
    git(&scene, "init");
    commit(&scene);
    scene.write("repo/a.py", "a = 2");
    let change = words("assess repo --config assize.toml --base HEAD");
    scene.ok(&change);
    assert_eq!(units(&scene.ok(&change), "w"), [4, 4, 4]);
    assert_eq!(units(&scene.exits(1, &change[..4]), "w"), [4, 4, 1]);
}

#[test]
fn a_change_of_the_context_is_not_answered_by_one_that_left_it_alone() {
    let scene =
        scanned("context = ['*.js']", r#"case $task in *'"changed":[]'*) files=/dev/null; esac"#);
    fs::rename(scene.path("subject"), scene.path("repo")).unwrap();
    git(&scene, "init");
    for name in ["repo/first", "repo/a.js", "repo/last"] {
        scene.write(name, "changed");
        commit(&scene);
    }
    scene.ok(&words("assess repo --config assize.toml --base HEAD~1"));
    scene.exits(1, &words("assess repo --config assize.toml --base HEAD~2"));
}

#[test]
fn a_preset_has_units_only_if_its_findings_depend_on_one_file() {
    let local = "uses = 'semgrep'\nargs = ['--config', './rules.yml']";
    let cases = [
        ("uses = 'bandit'".into(), "", json!(2)),
        ("uses = 'bandit'\ntrust_subject = true".into(), "", json!(null)),
        ("uses = 'bandit'\neach = []".into(), "", json!(1)),
        ("uses = 'semgrep'".into(), "", json!(null)),
        ("uses = 'semgrep'\nreuse = '1d'".into(), "", json!(1)),
        ("uses = 'semgrep'\nargs = ['--config=/rules']".into(), "", json!(null)),
        (local.into(), "", json!(3)),
        (local.into(), "mode: join", json!(null)),
        (format!("{local}\nreuse = '1d'"), "mode: join", json!(1)),
        ("uses = 'trivy'".into(), "", json!(null)),
    ];
    for (keys, rules, total) in cases {
        let scene = Scene::new(&[format!("[[role]]\nid = 's'\n{keys}")]);
        scene.write("rules.yml", rules);
        ["a.py", "b.py"].iter().for_each(|name| scene.write(&format!("subject/{name}"), ""));
        let checks =
            scene.ok(&words("preflight subject --config assize.toml --no-reuse"))["checks"].take();
        let check = checks.as_array().unwrap().iter().find(|it| it["obligation"] == "s").unwrap();
        assert_eq!(check["units"]["total"], total, "{keys}");
    }
}

#[test]
fn a_prune_breaks_no_later_assessment_and_what_it_erased_is_not_reused() {
    let scene = scanned("", r#"[ $files != e.py ] || [ -e "$HERE/mended" ] || exit 1"#);
    scene.exits(1, ASSESS);
    scene.write("subject/e.py", "");
    assert_eq!(units(&scene.exits(4, ASSESS), "w"), [5, 4, 4]);
    scene.ok(PRUNE);
    scene.write("mended", "");
    scene.exits(1, &["resume", "latest"]);
    scene.ok(&["verify"]);
    scene.ok(&["verify", "latest"]);
    assert_eq!(units(&scene.exits(1, ASSESS), "w"), [5, 5, 1]);
}

#[test]
fn a_bundle_and_a_transfer_are_whole_and_what_they_bring_is_not_reused() {
    let scene = scanned("", "");
    scene.exits(1, ASSESS);
    scene.write("subject/a.py", "");
    scene.ok(&words("start subject --config assize.toml"));
    scene.exits(1, &["run", "latest"]);
    scene.ok(&words("export latest --format bundle -o b"));
    let other = Sandbox::new();
    let key = scene.ok(&["key", "show"])["public_key"].take();
    let bundle = scene.path("b");
    other.ok(&["store", "import", bundle.to_str().unwrap(), "--public-key", key.as_str().unwrap()]);
    other.ok(&["verify"]);
    let [subject, config] =
        ["subject", "assize.toml"].map(|it| scene.path(it).display().to_string());
    let line = format!("preflight {subject} --config {config}");
    assert!(other.ok(&words(&line))["checks"].to_string().contains(r#""reused":0"#));

    scene.script(
        "w.sh",
        &scene
            .read("w.sh")
            .replace("results=", "[ $files != e.py ] || [ -e \"$HERE/ok\" ] || exit 1\nresults="),
    );
    scene.exits(1, ASSESS);
    scene.write("subject/e.py", "");
    scene.exits(4, ASSESS);
    scene.ok(&words("export latest --format transfer -o t"));
    other.ok(&[
        "store",
        "import",
        scene.path("t").to_str().unwrap(),
        "--public-key",
        key.as_str().unwrap(),
    ]);
    let mut other = other;
    other.set("HERE", scene.path("").to_str().unwrap());
    scene.write("ok", "");
    assert_eq!(units(&other.exits(1, &["resume", "latest"]), "w"), [5, 5, 4]);
    other.ok(&["verify"]);
}

#[test]
fn a_rerun_runs_the_reused_units_too() {
    let scene = scanned("batch = 3", r#"[ ! -e "$HERE/blind" ] || files=/dev/null"#);
    scene.write("blind", "");
    scene.ok(ASSESS);
    fs::remove_file(scene.path("blind")).unwrap();
    assert_eq!(units(&scene.ok(ASSESS), "w"), [4, 4, 4]);
    let line = words("verify latest --config assize.toml --rerun");
    assert!(scene.exits(1, &line)["faults"].to_string().contains("the journal lacks 1 finding"));

    scene.exits(1, &with("--no-reuse"));
    scene.exits(1, ASSESS);
    assert_eq!(
        column(&scene.ok(&line)["reruns"], "result"),
        json!(["REPRODUCED", "REPRODUCED", "REPRODUCED"])
    );
}

#[test]
fn a_reuse_that_its_source_does_not_bear_out_is_a_fault_on_sqlite() {
    let scene = scanned("", "");
    let first = scene.exits(1, ASSESS)["id"].take();
    let second = scene.exits(1, ASSESS)["id"].take();
    let [first, second] = [&first, &second].map(|id| id.as_str().unwrap());
    forge(&scene, second, |payload| payload.replace(first, "01900000-0000-7000-8000-000000000000"));
    assert!(fault(&scene, &["latest"]).ends_with("which this store does not have"));

    // Each file is pointed at the result of one that has no finding.
    let clean = "UPDATE unit_results SET output =
        (SELECT output FROM unit_results GROUP BY output ORDER BY count(*) DESC LIMIT 1)";
    database(&scene).execute(clean, []).unwrap();
    scene.ok(ASSESS);
    assert!(fault(&scene, &["latest"]).ends_with("which has no such result"));
}
