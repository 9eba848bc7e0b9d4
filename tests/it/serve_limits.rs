//! What a server refuses before it does any work.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::json;

use crate::support::{
    scene::{Scene, role},
    served::{Answer, Served},
    until,
};

#[test]
fn another_site_cannot_reach_it_and_a_link_signs_in_once() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "--allow-host assize.test");
    let own = format!("Origin: http://{}", server.address);
    for (header, status) in [
        ("Host: other.test", 403),
        ("Host: assize.test:443", 200),
        ("Origin: http://other.test", 403),
        ("Origin: null", 403),
        (&own, 200),
    ] {
        assert_eq!(server.send("GET /v1/catalog", &[header], "").status, status, "{header}");
    }

    let link = format!("GET {}", server.sign_in);
    let head = server.send(&link, &[], "").head;
    assert_eq!(server.send(&link, &[], "").status, 401);
    let cookie = head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    let cookie = format!("Cookie: {}", cookie.split(';').next().unwrap());
    assert_eq!(server.send("GET /", &[&cookie], "").status, 200);
    assert_eq!(server.send("POST /sign-out", &[&cookie], "").status, 403);
    assert_eq!(server.send("POST /sign-out", &[&cookie, &own], "").status, 303);
    assert_eq!(server.send("GET /", &[&cookie], "").status, 401);
}

#[test]
fn large_and_slow_requests_are_refused() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "");
    let mut silent = TcpStream::connect(&server.address).unwrap();
    silent.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    let stalled = server.open("POST /v1/assessments", &["Content-Length: 10"]);

    let declared = server.open("POST /v1/assessments", &["Content-Length: 2000000"]);
    assert_eq!(Answer::read(declared).refusal(), "413 LIMIT_EXCEEDED");
    for body in ["[]", "{", r#"{"repository": "app", "repository": "app"}"#, &"[".repeat(9999)] {
        assert_eq!(server.send("POST /v1/assessments", &[], body).refusal(), "400 INVALID_REQUEST");
    }
    assert_eq!(Answer::read(stalled).refusal(), "408 DEADLINE_EXCEEDED");
    // It returns only once the server has hung up.
    silent.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn connections_are_bounded() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "");
    let connect = || TcpStream::connect(&server.address).unwrap();
    let held: Vec<_> = (0..512).map(|_| connect()).collect();
    assert_eq!(Answer::read(connect()).refusal(), "503 UNAVAILABLE");
    drop(held);
    until("room", || {
        let mut answer = [0; 12];
        server.open("GET /healthz", &[]).read_exact(&mut answer).is_ok() && answer.ends_with(b"200")
    });
}

#[test]
fn a_full_queue_refuses_a_new_start_and_answers_a_repeat() {
    let scene = Scene::new(&[role("slow", "await go", "")]);
    let server = Served::new(&scene, "--runs 1 --queue 1");
    let keyed =
        || server.post("assessments", json!({"repository": "app", "idempotency_key": "k"})).value();
    let first = keyed()["id"].take();
    let second = server.start();
    until("a queue", || {
        server.send("GET /metrics", &[], "").body.contains("assessments_waiting 1")
    });
    assert_eq!(
        server.post("assessments", json!({"repository": "app"})).refusal(),
        "503 UNAVAILABLE"
    );
    assert_eq!(keyed()["id"], first);
    scene.write("go", "");
    server.reaches(&second, "SEALED");
}

#[test]
fn a_parameter_that_is_repeated_empty_or_the_body_is_refused() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "");
    let fence = "Assize-Fence: a-fence-of-no-attempt";
    for (request, headers, cause) in [
        ("GET /v1/assessments?state=SEALED&state=BLOCKED", &[][..], "duplicate field `state`"),
        ("GET /v1/assessments/a?id=b", &[], "duplicate field `id`"),
        ("POST /v1/attempt/record", &[fence, "Idempotency-Key: "], "cannot be empty"),
        ("POST /v1/attempt/record?records=1", &[fence], "no parameter"),
    ] {
        let answer = server.send(request, headers, "");
        let message = answer.json()["error"]["message"].to_string();
        assert!(answer.status == 400 && message.contains(cause), "{request}: {message}");
    }
    assert_eq!(server.send("GET /v1/assessments?label=a=b&label=c=d", &[], "").status, 200);
}
