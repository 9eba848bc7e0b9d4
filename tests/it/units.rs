//! A role with `each`: what an attempt sees, and how its units fail, resume and spread.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::support::{
    Background,
    commands::{found, refused, words},
    evidence::send,
    scene::{ASSESS, COMPLETE, Scene, exit_code, outside},
    served::{Served, token},
    subjects::{commit, git},
    units::{READ_TASK, SCAN, runs, scanned, units},
    until,
};

#[test]
fn an_attempt_sees_its_units_and_the_context_and_nothing_else() {
    let scene = scanned("context = ['*.js']\nbatch = 3", r#"echo * >> "$HERE/copies""#);
    let view = scene.exits(1, ASSESS);
    assert_eq!(runs(&scene), ["a.py b.py c.py", "d.py"]);
    assert!(scene.read("copies").lines().any(|copy| copy == "a.js d.py"));
    assert_eq!((units(&view, "w"), found(&scene, "path")), ([4, 4, 0], json!(["d.py"])));
    assert_eq!(scene.copies(), 0);
    scene.ok(&["verify"]);
}

#[test]
fn a_unit_that_fails_is_retried_alone_and_named() {
    let fails = r#"case $files in *b.py*) [ -e "$HERE/mended" ] || exit 1; esac"#;
    let scene = scanned("batch = 3", fails);
    let view = scene.exits(4, ASSESS);
    assert_eq!(runs(&scene), ["a.py", "a.py b.py c.py", "b.py", "c.py", "d.py"]);
    assert_eq!(units(&view, "w"), [4, 3, 0]);
    assert!(view["blockers"][0].as_str().unwrap().contains("b.py: "), "{view}");
    scene.write("mended", "");
    scene.exits(1, &["resume", "latest"]);
    assert_eq!(runs(&scene), ["b.py"]);

    scene.write("assize.toml", format!("exclude = ['b.py']\n{}", scene.read("assize.toml")));
    assert_eq!(units(&scene.exits(1, ASSESS), "w"), [3, 3, 3]);
}

#[test]
fn a_broken_program_is_not_run_on_every_file() {
    let scene = scanned("", "exit 1");
    (0..50).for_each(|n| scene.write(&format!("subject/{n}.py"), ""));
    scene.exits(4, &[ASSESS, &["--jobs", "1"]].concat());
    assert_eq!(runs(&scene).len(), 10);
}

#[test]
fn a_kill_costs_only_the_unit_at_work_which_keeps_its_records() {
    let stalls = r#"case $files$task in c.py*'"half"'*) ;; c.py*)
        echo '"half"' | "$ASSIZE" attempt record; touch "$HERE/stalled"; exec sleep 200;;
        *'"half"'*) exit 1; esac"#;
    let scene = scanned("", stalls);
    let runner = scene.spawn(&[ASSESS, &["--jobs", "1"]].concat());
    until("the third unit", || scene.path("stalled").exists());
    let status = String::from_utf8(scene.run(&words("status latest"), "").stdout).unwrap();
    assert!(status.contains("2 of 4 units done, 0 reused, 2 left, about"), "{status}");
    drop(runner);
    assert_eq!(runs(&scene), ["a.py", "b.py", "c.py"]);
    scene.exits(1, &["resume", "latest"]);
    assert_eq!(runs(&scene), ["c.py", "d.py"]);
}

#[test]
fn a_takeover_and_a_cancellation_end_every_running_unit() {
    let stalls = r#"echo "$ASSIZE_FENCE" >> "$HERE/fences"; exec sleep 200"#;
    let scene = scanned("", stalls);
    let fences = || scene.read("fences").lines().map(String::from).collect::<Vec<_>>();
    let first = scene.spawn(ASSESS);
    until("four workers", || fences().len() == 4);
    let second = scene.spawn(&words("resume latest --force"));
    assert_eq!(exit_code(first), Some(4));
    until("four more", || fences().len() == 8);
    for fence in &fences()[..4] {
        assert_eq!(scene.refusal(&["attempt", "record", "--fence", fence], "1"), "STALE_FENCE");
    }
    assert_eq!(scene.ok(&["cancel", "latest"])["state"], "CANCELED");
    exit_code(second);
    assert_eq!(scene.copies(), 0);
    scene.ok(&["verify"]);
}

