//! `assize worker`, with a server that comes and goes.

use std::process::Stdio;

use serde_json::json;

use crate::support::{
    Background, has_landlock,
    leases::mission,
    scene::{COMPLETE, Scene, attempts, exit_code, is_alive, outside},
    served::{Served, token},
    skipped, until,
};

/// A worker that has no store. `$HERE` is the scratch folder.
fn worker(scene: &Scene, server: &Served, role: &str, script: &str) -> Background {
    let script = format!("set -e; echo $$ >> \"$HERE/{role}.pids\"; {script}; echo '{COMPLETE}'");
    let url = format!("http://{}", server.address);
    let mut command = scene.command(&[
        "worker", "--server", &url, "--role", role, "--once", "--env", "HERE", "--write", ".",
        "--", "sh", "-c", &script,
    ]);
    command.env("ASSIZE_STORE", scene.path("none"));
    command.env("ASSIZE_TOKEN", token(scene, role, "work"));
    Background(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

const WAIT: &str = r#"while [ -d "$HERE/subject" ]; do sleep 0.05; done"#;

#[test]
fn killing_the_server_loses_nothing_that_it_acknowledged() {
    let roles = ["one", "two", "three"];
    let scene = Scene::new(&roles.map(|role| outside(role, "lease = '2m'")));
    let mut server = Served::new(&scene, "");
    let id = server.start();
    let script = r#"grep -q input a.js; until [ -e "$HERE/enough" ]; do
        n=$((n + 1)); echo $n | "$ASSIZE" attempt record; echo $n >> "$HERE/acknowledged"; done"#;
    let workers = roles.map(|role| worker(&scene, &server, role, script));
    let acknowledged = || scene.read("acknowledged").lines().count();
    for _ in 0..4 {
        let before = acknowledged();
        until("more records", || acknowledged() >= before + 8);
        server = server.restarted(&scene, "");
    }
    scene.write("enough", "");
    assert_eq!(workers.map(exit_code), [Some(0); 3]);
    let view = server.reaches(&id, "SEALED");
    assert_eq!((&view["verdict"], attempts(&view).len()), (&json!("SATISFIED"), 3));
    assert_eq!(scene.entries("recorded"), acknowledged());
    assert!(!scene.path("none").exists());
    scene.ok(&["verify"]);
}

#[test]
fn a_retry_gets_more_records_than_the_server_or_the_worker_holds_in_memory() {
    let scene = Scene::new(&[outside("agent", "lease = '1h'\nretries = 1")]);
    let server = Served::new(&scene, "");
    server.start();
    let record = |number| json!({"number": number, "records": [], "text": "x".repeat(500_000)});
    let records: Vec<_> = (0..12).map(record).collect();
    let fence = "the-first-fence-token";
    scene.claim("agent", fence);
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    assert_eq!(scene.json(&["attempt", "record", "--fence", fence], &lines).0, 0);
    scene.ok(&["attempt", "fail", "--fence", fence]);
    assert_eq!(exit_code(worker(&scene, &server, "agent", r#"cat > "$HERE/task""#)), Some(0));
    let task: serde_json::Value = serde_json::from_str(&scene.read("task")).unwrap();
    assert!(task["records"] == json!(records));
    assert_eq!(task["role"], "agent");
}

#[test]
fn a_cancellation_stops_the_command_and_is_acknowledged() {
    let scene = Scene::new(&[outside("agent", "lease = '1h'")]);
    let server = Served::new(&scene, "");
    let id = server.start();
    let working = worker(&scene, &server, "agent", WAIT);
    let pid = scene.worker("agent");
    server.post(&format!("assessments/{id}/cancel"), json!({})).value();
    server.reaches(&id, "CANCELED");
    assert_eq!(
        (is_alive(pid), exit_code(working), scene.entries("stop_acknowledged")),
        (false, Some(1), 1)
    );
}

#[test]
fn a_worker_keeps_its_result_through_an_outage_that_is_longer_than_its_lease() {
    let scene = Scene::new(&[outside("agent", "lease = '4s'")]);
    let server = Served::new(&scene, "");
    let script = r#"until [ -e "$HERE/go" ]; do sleep 0.05; done"#;
    let id = server.start();
    let working = worker(&scene, &server, "agent", script);
    scene.worker("agent");
    let Served { process, address, token, .. } = server;
    drop(process);
    scene.write("go", "");
    until("the lease to run out", || attempts(&scene.status()) == ["agent lease_expired"]);
    let server = Served::at(&scene, &address, "", token);
    assert_eq!(exit_code(working), Some(0));
    assert_eq!(attempts(&server.reaches(&id, "SEALED")), ["agent COMPLETED"]);
}

#[test]
fn a_worker_that_is_cut_off_past_its_lease_and_its_patience_stops_its_command() {
    let mut scene = Scene::new(&[outside("agent", "lease = '4s'")]);
    scene.set("ASSIZE_PATIENCE", "1s");
    let server = Served::new(&scene, "");
    let _ = server.start();
    let working = worker(&scene, &server, "agent", WAIT);
    let pid = scene.worker("agent");
    drop(server);
    assert_eq!((exit_code(working), is_alive(pid)), (Some(1), false));
}

#[test]
fn a_confined_command_gets_its_own_lease_and_neither_the_token_nor_the_workers_files() {
    if !has_landlock() {
        return skipped();
    }
    let scene = Scene::new(&[outside("agent", "mission = 'mission.json'")]);
    scene.write("mission.json", mission("m", None::<u32>).to_string());
    scene.write("home/notes", "private");
    let server = Served::new(&scene, "");
    let id = server.start();
    let script = r#"[ -z "$ASSIZE_TOKEN$ASSIZE_SERVER" ]; cat "$HERE/home/notes" && exit 1
        echo '{"service": "s", "action": "a"}' | "$ASSIZE" lease check "$ASSIZE_LEASE" > "$HERE/out" || :
        "$ASSIZE" lease complete "$ASSIZE_LEASE" >&2"#;
    assert_eq!(exit_code(worker(&scene, &server, "agent", script)), Some(0));
    assert!(scene.read("out").contains("receipt "), "{}", scene.read("out"));
    server.reaches(&id, "SEALED");
}

#[test]
fn a_script_is_the_workers_own_and_never_the_subjects() {
    let scene = Scene::new(&[outside("a", "")]);
    scene.write("own.sh", format!("echo '{COMPLETE}'"));
    for name in ["subject/own.sh", "subject/theirs.sh"] {
        scene.write(name, "exit 1");
    }
    let server = Served::new(&scene, "");
    server.start();
    let url = format!("http://{}", server.address);
    let work = |script| {
        let args = ["worker", "--server", &url, "--role", "a", "--once", "--", "sh", script];
        let mut command = scene.command(&args);
        command.env("ASSIZE_TOKEN", token(&scene, &script.replace(['.', '/'], "x"), "work"));
        command.output().unwrap().status.code()
    };
    assert_eq!(["./theirs.sh", "own.sh", "./own.sh"].map(work), [Some(2), Some(2), Some(0)]);
}

#[test]
fn a_failed_command_fails_its_attempt() {
    let scene = Scene::new(&[outside("exits", ""), outside("babbles", "")]);
    let server = Served::new(&scene, "");
    let id = server.start();
    for (role, script, reason) in [
        ("exits", "echo oops $ASSIZE_FENCE >&2; exit 7", "code 7"),
        ("babbles", "echo hi", "no contribution"),
    ] {
        assert_eq!(exit_code(worker(&scene, &server, role, script)), Some(1));
        assert!(server.reaches(&id, "BLOCKED")["blockers"].to_string().contains(reason));
    }
    assert_eq!(scene.status()["attempts"][0]["stderr"], "oops [REDACTED:variable]");
}
