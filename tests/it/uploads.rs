//! A server assesses the files that a client sends.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use assize_kernel::Digest;
use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{found, refused, words},
    scene::{Scene, role},
    served::{Answer, Served, token},
    subjects::{CLEAN, SCRIPT, UNPINNED, WORKFLOW, assessed, commit, repository, standing},
};

/// Later commands reach the server through a relay, which counts the bytes that they send.
fn serve(sandbox: &mut Sandbox) -> (Served, Arc<AtomicUsize>) {
    let server = Served::at(sandbox, "127.0.0.1:0", "", token(sandbox, "admin", "admin"));
    let made = sandbox.ok(&words("token create ci --allow read start upload"));
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.set("ASSIZE_SERVER", &format!("http://{}", relay.local_addr().unwrap()));
    sandbox.set("ASSIZE_TOKEN", made["token"].as_str().unwrap());
    let sent = Arc::new(AtomicUsize::new(0));
    let (address, count) = (server.address.clone(), sent.clone());
    thread::spawn(move || {
        for client in relay.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(&address).unwrap();
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
            let count = count.clone();
            thread::spawn(move || pass_on(client, server, &count));
        }
    });
    (server, sent)
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, count: &AtomicUsize) -> io::Result<()> {
    let mut buffer = [0; 8192];
    while let size @ 1.. = from.read(&mut buffer)? {
        count.fetch_add(size, Ordering::SeqCst);
        to.write_all(&buffer[..size])?;
    }
    to.shutdown(Shutdown::Both)
}

/// A checkout in `repo`, and the repositories `shop` and `other`, whose own folder passes.
fn checkout(workflow: &str) -> Sandbox {
    let sandbox = repository(workflow);
    sandbox.write("registered/.github/workflows/ci.yml", CLEAN);
    sandbox.write("elsewhere/a", "");
    sandbox.ok(&words("repo add shop registered"));
    sandbox.ok(&words("repo add other elsewhere"));
    sandbox
}

fn upload(sandbox: &Sandbox, code: i32, options: &str) -> Value {
    sandbox.exits(code, &words(format!("assess repo --repository shop {options}").trim_end()))
}

#[test]
fn an_upload_has_the_local_result_and_never_says_how_its_repository_stands() {
    let mut sandbox = checkout(UNPINNED);
    let leak = json!([{"RuleID": "key", "File": "a", "StartLine": 1, "Secret": "CANARY", "Match": "k=CANARY"}]);
    sandbox.write("leaks.json", leak.to_string());
    sandbox.write("repo/a", "k=1\n");
    std::os::unix::fs::symlink("/etc/passwd", sandbox.path("repo/link")).unwrap();
    let reports = "--report gitleaks=leaks.json";
    let mut local = sandbox.ok(&["status", &assessed(&sandbox, reports)]);
    let fingerprints = found(&sandbox, "fingerprint");
    sandbox.ok(&words("assess registered"));
    let before = standing(&sandbox);
    let (server, _) = serve(&mut sandbox);

    let view = upload(&sandbox, 1, reports);
    local["subject"]["name"] = "shop".into();
    assert_eq!(view["subject"], local["subject"]);
    assert_eq!(found(&sandbox, "fingerprint"), fingerprints);
    assert_eq!(
        json!([view["scope"]["uploaded"], view["scope"]["partial"]]),
        json!([true, "upload"])
    );
    assert_eq!(standing(&sandbox), before);
    sandbox.ok(&words("verify latest"));
    let folder = sandbox.store().folder().join("uploads");
    let grep = std::process::Command::new("grep").args(["-rq", "CANARY"]).arg(folder).status();
    assert_eq!(grep.unwrap().code(), Some(1));

    // Its findings excuse nothing in a later run.
    let later = json!({"repository": "shop", "baseline": "latest"});
    assert_eq!(server.post("assessments", later).value()["gate"]["baseline"], before["assessment"]);
    upload(&sandbox, 1, "--report sarif=absent.sarif --target .github");
}

#[test]
fn a_change_is_gated_against_its_uploaded_base() {
    let mut sandbox = checkout(UNPINNED);
    let _server = serve(&mut sandbox);
    sandbox.write("repo/a", "");
    let view = upload(&sandbox, 0, "--base HEAD --baseline base");
    assert_eq!(view["tally"]["waived"], 1);
    let base = sandbox.ok(&["status", view["gate"]["baseline"].as_str().unwrap()]);
    assert_eq!(base["scope"]["uploaded"], true);

    sandbox.write("repo/package.json", SCRIPT);
    commit(&sandbox);
    assert_eq!(
        upload(&sandbox, 1, "--base HEAD^ --head HEAD --baseline base")["tally"]["blocking"],
        1
    );
    refused(&sandbox, "assess repo --repository shop --baseline latest", "UNAUTHORIZED", "risk");
    refused(&sandbox, "assess repo --repository shop --expect-branch next", "CONFLICT", "branch");
    let digest = sandbox.ok(&words("preflight repo --repository shop"))["digest"].take();
    upload(&sandbox, 1, &format!("--preflight {}", digest.as_str().unwrap()));
}

