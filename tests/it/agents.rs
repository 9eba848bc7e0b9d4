//! Trust, and the ties of leases and agents to assessments.

use serde_json::json;

use crate::support::{
    commands::{column, refused, words},
    leases::{check, request, terms},
    scene::{ASSESS, Scene, outside, role},
    served::{Served, token},
    until,
};

#[test]
fn an_agent_is_registered_once_and_cannot_raise_itself() {
    let scene = Scene::new(&[]);
    scene.ok(&words("agent register bot --capability read:docs"));
    assert_eq!(scene.ok(&words("agent request bot read docs/a"))["tier"], "GREEN");
    assert_eq!(scene.exits(1, &words("agent request bot write docs/a"))["tier"], "RED");
    for _ in 0..2 {
        assert_eq!(scene.ok(&words("agent report bot failure --key k"))["score"], 480);
    }
    let again = scene.ok(&words("agent register bot --capability *"));
    assert_eq!(json!([again["score"], again["capabilities"]]), json!([480, ["read:docs"]]));
    let own = token(&scene, "bot", "admin");
    refused(
        &scene,
        &format!("agent report bot success --token {own}"),
        "UNAUTHORIZED",
        "its success",
    );
    refused(
        &scene,
        &format!("agent register bot --capability * --replace --token {own}"),
        "UNAUTHORIZED",
        "capabilities",
    );
    assert_eq!(scene.ok(&words("agent register bot --capability * --replace"))["score"], 480);
    let kinds = column(&scene.ok(&words("agent history bot"))["entries"], "kind");
    assert_eq!(kinds, json!(["registered", "intent", "intent", "signal", "registered"]));
    scene.ok(&["verify"]);
}

#[test]
fn registering_again_narrows_and_needs_the_permission_to_register() {
    let scene = Scene::new(&[]);
    scene.ok(&words("agent register bot --capability read --capability write:a"));
    let mixed = "agent register bot --capability read:docs --capability erase";
    let worker = token(&scene, "worker", "work");
    refused(&scene, &format!("{mixed} --token {worker}"), "UNAUTHORIZED", "start");
    refused(&scene, "agent register bot --capability re*", "INVALID_REQUEST", "none of");
    for _ in 0..2 {
        assert_eq!(scene.ok(&words(mixed))["capabilities"], json!(["read:docs"]));
    }
    let admit = json!({"agentId": "bot", "capabilities": ["read:docs/a", "write:a"]}).to_string();
    let admitted = Served::new(&scene, "").send("POST /api/v1/trust/admit", &[], &admit).json();
    assert_eq!(admitted["capabilities"], json!(["read:docs/a"]));
    assert_eq!(scene.exits(1, &words("agent request bot read docs/b"))["tier"], "RED");
    let kinds = column(&scene.ok(&words("agent history bot"))["entries"], "kind");
    assert_eq!(kinds, json!(["registered", "registered", "registered", "intent"]));
    scene.ok(&["verify"]);
}

#[test]
fn the_trust_routes_speak_camel_case_with_no_envelope() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "");
    let call = |line: &str, body: serde_json::Value| {
        server.send(&line.replace(' ', " /api/v1"), &[], &body.to_string()).json()
    };
    let admit = json!({"agentId": "bot", "name": "Bot", "capabilities": ["read:*"], "observationTier": "GRAY_BOX"});
    assert_eq!(call("POST /trust/admit", admit)["initialScore"], 500);
    let intent = json!({"agentId": "bot", "action": {"type": "read", "resource": "a", "parameters": {}}, "other": 1});
    assert_eq!(
        call("POST /intents/check", intent.clone()),
        json!({"wouldAllow": true, "tier": "GREEN", "reason": "allowed"})
    );
    let proof = call("POST /intents", intent)["proofId"].take();
    assert_eq!(proof, scene.ok(&words("agent history bot"))["entries"][1]["digest"]);
    let signal = call(
        "POST /trust/bot/signal",
        json!({"type": "failure", "source": "test", "weight": 0.5, "context": {}}),
    );
    assert_eq!(json!([signal["change"], signal["newTierName"]]), json!([-20, "Provisional"]));
    assert_eq!(call("GET /trust/bot", json!(null))["tier"], 2);
    assert_eq!(call("GET /health", json!(null))["status"], "healthy");
}

