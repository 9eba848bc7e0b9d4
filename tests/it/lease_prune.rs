//! Pruning the requests and responses of leases.

use serde_json::{Value, json};

use crate::support::{
    commands::words,
    evidence::{FENCE, PRUNE, database, fault, forge, on_disk, send},
    leases::{brokered, check, code, create, mission, request, terms, under},
    mock::{Mock, Say},
    scene::{COMPLETE, Scene, outside},
};

fn sorted(leases: &[&String]) -> Value {
    json!(std::collections::BTreeSet::from_iter(leases))
}

#[test]
fn the_text_of_a_lease_goes_however_it_ended_on_sqlite() {
    let scene = Scene::new(&[]);
    let [completed, revoked, withdrawn, live] =
        ["a", "a", "b", "a"].map(|id| create(&scene, &mission(id, 100)));
    let child = create(&scene, &under(&revoked, mission("c", 100)));
    let mut past = mission("d", 100);
    past["expires_at"] = "2001-01-01T00:00:00Z".into();
    let expired = create(&scene, &past);
    let ended = [&completed, &revoked, &withdrawn, &child, &expired];
    let text = |lease: &str| format!("private text of {lease}");
    let ask = |lease: &str| {
        code(&scene, lease, json!({"amount": 25, "currency": "USD", "body": text(lease)}))
    };
    for lease in ended.into_iter().chain([&live]) {
        ask(lease);
    }
    check(
        &scene,
        &completed,
        &json!({"service": "pay", "action": "send", "context": text(&completed)}),
    );
    scene.ok(&["lease", "complete", &completed]);
    scene.ok(&["lease", "revoke", &revoked]);
    scene.ok(&["lease", "revoke", &withdrawn, "--mission"]);
    let shown = scene.ok(&["lease", "show", &completed]);

    assert_eq!(
        scene.ok(&words("store prune --older-than 1d --dry-run"))["leases"],
        json!([expired])
    );
    assert!(on_disk(&scene, &text(&expired)));
    assert_eq!(scene.ok(PRUNE)["leases"], sorted(&ended));
    assert_eq!(ended.map(|lease| on_disk(&scene, &text(lease))), [false; 5]);
    assert!(on_disk(&scene, &text(&live)));
    assert_eq!(scene.ok(&["lease", "show", &completed]), shown);
    assert_eq!(ask(&live), "cumulative_budget_exceeded");
    assert_eq!(scene.ok(PRUNE)["leases"], json!([]));

    assert_eq!(ask(&completed), "task_lease_completed");
    assert_eq!(scene.ok(PRUNE)["leases"], json!([completed]));
    assert!(!on_disk(&scene, &text(&completed)));
    scene.ok(&words("store backup -o copy"));
    scene.ok(&words("--store restored store restore copy"));
    assert_eq!(
        scene.ok(&["--store", "restored", "lease", "show", &live])["ended"],
        "mission_revoked"
    );
}

#[test]
fn text_that_no_prune_names_is_missed_on_sqlite() {
    let scene = Scene::new(&[]);
    let [ended, live] = ["a", "b"].map(|id| create(&scene, &mission(id, 100)));
    for lease in [&ended, &live] {
        code(&scene, lease, json!({}));
    }
    scene.ok(&["lease", "complete", &ended]);
    scene.ok(PRUNE);
    forge(&scene, "store", |payload| {
        payload.replace(r#""leases":{"#, &format!(r#""leases":{{"{live}":2,"#))
    });
    assert!(fault(&scene, &[]).contains("had not ended"));

    code(&scene, &ended, json!({}));
    let sql = "UPDATE journal SET body = NULL WHERE stream = ?";
    database(&scene).execute(sql, [format!("lease/{ended}")]).unwrap();
    assert!(fault(&scene, &[]).contains("text beside it is missing"));
}

#[test]
fn a_key_is_still_a_repeat_and_a_roles_response_stays_until_its_assessment_ends() {
    let scene = Scene::new(&[outside("agent", "mission = 'lease.json'\nlease = '1h'")]);
    scene.write("lease.json", terms().to_string());
    scene.ok(&words("start subject --config assize.toml"));
    let provider = Mock::new(|_| Say::Json(json!({"title": "private"})));
    let server = brokered(&scene, &provider);
    let mut get = request("github issue.get", json!({"issue_number": 1}));
    get["lease"] = scene.claim("agent", FENCE)["task_lease"].take();
    get["idempotency_key"] = "k".into();
    let execute = || server.post("execute", get.clone()).value();
    let first = execute();

    scene.ok(&["lease", "complete", get["lease"].as_str().unwrap()]);
    assert_eq!(scene.ok(PRUNE)["leases"], json!([]));
    assert_eq!(execute()["response"]["body"]["title"], "private");
    send(&scene, "submit", FENCE, COMPLETE);
    server.reaches("latest", "SEALED");
    assert_eq!(scene.ok(PRUNE)["leases"], json!([get["lease"]]));
    let again = execute();
    assert_eq!(
        json!([again["repeated"], again["receipt"], again["response"]]),
        json!([true, first["receipt"], null])
    );
    assert_eq!(provider.seen().len(), 1);
    scene.ok(&["verify"]);
}
