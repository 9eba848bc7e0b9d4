//! What is particular to a store on PostgreSQL. `.ci/postgres` starts a server, and runs all of it.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use assize_kernel::{Cause, Command, Contribution, Digest, Idempotency, Plan, Time};
use assize_recovery::{Ledger, Request};
use assize_store::{Location, Scope};

use crate::support::{
    commands::words,
    evidence::reset,
    new_postgres, postgres_script, project,
    scene::{ASSESS, COMPLETE, Scene, outside, role},
};

const FENCE: &str = "a fence of the worker's own";

/// The host and port in a URL.
fn server(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

/// The message of an error, which shows no password as JSON or as text.
#[track_caller]
fn failure(scene: &Scene, url: &str, line: &str) -> String {
    let args = [vec!["--store", url], words(line)].concat();
    let (code, reply) = scene.json(&args, "");
    let text = scene.run(&args, "");
    let text = String::from_utf8([text.stdout, text.stderr].concat()).unwrap();
    assert!(code == 2 && !format!("{reply}{text}").contains("CANARY"), "{reply} {text}");
    format!("{} {}", reply["error"]["code"].as_str().unwrap(), reply["error"]["message"])
}

#[test]
fn a_url_that_is_wrong_or_unreachable_is_explained_without_its_password() {
    let scene = Scene::new(&[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    scene.ok(&["list", "--store", "folder"]);
    let url = |rest: &str| format!("postgres://me:CANARY@{rest}");
    for (url, line, expected) in [
        (url(&format!("{closed}/db")), "list", "cannot connect to postgres://127.0.0.1"),
        (
            url(&format!("{}/db?connect_timeout=1", silent.local_addr().unwrap())),
            "list",
            "does not answer",
        ),
        (url(&format!("CANARY@{closed}/db")), "list", "%40"),
        (url(&format!("{closed}/db?sslmode=maybe")), "list", "sslmode"),
        (url(&format!("{closed}/db")).replace("postgres", "mysql"), "list", "must begin"),
        (url(&format!("{closed}/db")).replace("//", "/"), "verify", "cannot be a URL"),
        ("host=db password=CANARY".into(), "list", "cannot be a URL"),
        (format!("postgres://{closed}/db?password=a&CANARY=b"), "list", "%26"),
        ("folder".into(), &format!("status {}", url("host/db")), "there is no assessment"),
        (url(&format!("{closed}/db")), "store restore backup.db", "not restored over"),
        ("folder".into(), &format!("list {}", url("host/db")), "unexpected argument"),
    ] {
        let message = failure(&scene, &url, line);
        assert!(message.contains(expected), "{message}");
    }
    let help = scene.command(&["--help"]).env("ASSIZE_STORE", url("host/db")).output().unwrap();
    assert!(!String::from_utf8(help.stdout).unwrap().contains("CANARY"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_an_unknown_certificate_and_a_newer_schema_are_refused() {
    let scene = Scene::new(&[role("fails", "exit 1", "")]);
    let url = &scene.1;
    assert!(failure(&scene, url, "verify").starts_with("NOT_FOUND"));
    assert!(
        failure(&scene, &url.replace("-password", "-wrong"), "list")
            .contains("password authentication failed")
    );

    let tls = |mode: &str| url.replace("sslmode=disable", mode);
    let trusted = tls(&format!(
        "sslmode=verify-full&sslrootcert={}",
        std::env::var("ASSIZE_TEST_POSTGRES_CERTIFICATE").unwrap()
    ));
    let blocked = scene.run(&[&["--store", &trusted], ASSESS].concat(), "");
    let advice = String::from_utf8(blocked.stdout).unwrap();
    assert!(advice.contains("resume") && !advice.contains("CANARY"), "{advice}");
    postgres_script(
        &tls("sslmode=require"),
        "DO $$ BEGIN ASSERT (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()); END $$",
    );
    assert!(failure(&scene, &tls("sslmode=verify-full"), "list").contains("certificate"));
    assert!(
        failure(&scene, &trusted.replace("127.0.0.1", "localhost"), "list").contains("certificate")
    );

    postgres_script(url, "UPDATE migrations SET version = 99 WHERE version = 1");
    assert!(failure(&scene, url, "list").starts_with("UNSUPPORTED_SCHEMA"));
}

/// Stands before the server, and hangs up in place of passing on one commit's confirmation.
fn losing_one_commit(url: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = server(url).to_owned();
    let proxied = url.replace(&target, &listener.local_addr().unwrap().to_string());
    let armed = Arc::new(AtomicBool::new(true));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(&target).unwrap();
            let armed = armed.clone();
            let mut from = client.try_clone().unwrap();
            let mut to = server.try_clone().unwrap();
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                let mut buffer = [0; 1 << 16];
                while let Ok(size @ 1..) = server.read(&mut buffer) {
                    let commits = buffer[..size].windows(7).any(|it| it == b"COMMIT\0");
                    if (commits && armed.swap(false, Ordering::Relaxed))
                        || client.write_all(&buffer[..size]).is_err()
                    {
                        break;
                    }
                }
                client.shutdown(Shutdown::Both)
            });
        }
    });
    proxied
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_that_is_lost_in_a_commit_is_settled_by_the_key() {
    let scene = Scene::started(&[outside("agent", "")]);
    scene.claim("agent", FENCE);
    let url = losing_one_commit(&scene.1);
    let record =
        ["--store", &url, "attempt", "record", "--fence", FENCE, "--key=once", "--patience=0"];
    assert_eq!(scene.refusal(&record, "{}"), "OUTCOME_UNKNOWN");
    assert_eq!(scene.entries("recorded"), 1);
    assert_eq!(scene.json(&record, "{}").1["value"]["revision"], scene.status()["revision"]);
    assert_eq!(scene.entries("recorded"), 1);

    // A worker that waits needs no key, since it looks for its entry.
    let url = losing_one_commit(&scene.1);
    let (_, reply) = scene.json(&["--store", &url, "attempt", "record", "--fence", FENCE], "{}");
    assert_eq!(reply["value"]["revision"], scene.status()["revision"]);
    assert_eq!(scene.entries("recorded"), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_is_copied_both_ways_and_still_extends_its_checkpoints() {
    let scene = Scene::new(&[outside("agent", "")]);
    let on = |store: &str, line: &str| scene.ok(&[vec!["--store", store], words(line)].concat());
    let summary = |store: &str| {
        let status = on(store, "store status");
        ["id", "migrations", "entries", "blobs"].map(|name| status[name].clone())
    };
    reset(&scene, &std::fs::read(project("tests/fixtures/stores/v3/assize.db")).unwrap());
    on("store", "checkpoint -o first");
    // A store that a command has only looked at is still empty.
    scene.ok(&["list"]);
    on("store", &format!("store copy {}", scene.1));
    assert_eq!((summary(&scene.1), scene.ok(&["list"])), (summary("store"), on("store", "list")));
    on("store", &format!("store copy {}", scene.1));

    scene.ok(&[&["start"], &ASSESS[1..]].concat());
    scene.claim("agent", FENCE);
    assert!(failure(&scene, "store", &format!("store copy {}", scene.1)).starts_with("CONFLICT"));
    for line in [
        "store rebuild",
        "store prune --before 2999-01-01",
        "checkpoint -o second",
        "store backup -o backup.db",
        "store copy back",
    ] {
        scene.ok(&words(line));
    }
    assert_eq!(summary("back"), summary(&scene.1));
    assert_eq!(
        scene.json(&["--store", "back", "attempt", "submit", "--fence", FENCE], COMPLETE).0,
        0
    );
    on("restored", "store restore backup.db");
    for store in [&scene.1, "back", "restored"] {
        for checkpoint in ["first", "second"] {
            assert_eq!(on(store, &format!("verify --checkpoint {checkpoint}"))["anchored"], true);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_that_began_on_postgres_opens_as_a_folder_and_an_edit_is_found() {
    let scene = Scene::new(&[role("finder", "", "")]);
    let head = scene.ok(ASSESS)["head"].take();
    scene.ok(&words("store copy folder"));
    assert_eq!(scene.ok(&words("--store folder status latest"))["head"], head);
    postgres_script(
        &scene.1,
        "SET session_replication_role = replica; UPDATE journal SET payload = payload || ' ' WHERE revision = 2",
    );
    assert_eq!(scene.exits(1, &["verify"])["faults"][0]["revision"], 2);
    assert!(failure(&scene, &scene.1, "store copy other").starts_with("CORRUPT_STORE"));
}

/// What each of 3,000 seeded commands was answered, with the head after it.
async fn answers(location: Location, plan: &Arc<Plan>) -> Vec<Result<(u64, Digest), String>> {
    let ledger = Ledger::open(location, &|_, _, _| ()).unwrap();
    let mut rng = fastrand::Rng::with_seed(11);
    let contribution: Arc<Contribution> = serde_json::from_str(COMPLETE).unwrap();
    let mut answers = Vec::new();
    for round in 0..300 {
        // They are queued at once, so that refusals and repeats share a transaction.
        let batch = (0..10).map(|_| {
            let stream = round / 10 + rng.u64(..3);
            let id = format!("00000000-0000-7000-8000-{stream:012}");
            let fence = Digest::of(&[stream as u8, rng.u8(..3)]);
            let command = match rng.u8(..40) {
                0..3 => Command::Start(plan.clone()),
                3..12 => Command::Claim {
                    role: ["one", "two"][rng.usize(..2)].into(),
                    fence,
                    launch: Default::default(),
                },
                12 => Command::Fail { fence, cause: Cause::GaveUp },
                13..15 => {
                    Command::Submit { fence, submission: fence, contribution: contribution.clone() }
                }
                15..18 => Command::Advance,
                18..20 => Command::Reconcile,
                20..22 => Command::Resume(Default::default()),
                22..25 => Command::Heartbeat { fence },
                _ => Command::Record { fence },
            };
            let starts = matches!(command, Command::Start(_));
            let key = Digest::of(&rng.u64(..40).to_be_bytes());
            let mut request = Request::new(&"seeded".into(), command).with_body(b"text".into());
            request.idempotency = Some(Idempotency {
                key: if starts { Digest::of(id.as_bytes()) } else { key },
                request: key,
            });
            let scope = if rng.bool() { Scope::of(&id, request.idempotency) } else { Scope::Any };
            ledger.write(scope, move |session| {
                let session = session.at(Time(1_800_000_000_000).plus(round * 1000));
                if starts { session.start(&id, request) } else { session.execute(&id, request) }
            })
        });
        for answer in futures_util::future::join_all(batch).await {
            answers.push(
                answer
                    .map(|it| (it.revision, it.assessment.head.digest))
                    .map_err(|why| why.to_string()),
            );
        }
    }
    assert_eq!(ledger.store().read(|reader| reader.stray_streams()).unwrap(), [""; 0]);
    answers
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_same_commands_give_the_same_digests_on_both_engines() {
    let scene = Scene::started(&[outside("one", "lease = '8s'"), outside("two", "")]);
    let on = |url: &str| Location::postgres(url, scene.path("local")).unwrap();
    let first = Ledger::open(on(&scene.1), &|_, _, _| ()).unwrap();
    let id = scene.status()["id"].take();
    let plan = first.observe(id.as_str().unwrap()).unwrap().0.state.plan.clone();
    let sqlite = answers(scene.path("folder").as_path().into(), &plan).await;
    assert!((500..2500).contains(&sqlite.iter().flatten().count()), "both outcomes must be common");
    assert_eq!(answers(on(&new_postgres().unwrap()), &plan).await, sqlite);
}
