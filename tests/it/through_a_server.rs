//! The command line gives the same through a server as on the store.

use std::process::Output;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Sandbox,
    commands::{column, refused, words},
    leases,
    scene::{ASSESS, Scene, exit_code, role, signal},
    served::{Served, token},
    subjects::{UNPINNED, WORKFLOW, assessed, commit, registered, scan},
};

/// Has every later command go through a new server, with a token that may do anything.
fn serve(sandbox: &mut Sandbox) -> Served {
    let server = Served::at(sandbox, "127.0.0.1:0", "", token(sandbox, "admin", "admin"));
    sandbox.set("ASSIZE_SERVER", &format!("http://{}", server.address));
    sandbox.set("ASSIZE_TOKEN", &server.token);
    server
}

fn on_store(sandbox: &Sandbox, line: &str) -> Output {
    sandbox.command(&words(line)).env_remove("ASSIZE_SERVER").output().unwrap()
}

/// Runs a test on a store, and again through a server.
fn both_ways(make: impl Fn() -> Sandbox, test: impl Fn(&Sandbox)) {
    test(&make());
    let mut sandbox = make();
    let _server = serve(&mut sandbox);
    test(&sandbox);
}

#[test]
fn every_command_that_reads_prints_the_same_and_exits_the_same() {
    let mut sandbox = registered(UNPINNED);
    let old = assessed(&sandbox, "");
    let many = "eval(a)\n".repeat(1100);
    sandbox.write("repo/a.js", &many);
    sandbox.write(WORKFLOW, format!("{UNPINNED}      - uses: a/b@v1\n"));
    sandbox.write("scan.sarif", scan("scanner", "eval", "eval", &[("a.js", &many)]));
    commit(&sandbox);
    assessed(&sandbox, "--review --report sarif=scan.sarif");
    sandbox.ok(&words("risk accept latest c1.1 --reason why --control watched --expires 1d"));
    let lease =
        sandbox.json(&words("lease create -"), &leases::terms().to_string()).1["value"]["id"]
            .take();
    sandbox.ok(&words("agent register bot --capability read"));
    let _server = serve(&mut sandbox);

    let lines = "list, list --verdict failed, list --label a=b, status latest, status OLD --at 2, \
        findings latest, findings latest --blocking --rule eval, findings OLD --text nothing, \
        log latest, log OLD --follow, history latest c1.1, diff OLD latest, waivers, \
        waivers --within 1h, repo status, repo status shop --require SATISFIED, catalog, \
        verify latest, verify OLD --require SATISFIED, run OLD, export OLD --format sarif, \
        export OLD --format markdown, export OLD --format bundle, lease list, lease show LEASE, \
        lease log LEASE, lease pending, agent list, agent show bot, agent history bot, \
        status ffff, repo status none, export latest --format html, cancel OLD, resume OLD";
    for line in lines.split(", ").flat_map(|line| [line.into(), format!("--json {line}")]) {
        let line: String = line;
        let line = line.replace("OLD", &old).replace("LEASE", lease.as_str().unwrap());
        let seen =
            |it: Output| (it.status.code(), String::from_utf8_lossy(&it.stdout).into_owned());
        assert!(seen(sandbox.run(&words(&line), "")) == seen(on_store(&sandbox, &line)), "{line}");
    }
    sandbox.ok(&["export", &old, "--format", "bundle", "-o", "bundle"]);
    assert_eq!(sandbox.ok(&words("verify bundle"))["verdict"], "FAILED");
}

#[test]
fn a_review_is_decided_and_withdrawn_both_ways() {
    let under_review = || {
        let sandbox = registered(UNPINNED);
        assessed(&sandbox, "--review");
        sandbox
    };
    both_ways(under_review, |sandbox| {
        assert_eq!(sandbox.exits(4, &words("run latest"))["under_review"], json!(["c1.1"]));
        let accept = "risk accept latest c1.1 --reason why --control watched --expires";
        refused(sandbox, &format!("{accept} 8d"), "INVALID_REQUEST", "7 days");
        assert_eq!(sandbox.ok(&words(&format!("{accept} 1d")))["verdict"], "SATISFIED");
        sandbox.ok(&words("repo status --require SATISFIED"));
        sandbox.ok(&words("risk withdraw latest c1.1 --reason no"));
        assert_eq!(sandbox.ok(&["waivers"])["waivers"], json!([]));
    });
}

#[test]
fn a_failed_role_is_resumed_and_a_run_is_canceled_both_ways() {
    let blocked = || {
        let sandbox = Sandbox::new();
        sandbox.write("subject/a.js", "");
        sandbox.write("assize.toml", role("scan", "[ -e mended ] || exit 1", ""));
        sandbox.exits(4, ASSESS);
        sandbox.exits(4, ASSESS);
        sandbox
    };
    both_ways(blocked, |sandbox| {
        let ids = column(&sandbox.ok(&["list"])["assessments"], "id");
        assert_eq!(sandbox.ok(&["cancel", ids[1].as_str().unwrap()])["state"], "CANCELED");
        let again = sandbox.run(&words("resume latest"), "");
        assert_eq!(again.status.code(), Some(4));
        assert!(String::from_utf8_lossy(&again.stdout).contains("`scan` failed"), "{again:?}");
        sandbox.write("mended", "");
        assert_eq!(sandbox.ok(&words("resume latest"))["verdict"], "SATISFIED");
    });
}

#[test]
fn a_signal_ends_the_watching_and_not_the_run() {
    let mut scene = Scene::new(&[role("scan", "await go", "")]);
    scene.ok(&words("repo add app subject --config assize.toml"));
    let _server = serve(&mut scene);
    scene.ok(&words("start --repository app --no-upload"));
    let mut watcher = scene.command(&words("run latest")).spawn().unwrap();
    let progress = std::io::BufReader::new(watcher.stderr.take().unwrap());
    let mut lines = std::io::BufRead::lines(progress).map(Result::unwrap);
    assert!(lines.any(|line| line == "scan: running"));
    let watcher = crate::support::Background(watcher);
    signal(&watcher, Signal::TERM);
    assert_eq!(exit_code(watcher), Some(4));

    scene.write("go", "");
    assert_eq!(scene.ok(&words("run latest"))["verdict"], "SATISFIED");
    assert_eq!(scene.pids("scan").len(), 1);
}

#[test]
fn what_has_no_route_is_refused_and_makes_no_store() {
    let mut sandbox = Sandbox::new();
    sandbox.write("repo/a", "");
    let _server = serve(&mut sandbox);
    sandbox.set("ASSIZE_STORE", "new");
    let lines = "store status, store backup -o a, token list, repo list, repo add a repo, \
        repo assess, checkpoint -o a, key show, verify, verify latest --rerun, mcp";
    for line in lines.split(", ") {
        refused(&sandbox, line, "INVALID_REQUEST", "no route");
    }
    refused(&sandbox, "assess repo", "INVALID_REQUEST", "registered repositories");
    refused(
        &sandbox,
        "assess repo --repository a --scanner trivy",
        "INVALID_REQUEST",
        "configuration",
    );
    assert_eq!(sandbox.ok(&["list"])["assessments"], json!([]));
    assert!(!sandbox.path("new").exists());
    sandbox.exits(3, &words("--store new assess repo"));
}
