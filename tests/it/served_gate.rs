//! Baselines and keys, for callers of a server.

use serde_json::json;

use crate::support::{
    Sandbox,
    commands::words,
    scene::role,
    served::{Served, token},
    subjects::{CLEAN, UNPINNED, WORKFLOW, commit, git, repository},
};

fn served(sandbox: &Sandbox, options: &str) -> Served {
    sandbox.ok(&words("repo add app repo"));
    Served::at(sandbox, "127.0.0.1:0", options, token(sandbox, "ci", "read,start,risk"))
}

#[test]
fn a_baseline_is_of_the_same_repository_and_no_tool_takes_one() {
    let sandbox = repository(UNPINNED);
    sandbox.write("other/.github/workflows/ci.yml", UNPINNED);
    let [own, foreign] =
        ["repo", "other"].map(|folder| sandbox.exits(1, &["assess", folder])["id"].take());
    let server = served(&sandbox, "");
    let start =
        |baseline| server.post("assessments", json!({"repository": "app", "baseline": baseline}));
    assert_eq!(start(foreign).refusal(), "400 INVALID_REQUEST");
    assert_eq!(start(json!("./old.bundle")).refusal(), "404 NOT_FOUND");
    let view = start(json!("latest")).value();
    assert_eq!(view["gate"]["baseline"], own);
    assert_eq!(server.reaches(view["id"].as_str().unwrap(), "SEALED")["verdict"], "SATISFIED");

    let mcp = |method, params| {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let headers =
            ["Content-Type: application/json", "Accept: application/json, text/event-stream"];
        server.send("POST /mcp", &headers, &call.to_string()).json()["result"].take()
    };
    let tool = &mcp("tools/list", json!({}))["tools"][2];
    let members = &tool["inputSchema"]["properties"];
    assert!(members["repository"].is_object() && members["baseline"].is_null(), "{tool}");
    let arguments = json!({"repository": "app", "idempotency_key": "k", "baseline": own});
    let refused = mcp("tools/call", json!({"name": tool["name"], "arguments": arguments}));
    assert!(
        refused["isError"] == true && refused.to_string().contains("risk decision"),
        "{refused}"
    );
}

#[test]
fn a_retry_that_names_a_moved_branch_is_a_conflict() {
    let sandbox = repository(CLEAN);
    let server = served(&sandbox, "");
    let body = json!({"repository": "app", "commit": "main"}).to_string();
    let start = || server.send("POST /v1/assessments", &["Idempotency-Key: k"], &body);
    let id = start().value()["id"].take();
    sandbox.write(WORKFLOW, UNPINNED);
    assert_eq!(start().value()["id"], id);
    commit(&sandbox);
    let moved = start();
    assert_eq!(moved.refusal(), "409 IDEMPOTENCY_CONFLICT");
    assert!(moved.body.contains(id.as_str().unwrap()), "{moved:?}");
    git(&sandbox, "reset --hard HEAD^");
    sandbox.ok(&words("repo disable app"));
    assert_eq!(start().value()["id"], id);
}

#[test]
fn a_server_finishes_a_change_and_its_base() {
    let sandbox = repository(UNPINNED);
    sandbox.write("assize.toml", role("scan", "[ -e go ] || exit 1", ""));
    let view =
        sandbox.exits(4, &words("assess repo --config assize.toml --base main --baseline base"));
    let server = served(&sandbox, "");
    sandbox.write("go", "");
    sandbox.ok(&words("resume latest --no-run"));
    assert_eq!(server.reaches(view["id"].as_str().unwrap(), "SEALED")["verdict"], "SATISFIED");
}