#[test]
fn only_what_this_repository_lacks_is_sent() {
    let mut sandbox = checkout(CLEAN);
    for number in 0..3000 {
        sandbox.write(&format!("repo/src/{number}.js"), format!("{number:500}"));
    }
    let (_server, sent) = serve(&mut sandbox);
    let bytes_of = |repository: &str| {
        sandbox.ok(&["assess", "repo", "--repository", repository]);
        sent.swap(0, Ordering::SeqCst)
    };
    assert!(bytes_of("shop") > 3000 * 500);
    sandbox.write("repo/src/7.js", "changed");
    assert!(bytes_of("shop") < 100_000);
    assert!(bytes_of("other") > 3000 * 500);
}

#[test]
fn the_run_outlives_its_client_and_the_key_joins_it() {
    let mut scene = Scene::new(&[role("scan", "await go; [ -e \"$copy/sent.js\" ] || exit 1", "")]);
    scene.ok(&words("repo add app subject --config assize.toml"));
    scene.write("checkout/sent.js", "");
    scene.write("checkout/assize.toml", "policies = []");
    let _server = serve(&mut scene);
    let assess = words("assess checkout --repository app --key build-1");
    let client = scene.spawn(&assess);
    scene.worker("scan");
    drop(client);

    scene.write("go", "");
    assert_eq!(scene.ok(&assess)["verdict"], "SATISFIED");
    assert_eq!(scene.pids("scan").len(), 1);
    scene.write("checkout/sent.js", "other");
    assert_eq!(scene.refusal(&assess, ""), "IDEMPOTENCY_CONFLICT");
}

#[test]
fn no_file_is_kept_from_the_roles_unless_it_is_the_report() {
    let mut sandbox = checkout(CLEAN);
    sandbox.write("repo/leaks.json", "[]");
    let (server, _) = serve(&mut sandbox);
    upload(&sandbox, 0, "--report gitleaks=repo/leaks.json");

    let send = |bytes: &[u8]| {
        let head = [format!("Content-Length: {}", bytes.len() + 4)];
        let mut stream = server.open("POST /v1/uploads/files?repository=shop", &[&head[0]]);
        stream.write_all(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat()).unwrap();
        Answer::read(stream).value();
        Digest::of(bytes)
    };
    let piece = send(format!("file 6 {} a.js\0", send(b"eval()")).as_bytes());
    let report = json!({"kind": "gitleaks", "name": "r", "digest": send(b"[]"), "path": "a.js"});
    let upload = json!({"subject": {"listing": send(&piece.0)}, "dirty": false, "prefix": "", "reports": [report], "folders": []});
    let answer = server
        .post("uploads/assessments", json!({"options": {"repository": "shop"}, "upload": upload}));
    assert!(answer.body.contains("a.js is not the report"), "{answer:?}");
}

#[test]
fn an_upload_needs_its_permission_and_whole_files() {
    let mut sandbox = checkout(CLEAN);
    let starter = token(&sandbox, "starter", "start");
    let (server, _) = serve(&mut sandbox);
    let assess = "assess repo --repository shop";
    refused(&sandbox, &format!("{assess} --token {starter}"), "UNAUTHORIZED", "upload");
    refused(&sandbox, "assess repo --repository none", "NOT_FOUND", "none");
    let cut = server.send("POST /v1/uploads/files?repository=shop", &[], "\0\0\0\x09short");
    assert_eq!(cut.refusal(), "400 INVALID_REQUEST");

    // A copy that is damaged on the server's disk is never assessed, and is then sent again.
    sandbox.write(WORKFLOW, UNPINNED);
    upload(&sandbox, 1, "");
    let [shop] = &std::fs::read_dir(sandbox.store().folder().join("uploads"))
        .unwrap()
        .collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    let copy = shop.as_ref().unwrap().path().join(Digest::of(UNPINNED.as_bytes()).to_string());
    std::fs::write(copy, "#".repeat(UNPINNED.len())).unwrap();
    assert_eq!(sandbox.json(&words(assess), "").0, 2);
    upload(&sandbox, 1, "");
}
