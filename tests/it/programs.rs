//! A role's program is frozen with the subject, and changes only by an update that shows.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    commands::{refused, words},
    evidence::{PRUNE, on_disk},
    scene::{ASSESS, COMPLETE, Scene, attempts},
    until,
};

const START: &str = "subject --config gate/assize.toml";

/// A scene whose configuration lies in `gate`, with one role that may write to `out`.
fn gate(keys: &str) -> Scene {
    let mut scene = Scene::new(&[]);
    let out = scene.path("out").display().to_string();
    let role = format!("[[role]]\nid = 'w'\nenv = ['OUT']\nwrite = ['{out}']\n{keys}");
    scene.write("gate/assize.toml", format!("policies = []\n{role}"));
    scene.write("out/.keep", "");
    scene.set("OUT", &out);
    scene
}

fn on(scene: &Scene, code: i32, verb: &str) -> Value {
    scene.exits(code, &words(&format!("{verb} {START}")))
}

#[test]
fn another_host_resumes_with_nothing_from_the_first_hosts_disk() {
    let mut scene = gate(
        "command = ['./bin/w.sh', '--rules=./rules.txt', './src']\ninputs = ['../lib/*.sh', 'data']",
    );
    let script = r#"touch "$OUT/on"; until [ -e "$OUT/go" ]; do sleep 0.02; done
        . "$(dirname "$0")/../../lib/result.sh"; [ "$2" = ./src ] || exit 1
        cat "${1#--rules=}" "$(dirname "$0")/../data/deep/x" > "$OUT/read"; result"#;
    scene.script("gate/bin/w.sh", script);
    scene.write("gate/rules.txt", "rules ");
    scene.write("gate/data/deep/x", "data");
    scene.write("lib/result.sh", r#"result() { echo '{"disposition": "PARTIAL"}'; }"#);
    let runner = scene.spawn(&words(&format!("assess {START}")));
    until("the role", || scene.path("out/on").exists());
    drop(runner);

    scene.write("lib/result.sh", format!("result() {{ echo '{COMPLETE}'; }}"));
    ["gate", "subject"].iter().for_each(|it| fs::remove_dir_all(scene.path(it)).unwrap());
    // On PostgreSQL, this host's own folder is under its home.
    let home = scene.path("home/other");
    scene.set("HOME", home.to_str().unwrap());
    let resumed = scene.spawn(&["resume", "latest"]);
    until("a second attempt", || scene.entries("attempt_started") == 2);
    scene.write("out/go", "");
    assert_eq!(crate::support::scene::exit_code(resumed), Some(3));
    assert_eq!(scene.read("out/read"), "rules data");
}

#[test]
fn a_program_has_one_digest_wherever_it_lies_and_no_path_in_its_plan() {
    let digest = |script: &str| {
        let scene = Scene::new(&[
            "[[role]]\nid = 'w'\ncommand = ['sh', './w.sh']\ninputs = ['lib/**']".into(),
        ]);
        scene.write("w.sh", format!("{script}; echo '{COMPLETE}'"));
        scene.write("lib/a.py", "");
        scene.write("lib/__pycache__/a.pyc", scene.1.clone());
        let view = scene.ok(ASSESS);
        scene.ok(&words("export latest --format bundle -o b"));
        assert!(!scene.read("b").contains(scene.path("").to_str().unwrap()));
        view["programs"][0]["digest"].clone()
    };
    assert_eq!(digest(":"), digest(":"));
    assert_ne!(digest(":"), digest("true"));
}

#[test]
fn an_update_starts_the_work_over_and_shows_in_every_export() {
    let scene = gate("command = ['./w.sh']");
    scene.script("gate/w.sh", r#"echo '"old"' | "$ASSIZE" attempt record; exit 1"#);
    on(&scene, 4, "assess");
    scene.script("gate/w.sh", &format!("cat > \"$OUT/task\"; echo '{COMPLETE}'"));
    assert_eq!(attempts(&scene.exits(4, &["resume", "latest"])), ["w exit", "w exit"]);
    refused(&scene, "resume latest --config gate/assize.toml", "INVALID_REQUEST", "frozen");
    refused(&scene, "resume latest --update x --config gate/assize.toml", "NOT_FOUND", "`x`");

    let view = scene.ok(&words("resume latest --update w --config gate/assize.toml"));
    assert!(scene.read("out/task").contains(r#""records":[]"#));
    let program = &view["programs"][0];
    assert!(
        program["updates"][0]["actor"].is_string()
            && program["updates"][0]["from"] != program["digest"]
    );
    let text = |args: &str| String::from_utf8(scene.run(&words(args), "").stdout).unwrap();
    for view in [
        "status latest",
        "export latest --format markdown",
        "export latest --format html",
        "export latest --format sarif",
    ] {
        assert!(text(view).contains("Program updated during the run: w"), "{view}");
    }
    assert!(
        text("export latest --format cer")
            .contains(program["updates"][0]["from"].as_str().unwrap())
    );
    assert!(text("list").contains("(updated)"));
    scene.ok(&words("export latest --format bundle -o b"));
    assert_eq!(&scene.ok(&["verify", "./b"])["programs"][0], program);
}

#[test]
fn each_attempt_records_its_tool_and_that_tools_version() {
    let mut scene = gate("command = ['tool']\nversion = ['tool', '--version']");
    scene.put_on_path("bin");
    let tool = |version: &str, code| {
        scene.script(
            "bin/tool",
            &format!("[ -z \"$1\" ] || {{ {version}; exit; }}; echo '{COMPLETE}'; exit {code}"),
        );
    };
    tool("echo broken >&2; false", 0);
    let attempt = &on(&scene, 4, "assess")["attempts"][0];
    assert!(attempt["reason"].as_str().unwrap().starts_with("its `version` failed"), "{attempt}");
    assert_eq!((&attempt["stderr"], &attempt["launch"]), (&json!("broken"), &Value::Null));
    tool("echo tool 1", 1);
    scene.exits(4, &["resume", "latest"]);
    tool("echo tool 2", 0);
    let view = scene.ok(&["resume", "latest"]);
    let [first, second] = [1, 2].map(|n| &view["attempts"][n]["launch"]);
    assert_eq!((&first["version"], &second["version"]), (&json!("tool 1"), &json!("tool 2")));
    assert_ne!(first["executable"], second["executable"]);
}

#[test]
fn a_program_of_a_virtual_environment_runs_where_it_lies() {
    let scene = gate("command = ['./.venv/bin/python']");
    scene.write("gate/.venv/pyvenv.cfg", "");
    scene.write("gate/.venv/lib/result", COMPLETE);
    scene.script("gate/.venv/bin/python", r#"cat "$(dirname "$0")/../lib/result""#);
    assert_eq!(on(&scene, 0, "assess")["programs"][0]["tool"], "python");

    // An auditor who lacks it can still check the plan.
    on(&scene, 0, "start");
    let sealed = scene.ok(&["list"])["assessments"][1]["id"].take();
    fs::remove_dir_all(scene.path("gate/.venv")).unwrap();
    scene.ok(&["verify", sealed.as_str().unwrap(), "--config", "gate/assize.toml", "--rerun"]);

    fs::remove_dir_all(scene.path("gate")).unwrap();
    let attempt = &scene.exits(4, &["run", "latest"])["attempts"][0];
    assert!(attempt["reason"].as_str().unwrap().contains("--update w"), "{attempt}");
}

#[test]
fn a_file_of_the_subject_never_stands_in_for_one_of_the_program() {
    let cases = [
        ("['sh', './absent.sh']", "no file `./absent.sh`"),
        ("['sh', '-c', './own.sh --strict']", "no file `./own.sh --strict`"),
        ("['/usr/bin/python3.11', '-u', 'own.sh']", "would be run from the subject"),
        ("['scan', '--rules=./a.js']", "no file `./a.js`"),
    ];
    for (command, naming) in cases {
        let scene = gate(&format!("command = {command}"));
        scene.script("gate/own.sh", "");
        refused(&scene, &format!("assess {START}"), "INVALID_REQUEST", naming);
    }

    let scene = gate("command = ['sh', '-c', 'cat $0/result', './rules']\ninputs = ['rules/*']");
    scene.write("gate/rules/result", COMPLETE);
    scene.write("subject/rules/result", "");
    on(&scene, 0, "assess");
}

#[test]
fn a_program_that_cannot_be_frozen_is_refused_at_the_start() {
    let cases = [
        ("command = ['./absent.sh']", "INVALID_REQUEST", "no file `./absent.sh`"),
        ("command = ['./assize.toml']", "INVALID_REQUEST", "not an executable"),
        ("command = ['true']\ninputs = ['*.py']", "INVALID_REQUEST", "`*.py` matches no file"),
        ("command = ['true']\ninputs = ['/etc/*']", "INVALID_REQUEST", "beside the configuration"),
        ("command = ['cat', '../home/.pgpass']", "INVALID_REQUEST", "holds a password"),
        ("command = ['cat', './large']", "LIMIT_EXCEEDED", "256 MiB"),
        (
            "command = ['true']\nsandbox = false\nnetwork = false",
            "INVALID_REQUEST",
            "needs the sandbox",
        ),
        ("", "INVALID_REQUEST", "`env` needs a `command`"),
    ];
    for (keys, code, naming) in cases {
        let scene = gate(keys);
        scene.write("home/.pgpass", "");
        fs::File::create(scene.path("gate/large")).unwrap().set_len(257 << 20).unwrap();
        refused(&scene, &format!("assess {START}"), code, naming);
    }
}

#[test]
fn a_key_covers_the_program() {
    let scene = gate("command = ['./w.sh']");
    scene.script("gate/w.sh", &format!("echo '{COMPLETE}'"));
    on(&scene, 0, "assess --key k");
    scene.script("gate/w.sh", "exit 1");
    refused(&scene, &format!("assess --key k {START}"), "IDEMPOTENCY_CONFLICT", "started");
}

#[test]
fn a_prune_keeps_the_programs_of_unfinished_work_on_sqlite() {
    let scene = gate("command = ['./w.sh']");
    scene.script("gate/w.sh", "exit 1 # first-program");
    on(&scene, 4, "assess");
    scene.script("gate/w.sh", &format!("echo '{COMPLETE}' # second-program"));
    scene.ok(&words("resume latest --no-run --update w --config gate/assize.toml"));
    scene.ok(PRUNE);
    scene.ok(&["verify"]);
    scene.ok(&["run", "latest"]);
    scene.ok(PRUNE);
    scene.ok(&["verify"]);
    assert!(!on_disk(&scene, "first-program") && !on_disk(&scene, "second-program"));
}
