//! A store that does not answer for a while, and what is left to see of work that broke off.

use std::{
    fs,
    sync::{Arc, Barrier},
};

use assize::Timestamp;
use assize_store::{Scope, Store};
use serde_json::{Value, json};

use crate::support::{
    commands::{column, words},
    evidence::{bytes, holds},
    mock::Mock,
    models::{DEEP, configure, is, says},
    scene::{ASSESS, Scene, attempts, outside, role},
    served::{Served, token},
    until,
};

/// Keeps every writer waiting, until it is dropped.
struct Stall {
    barrier: Arc<Barrier>,
    store: Store,
}

impl Stall {
    fn new(scene: &Scene) -> Self {
        let store = scene.store();
        let barrier = Arc::new(Barrier::new(2));
        let shared = barrier.clone();
        drop(store.write_in(Scope::Store, move |_| {
            shared.wait();
            shared.wait();
            Ok::<_, assize_store::Error>(())
        }));
        barrier.wait();
        Self { barrier, store }
    }

    /// How many files of finished work are whole on disk.
    fn kept(&self) -> usize {
        let assessments = fs::read_dir(self.store.folder().join("work")).into_iter().flatten();
        let files = assessments.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
        let kept =
            files.flatten().filter(|it| it.path().extension().is_some_and(|end| end == "kept"));
        kept.filter(|file| fs::read(file.path()).unwrap().trim_ascii_end().ends_with(b"}")).count()
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.barrier.wait();
    }
}

