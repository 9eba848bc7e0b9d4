//! The host's paths, which only a caller with `disclose` is shown.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::{
    commands::words,
    scene::{COMPLETE, Scene, outside, role},
    served::{Served, token},
};

/// A part of every path below.
const HIDDEN: &str = "offstage";

/// A server with a sealed assessment that has a path wherever a worker or an operator can put one.
fn served() -> (Scene, Served) {
    let scene = Scene::new(&[
        role("partial", "cat partial.json; exit", ""),
        role("noted", "cat noted.json; exit", ""),
        role("scan", "cat report.sarif; exit", "output = 'sarif'"),
        outside("agent", "lease = '1h'"),
    ]);
    for (name, disposition) in [("partial", "PARTIAL"), ("noted", "COMPLETE")] {
        let limitations = [format!("cannot read '/home/offstage & co/offstage/{name}.bin'")];
        let contribution = json!({"disposition": disposition, "limitations": limitations});
        scene.write(&format!("{name}.json"), contribution.to_string());
    }
    let result = json!({
        "ruleId": "r", "level": "error", "message": {"text": "see /opt/offstage/rule.yml"},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": "file:///opt/offstage/lib.js"}}}],
        "codeFlows": [{"threadFlows": [{"locations": [{"location": {
            "physicalLocation": {"artifactLocation": {"uri": "/opt/offstage/in.js"}},
            "message": {"text": "from /opt/offstage/in.js"},
        }}]}]}],
    });
    let link = "https://example.com/?rule=/opt/offstage/r.yml";
    let rule = json!({"id": "r", "help": {"text": "edit /opt/offstage/r.yml"}, "helpUri": link});
    let run = json!({"tool": {"driver": {"name": "s", "rules": [rule]}}, "results": [result]});
    scene.write("report.sarif", json!({"version": "2.1.0", "runs": [run]}).to_string());

    let server = Served::new(&scene, "");
    let start = json!({"repository": "app", "labels": {"job": "/ci/offstage/7"}});
    server.post("assessments", start).value();
    let fence = "a-fence-that-is-secret";
    scene.claim("agent", fence);
    scene.ok(&["attempt", "fail", "--fence", fence, "--reason", "no /srv/offstage/tool"]);
    let resume = json!({"skip": ["agent"], "reason": "/srv/offstage/tool is gone"});
    server.post("assessments/latest/resume", resume).value();
    server.reaches("latest", "SEALED");
    (scene, server)
}

/// Every route that reads, so that a new one is covered too, and the pages.
fn answers(server: &Served) -> Vec<(String, String)> {
    let document = server.send("GET /v1/openapi.json", &[], "").json();
    let routes = document["paths"].as_object().unwrap().iter();
    let routes = routes.filter(|(_, route)| route["get"].is_object());
    let mut paths: Vec<_> = routes.map(|(path, _)| path.replace("{id}", "latest")).collect();
    paths.retain(|path| !path.contains('{') && !path.ends_with("openapi.json"));
    for format in ["sarif", "markdown", "html", "cer"] {
        paths.push(format!("/v1/assessments/latest/export?format={format}"));
    }
    paths.push("/v1/assessments/latest/diff?old=latest".into());
    paths.push("/v1/assessments/latest/findings?text=opt/offstage".into());
    for page in ["", "/journal", "/compare?old=latest"] {
        paths.push(format!("/assessments/latest{page}"));
    }
    let get = |path: &str| server.send(&format!("GET {path}"), &[], "");
    let mut answers: Vec<_> = paths.iter().map(|path| (path.clone(), get(path).body)).collect();
    let envelope = get("/v1/assessments/latest/export?format=in-toto").json();
    let statement = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap();
    answers.push(("in-toto".into(), String::from_utf8(statement).unwrap()));
    answers
}

#[test]
fn no_view_or_export_shows_a_path_without_disclose() {
    let (scene, mut server) = served();
    let showing = |server: &Served| -> Vec<_> {
        let answers = answers(server).into_iter().filter(|(_, body)| body.contains(HIDDEN));
        answers.map(|(path, _)| path).collect()
    };
    let disclosed = showing(&server).join(" ");
    for part in words("findings log events diff sarif markdown html in-toto journal compare") {
        assert!(disclosed.contains(part), "{part}: {disclosed}");
    }

    server.token = token(&scene, "reader", "read,export");
    assert_eq!(showing(&server), [""; 0]);
    let search = |text| server.get(&format!("assessments/latest/findings?text={text}"));
    assert_eq!(search("opt/off")["total"], 0);
    let found = &search("rule.yml")["findings"][0];
    assert_eq!(found["path"], "…/lib.js");
    assert!(found["message"].as_str().unwrap().contains("see …/rule.yml"), "{found}");
}

#[test]
fn no_tool_shows_a_path_even_to_an_operator() {
    let (_scene, server) = served();
    for (tool, arguments, kept) in [
        ("status", json!({"id": "latest"}), "…/noted.bin"),
        ("findings", json!({"id": "latest"}), "…/lib.js"),
        ("export", json!({"id": "latest", "format": "markdown"}), "…/partial.bin"),
    ] {
        let params = json!({"name": format!("security_assessment_{tool}"), "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let headers =
            ["Content-Type: application/json", "Accept: application/json, text/event-stream"];
        let body = server.send("POST /mcp", &headers, &call.to_string()).body;
        assert!(body.contains(kept) && !body.contains(HIDDEN), "{body}");
    }
}

#[test]
fn a_bundle_whose_plan_has_a_path_needs_disclose() {
    for (program, status) in [("cat", 200), ("/bin/cat", 403)] {
        let scene = Scene::new(&[format!("[[role]]\nid = 'a'\ncommand = ['{program}', 'done']\n")]);
        scene.write("subject/done", COMPLETE);
        let mut server = Served::new(&scene, "");
        server.reaches(&server.start(), "SEALED");
        let request = "GET /v1/assessments/latest/export?format=bundle";
        assert_eq!(server.send(request, &[], "").status, 200);
        server.token = token(&scene, "reader", "read,export");
        assert_eq!(server.send(request, &[], "").status, status);
    }
}
