//! Leases under races and kills.

use serde_json::{Value, json};

use crate::support::{
    leases::{brokered, check, create, request, terms},
    mock::{Mock, Say},
    scene::Scene,
    until,
};

fn allowed_among_racers(scene: &Scene, lease: &str, request: &Value) -> usize {
    std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| check(scene, lease, request))).collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .filter(|it| it["decision"] == "allow")
            .count()
    })
}

#[test]
fn racing_processes_use_an_approval_once_and_stay_within_a_budget() {
    let scene = Scene::new(&[]);
    let lease = create(&scene, &terms());
    let open = request("github issue.create", json!({}));
    scene.ok(&[
        "lease",
        "approve",
        &lease,
        check(&scene, &lease, &open)["receipt"]["id"].as_str().unwrap(),
    ]);
    assert_eq!(allowed_among_racers(&scene, &lease, &open), 1);
    let pay = request("github issue.get", json!({"amount": 0.1, "currency": "EUR"}));
    assert_eq!(allowed_among_racers(&scene, &lease, &pay), 3);
    assert_eq!(scene.ok(&["lease", "show", &lease])["spent"], "0.3");
    scene.ok(&["verify"]);
}

#[test]
fn a_kill_between_a_decision_and_its_record_never_repeats_the_effect() {
    let scene = Scene::new(&[]);
    let provider = Mock::new(|_| Say::Nothing);
    let mut open_terms = terms();
    open_terms["bindings"] = json!([]);
    let mut write = request("github issue.comment", json!({"issue_number": 7}));
    write["lease"] = create(&scene, &open_terms).into();
    let server = brokered(&scene, &provider);
    assert_eq!(server.post("execute", write.clone()).refusal(), "400 INVALID_REQUEST");

    let body = write.to_string();
    let mut sent = server.open(
        "POST /v1/execute",
        &["Idempotency-Key: lost", &format!("Content-Length: {}", body.len())],
    );
    std::io::Write::write_all(&mut sent, body.as_bytes()).unwrap();
    until("the effect", || provider.seen().len() == 1);
    let server = server.restarted(&scene, "--broker broker.toml");
    provider.script(|_| Say::Json(json!({"id": 1})));
    let send = |key| server.send("POST /v1/execute", &[key], &body);
    assert_eq!(send("Idempotency-Key: lost").refusal(), "503 OUTCOME_UNKNOWN");
    let [first, again] = ["Idempotency-Key: kept"; 2].map(|key| send(key).value());
    assert_eq!((&again["response"], &again["repeated"]), (&first["response"], &json!(true)));
    assert_eq!(provider.seen().len(), 2);
}
