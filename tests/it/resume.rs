//! Stopping a run in every way, and going on or giving up afterwards.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;

use crate::support::{
    Background,
    scene::{ASSESS, COMPLETE, Scene, attempts, exit_code, is_alive, outside, role, signal},
    until,
};

const FENCE: &str = "an-outside-fence-token";
const RESUMED: [&str; 3] = ["quick COMPLETED", "slow interrupted", "slow COMPLETED"];

/// A run in which `quick` has completed, and the pid of `slow`, whose first attempt never ends.
fn half_way(args: &[&str]) -> (Scene, Background, i32) {
    let slow = role("slow", "[ -e hung ] || { touch hung; await never; }", "after = ['quick']");
    let scene = Scene::new(&[role("quick", "", ""), slow]);
    let runner = scene.spawn(args);
    until("the worker to hang", || scene.path("hung").exists());
    let worker = scene.worker("slow");
    (scene, runner, worker)
}

/// Stops a runner outside any transaction, since one that is stalled inside cannot be deposed.
fn stall(scene: &Scene, runner: &Background) {
    let pid = rustix::process::Pid::from_child(&runner.0);
    let stop = move |_: &assize_store::Writer| {
        rustix::process::kill_process(pid, Signal::STOP).unwrap();
        let stat = format!("/proc/{}/stat", pid.as_raw_pid());
        until("the runner to stop", || std::fs::read_to_string(&stat).unwrap().contains(") T "));
        Ok::<_, assize_store::Error>(())
    };
    scene.store().write_in(assize_store::Scope::Store, stop).wait().unwrap();
}

#[test]
fn after_a_kill_only_the_interrupted_attempt_runs_again() {
    let (scene, runner, worker) = half_way(ASSESS);
    assert_eq!(scene.refusal(&["run", "latest"], ""), "CONFLICT");
    assert_eq!(scene.refusal(&["resume", "latest"], ""), "CONFLICT");
    let before = scene.status();
    drop(runner);
    let after = scene.status();
    assert!(before["interrupted"] == false && after["interrupted"] == true);
    assert!(before["head"] == after["head"] && is_alive(worker), "a read disturbs nothing");

    assert_eq!(attempts(&scene.ok(&["resume", "latest"])), RESUMED);
    assert_eq!((scene.pids("quick").len(), is_alive(worker), scene.copies()), (1, false, 0));
    assert_eq!(scene.refusal(&["resume", "latest"], ""), "CONFLICT");
    assert_eq!(scene.refusal(&["cancel", "latest"], ""), "CONFLICT");
}

#[test]
fn a_signal_stops_the_workers_and_is_recorded() {
    for stop in [Signal::TERM, Signal::INT] {
        let (scene, runner, worker) = half_way(ASSESS);
        signal(&runner, stop);
        assert_eq!((exit_code(runner), is_alive(worker)), (Some(4), false));
        assert_eq!((scene.entries("attempt_failed"), scene.copies()), (1, 0));
        assert_eq!(attempts(&scene.ok(&["resume", "latest"])), RESUMED);
    }
}

#[test]
fn a_deadline_ends_the_run_resumably() {
    let scene = Scene::started(&[role("a", "await go", "")]);
    let output = scene.run(&["run", "latest", "--deadline", "300ms"], "");
    assert_eq!(output.status.code(), Some(4));
    assert!(String::from_utf8(output.stdout).unwrap().contains("To continue: assize "));
    assert!(!scene.pids("a").into_iter().any(is_alive));
    scene.write("go", "");
    assert_eq!(scene.ok(&["resume", "latest"])["verdict"], "SATISFIED");
}

#[test]
fn a_stop_during_the_copy_leaves_none_of_it() {
    let scene = Scene::new(&[role("a", "await never", "")]);
    (0..1500).for_each(|n| scene.write(&format!("subject/{n}"), ""));
    let runner = scene.spawn(ASSESS);
    until("the copy to begin", || scene.copies() > 0);
    signal(&runner, Signal::TERM);
    assert_eq!((exit_code(runner), scene.copies()), (Some(4), 0));
}

#[test]
fn force_deposes_a_stalled_runner() {
    let (scene, runner, worker) = half_way(ASSESS);
    stall(&scene, &runner);
    let view = scene.ok(&["resume", "latest", "--force", "--no-run"]);
    assert_eq!(attempts(&view), ["quick COMPLETED", "slow taken_over"]);
    assert!(!is_alive(worker));
    signal(&runner, Signal::CONT);
    assert_eq!((exit_code(runner), &scene.status()["head"]), (Some(4), &view["head"]));
    assert_eq!(scene.ok(&["run", "latest"])["verdict"], "SATISFIED");
}

