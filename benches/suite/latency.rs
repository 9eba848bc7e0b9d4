//! How soon resume and cancel take effect, and what waiting costs.

use std::{
    fs,
    path::Path,
    process::{Child, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    measure::{assize, median, run, scratch},
    steps::{ROLE, subject},
};

const ROUNDS: usize = 11;

pub(crate) fn all() {
    let folder = scratch();
    let subject = subject();
    let folder = folder.path();
    let subject = subject.path().to_str().unwrap();
    let sleeper = format!(": > '{}/started'; exec sleep 60", folder.display());
    let config =
        format!("policies = []\n[[role]]\nid = 'sleeper'\ncommand = ['sh', '-c', {sleeper:?}]");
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

/// Gives the runner, and the milliseconds until its worker ran.
fn until_started(folder: &Path, args: &[&str]) -> (Child, f64) {
    let began = Instant::now();
    let runner = assize(folder, args).stdout(Stdio::null()).spawn().unwrap();
    while fs::remove_file(folder.join("started")).is_err() {
        assert!(began.elapsed() < Duration::from_secs(30), "the worker did not start");
        sleep(Duration::from_micros(500));
    }
    (runner, began.elapsed().as_secs_f64() * 1e3)
}