#[test]
fn the_trust_routes_answer_as_the_sdk_expects() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "");
    let post = |path: &str, body: serde_json::Value| {
        server.send(&format!("POST /api/v1{path}"), &[], &body.to_string())
    };
    let intent = json!({"agentId": "研究 bot", "action": {"type": "db:query", "resource": "a"}});
    assert_eq!(post("/intents", intent.clone()).json()["allowed"], false);
    assert_eq!(server.send("GET /api/v1/trust/nobody", &[], "").json()["score"], json!(null));
    post("/trust/admit", json!({"agentId": "研究 bot", "capabilities": ["db:query"]}));
    assert_eq!(post("/intents", intent).json()["allowed"], true);
    post("/trust/admit", json!({"agentId": "admit"}));
    assert_eq!(server.send("GET /api/v1/trust/admit", &[], "").json()["score"], 500);

    for (kind, change) in [("success", 2), ("neutral", 0), ("violation", -20), ("failure", -20)] {
        let signal = json!({"type": kind, "source": "sdk", "context": {"reason": "it timed out"}});
        assert_eq!(post("/trust/%E7%A0%94%E7%A9%B6%20bot/signal", signal).json()["change"], change);
    }
    let history = scene.ok(&["agent", "history", "研究 bot"]);
    assert!(history["entries"][3].to_string().contains("502 to 502, for a neutral"), "{history}");
    assert!(history["entries"][5].to_string().contains("it timed out"), "{history}");
    let refused = post("/trust/admit", json!({"agentId": "a/b"}));
    assert!(refused.status == 400 && refused.json()["error"].is_string(), "{refused:?}");
    scene.ok(&["verify"]);
}

#[test]
fn a_roles_lease_ends_with_its_fence_and_a_retry_gets_no_new_budget() {
    let scene =
        Scene::new(&[outside("agent", "mission = 'lease.json'\nlease = '3s'\nretries = 2")]);
    scene.write("lease.json", terms().to_string());
    scene.ok(&words("start subject --config assize.toml"));
    let claim =
        |fence: &str| scene.claim("agent", fence)["task_lease"].as_str().unwrap().to_owned();
    let code = |lease: &str, amount: f64| {
        check(
            &scene,
            lease,
            &request("github issue.get", json!({"amount": amount, "currency": "EUR"})),
        )["code"]
            .take()
    };
    let keyed = |lease: &str| {
        let get = request("github issue.get", json!({})).to_string();
        scene.json(&["lease", "check", lease, "--key", "k"], &get).1["value"]["repeated"].take()
    };
    let first = claim("the first of two fences");
    assert_eq!(keyed(&first), false);
    assert_eq!(code(&first, 0.2), "allowed");
    until("the fence to lapse", || code(&first, 0.0) == "task_lease_expired");
    let second = claim("the second of two fences");
    assert_eq!(keyed(&second), true, "a retry must not repeat an effect");
    assert_eq!(
        [code(&second, 0.2), code(&first, 0.0)],
        ["cumulative_budget_exceeded", "task_lease_completed"]
    );
    assert_eq!(code(&second, 0.1), "allowed", "a retry is not charged twice");
    scene.ok(&words("cancel latest"));
    assert_eq!(code(&second, 0.0), "task_lease_completed");
    scene.ok(&["verify"]);
}

#[test]
fn trust_follows_outcomes_and_a_barred_agent_claims_nothing() {
    let candidate = |id| json!({"id": id, "weakness": "w", "control": "c", "claim": "", "anchors": [{"path": "a.js", "start": 0, "end": 1}]});
    let proof = |id, purpose, condition| json!({"candidate": id, "purpose": purpose, "condition": condition, "result": "PROVED", "evidence": "e"});
    let found = json!({"disposition": "COMPLETE", "candidates": [candidate("a"), candidate("b"), candidate("c")]});
    let proved = json!({"disposition": "COMPLETE", "proofs": [proof("c1.1", "CLAIM_VALIDATION", "yes"), proof("c1.2", "CLAIM_REJECTION", "no")]});
    let scene = Scene::new(&[
        role("finder", &format!("echo '{found}'; exit"), "agent = 'bot'"),
        role("checker", &format!("echo '{proved}'; exit"), "after = ['finder']"),
        "[[contract]]\nid = 'r'\nweakness = 'w'\ncontrol = 'c'\nseverity = 'LOW'\nvalidators = ['checker']\nclaim = 'yes'\nrejections = ['no']".into(),
    ]);
    assert_eq!(scene.refusal(ASSESS, ""), "NOT_FOUND");
    scene.ok(&words("agent register bot"));
    scene.exits(1, ASSESS);
    scene.exits(1, &words("run latest"));
    assert_eq!(scene.ok(&words("agent show bot"))["score"], 482);
    (0..15).for_each(|_| _ = scene.ok(&words("agent report bot failure")));
    assert_eq!(
        (scene.refusal(ASSESS, ""), scene.entries("attempt_started")),
        (json!("UNAUTHORIZED"), 0)
    );
    scene.ok(&["verify"]);
}
