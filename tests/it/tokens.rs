//! Tokens on the command line.

use serde_json::json;

use crate::support::{
    commands::{refused, words},
    evidence::bytes,
    scene::{ASSESS, Scene, role},
    served::token,
    until,
};

#[test]
fn a_token_is_the_actor_until_it_is_revoked_or_restored() {
    let scene = Scene::new(&[role("spy", r#"echo "$ASSIZE_TOKEN" > seen"#, "")]);
    let secret = token(&scene, "ci", "start");
    refused(&scene, "token create ci --allow read", "CONFLICT", "revoke it first");
    refused(&scene, "token create a:b --allow read", "INVALID_REQUEST", "a name is");
    refused(
        &scene,
        &format!("token create more --allow admin --token {secret}"),
        "UNAUTHORIZED",
        "admin",
    );
    for line in ["store backup -o backup", "key generate", "checkpoint -o heads"] {
        refused(&scene, &format!("{line} --token {secret}"), "UNAUTHORIZED", "lacks");
    }
    assert!(scene.command(ASSESS).env("ASSIZE_TOKEN", &secret).output().unwrap().status.success());
    assert_eq!(scene.read("seen"), "\n");
    assert_eq!(scene.ok(&words("log latest"))["entries"][0]["actor"], "ci");

    scene.ok(&words("store backup -o backup"));
    assert!(!String::from_utf8_lossy(&bytes(&scene, "backup")).contains(&secret[10..]));
    for end in ["token revoke ci", "store restore backup"] {
        scene.ok(&words(end));
        refused(&scene, &format!("list --token {secret}"), "UNAUTHORIZED", "revoked");
    }
    let brief = scene.ok(&words("token create ci --allow read --expires 1s"))["token"].take();
    until("its expiry", || scene.json(&["list", "--token", brief.as_str().unwrap()], "").0 == 2);
    scene.ok(&["verify"]);
}

#[test]
fn a_critical_risk_takes_two_tokens_that_may_break_glass() {
    let scene = Scene::new(&[]);
    let result = json!({"ruleId": "r", "message": {"text": "m"}, "properties": {"security-severity": "9.8"}});
    let run = json!({"tool": {"driver": {"name": "scan"}}, "results": [result]});
    scene.write("scan.sarif", json!({"version": "2.1.0", "runs": [run]}).to_string());
    scene.exits(4, &words("assess subject --report sarif=scan.sarif --review"));
    let accept = "risk accept latest c1.1 --reason why --control a --control b --expires";
    let [plain, one, two] = [("plain", "risk"), ("one", "risk,break-glass"), ("two", "admin")]
        .map(|(name, allow)| token(&scene, name, allow));
    refused(&scene, &format!("{accept} 2h"), "INVALID_REQUEST", "two approvers");
    refused(&scene, &format!("{accept} 2h --token {plain}"), "INVALID_REQUEST", "break-glass");
    assert_eq!(scene.ok(&words(&format!("{accept} 2h --token {one}")))["state"], "BLOCKED");
    let terms = scene.ok(&words("findings latest"))["findings"][0]["approval"]["expires"].take();
    let again = |token| format!("{accept} {} --token {token}", terms.as_str().unwrap());
    assert_eq!(scene.ok(&words(&again(&one)))["state"], "BLOCKED");
    refused(&scene, &format!("{accept} 3h --token {two}"), "INVALID_REQUEST", "second approver");
    assert_eq!(scene.ok(&words(&again(&two)))["verdict"], "SATISFIED");
    scene.ok(&["verify"]);
}
