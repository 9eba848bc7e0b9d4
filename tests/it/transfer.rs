//! Moving an unfinished assessment to another store, by a file.

use std::{fs, os::unix::fs::MetadataExt};

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{refused, words},
    project,
    scene::{ASSESS, COMPLETE, Scene, attempts, exit_code, is_alive},
    subjects::{UNPINNED, WORKFLOW, commit, repository},
    until,
};

/// It records one more step in each attempt, and completes with the third.
const STEPS: &str = r#"task=$(cat); echo '"step"' | "$ASSIZE" attempt record
    case $task in *'"step","step"'*) grep -q input a.js || exit 1;; *) exec sleep 200;; esac"#;

fn key(sandbox: &Sandbox) -> String {
    sandbox.ok(&["key", "show"])["public_key"].as_str().unwrap().into()
}

/// Hands the latest assessment over, and imports it.
fn carry(from: &Sandbox, to: &Sandbox) -> Value {
    let output = from.run(&words("export latest --format transfer -o t"), "");
    assert!(String::from_utf8(output.stderr).unwrap().contains("holds source"));
    assert_eq!(from.path("t").metadata().unwrap().mode() & 0o777, 0o600);
    fs::copy(from.path("t"), to.path("t")).unwrap();
    to.ok(&["store", "import", "t", "--public-key", &key(from)])
}

#[test]
fn a_run_goes_to_another_store_and_back_with_its_records() {
    let done = format!("[[role]]\nid = 'done'\ncommand = ['echo', '{COMPLETE}']\n");
    let first =
        Scene::new(&[done, "[[role]]\nid = 'w'\ncommand = ['./w.sh']\nafter = ['done']".into()]);
    first.script("w.sh", &format!("{STEPS}\necho '{COMPLETE}'"));
    let second = Scene::new(&[]);
    let records = |scene: &Scene| {
        scene.json(&["log", "latest"], "").1.to_string().matches("recorded").count()
    };

    let runner = first.spawn(ASSESS);
    until("a record", || records(&first) == 1);
    refused(&first, "export latest --format transfer -o subject", "INVALID_REQUEST", "regular");
    let pid = first
        .store()
        .read(|it| it.processes(first.status()["id"].as_str().unwrap()))
        .unwrap()
        .pop();
    assert_eq!(carry(&first, &second)["added"], true);
    assert_eq!((exit_code(runner), is_alive(pid.unwrap().1.pid)), (Some(4), false));
    assert_eq!(first.status()["handed_over"], true);
    refused(&first, "resume latest --force", "CONFLICT", "handed over");
    first.ok(&["verify"]);

    let runner = second.spawn(&["resume", "latest"]);
    until("a second record", || records(&second) == 2);
    assert_eq!(second.ok(&["store", "import", "t", "--public-key", &key(&first)])["added"], false);
    carry(&second, &first);
    assert_eq!(exit_code(runner), Some(4));

    let view = first.ok(&["resume", "latest"]);
    assert_eq!(
        attempts(&view),
        ["done COMPLETED", "w interrupted", "w interrupted", "w COMPLETED"]
    );
    first.ok(&words("export latest --format bundle -o b"));
    first.ok(&words("verify ./b --config assize.toml --require SATISFIED"));
    for scene in [first, second] {
        scene.ok(&["verify"]);
    }
}

#[test]
fn a_change_takes_its_baseline_along() {
    for baseline in ["base", "latest"] {
        let first = repository(UNPINNED);
        first.exits(1, &["assess", "repo"]);
        first.write(WORKFLOW, format!("# moved down\n{UNPINNED}"));
        commit(&first);
        first.ok(&words(&format!("start repo --base HEAD^ --baseline {baseline}")));
        let second = Sandbox::new();
        let id = carry(&first, &second)["id"].take();
        let view = second.ok(&["resume", "latest"]);
        assert_eq!((&view["id"], &view["tally"]["waived"]), (&id, &json!(1)), "{baseline}");
        second.ok(&["verify"]);
    }
}

#[test]
fn a_transfer_that_is_untrusted_changed_or_forked_adds_nothing() {
    let first = repository(UNPINNED);
    first.ok(&["start", "repo"]);
    refused(&first, "export latest --format transfer -o absent/t", "NOT_FOUND", "absent");
    assert_eq!(first.ok(&["status", "latest"])["handed_over"], false);
    first.ok(&words("export latest --format transfer -o t"));

    let second = Sandbox::new();
    let import = format!("store import t --public-key {}", key(&first));
    second.write("t", first.read("t"));
    refused(&second, "store import t", "INVALID_REQUEST", "not a trusted public key");
    second.write("t", first.read("t").replacen("\"ended\":false", "\"ended\":true", 1));
    refused(&second, &import, "INVALID_REQUEST", "changed after it was signed");
    assert_eq!(second.ok(&["list"])["assessments"], json!([]));

    // The first store takes the work back, and so does the second, and each goes on.
    first.ok(&["store", "import", "t"]);
    second.write("t", first.read("t"));
    second.ok(&words(&import));
    first.ok(&words("export latest --format transfer -o t"));
    second.write("t", first.read("t"));
    refused(&second, &import, "CONFLICT", "another journal");
    second.exits(1, &["resume", "latest"]);
    refused(&second, "export latest --format transfer -o t", "CONFLICT", "unfinished");
}

#[test]
fn the_first_format_is_still_taken_up() {
    let sandbox = Sandbox::new();
    let file = fs::read_to_string(project("tests/fixtures/files/v1/transfer")).unwrap();
    let header: Value = serde_json::from_str(file.lines().next().unwrap()).unwrap();
    sandbox.write("t", &file);
    sandbox.ok(&["store", "import", "t", "--public-key", header["signer"].as_str().unwrap()]);
    assert_eq!(sandbox.ok(&["resume", "latest"])["programs"][0]["launch"]["version"], "2.0");
}