fn time(text: &Value) -> i64 {
    text.as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn a_finished_result_outlives_a_kill_of_its_runner() {
    let scene = Scene::new(&[role("a", "await go", "")]);
    let runner = scene.spawn(ASSESS);
    scene.worker("a");
    let stall = Stall::new(&scene);
    scene.write("go", "");
    until("the result to be kept", || stall.kept() == 1);
    drop(runner);
    drop(stall);
    assert_eq!(attempts(&scene.ok(&words("resume latest"))), ["a interrupted", "a COMPLETED"]);
    assert_eq!((scene.pids("a").len(), scene.copies()), (1, 0));
    scene.ok(&["verify"]);
}

#[test]
fn a_models_reply_outlives_a_kill_of_its_runner() {
    let scene = Scene::new(&[]);
    let answer = Arc::new(Barrier::new(2));
    let shared = answer.clone();
    let mock = Mock::new(move |seen| {
        shared.wait();
        says("CONFIRMED")(seen)
    });
    configure(&scene, &mock, "", "");
    let runner = scene.spawn(&words(DEEP));
    until("the first call", || mock.seen().len() == 1);
    let stall = Stall::new(&scene);
    answer.wait();
    until("the reply to be kept", || stall.kept() == 1);
    drop(runner);
    drop(stall);
    mock.script(says("CONFIRMED"));
    scene.exits(1, &words("resume latest"));
    assert_eq!(mock.seen().iter().filter(|seen| is(seen, "threat")).count(), 1);
    scene.ok(&["verify"]);
}

#[test]
fn an_interrupted_assessment_is_listed_and_counted_as_one() {
    let scene = Scene::new(&[role("a", "await go", "")]);
    let runner = scene.spawn(ASSESS);
    scene.worker("a");
    let id = scene.status()["id"].take();
    scene.write("waiting.toml", format!("policies = []\n{}", outside("b", "")));
    for _ in 0..3 {
        scene.ok(&words("start subject --config waiting.toml"));
    }
    let interrupted =
        || column(&scene.ok(&words("list --interrupted --limit 1"))["assessments"], "id");
    assert_eq!(interrupted(), json!([]));
    drop(runner);
    assert_eq!(interrupted(), json!([id]));
    let listed = String::from_utf8(scene.run(&["list"], "").stdout).unwrap();
    assert_eq!(listed.matches("RUNNING (interrupted)").count(), 1, "{listed}");

    // It stays so once the server has recorded the interruption.
    let server = Served::new(&scene, "");
    let id = id.as_str().unwrap();
    server.reaches(id, "BLOCKED");
    assert_eq!(
        column(&server.get("assessments?interrupted=true")["assessments"], "id"),
        json!([id])
    );
    let gauge = |count| {
        let line = format!("\nassize_assessments_interrupted {count}\n");
        until(&line, || server.send("GET /metrics", &[], "").body.contains(&line));
    };
    gauge(1);
    scene.ok(&["cancel", id]);
    gauge(0);
}

#[test]
fn an_interrupted_attempt_ends_at_its_last_sign_of_life() {
    let script = "echo 1 | assize attempt record; touch recorded; await never";
    let scene = Scene::new(&[role("a", script, "")]);
    let runner = scene.spawn(ASSESS);
    until("its record", || scene.path("recorded").exists());
    drop(runner);
    // A sign of life may be dated a little ahead.
    let latest = Timestamp::now().as_millisecond() + 200;
    until("time to pass", || Timestamp::now().as_millisecond() > latest);
    let ended = time(&scene.ok(&words("resume latest --no-run"))["attempts"][0]["ended_at"]);
    let log = scene.ok(&words("log latest"));
    let at = |kind| {
        time(
            &log["entries"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap()["at"],
        )
    };
    assert!(at("attempt_started") < ended && ended < at("attempt_failed"));
    scene.ok(&["verify"]);
}

#[test]
fn a_failed_roles_last_lines_are_kept_redacted_for_those_who_may_disclose() {
    let script = "seq 50 >&2; echo it-broke $MY_TOKEN $ASSIZE_FENCE >&2; exit 3";
    let mut scene = Scene::new(&[role("a", script, "sandbox = false")]);
    scene.set("MY_TOKEN", "CANARY-of-no-shape");
    scene.exits(4, ASSESS);
    let stderr = scene.status()["attempts"][0]["stderr"].take();
    let lines: Vec<_> = stderr.as_str().unwrap().lines().collect();
    assert_eq!((lines.len(), lines[19]), (20, "it-broke [REDACTED:variable] [REDACTED:variable]"));
    assert!(holds(&scene.run(&words("status latest"), "").stdout, "| it-broke"));
    scene.ok(&words("store backup -o all.db"));
    assert!(!holds(&bytes(&scene, "all.db"), "CANARY"));

    let reader = token(&scene, "reader", "read");
    assert!(!scene.ok(&["status", "latest", "--token", &reader]).to_string().contains("it-broke"));
    let server = Served::at(&scene, "127.0.0.1:0", "", reader);
    assert!(!server.get("assessments/latest").to_string().contains("it-broke"));
    drop(server);

    scene.ok(&words("cancel latest"));
    scene.ok(&words("store prune --before 2999-01-01"));
    assert_eq!(scene.status()["attempts"][0]["stderr"], Value::Null);
}

#[test]
fn a_built_in_policy_stops_at_its_timeout() {
    let scene = Scene::new(&[]);
    let steps = "      - run: make\n".repeat(2000);
    for n in 0..100 {
        let workflow =
            format!("# {n}\non: push\npermissions: {{}}\njobs:\n  a:\n    steps:\n{steps}");
        scene.write(&format!("subject/.github/workflows/{n}.yml"), workflow);
    }
    let policy = "security/github-actions-supply-chain";
    scene.ok(&["start", "subject", "--policy", policy]);
    let view = scene.exits(4, &["resume", "latest", "--timeout", &format!("{policy}=1ms")]);
    assert_eq!(attempts(&view), [format!("{policy} timeout")]);
}

#[test]
fn an_expiry_that_a_worker_was_told_of_is_in_the_journal() {
    let scene = Scene::started(&[outside("a", "lease = '100ms'")]);
    let fence = "a-fence-of-its-own";
    scene.ok(&["attempt", "claim", "latest", "--role", "a", "--fence", fence, "--no-copy"]);
    until("its lease to run out", || attempts(&scene.status()) == ["a lease_expired"]);
    assert_eq!(scene.entries("attempt_failed"), 0);
    assert_eq!(scene.refusal(&["attempt", "heartbeat", "--fence", fence], ""), "STALE_FENCE");
    assert_eq!(scene.entries("attempt_failed"), 1);
}