#[test]
fn a_deposed_runner_does_not_even_finish_a_cancellation() {
    let scene = Scene::new(&[role("a", "await never", ""), outside("b", "lease = '1h'")]);
    let runner = scene.spawn(ASSESS);
    scene.worker("a");
    stall(&scene, &runner);
    scene.ok(&["resume", "latest", "--force", "--no-run"]);
    scene.claim("b", FENCE);
    let cancel = scene.spawn(&["cancel", "latest"]);
    until("the request", || scene.status()["cancel_requested"] == true);
    drop(cancel);
    let revision = scene.ok(&["attempt", "fail", "--fence", FENCE])["revision"].take();
    signal(&runner, Signal::CONT);
    assert_eq!((exit_code(runner), &scene.status()["revision"]), (Some(4), &revision));
}

#[test]
fn beside_a_live_owner_a_failed_role_is_reopened_for_it() {
    let flaky = role("flaky", "[ -e fixed ] || exit 1; touch go", "");
    let scene = Scene::started(&[flaky, role("long", "await go", "")]);
    let runner = scene.spawn(&["run", "latest"]);
    until("the failure", || scene.status()["state"] == "BLOCKED");
    scene.write("fixed", "");
    assert_eq!(scene.ok(&["resume", "latest"])["verdict"], "SATISFIED");
    assert_eq!((exit_code(runner), scene.entries("owner_taken")), (Some(0), 1));
}

#[test]
fn a_skipped_role_and_those_after_it_are_gaps() {
    let scene = Scene::new(&[role("a", "exit 1", ""), role("b", "", "after = ['a']")]);
    let head = scene.exits(4, ASSESS)["head"].take();
    scene.refusal(&["resume", "latest", "--skip", "typo"], "");
    assert_eq!(scene.status()["head"], head);
    let view = scene.exits(3, &["resume", "latest", "--skip", "a"]);
    assert_eq!(attempts(&view), ["a exit"]);
    assert!(view["coverage"][0]["status"] == "GAP" && view["coverage"][1]["status"] == "GAP");
}

#[test]
fn a_timeout_can_be_extended() {
    let scene = Scene::new(&[role("a", "await go; sleep 0.3", "timeout = '100ms'")]);
    scene.exits(4, ASSESS);
    scene.write("go", "");
    let view = scene.ok(&["resume", "latest", "--timeout", "a=1h"]);
    assert_eq!(attempts(&view), ["a timeout", "a COMPLETED"]);
}

#[test]
fn assess_with_its_key_continues_the_same_assessment() {
    let keyed = [ASSESS, &["--key", "nightly"]].concat();
    let (scene, runner, _) = half_way(&keyed);
    drop(runner);
    let view = scene.ok(&keyed);
    assert_eq!(attempts(&view), RESUMED);
    assert_eq!(scene.ok(&keyed)["head"], view["head"]);
    let other = [&keyed[..], &["--label", "a=b"]].concat();
    assert_eq!(scene.refusal(&other, ""), "IDEMPOTENCY_CONFLICT");
}

#[test]
fn cancel_stops_the_workers_of_a_live_or_dead_runner() {
    for killed in [false, true] {
        let (scene, runner, worker) = half_way(ASSESS);
        if killed {
            signal(&runner, Signal::KILL);
        }
        let view = scene.ok(&["cancel", "latest", "--reason", "wrong branch"]);
        assert!(view["state"] == "CANCELED" && view["verdict"].is_null() && !is_alive(worker));
        assert_eq!(view["attempts"][0]["state"], "COMPLETED");
        assert_eq!((exit_code(runner), scene.copies()), ((!killed).then_some(4), 0));
        assert_eq!(scene.refusal(&["resume", "latest"], ""), "CONFLICT");
    }
}

#[test]
fn a_cancel_that_was_cut_short_is_finished_by_the_next() {
    let scene = Scene::started(&[outside("a", "lease = '1h'")]);
    scene.claim("a", FENCE);
    let cancel = scene.spawn(&["cancel", "latest"]);
    until("the request", || scene.status()["cancel_requested"] == true);
    drop(cancel);
    for verb in ["heartbeat", "record", "submit"] {
        assert_eq!(scene.refusal(&["attempt", verb, "--fence", FENCE], COMPLETE), "CANCELED");
    }
    scene.refusal(&["resume", "latest", "--force"], "");
    scene.ok(&["attempt", "fail", "--fence", FENCE]);
    assert_eq!(scene.status()["state"], "RUNNING");
    assert_eq!(attempts(&scene.ok(&["cancel", "latest"])), ["a CANCELED"]);
    assert_eq!(scene.entries("cancel_requested"), 1);
}

#[test]
fn log_follows_an_assessment_to_its_end() {
    let scene = Scene::started(&[role("a", "", "")]);
    let mut log = Background(scene.command(&["log", "latest", "--follow"]).spawn().unwrap());
    let mut lines = BufReader::new(log.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("created"));
    let view = scene.ok(&["run", "latest"]);
    let rest: Vec<_> = lines.collect();
    assert!(view["revision"] == rest.len() + 1 && rest.last().unwrap().contains("sealed"));
    assert_eq!(exit_code(log), Some(0));
}
