//! How soon resume and cancel take effect, and what waiting costs.

use std::{
    fs,
    path::Path,
    process::{Child, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    measure::{assize, by_turns, median, run, scratch},
    steps::{ROLE, subject},
};

const ROUNDS: usize = 11;

pub(crate) fn all() {
    let folder = scratch();
    let subject = subject();
    let folder = folder.path();
    let subject = subject.path().to_str().unwrap();
    let sleeper = format!(": > '{}/signs/started'; exec sleep 60", folder.display());
    let role = format!("id = 'sleeper'\ncommand = ['sh', '-c', {sleeper:?}]\nwrite = ['signs']");
    let config = format!("policies = []\n[[role]]\n{role}");
    fs::write(folder.join("sleeper.toml"), config).unwrap();

    let round = |_| {
        let (mut first, _) =
            until_started(folder, &["assess", subject, "--config", "sleeper.toml"]);
        first.kill().unwrap();
        first.wait().unwrap();
        let (mut second, resumed) = until_started(folder, &["resume", "latest"]);
        let canceled = run(&mut assize(folder, &["cancel", "latest"]), "").ms;
        second.wait().unwrap();
        (resumed, canceled)
    };
    let (resumed, canceled): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    println!("resume, until the new worker runs: {:.0} ms", median(resumed));
    println!("cancel of a cooperative worker: {:.0} ms", median(canceled));

    fs::write(folder.join("outside.toml"), ROLE).unwrap();
    let wait = ["assess", subject, "--config", "outside.toml", "--deadline", "10s"];
    let waited = run(&mut assize(folder, &wait), "");
    println!("waiting for a worker: {:.2}% of a core", waited.cpu_ms / waited.ms * 100.0);
}

/// What confinement adds to an attempt: alone in its run, and as one of many.
pub(crate) fn confinement() {
    let folder = scratch();
    let subject = subject();
    let folder = folder.path();
    let assess = ["assess", subject.path().to_str().unwrap(), "--config", "roles.toml", "-j1"];
    for count in [1, 50] {
        let command = r#"['echo', '{"disposition": "COMPLETE"}']"#;
        let role = |number| format!("[[role]]\nid = 'r{number}'\ncommand = {command}\n");
        let roles: String = (0..count).map(role).collect();
        fs::write(folder.join("roles.toml"), format!("policies = []\n{roles}")).unwrap();
        let [with, without] = by_turns(3 * ROUNDS, |side| {
            let mut command = assize(folder, &assess);
            run(command.env("ASSIZE_NO_SANDBOX", side.to_string()), "").ms
        });
        let added = (with - without) / f64::from(count);
        println!(
            "{count} in a run: {with:.1} ms, {without:.1} ms unconfined, {added:.1} ms for each"
        );
    }
}

/// Gives the runner, and the milliseconds until its worker ran.
fn until_started(folder: &Path, args: &[&str]) -> (Child, f64) {
    let began = Instant::now();
    let runner = assize(folder, args).stdout(Stdio::null()).spawn().unwrap();
    while fs::remove_file(folder.join("signs/started")).is_err() {
        assert!(began.elapsed() < Duration::from_secs(30), "the worker did not start");
        sleep(Duration::from_micros(500));
    }
    (runner, began.elapsed().as_secs_f64() * 1e3)
}
