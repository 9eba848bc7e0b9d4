//! What a role with `each` costs: at first, after a change, and with nothing changed.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::measure::{Run, assize, run, scratch};

const COMPLETE: &str = r#"{"disposition": "COMPLETE"}"#;

fn tree(folder: &Path, files: usize) {
    for number in 0..files {
        let parent = folder.join(format!("subject/{}", number / 500));
        fs::create_dir_all(&parent).unwrap();
        fs::write(parent.join(format!("{number}.txt")), number.to_string()).unwrap();
    }
}

fn configure(folder: &Path, keys: &str) {
    fs::write(folder.join("c.toml"), format!("policies = []\n[[role]]\n{keys}")).unwrap();
}

fn assess(folder: &Path) -> Run {
    run(&mut assize(folder, &["assess", "subject", "--config", "c.toml"]), "")
}

fn stored_bytes(folder: &Path) -> f64 {
    run(&mut assize(folder, &["store", "status"]), "").number("bytes")
}

/// A reused unit's cost is what a run takes beyond a start, which only freezes the files.
pub(crate) fn many() {
    for (files, batch) in [(100_000, 100), (10_000, 1)] {
        let folder = scratch();
        let folder = folder.path();
        tree(folder, files);
        let keys =
            format!("id = 'w'\ncommand = ['echo', '{COMPLETE}']\neach = ['**']\nbatch = {batch}");
        configure(folder, &keys);
        let first = assess(folder);
        let before = stored_bytes(folder);
        run(&mut assize(folder, &["start", "subject", "--config", "c.toml"]), "");
        let again = run(&mut assize(folder, &["run", "latest"]), "");
        assert_eq!(again.json["roles"][0]["units"]["reused"], files);
        println!(
            "{files} units in batches of {batch}: first {:.1} s, {:.0} MB; reused {:.3} ms each, \
             {:.0} MB; the store grows by {:.0} kB",
            first.ms / 1e3,
            first.peak_mb,
            again.ms / files as f64,
            again.peak_mb,
            (stored_bytes(folder) - before) / 1e3,
        );
    }
}

/// Forty units, each of which waits for a quarter of a second.
pub(crate) fn remote() {
    let [one, two] = [1, 2].map(|workers| {
        let folder = scratch();
        let folder = folder.path();
        tree(folder, 40);
        configure(folder, "id = 'w'\neach = ['**']");
        let token = run(&mut assize(folder, &["token", "create", "w", "--allow", "work"]), "");
        let mut serve = assize(folder, &["serve", "--listen", "127.0.0.1:0"]);
        let mut server = serve.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let listening: serde_json::Value = serde_json::from_str(&line).unwrap();
        let url = listening["value"]["url"].as_str().unwrap();

        run(&mut assize(folder, &["start", "subject", "--config", "c.toml"]), "");
        let began = Instant::now();
        let script = format!("sleep 0.25; echo '{COMPLETE}'");
        let work = |_| {
            let mut worker = assize(
                folder,
                &["worker", "--server", url, "--role", "w", "--", "sh", "-c", &script],
            );
            worker.env("ASSIZE_TOKEN", token.json["token"].as_str().unwrap()).spawn().unwrap()
        };
        let workers: Vec<_> = (0..workers).map(work).collect();
        while run(&mut assize(folder, &["status", "latest"]), "").json["verdict"].is_null() {
            sleep(Duration::from_millis(50));
        }
        let seconds = began.elapsed().as_secs_f64();
        for mut process in workers.into_iter().chain([server]) {
            process.kill().unwrap();
            process.wait().unwrap();
        }
        seconds
    });
    println!("one worker {one:.1} s, two {two:.1} s, ratio {:.2}", two / one);
}

/// Bandit, on a copy of the Python tree that `ASSIZE_BENCH_PYTHON` names.
pub(crate) fn scanned() {
    let Some(source) = env::var_os("ASSIZE_BENCH_PYTHON") else {
        return println!("skipped: ASSIZE_BENCH_PYTHON is not set");
    };
    let folder = scratch();
    let folder = folder.path();
    let subject = folder.join("subject");
    assert!(Command::new("cp").arg("-rL").arg(source).arg(&subject).status().unwrap().success());
    fs::write(subject.join("changed.py"), "x = 1\n").unwrap();
    configure(folder, "uses = 'bandit'");

    let mut bandit = Command::new("bandit");
    bandit.args(["-f", "sarif", "-r", "-q", "--exit-zero", "--exclude=", "--ignore-nosec", "."]);
    let own = run(bandit.current_dir(&subject).stderr(Stdio::null()), "").ms;
    let first = assess(folder);
    fs::write(subject.join("changed.py"), "x = 2\n").unwrap();
    let second = assess(folder);
    let units = second.json["roles"].as_array().unwrap().iter().find(|it| it["id"] == "bandit");
    println!(
        "Bandit alone {:.1} s; first {:.1} s, ratio {:.2}; after one change {:.1} s, ratio {:.3}; {}; {}",
        own / 1e3,
        first.ms / 1e3,
        first.ms / own,
        second.ms / 1e3,
        second.ms / first.ms,
        units.unwrap()["units"],
        second.json["tally"],
    );
}
