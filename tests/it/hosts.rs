//! Three servers on one PostgreSQL, under load, while a host dies, a host stalls and it restarts.
//! `.ci/postgres` runs this by itself.

use std::{
    collections::BTreeSet,
    io::Write,
    net::TcpStream,
    process::Command,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    commands::words,
    scene::{COMPLETE, Scene, is_alive, outside, role, signal},
    served::{Served, token},
    until,
};

/// Outside workers, each of which takes any server that answers.
struct Load {
    addresses: [String; 3],
    token: String,
    records: AtomicUsize,
    enough: AtomicBool,
}

impl Load {
    fn try_post(&self, path: &str, headers: &str, body: &str) -> Option<Value> {
        let address = &self.addresses[fastrand::usize(..3)];
        let mut stream = TcpStream::connect(address).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let head = format!(
            "Host: {address}\r\nAuthorization: Bearer {}\r\nContent-Length: {}",
            self.token,
            body.len()
        );
        write!(stream, "POST /v1/{path} HTTP/1.0\r\n{head}{headers}\r\n\r\n{body}").ok()?;
        serde_json::from_str(std::io::read_to_string(stream).ok()?.split_once("\r\n\r\n")?.1).ok()
    }

    fn post(&self, path: &str, headers: &str, body: &str) -> Value {
        let mut answer = Value::Null;
        until(path, || {
            answer = self.try_post(path, headers, body).unwrap_or_default();
            !answer.is_null() && answer["error"]["retryable"] != true
        });
        assert_eq!(answer["ok"], true, "{path}: {answer}");
        answer["value"].take()
    }

    /// Gives each assessment that it made, with the revisions at which its records were acknowledged.
    fn work(&self) -> Vec<(String, Vec<Value>)> {
        let assess = || {
            let fence = format!("{:032x}", fastrand::u128(..));
            let keyed = |key| format!("\r\nIdempotency-Key: {fence}{key}\r\nAssize-Fence: {fence}");
            let started = self.post(
                "assessments",
                &format!("\r\nIdempotency-Key: {fence}"),
                r#"{"repository": "load"}"#,
            );
            let id = started["id"].as_str().unwrap();
            self.post(
                &format!("assessments/{id}/attempts"),
                "",
                &json!({"role": "agent", "fence": fence}).to_string(),
            );
            let record = |n| {
                self.records.fetch_add(1, Relaxed);
                self.post("attempt/record", &keyed(n), "{}")["revision"].take()
            };
            let revisions = (1..=10).map(record).collect();
            self.post("attempt/submit", &keyed(0), COMPLETE);
            (id.into(), revisions)
        };
        std::iter::from_fn(|| (!self.enough.load(Relaxed)).then(assess)).collect()
    }

    fn goes_on(&self) {
        let before = self.records.load(Relaxed);
        until("the load to go on", || self.records.load(Relaxed) > before + 30);
    }
}

#[test]
#[ignore = "needs PostgreSQL, and restarts it"]
fn nothing_acknowledged_is_lost_and_no_stale_write_gets_in() {
    let mut scene = Scene::new(&[role("slow", "echo $ASSIZE_FENCE > $$.fence; await go", "")]);
    scene.1 += "&owner_lease=3";
    scene.write("load.toml", format!("policies = []\n{}", outside("agent", "lease = '10m'")));
    scene.ok(&words("repo add app subject --config assize.toml"));
    scene.ok(&words("repo add load subject --config load.toml"));
    let token = token(&scene, "admin", "admin");
    let servers =
        [(); 3].map(|()| Served::at(&scene, "127.0.0.1:0", "--auto-resume", token.clone()));
    let addresses = servers.each_ref().map(|it| it.address.clone());
    let load = Load { addresses, token, records: 0.into(), enough: false.into() };

    // Each server runs the assessment that it started.
    let slow = servers.each_ref().map(|server| {
        let before = scene.pids("slow").len();
        let id = server.start();
        until("its worker", || scene.pids("slow").len() > before);
        (id, scene.pids("slow")[before])
    });
    let attempts = |id: &str| {
        scene.json(&["status", id], "").1["value"]["attempts"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    };
    let taken_over = |id: &str, from: usize| {
        until("a takeover", || attempts(id).iter().skip(from).any(|it| it["state"] == "RUNNING"));
    };
    let shut_out = |pid: i32| {
        let fence = scene.read(&format!("{pid}.fence"));
        assert_eq!(
            scene.refusal(&["attempt", "record", "--fence", fence.trim()], "{}"),
            "STALE_FENCE"
        );
        until("the old worker to be stopped", || !is_alive(pid));
    };
    let acknowledged = thread::scope(|scope| {
        let workers = [(); 6].map(|()| scope.spawn(|| load.work()));
        let faults = scope.spawn(|| {
            load.goes_on();
            signal(&servers[0].process, Signal::KILL);
            taken_over(&slow[0].0, 1);
            shut_out(slow[0].1);
            load.goes_on();

            signal(&servers[1].process, Signal::STOP);
            taken_over(&slow[1].0, 1);
            load.goes_on();
            signal(&servers[1].process, Signal::CONT);
            shut_out(slow[1].1);
            load.goes_on();

            let before = slow.each_ref().map(|(id, _)| attempts(id).len());
            let restart = std::env::var("ASSIZE_TEST_POSTGRES_RESTART").unwrap();
            assert!(Command::new("sh").args(["-c", &restart]).status().unwrap().success());
            load.goes_on();
            // Nobody replaced the owners, so they keep their attempts.
            scene.write("go", "");
            for ((id, _), before) in slow.iter().zip(before) {
                until("a seal", || scene.json(&["status", id], "").1["value"]["state"] == "SEALED");
                assert_eq!(attempts(id).len(), before);
            }
        });
        let faults = faults.join();
        load.enough.store(true, Relaxed);
        faults.unwrap();
        workers.map(|it| it.join().unwrap()).concat()
    });

    let ids: BTreeSet<_> =
        acknowledged.iter().map(|it| &it.0).chain(slow.iter().map(|it| &it.0)).collect();
    assert_eq!(scene.ok(&["store", "status"])["assessments"], ids.len());
    for id in ids {
        let view = servers[1].reaches(id, "SEALED");
        let completed =
            view["attempts"].as_array().unwrap().iter().filter(|it| it["state"] == "COMPLETED");
        assert_eq!((&view["verdict"], completed.count()), (&json!("SATISFIED"), 1));
    }
    for (id, revisions) in &acknowledged {
        let log = servers[2].get(&format!("assessments/{id}/log"));
        let records =
            log["entries"].as_array().unwrap().iter().filter(|it| it["kind"] == "recorded");
        assert_eq!(Vec::from_iter(records.map(|it| it["revision"].clone())), *revisions);
    }
    // Replay holds each entry to the fence and the generation of its time.
    scene.ok(&["verify"]);
}