#[test]
fn an_update_starts_every_unit_over() {
    let scene = scanned("", "[ $files != c.py ] || exit 1");
    scene.exits(4, ASSESS);
    runs(&scene);
    scene.script("w.sh", &scene.read("w.sh").replace("exit 1", "true"));
    let view = scene.exits(1, &words("resume latest --update w --config assize.toml"));
    assert_eq!((runs(&scene).len(), units(&view, "w")), (4, [4, 4, 0]));
    scene.ok(&["verify", "latest"]);
}

#[test]
fn a_role_whose_each_matches_nothing_earns_no_pass() {
    let scene = scanned("", "");
    scene.write("assize.toml", scene.read("assize.toml").replace("*.py", "*.pyy"));
    let view = scene.exits(3, ASSESS);
    assert!(view["coverage"].to_string().contains("mend the glob"), "{view}");

    // The pass of another check does not hide it.
    let other = printing("other", &json!({"disposition": "COMPLETE"}), "");
    let strict = format!("{}\n", scene.read("assize.toml"));
    scene.write("assize.toml", format!("{strict}{other}"));
    scene.write("strict.toml", scene.read("assize.toml"));
    scene.exits(3, ASSESS);

    scene.write("assize.toml", format!("{strict}optional = true\n{other}"));
    let view = scene.exits(0, ASSESS);
    assert_eq!(view["not_applicable"]["w"], "no file matches its `each`");
    scene.ok(&words("verify latest --config assize.toml"));
    let audit = scene.exits(1, &words("verify latest --config strict.toml"));
    assert!(audit.to_string().contains("the plan has no gap"), "{audit}");
}

#[test]
fn a_change_may_add_the_first_file_of_a_role() {
    let complete = json!({"disposition": "COMPLETE"});
    let roles = [printing("w", &complete, "each = ['*.go']"), printing("other", &complete, "")];
    let scene = Scene::new(&roles);
    scene.write("repo/a.txt", "");
    git(&scene, "init");
    commit(&scene);
    scene.write("repo/a.go", "");
    let view = scene.ok(&words("assess repo --config assize.toml --base HEAD --baseline base"));
    let base = view["gate"]["baseline"].as_str().unwrap();
    scene.ok(&["verify", base, "--config", "assize.toml"]);
}

#[test]
fn a_role_whose_files_are_all_left_out_on_purpose_is_no_gap() {
    let scene = scanned("", "");
    let other = printing("other", &json!({"disposition": "COMPLETE"}), "");
    let config = format!("{}\n{other}", scene.read("assize.toml"));
    scene.write("assize.toml", &config);
    scene.exits(0, &[ASSESS, &["--target", "a.js"]].concat());
    scene.write("assize.toml", format!("exclude = ['*.py']\n{config}"));
    scene.exits(0, ASSESS);
}

const CONTRACT: &str = "[[contract]]\nid = 'c'\nweakness = 'w'\ncontrol = 'c'\nseverity = 'HIGH'\n\
                        validators = ['check']\nclaim = 'real'\n";

fn printing(id: &str, printed: &Value, keys: &str) -> String {
    format!("[[role]]\nid = '{id}'\ncommand = ['echo', '{printed}']\n{keys}\n")
}

#[test]
fn a_validator_with_each_earns_no_pass_and_proposes_nothing() {
    let proposal = json!({"disposition": "COMPLETE", "candidates": [candidate("a.js")]});
    let check = |keys| printing("check", &proposal, &format!("each = ['*.js']\n{keys}"));
    Scene::new(&[check(""), CONTRACT.into()]).exits(3, ASSESS);

    // It still comes after the finder, though the role between them has nothing to do.
    let between =
        printing("between", &proposal, "each = ['*.py']\noptional = true\nafter = ['find']");
    let roles = [printing("find", &proposal, ""), between, check("after = ['between']")];
    let view = Scene::new(&[roles.concat(), CONTRACT.into()]).exits(4, ASSESS);
    assert!(view["blockers"].to_string().contains("may propose no candidate"), "{view}");
}

