//! Inputs that are too large to hold at once give what small ones do.

use std::sync::Arc;

use assize_recovery::Ledger;
use serde_json::{Value, json};

use crate::support::{
    commands::words,
    scene::{Scene, outside, role},
    served::{Served, token},
};

const FIRST: &str = "the-first-fence-token";
const SECOND: &str = "the-second-fence-token";

/// More than a task holds in memory.
fn many_records() -> Vec<Value> {
    (0..12)
        .map(|number| json!({"number": number, "records": [], "text": "x".repeat(500_000)}))
        .collect()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

#[test]
fn a_command_gets_all_of_many_records() {
    let script = r#"[ -e saved ] || { touch saved; "$ASSIZE" attempt record < records; exit 1; }
        cat > task"#;
    let scene = Scene::new(&[role("a", script, "retries = 1")]);
    scene.write("records", lines(&many_records()));
    scene.ok(&words("assess subject --config assize.toml"));
    let task: Value = serde_json::from_str(&scene.read("task")).unwrap();
    assert!(task["records"] == json!(many_records()));
    assert_eq!((&task["role"], &task["candidates"]), (&json!("a"), &json!([])));
}

#[test]
fn a_claim_prints_all_of_many_records() {
    let scene = Scene::started(&[outside("a", "lease = '1h'\nretries = 1")]);
    scene.claim("a", FIRST);
    assert_eq!(scene.json(&["attempt", "record", "--fence", FIRST], &lines(&many_records())).0, 0);
    scene.ok(&["attempt", "fail", "--fence", FIRST]);
    let task = scene.claim("a", SECOND);
    assert!(task["records"] == json!(many_records()));
    let plain = scene.run(&["attempt", "claim", "latest", "--role", "a", "--fence", SECOND], "");
    assert!(serde_json::from_slice::<Value>(&plain.stdout).unwrap() == task);
}

/// A sealed assessment of a report whose messages each name a path of the host.
fn with_findings(count: usize) -> Scene {
    let result = |number: usize| {
        let place = json!({"physicalLocation": {"artifactLocation": {"uri": "a.js"}}});
        let level = ["note", "error", "warning"][number % 3];
        let message = json!({"text": format!("number {number} in /home/private/folder/file")});
        json!({"ruleId": "r", "level": level, "message": message, "locations": [place]})
    };
    let results: Vec<_> = (0..count).map(result).collect();
    let run = json!({"tool": {"driver": {"name": "t"}}, "results": results});
    let scene = Scene::new(&[]);
    scene.write("r.sarif", json!({"version": "2.1.0", "runs": [run]}).to_string());
    scene.exits(1, &words("assess subject --report sarif=r.sarif"));
    scene
}

#[test]
fn the_command_prints_each_of_many_findings_once() {
    let scene = with_findings(5001);
    let printed = String::from_utf8(scene.run(&words("findings latest"), "").stdout).unwrap();
    assert_eq!(printed.matches("t: number ").count(), 5001);
    assert!(printed.ends_with("\n5001 findings, 5001 blocking\n"));
}

#[test]
fn pages_of_findings_show_no_text_of_another_caller_and_none_that_was_pruned() {
    let scene = with_findings(300);
    let mut served = Served::at(&scene, "127.0.0.1:0", "", token(&scene, "admin", "admin"));
    let page =
        |served: &Served, query: &str| served.get(&format!("assessments/latest/findings?{query}"));
    let whole = page(&served, "limit=1000")["findings"].take();
    let pages = [0, 128, 256].map(|at| page(&served, &format!("limit=128&cursor={at}")));
    let joined: Vec<_> = pages.iter().flat_map(|it| it["findings"].as_array().unwrap()).collect();
    assert_eq!(json!(joined), whole);
    assert_eq!(page(&served, "text=private")["total"], 300);

    served.token = token(&scene, "reader", "read");
    assert_eq!(page(&served, "text=private")["total"], 0);
    let shown = page(&served, "cursor=50").to_string();
    assert!(shown.contains("number") && !shown.contains("private"));

    scene.ok(&words("store prune --before 2999-01-01"));
    assert!(!page(&served, "cursor=50").to_string().contains("number"));
}

#[test]
fn pages_of_an_export_make_the_whole_and_show_no_text_that_was_pruned() {
    let scene = with_findings(300);
    let served = Served::at(&scene, "127.0.0.1:0", "", token(&scene, "agent", "admin"));
    let page = |cursor: &Value| {
        let arguments = json!({"id": "latest", "format": "sarif", "cursor": cursor});
        let params = json!({"name": "security_assessment_export", "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let headers =
            ["Content-Type: application/json", "Accept: application/json, text/event-stream"];
        served.send("POST /mcp", &headers, &call.to_string()).json()["result"]["structuredContent"]
            .take()
    };
    let mut pages = vec![page(&Value::Null)];
    while let Some(last) = pages.last().filter(|last| last["cursor"].is_string()) {
        pages.push(page(&last["cursor"]));
    }
    let text: String = pages.iter().map(|page| page["content"].as_str().unwrap()).collect();
    assert!(pages.len() > 2 && text.contains("number") && !text.contains("private"));
    let digest = assize_kernel::Digest::of(text.as_bytes()).to_string();
    assert!(pages.iter().all(|page| page["digest"] == digest));

    scene.ok(&words("store prune --before 2999-01-01"));
    assert!(!page(&pages[0]["cursor"])["content"].as_str().unwrap().contains("number"));
}

#[test]
fn a_reader_from_before_a_commit_makes_no_second_copy_of_many_candidates() {
    let scene = Scene::started(&[outside("a", "lease = '1h'"), outside("b", "lease = '1h'")]);
    let candidate = |number: usize| {
        let anchors = json!([{"path": "a.js", "start": 0, "end": 1}]);
        let id = number.to_string();
        json!({"id": id, "weakness": "w", "control": "c", "claim": "", "anchors": anchors})
    };
    let candidates: Vec<_> = (0..5000).map(candidate).collect();
    let contribution = json!({"disposition": "COMPLETE", "candidates": candidates}).to_string();
    let id = scene.claim("a", FIRST)["assessment"].as_str().unwrap().to_owned();
    assert_eq!(scene.json(&["attempt", "submit", "--fence", FIRST], &contribution).0, 0);

    let ledger = Ledger::open(scene.store().location().clone(), &|_, _, _| ()).unwrap();
    let load = || ledger.store().read(|reader| ledger.load(reader, &id)).unwrap();
    let first = load();
    let again = ledger.store().read(|behind| {
        behind.head(&id)?;
        scene.claim("b", SECOND);
        let newer = std::thread::scope(|scope| scope.spawn(load).join().unwrap());
        assert!(newer.head.revision > first.head.revision);
        ledger.load(behind, &id)
    });
    let again = again.unwrap();
    assert!(again == first);
    let [one, other] =
        [&first, &again].map(|it| it.state.progress[0].contribution.clone().unwrap());
    assert!(Arc::ptr_eq(&one, &other));
}
