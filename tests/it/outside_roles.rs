//! Roles that any program claims, under a lease.

use serde_json::{Value, json};

use crate::support::{
    evidence::{bytes, holds},
    scene::{COMPLETE, Scene, attempts, outside},
    until,
};

const FIRST: &str = "the-first-fence-token";
const SECOND: &str = "the-second-fence-token";
const CONTRACT: &str = "[[contract]]\nid = 'sql/1'\nweakness = 'CWE-89'\ncontrol = 'input'\n\
                        severity = 'HIGH'\nvalidators = ['b']\nclaim = 'tainted'\n";

/// The revision in the receipt, or the code of the refusal.
fn send(scene: &Scene, verb: &[&str], fence: &str, input: &str) -> Value {
    let (code, reply) = scene.json(&[&["attempt"], verb, &["--fence", fence]].concat(), input);
    if code == 0 { reply["value"]["revision"].clone() } else { reply["error"]["code"].clone() }
}

fn finding(path: &str, end: u64) -> String {
    let anchors = json!([{"path": path, "start": 0, "end": end}]);
    let candidate = json!({"id": "c", "weakness": "CWE-89", "control": "input", "claim": "built from input", "anchors": anchors});
    json!({"disposition": "COMPLETE", "candidates": [candidate]}).to_string()
}

#[test]
fn a_claim_with_its_own_fence_can_be_repeated() {
    let scene = Scene::started(&[outside("a", "lease = '1h'"), outside("b", "after = ['a']")]);
    let claim = |role| ["attempt", "claim", "latest", "--role", role];
    let guarded = [&claim("a")[..], &["--fence", FIRST, "--expect-revision", "2"]].concat();
    let task = scene.ok(&guarded);
    assert_eq!(scene.ok(&guarded), task);
    assert_eq!(
        scene.read(&format!("{}/a.js", task["subject_dir"].as_str().unwrap())),
        "query(input)\n"
    );
    assert_eq!(scene.refusal(&claim("a"), ""), "CONFLICT");
    assert_eq!(scene.refusal(&claim("b"), ""), "CONFLICT");
    assert_eq!(send(&scene, &claim("a")[1..], "short", ""), "INVALID_REQUEST");
    assert_eq!(send(&scene, &["heartbeat"], SECOND, ""), "STALE_FENCE");
    assert_eq!(scene.status()["revision"], 3);
    scene.ok(&["store", "backup", "-o", "all.db"]);
    assert!(!holds(&bytes(&scene, "all.db"), FIRST));

    scene.ok(&["start", "subject", "--config", "assize.toml"]);
    assert_eq!(send(&scene, &claim("a")[1..], FIRST, ""), "CONFLICT");
}

#[test]
fn heartbeats_and_records_renew_the_lease() {
    let scene = Scene::started(&[outside("a", "lease = '1h'")]);
    scene.claim("a", FIRST);
    let store = scene.store();
    let id = scene.status()["id"].as_str().unwrap().to_owned();
    let attempt = assize_kernel::AttemptId(0);
    let seen = || {
        store
            .read(|reader| reader.heartbeats(&id))
            .unwrap()
            .get(&attempt)
            .map_or(0, |beat| beat.at.0)
    };
    for (verb, input, revision) in [("heartbeat", "", 3), ("record", "1", 4), ("heartbeat", "", 4)]
    {
        let id = id.clone();
        let at = assize_store::now().minus(60_000);
        let earlier = assize_store::Heartbeat { at, age_ms: None, uptime: None };
        let sent = store.write(move |writer| {
            writer.set_heartbeat(&id, attempt, earlier).map(|()| writer.now().0)
        });
        let sent = sent.wait().unwrap();
        assert_eq!(send(&scene, &[verb], FIRST, input), revision);
        assert!((sent..=assize::Timestamp::now().as_millisecond() + 100).contains(&seen()));
    }
}

