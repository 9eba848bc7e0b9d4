//! Costs that must stay flat as a plan, a role's attempts, its candidates or a server's claims grow.

use std::{fs, path::Path, process::Stdio, thread::sleep, time::Duration};

use assize::Assize;
use serde_json::json;
use wait4::Wait4;

use crate::{
    measure::{assize, median, run, scratch},
    steps::{self, ROLE},
};

const START: [&str; 4] = ["start", "subject", "--config", "c.toml"];

fn with_config(text: &str) -> tempfile::TempDir {
    let folder = scratch();
    fs::create_dir(folder.path().join("subject")).unwrap();
    fs::write(folder.path().join("subject/a"), "x".repeat(100_000)).unwrap();
    fs::write(folder.path().join("c.toml"), text).unwrap();
    folder
}

pub(crate) fn all() {
    for roles in [100, 2000] {
        let command = r#"['echo', '{"disposition": "COMPLETE"}']"#;
        let role = |number| format!("[[role]]\nid = 'r{number}'\ncommand = {command}\n");
        let folder =
            with_config(&format!("policies = []\n{}", String::from_iter((0..roles).map(role))));
        let ran = run(&mut assize(folder.path(), &[&["assess"], &START[1..]].concat()), "");
        println!("{roles} roles: {:.1} ms of CPU for each", ran.cpu_ms / f64::from(roles));
    }
    for attempts in [100, 3000, 30_000] {
        println!("{attempts} attempts of a role: {:.2} ms for each", failing(attempts));
    }
    for candidates in [200, 20_000, 100_000] {
        println!("a record after {candidates} candidates: {:.1} ms", record_after(candidates));
    }
    println!("an idle server with 1,000 claimed attempts: {:.2}% of a core", idle_server(1000));
}

fn in_library<T>(folder: &Path, work: impl AsyncFnOnce(Assize) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { work(Assize::open(folder.join("store")).await.unwrap()).await })
}

fn failing(attempts: u32) -> f64 {
    let folder = with_config(&format!("{ROLE}\nretries = {attempts}"));
    let id = run(&mut assize(folder.path(), &START), "").json["id"].take();
    in_library(folder.path(), async |assize| {
        let began = std::time::Instant::now();
        for _ in 0..attempts {
            let mut claim = assize::Claim::new("agent");
            claim.no_copy = true;
            let task = assize.claim(id.as_str().unwrap(), claim).await.unwrap();
            assize.fail(&task.fence, "again", assize::Guard::default()).await.unwrap();
        }
        began.elapsed().as_secs_f64() * 1e3 / f64::from(attempts)
    })
}

/// Each record is a process of its own.
fn record_after(candidates: u32) -> f64 {
    let folder = with_config(&format!("{ROLE}\n[[role]]\nid = 'next'\nafter = ['agent']"));
    let call = |args: &[&str], input: &str| run(&mut assize(folder.path(), args), input);
    let claim =
        |role| call(&["attempt", "claim", "latest", "--role", role], "").json["fence"].take();
    call(&START, "");
    let candidate = |at: u32| {
        let anchors = json!([{"path": "a", "start": at, "end": at + 1}]);
        json!({"id": at.to_string(), "weakness": "w", "control": "c", "claim": "c", "anchors": anchors})
    };
    let found = json!({"disposition": "COMPLETE", "candidates": Vec::from_iter((0..candidates).map(candidate))});
    call(&["attempt", "submit", "--fence", claim("agent").as_str().unwrap()], &found.to_string());
    let fence = claim("next");
    median(
        (0..21).map(|_| call(&["attempt", "record", "--fence", fence.as_str().unwrap()], "1").ms),
    )
}

/// The difference between a short and a long life leaves out what its start costs.
fn idle_server(claims: usize) -> f64 {
    let folder = with_config(ROLE);
    let mut start = assize::Start::new(folder.path().join("subject"));
    start.config = assize::Config::parse(ROLE, "c.toml").unwrap();
    in_library(folder.path(), async |assize| {
        for _ in 0..claims {
            steps::claim(&assize, &start).await;
        }
    });
    let [short, long] = [5, 35].map(|seconds| {
        let mut serve = assize(folder.path(), &["serve", "--listen", "127.0.0.1:0"]);
        let mut server = serve.stdout(Stdio::null()).spawn().unwrap();
        sleep(Duration::from_secs(seconds));
        server.kill().unwrap();
        let used = server.wait4().unwrap().rusage;
        (used.utime + used.stime).as_secs_f64()
    });
    (long - short) / 30.0 * 100.0
}
