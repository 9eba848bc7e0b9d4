//! The HTTP API, and what a server does by itself.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    commands::words,
    scene::{Scene, attempts, exit_code, is_alive, outside, role, signal},
    served::{Answer, Served, token},
    subjects::UNPINNED,
    until,
};

fn failing() -> Scene {
    let scene = Scene::new(&[]);
    scene.write("assize.toml", "");
    scene.write("subject/.github/workflows/<img src=x>.yml", UNPINNED);
    scene
}

#[test]
fn a_start_applies_once_and_only_as_its_preflight_said() {
    let scene = failing();
    let server = Served::new(&scene, "");
    let blobs = || scene.ok(&words("store status"))["blobs"].take();
    let preflight =
        || server.post("preflight", json!({"repository": "app"})).value()["digest"].take();
    let stale = json!({"repository": "app", "preflight": preflight()});
    assert_eq!(blobs(), 0);
    scene.write("subject/new.js", "");
    assert_eq!(server.post("assessments", stale).refusal(), "409 CONFLICT");

    let start = |body: serde_json::Value| {
        server.send("POST /v1/assessments", &["Idempotency-Key: k"], &body.to_string())
    };
    let fresh = json!({"repository": "app", "preflight": preflight()});
    let id = start(fresh.clone()).value()["id"].take();
    scene.write("assize.toml", "# edited");
    assert_eq!(start(fresh).value()["id"], id);
    assert_eq!(start(json!({"repository": "app"})).refusal(), "409 IDEMPOTENCY_CONFLICT");
    assert_eq!(server.reaches(id.as_str().unwrap(), "SEALED")["verdict"], "FAILED");
    assert_eq!(server.get("assessments/latest/log?limit=1")["entries"][0]["actor"], "admin");
    assert_eq!(
        server.get("assessments?repository=app")["assessments"].as_array().unwrap().len(),
        1
    );
    assert_eq!(server.get("assessments/latest/verification")["valid"], true);
    scene.ok(&["verify"]);
}

#[test]
fn a_caller_names_no_path_and_is_shown_none() {
    let scene = Scene::new(&[]);
    let command = format!("command = ['{}']", scene.path("gone.sh").display());
    scene.write("assize.toml", outside("gone", &command));
    let mut server = Served::new(&scene, "");
    server.token = token(&scene, "ci", "read,start");
    let root = scene.path("").to_string_lossy().into_owned();
    for (body, refusal) in [
        (json!({"repository": root}), "400 INVALID_REQUEST"),
        (json!({"repository": "other"}), "404 NOT_FOUND"),
        (json!({"repository": "app", "config": "assize.toml"}), "400 INVALID_REQUEST"),
        (json!({"repository": "app", "targets": ["../assize.toml"]}), "404 NOT_FOUND"),
        (json!({"repository": "app", "commit": "main"}), "400 INVALID_REQUEST"),
        (json!({"repository": "app", "baseline": "latest"}), "403 UNAUTHORIZED"),
        (json!({"repository": "app", "labels": {"repository": "other"}}), "400 INVALID_REQUEST"),
    ] {
        let answer = server.post("assessments", body);
        assert_eq!(
            (&*answer.refusal(), answer.body.contains(&root)),
            (refusal, false),
            "{answer:?}"
        );
    }
    let view = server.reaches(&server.start(), "BLOCKED").to_string();
    assert!(view.contains("gone.sh") && !view.contains(&root), "{view}");
    scene.ok(&words("repo disable app"));
    assert_eq!(server.post("assessments", json!({"repository": "app"})).refusal(), "409 CONFLICT");
}

#[test]
fn source_is_for_those_who_may_see_it_and_markup_stays_text() {
    let scene = failing();
    let mut server = Served::new(&scene, "");
    let id = server.start();
    server.reaches(&id, "SEALED");
    for disclosed in [true, false] {
        let finding = server.get("assessments/latest/findings")["findings"][0].take();
        assert_eq!(finding["source"].is_object(), disclosed);
        let page = server.send(&format!("GET /assessments/{id}"), &[], "").body;
        assert_eq!(page.contains("<mark>"), disclosed);
        assert!(page.contains("&lt;img src=x&gt;.yml") && !page.contains("<img"));
        let export =
            server.send("GET /v1/assessments/latest/export?format=bundle&with_text=true", &[], "");
        assert_eq!(export.status, if disclosed { 200 } else { 403 });
        server.token = token(&scene, &format!("reader-{disclosed}"), "read,export");
    }
}