#[test]
fn keyed_records_apply_once_and_carry_over_to_a_retry() {
    let scene = Scene::started(&[outside("a", "lease = '1h'\nretries = 1")]);
    scene.claim("a", FIRST);
    let record = |input: &str| send(&scene, &["record", "--key", "k"], FIRST, input);
    assert_eq!(record("\u{feff}1\r\n\r\n2\r\n"), 5);
    assert_eq!(record("1\n2"), 5);
    assert_eq!(record("1\n2\n{\"n\": 3}\n"), 6);
    assert_eq!(record("1\n9\n"), "IDEMPOTENCY_CONFLICT");
    assert_eq!(send(&scene, &["record"], FIRST, "{oops\n"), "INVALID_REQUEST");
    assert_eq!(send(&scene, &["record"], FIRST, &"7".repeat(2 << 20)), "LIMIT_EXCEEDED");
    assert_eq!(send(&scene, &["fail", "--reason", "out of memory"], FIRST, ""), 7);
    assert_eq!(scene.claim("a", SECOND)["records"], json!([1, 2, {"n": 3}]));
    assert_eq!(record("1\n2\n"), 5);
    assert_eq!(scene.status()["attempts"][0]["reason"], "out of memory");
}

#[test]
fn an_expired_worker_cannot_write() {
    let scene = Scene::started(&[outside("a", "lease = '1ms'")]);
    // The lease may run out before the claim has even returned.
    send(&scene, &["claim", "latest", "--role", "a", "--no-copy"], FIRST, "");
    until("the lease to run out", || attempts(&scene.status()) == ["a lease_expired"]);
    // The first refusal records the expiry.
    assert_eq!(send(&scene, &["record"], FIRST, "1"), "STALE_FENCE");
    assert_eq!(scene.entries("recorded"), 0);
    let shut_out = || {
        let head = scene.status()["head"].take();
        for verb in ["heartbeat", "record", "submit", "fail"] {
            assert_eq!(send(&scene, &[verb], FIRST, COMPLETE), "STALE_FENCE", "{verb}");
        }
        assert_eq!(scene.status()["head"], head);
    };
    shut_out();
    assert_eq!(scene.exits(4, &["run", "latest"])["state"], "BLOCKED");
    assert_eq!(scene.ok(&["resume", "latest", "--no-run"])["roles"][0]["state"], "READY");
    shut_out();
    assert_eq!(scene.copies(), 0);
}

#[test]
fn a_rejected_submission_is_corrected_and_the_last_one_seals() {
    let roles = [outside("a", "lease = '1h'"), outside("b", "lease = '1h'\nafter = ['a']")];
    let scene = Scene::started(&[roles.concat(), CONTRACT.into()]);
    scene.claim("a", FIRST);
    let submit = |fence, input: &str| send(&scene, &["submit"], fence, input);
    for wrong in [finding("a.js", 99), finding("../a.js", 5), finding("a.js", 0), "{".into()] {
        assert_eq!(submit(FIRST, &wrong), "INVALID_REQUEST");
    }
    assert_eq!(scene.entries("admission_rejected"), 3);
    assert_eq!(submit(FIRST, &finding("a.js", 5)), 7);
    let revision = scene.status()["revision"].take();
    assert_eq!(submit(FIRST, &finding("a.js", 5)), 7);
    assert_eq!(submit(FIRST, COMPLETE), "STALE_FENCE");
    assert_eq!(scene.status()["revision"], revision);

    let candidate = &scene.claim("b", SECOND)["candidates"][0];
    assert_eq!(candidate["claim"], "built from input");
    let proof = json!({"candidate": candidate["id"], "purpose": "CLAIM_VALIDATION",
        "condition": "tainted", "result": "PROVED", "evidence": "traced"});
    let proved = json!({"disposition": "COMPLETE", "proofs": [proof]}).to_string();
    let receipt = submit(SECOND, &proved);
    assert!(receipt.is_u64() && submit(SECOND, &proved) == receipt);
    assert_eq!(scene.ok(&["verify", "latest"])["verdict"], "FAILED");
    assert_eq!(scene.copies(), 0);
}
