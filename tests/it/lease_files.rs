//! Leases and requests as Agent Authority writes them, and the broker before a provider like GitHub.

use serde_json::{Value, json};

use crate::support::{
    commands::{column, words},
    leases::{brokered, check, code, create, mission, request, terms, under},
    mock::{Mock, Say},
    scene::Scene,
    served::{Served, token},
};

fn described_mission() -> Value {
    json!({
        "version": "0.1", "mission_id": "mission:mail", "objective": "Answer one message",
        "principal": {"id": "user:a", "type": "user"}, "agent": {"id": "agent:b", "harness": "local"},
        "resources": [{"service": "mail", "allow": ["*"], "deny": ["*.delete"], "constraints": {"box": "in*"}}],
    })
}

fn mail(action: &str, params: Value) -> Value {
    json!({"service": "mail", "action": action, "context": {"box": "inbox"}, "params": params})
}

#[test]
fn a_mission_alone_loads_with_its_descriptions_and_without_a_misspelt_restriction() {
    let scene = Scene::new(&[]);
    let lease = create(&scene, &described_mission());
    let code = |request: Value| check(&scene, &lease, &request)["code"].take();
    assert_eq!(code(mail("read", json!({"id": 1}))), "allowed");
    assert_eq!(code(mail("thread.delete", json!({}))), "explicit_deny");
    assert_eq!(code(mail("read", json!({"box": "sent"}))), "invalid_request");

    assert_eq!(code(mail("read", json!({"BOX": "sent"}))), "invalid_request");

    for (object, name) in
        [("", "version"), ("", "constraint"), ("", "aprovals"), ("/resources/0", "denny")]
    {
        let mut misspelt = described_mission();
        misspelt.pointer_mut(object).unwrap()[name] = json!([]);
        let refusal = scene.refusal(&words("lease create -"), &misspelt.to_string());
        assert_eq!(refusal, "INVALID_REQUEST", "{name}");
    }
}

#[test]
fn a_reported_result_gives_a_fact_and_another_value_asks_for_the_difference() {
    let scene = Scene::new(&[]);
    let lease = create(
        &scene,
        &json!({
            "mission": described_mission(),
            "roots": [{"fact_id": "thread", "value": 1}],
            "derivations": [{"service": "mail", "action": "read", "selector": "output.from[0]", "fact_id": "sender", "from": ["thread"]}],
            "bindings": [{"service": "mail", "action": "send", "context_field": "to", "fact_id": "sender"}],
        }),
    );
    let read = check(&scene, &lease, &mail("read", json!({})));
    assert_eq!(read["derives"], true);
    let report = ["lease", "report", &lease, read["receipt"]["id"].as_str().unwrap()];
    for sender in ["ann", "bob"] {
        let (_, reply) = scene.json(&report, &json!({"from": [sender]}).to_string());
        assert_eq!(reply["value"]["facts"][1]["value"], "ann", "{reply}");
    }

    assert_eq!(check(&scene, &lease, &mail("send", json!({"to": "ann"})))["code"], "allowed");
    assert_eq!(
        check(&scene, &lease, &mail("send", json!({"to": "bob"})))["authority_delta"],
        json!({"service": "mail", "action": "send", "context_field": "to", "requested_value": "bob", "current_fact_id": "sender"})
    );
    assert_eq!(column(&scene.ok(&words("lease list --active"))["leases"], "pending"), json!([1]));
    let log = scene.ok(&["lease", "log", &lease]);
    let decisions =
        log["entries"].as_array().unwrap().iter().filter(|it| it["decision"].is_object());
    assert_eq!(decisions.count(), 3, "{log}");
    scene.ok(&["verify"]);
}