#[test]
fn events_continue_from_the_last_id_and_end_with_the_seal() {
    let scene = Scene::new(&[role("slow", "await go", "")]);
    let server = Served::new(&scene, "");
    let path = format!("GET /v1/assessments/{}/events", server.start());
    scene.worker("slow");
    let stream = server.open(&path, &["Last-Event-ID: 2"]);
    stream.peek(&mut [0]).unwrap();
    scene.write("go", "");
    let events = Answer::read(stream).body;
    let ids: Vec<u64> =
        events.lines().filter_map(|line| line.strip_prefix("id: ")?.parse().ok()).collect();
    let last = scene.status()["revision"].as_u64().unwrap();
    assert_eq!(ids, Vec::from_iter(3..=last));
    assert_eq!(server.send(&path, &[&format!("Last-Event-ID: {last}")], "").status, 204);
    assert!(server.send("GET /metrics", &[], "").body.contains(r#"/events",status="2xx"} 2"#));
}

#[test]
fn interrupted_work_is_marked_and_resumed_only_on_request() {
    let scene = Scene::new(&[
        role("done", "", ""),
        role("slow", "await go", "after = ['done']\nretries = 1"),
    ]);
    let server = Served::new(&scene, "");
    let id = server.start();
    let orphan = scene.worker("slow");
    let server = server.restarted(&scene, "");
    until("the interruption to be marked", || {
        scene.entries("attempt_failed") == 1 && !is_alive(orphan)
    });
    // A later assessment is run to its end, so the first has been passed over.
    scene.write("go", "");
    server.reaches(&server.start(), "SEALED");
    assert_eq!(attempts(&scene.ok(&["status", &id])), ["done COMPLETED", "slow interrupted"]);
    assert_eq!(scene.ok(&["status", &id])["interrupted"], true);

    let server = server.restarted(&scene, "--auto-resume");
    let view = server.reaches(&id, "SEALED");
    assert_eq!(attempts(&view), ["done COMPLETED", "slow interrupted", "slow COMPLETED"]);
}

#[test]
fn an_outside_role_is_offered_while_a_local_one_runs() {
    let scene = Scene::new(&[
        role("slow", "await go", ""),
        role("fast", "", ""),
        outside("late", "after = ['fast']"),
    ]);
    let server = Served::new(&scene, "");
    let id = server.start();
    until("an offer", || server.get("roles/late/ready")["assessments"] == json!([id]));
    scene.write("go", "");
}

#[test]
fn a_scanners_words_about_the_host_are_for_those_who_may_see_them() {
    let result = r#"{\"ruleId\": \"r\", \"message\": {\"text\": \"in $copy by $PWD/scan.sh\"}}"#;
    let print = format!(
        r#"echo "{{\"version\": \"2.1.0\", \"runs\": [{{\"tool\": {{\"driver\": {{\"name\": \"s\"}}}}, \"results\": [{result}]}}]}}"; exit"#
    );
    let scene = Scene::new(&[role("scan", &print, "output = 'sarif'")]);
    let mut server = Served::new(&scene, "");
    server.reaches(&server.start(), "SEALED");
    server.token = token(&scene, "reader", "read,export");
    for path in ["findings", "diff?old=latest", "export?format=sarif", "export?format=html"] {
        let body = server.send(&format!("GET /v1/assessments/latest/{path}"), &[], "").body;
        assert!(
            body.contains("by …/scan.sh") && !body.contains(scene.path("").to_str().unwrap()),
            "{body}"
        );
    }
}

#[test]
fn a_shutdown_stops_the_workers_and_records_it() {
    let scene = Scene::new(&[role("slow", "await go", "")]);
    let server = Served::new(&scene, "");
    let _following = server.open(&format!("GET /v1/assessments/{}/events", server.start()), &[]);
    let worker = scene.worker("slow");
    signal(&server.process, Signal::TERM);
    assert_eq!((exit_code(server.process), is_alive(worker)), (Some(0), false));
    assert_eq!((scene.entries("attempt_failed"), &scene.status()["state"]), (1, &json!("BLOCKED")));
}

#[test]
fn it_runs_what_the_command_line_started_and_expires_leases() {
    let scene = Scene::started(&[role("local", "", ""), outside("agent", "lease = '200ms'")]);
    let server = Served::new(&scene, "");
    scene.worker("local");
    server.post("assessments/latest/attempts", json!({"role": "agent"})).value();
    server.reaches("latest", "BLOCKED");
    server.post("assessments/latest/resume", json!({})).value();
    server.post("assessments/latest/attempts", json!({"role": "agent"})).value();
    server.post("assessments/latest/cancel", json!({})).value();
    assert!(
        attempts(&server.reaches("latest", "CANCELED")).contains(&"agent lease_expired".into())
    );
}
