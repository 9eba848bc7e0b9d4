//! Roles that are child processes, well and badly behaved.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    scene::{ASSESS, Scene, attempts, is_alive, outside, role},
    until,
};

#[test]
fn roles_run_side_by_side_and_in_order() {
    let scene = Scene::new(&[
        role("last", "[ -e a.done ] && [ -e b.done ] || exit 1", "after = ['a', 'b']"),
        role("a", "await b.pids; touch a.done", ""),
        role("b", "await a.pids; touch b.done", ""),
    ]);
    assert_eq!(attempts(&scene.ok(ASSESS)), ["a COMPLETED", "b COMPLETED", "last COMPLETED"]);
}

#[test]
fn jobs_limits_how_many_run_at_once() {
    let scene = Scene::new(&["a", "b", "c", "d"].map(|id| role(id, "", "")));
    scene.ok(&[ASSESS, &["--jobs", "2"]].concat());
    let mut running = 0;
    let mut most = 0;
    for entry in scene.ok(&["log", "latest"])["entries"].as_array().unwrap() {
        running += i32::from(entry["kind"] == "attempt_started");
        running -= i32::from(entry["kind"] == "contribution_admitted");
        most = most.max(running);
    }
    assert!((1..=2).contains(&most), "{most}");
}

#[test]
fn a_retry_cites_its_parent_and_gets_its_records() {
    let script = r#"grep -q '"records":\[{"done":1}\]' || {
        echo '{"done":1}' | "$ASSIZE" attempt record; exit 1; }"#;
    let view = Scene::new(&[role("a", script, "retries = 1")]).ok(ASSESS);
    assert_eq!(attempts(&view), ["a exit", "a COMPLETED"]);
    assert_eq!(view["attempts"][1]["parent"], view["attempts"][0]["id"]);

    let view = Scene::new(&[role("a", "exit 1", "retries = 1")]).exits(4, ASSESS);
    assert_eq!(attempts(&view), ["a exit", "a exit"]);
}

#[test]
fn a_bad_worker_fails_its_own_attempt_and_nothing_else() {
    let bad = [
        ("rubbish", r"printf '\377\0<html>'; exit", "bad_output"),
        ("silent", "exit", "bad_output"),
        ("twice", r#"echo '{"disposition": "PARTIAL"}'"#, "bad_output"),
        ("judge", r#"echo '{"disposition": "COMPLETE", "verdict": "OK"}'; exit"#, "bad_output"),
        ("wordy", r#"printf '{"%0100000d": 1}' 0; exit"#, "bad_output"),
        ("flood", "yes", "bad_output"),
        ("crash", r#"echo '{"disposition": "COMPLETE"}'; kill -9 $$"#, "exit"),
    ];
    let mut roles: Vec<_> = bad.iter().map(|(id, script, _)| role(id, script, "")).collect();
    roles.extend([
        role("slow", "await never", "timeout = '200ms'"),
        outside("absent", "command = ['absent.sh']"),
        role("held", "", "after = ['flood']"),
        role("noisy", "head -c 5000000 /dev/zero >&2", ""),
        role("finds", "trap 'exit 1' EXIT", "ok_exit_codes = [1]"),
    ]);
    let scene = Scene::new(&roles);
    let view = scene.exits(4, ASSESS);
    let mut expected: Vec<_> = bad.iter().map(|(id, _, cause)| format!("{id} {cause}")).collect();
    expected.extend(
        ["slow timeout", "absent error", "noisy COMPLETED", "finds COMPLETED"].map(Into::into),
    );
    assert_eq!(attempts(&view), expected);
    assert_eq!((&view["state"], &view["verdict"]), (&json!("BLOCKED"), &Value::Null));
    assert!(view["attempts"][4]["reason"].as_str().unwrap().len() <= assize_kernel::limits::REASON);
    assert!(!scene.pids("flood").into_iter().any(is_alive));
    scene.ok(&["verify"]);
}

#[test]
fn a_task_larger_than_a_pipe_need_not_be_read() {
    let script = r#"[ -e saved ] || {
        touch saved; printf '"%0500000d"' 0 | "$ASSIZE" attempt record; exit 1; }"#;
    let scene = Scene::new(&[role("a", script, "retries = 1")]);
    assert_eq!(attempts(&scene.ok(ASSESS)), ["a exit", "a COMPLETED"]);
    assert_eq!(scene.entries("recorded"), 1);
}

#[test]
fn a_worker_that_ignores_sigterm_is_killed() {
    let scene = Scene::new(&[role("deaf", "trap '' TERM; touch ready; await never", "")]);
    let _runner = scene.spawn(ASSESS);
    until("the trap to be set", || scene.path("ready").exists());
    assert_eq!(scene.ok(&["cancel", "latest"])["state"], "CANCELED");
    assert!(!is_alive(scene.worker("deaf")));
}

#[test]
fn children_left_behind_are_killed() {
    // One keeps the pipes, one drops the environment, and one leaves the process group.
    let script = r#"for how in env 'env -i' setsid; do
        $how /bin/sh -c 'echo $$ >> child.pids; touch "$0"; exec sleep 200' "$how.up" &
        await "$how.up"
    done"#;
    let scene = Scene::new(&[role("a", script, "")]);
    assert_eq!(attempts(&scene.ok(ASSESS)), ["a COMPLETED"]);
    assert_eq!(scene.pids("child").into_iter().map(is_alive).collect::<Vec<_>>(), [false; 3]);
}

#[test]
fn the_tail_of_standard_error_is_shown() {
    let unbound = json!({"disposition": "COMPLETE", "candidates": [
        {"id": "c", "weakness": "w", "control": "c", "claim": "", "anchors": []}]});
    let ends = [
        "exit 3".into(),
        format!("echo '{unbound}'; exit"),
        r#""$ASSIZE" attempt fail --reason 'no licence'; await never"#.into(),
    ];
    for end in ends {
        let script = format!(r"seq -f 'line %g.' 5000 >&2; printf 'hunter%d\033[2J' 2 >&2; {end}");
        let scene = Scene::new(&[role("a", &script, "")]);
        let output = scene.run(ASSESS, "");
        let shown = String::from_utf8(output.stderr).unwrap();
        assert!(shown.contains("line 5000.") && shown.contains("hunter2"), "{end}: {shown}");
        assert!(!shown.contains("line 1.") && !shown.contains('\x1b'), "{shown}");
        assert!(shown.contains(scene.status()["attempts"][0]["reason"].as_str().unwrap()));
        assert!(String::from_utf8(output.stdout).unwrap().contains("assize resume"));
    }
}

#[test]
fn each_attempt_has_a_private_copy_that_is_removed() {
    let vandal = r#"cd "$copy"; echo changed > a.js; mkdir -p cache/x; chmod 500 cache ."#;
    let reader = r#"cmp "$copy/a.js" subject/a.js && [ ! -e "$copy/cache" ] || exit 1"#;
    let scene = Scene::new(&[role("a", vandal, ""), role("b", reader, "after = ['a']")]);
    scene.ok(&[ASSESS, &["--store", "../relative"]].concat());
    assert_eq!(scene.read("subject/a.js"), "query(input)\n");
    assert_eq!(fs::read_dir(scene.path("../relative/work")).unwrap().count(), 0);
}