#[test]
fn a_list_in_place_of_an_object_fails_its_unit() {
    let mut with_list = candidate("a.js");
    with_list["anchors"] = json!([["a.js", 0, 1]]);
    for candidate in
        [with_list, json!(["k", "w", "c", null, "x", candidate("a.js")["anchors"], []])]
    {
        let printed = json!({"disposition": "COMPLETE", "candidates": [candidate]});
        let view = Scene::new(&[printing("find", &printed, "each = ['*']")]).exits(4, ASSESS);
        assert_eq!(view["attempts"][0]["cause"], "bad_output");
    }
}

#[test]
fn results_that_only_look_alike_are_all_kept_and_one_of_no_file_is_kept_once() {
    let result =
        |place| format!(r#"{{"ruleId":"r","level":"error","message":{{"text":"m"}}{place}}}"#);
    let by_index = r#","locations":[{"physicalLocation":{"artifactLocation":{"index":0}}}]"#;
    for (place, count) in [(by_index, 4), ("", 1)] {
        let run = format!(
            r#"{{"tool":{{"driver":{{"name":"t"}}}},"artifacts":[{{"location":{{"uri":"'$files'"}}}}],"results":[{}]}}"#,
            result(place)
        );
        let scene = scanned("", &format!(r#"echo '{{"version":"2.1.0","runs":[{run}]}}'; exit"#));
        assert_eq!(scene.exits(1, ASSESS)["tally"]["blocking"], count);
    }
}

#[test]
fn keys_that_make_no_sense_are_refused() {
    let cases = [
        ("context = ['*.js']", "`context` needs `each`"),
        ("batch = 2", "`batch` needs `each`"),
        ("optional = true", "`optional` needs `each`"),
        ("each = ['*']\nbatch = 0", "from 1 to"),
        ("each = ['./src/*']", "a glob of the subject's files"),
        ("each = ['*']\noutput = 'npm-audit'", "takes no `each`"),
        ("each = ['*', '!a']", "cannot be negated"),
        ("reuse = 'soon'", "a length of time"),
        ("version = '1.2'", "expected a command"),
    ];
    for (keys, naming) in cases {
        let scene = Scene::new(&[format!("[[role]]\nid = 'w'\ncommand = ['true']\n{keys}")]);
        refused(&scene, &ASSESS.join(" "), "INVALID_REQUEST", naming);
    }
}

#[test]
fn each_task_of_a_change_lists_the_changed_paths() {
    let note = r#"sed 's/.*"changed":\(\[[^]]*\]\).*/\1/' >> "$HERE/changed""#;
    let role = |id, keys| {
        format!(
            "[[role]]\nid = '{id}'\ncommand = ['./w.sh']\nenv = ['HERE']\nwrite = ['.']\n{keys}\n"
        )
    };
    let scene =
        Scene::new(&[role("whole", ""), role("each", "each = ['*.py']\nafter = ['whole']")]);
    scene.script("w.sh", &format!("{note}\necho '{COMPLETE}'"));
    scene.write("repo/a.py", "");
    scene.write("repo/b.py", "");
    git(&scene, "init");
    commit(&scene);
    scene.write("repo/b.py", "x");
    scene.write("repo/c.txt", "");
    scene.ok(&words("assess repo --config assize.toml --base HEAD --jobs 1"));
    assert_eq!(scene.read("changed"), "[\"b.py\",\"c.txt\"]\n[]\n[\"b.py\"]\n");
}

fn candidate(path: &str) -> Value {
    let anchors = json!([{"path": path, "start": 0, "end": 1}]);
    json!({"id": "k", "weakness": "w", "control": "c", "claim": path, "anchors": anchors})
}

#[test]
fn outside_workers_share_the_units_and_a_validator_gets_only_files_with_candidates() {
    let roles =
        [outside("find", "each = ['*.js']"), outside("check", "each = ['*.js']\nafter = ['find']")];
    let scene = Scene::new(&[roles.concat(), CONTRACT.into()]);
    scene.write("subject/b.js", "b");
    scene.ok(&words("start subject --config assize.toml"));
    let fences =
        ["the-first-fence-of-three", "the-second-fence-of-three", "the-third-fence-of-three"];
    let tasks = [0, 1].map(|n| scene.claim("find", fences[n]));
    assert_eq!(json!([tasks[0]["files"], tasks[1]["files"]]), json!([["a.js"], ["b.js"]]));
    let copy = fs::read_dir(tasks[1]["subject_dir"].as_str().unwrap()).unwrap();
    assert_eq!(copy.count(), 1);
    refused(&scene, "attempt claim latest --role find", "CONFLICT", "RUNNING");

    let proposing =
        |path| json!({"disposition": "COMPLETE", "candidates": [candidate(path)]}).to_string();
    let submit = ["attempt", "submit", "--fence", fences[1]];
    assert_eq!(scene.refusal(&submit, &proposing("absent.js")), "INVALID_REQUEST");
    send(&scene, "submit", fences[1], &proposing("b.js"));
    send(&scene, "submit", fences[1], &proposing("b.js"));
    send(&scene, "submit", fences[0], COMPLETE);

    let task = scene.claim("check", fences[2]);
    assert_eq!((&task["files"], units(&scene.status(), "check")), (&json!(["b.js"]), [2, 1, 0]));
    let proof = json!({"candidate": task["candidates"][0]["id"], "purpose": "CLAIM_VALIDATION",
        "condition": "real", "result": "PROVED", "evidence": "seen"});
    send(
        &scene,
        "submit",
        fences[2],
        &json!({"disposition": "COMPLETE", "proofs": [proof]}).to_string(),
    );
    assert_eq!(scene.status()["verdict"], "FAILED");
    scene.ok(&["verify", "latest"]);
}

#[test]
fn remote_workers_run_units_at_once_and_only_a_known_version_is_reused() {
    let scene =
        Scene::new(&[outside("w", "each = ['*.py']\noutput = 'sarif'\nversion = 'scan 1'")]);
    scene.write("subject/a.py", "");
    scene.write("subject/b.py", "eval(x)");
    let meets =
        r#"echo * >> "$HERE/runs"; until [ $(wc -l < "$HERE/runs") = 2 ]; do sleep 0.05; done"#;
    scene.script("w.sh", &format!("{READ_TASK}\n{meets}\n{SCAN}"));
    let server = Served::new(&scene, "");
    let id = server.start();
    let worker = |name, version| {
        let line = format!(
            "worker --server http://{} --role w --once --env HERE --write .",
            server.address
        );
        let mut command = scene
            .command(&[&words(&line)[..], &["--worker-version", version, "--", "./w.sh"]].concat());
        command.env("ASSIZE_TOKEN", token(&scene, name, "work"));
        Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    };
    assert_eq!(exit_code(worker("old", "scan 0")), Some(2));
    let workers = [worker("one", "scan 1"), worker("two", "scan 1")];
    assert_eq!(workers.map(exit_code), [Some(0); 2]);
    assert_eq!(server.reaches(&id, "SEALED")["verdict"], "FAILED");
    assert_eq!(runs(&scene), ["a.py", "b.py"]);
    assert_eq!(units(&server.reaches(&server.start(), "SEALED"), "w"), [2, 2, 2]);

    // The same files in another folder are of no registered repository.
    std::fs::rename(scene.path("subject"), scene.path("elsewhere")).unwrap();
    scene.ok(&words("start elsewhere --config assize.toml"));
    let task =
        scene.ok(&["attempt", "claim", "latest", "--role", "w", "--worker-version", "scan 1"]);
    assert_eq!(task["files"], json!(["a.py"]));
}