#[test]
fn a_tools_fields_and_service_cannot_be_swapped_for_others() {
    let scene = Scene::new(&[]);
    let server = Served::new(&scene, "");
    let mut terms = mission("files", None::<u8>);
    terms["mission"]["resources"] =
        json!([{"service": "fs", "allow": ["read"], "constraints": {"all": "docs/*"}}]);
    terms["tools"] =
        json!({"read": {"service": "fs", "action": "read", "fields": {"all": "/files/*/path"}}});
    let lease = create(&scene, &terms);
    for (files, decision) in [
        (json!([{"path": "docs/a"}, {"path": "docs/b"}]), "allow"),
        (json!([{"path": "docs/a"}, {"path": "key"}]), "deny"),
        (json!({"*": {"path": "docs/a"}, "0": {"path": "key"}}), "deny"),
    ] {
        let call = json!({"name": "read", "arguments": {"files": files}});
        assert_eq!(
            server.post(&format!("leases/{lease}/tools/check"), call).value()["decision"],
            decision
        );
    }

    let resource = |service: &str| json!({"service": service, "allow": ["tool.*"]});
    let mut terms = mission("tools", None::<u8>);
    terms["mission"]["resources"] = json!([resource("mcp:a"), resource("mcp:b")]);
    let parent = create(&scene, &terms);
    terms["mission"]["resources"] = json!([resource("mcp:a")]);
    assert_eq!(
        scene.refusal(&words("lease create -"), &under(&parent, terms).to_string()),
        "INVALID_REQUEST"
    );
}

#[test]
fn an_agent_cannot_answer_for_its_host_or_its_gateway() {
    let scene = Scene::new(&[]);
    let lease = create(&scene, &terms());
    let agent = format!("Authorization: Bearer {}", token(&scene, "triage", "work"));
    let server = Served::new(&scene, "");
    let allowed = check(&scene, &lease, &request("github issue.list", json!({})));
    let report = json!({"receipt": allowed["receipt"]["id"], "failed": true});
    for (route, body) in [("results", report), ("tools", json!({"names": []}))] {
        let answer =
            server.send(&format!("POST /v1/leases/{lease}/{route}"), &[&agent], &body.to_string());
        assert_eq!(answer.refusal(), "403 UNAUTHORIZED", "{route}");
    }
}

#[test]
fn an_amount_with_no_currency_is_in_the_budgets() {
    let scene = Scene::new(&[]);
    let lease = create(&scene, &mission("m", 10));
    assert_eq!(
        code(&scene, &lease, json!({"amount": 1, "Currency": "EUR"})),
        "budget_currency_mismatch"
    );
    assert_eq!(
        code(&scene, &lease, json!({"amount": 1, "currency_code": "EUR"})),
        "budget_currency_mismatch"
    );
    assert_eq!(code(&scene, &lease, json!({"amount": 6})), "allowed");
    assert_eq!(code(&scene, &lease, json!({"amount": 6})), "cumulative_budget_exceeded");
}

#[test]
fn the_broker_reads_a_file_in_a_folder_and_passes_on_only_paging_and_rate_limits() {
    let scene = Scene::new(&[]);
    let mut terms = terms();
    terms["mission"]["resources"][0]["allow"] = json!(["repo.*"]);
    let lease = create(&scene, &terms);
    let headers = "link: <next>\r\nx-ratelimit-remaining: 9\r\nset-cookie: a=b\r\n";
    let provider = Mock::new(|_| Say::Raw(200, headers.into(), "{}".into()));
    let server = brokered(&scene, &provider);
    let read = |repository: &str, path: &str| {
        let context = json!({"repository": repository, "path": path});
        server.post("execute", json!({"lease": lease, "service": "github", "action": "repo.contents.read", "context": context}))
    };

    let answer = read("acme/shop", "docs/a b.md").value();
    assert_eq!(
        answer["response"]["headers"],
        json!({"link": "<next>", "x-ratelimit-remaining": "9"})
    );
    assert!(provider.seen()[0].head.starts_with("GET /repos/acme/shop/contents/docs/a%20b.md "));
    assert_eq!(read("acme/other", "a").value()["code"], "resource_constraint_mismatch");
    assert_eq!(read("acme/shop", "../../other").value()["decision"], "deny");
    assert_eq!(provider.seen().len(), 1);

    provider.script(|_| Say::Json(json!("x".repeat(2 << 20))));
    let mut too_large = request("github repo.read", json!({}));
    too_large["lease"] = json!(lease);
    assert_eq!(server.post("execute", too_large).refusal(), "413 LIMIT_EXCEEDED");
}
