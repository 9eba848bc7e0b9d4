//! Task leases, by each of the three ways in.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use assize::{Assize, authority::Request};
use serde_json::{Value, json};

use crate::support::{
    Background,
    commands::{refused, words},
    evidence::bytes,
    leases::{brokered, check, create, request, terms},
    mock::{Mock, Say},
    scene::Scene,
    served::{CREDENTIAL, token},
};

enum Step {
    Asks(&'static str, Value, &'static str),
    ApproveLast,
    Run(&'static str),
}

fn table() -> Vec<Step> {
    use Step::*;
    let comment = "github issue.comment";
    let get = "github issue.get";
    let pay = |amount: Value, currency: &str| json!({"issue_number": 1, "amount": amount, "currency": currency});
    vec![
        Asks(comment, json!({"issue_number": 7}), "authority_fact_unresolved"),
        Asks("github issue.list", json!({}), "allowed"),
        Asks(comment, json!({"issue_number": 7}), "allowed"),
        Asks(comment, json!({}), "authority_context_missing"),
        Asks(comment, json!({"issue_number": "7"}), "authority_delta_required"),
        Asks(comment, json!({"issue_number": 8}), "authority_delta_required"),
        ApproveLast,
        Asks(comment, json!({"issue_number": 8, "body": "other"}), "authority_delta_required"),
        Asks(comment, json!({"issue_number": 8}), "allowed"),
        Asks(comment, json!({"issue_number": 8}), "authority_delta_required"),
        Asks("github issue.create", json!({}), "approval_required"),
        Asks(comment, json!({"issue_number": 7, "repo": "other"}), "resource_constraint_mismatch"),
        Asks(comment, json!({"issue_number": 7, "repo": null}), "resource_context_missing"),
        Asks("github issue.delete", json!({}), "explicit_deny"),
        Asks(comment, json!({"issue_number": 7, "repo": "SHOP"}), "resource_constraint_mismatch"),
        Asks("github pull.get", json!({"pull_number": 1}), "action_not_authorized"),
        Asks("mail send", json!({}), "service_not_authorized"),
        Asks(get, pay(json!(-1), "EUR"), "invalid_amount"),
        Asks(get, pay(json!(0.1), "USD"), "budget_currency_mismatch"),
        Asks(get, pay(json!(0.31), "EUR"), "budget_exceeded"),
        Asks(get, pay(json!(0.1), "EUR"), "allowed"),
        Asks(get, pay(json!("0.2"), "EUR"), "allowed"),
        Asks(get, pay(json!("0.000000001"), "EUR"), "cumulative_budget_exceeded"),
        Run("revoke"),
        Asks(comment, json!({"issue_number": 7}), "mission_revoked"),
        Run("complete"),
        Asks(comment, json!({"issue_number": 7}), "task_lease_completed"),
    ]
}

/// `ask` gives a decision, or null for an allow whose receipt it does not see.
fn walk(scene: &Scene, lease: &str, provider: &Mock, mut ask: impl FnMut(Value) -> Value) {
    let mut effects = 0;
    let mut last = Value::Null;
    for (row, step) in table().into_iter().enumerate() {
        match step {
            Step::Asks(what, extra, code) => {
                last = ask(request(what, extra));
                if code == "allowed" {
                    effects += 1;
                }
                assert_eq!(
                    (last["code"].as_str().unwrap_or("allowed"), provider.seen().len()),
                    (code, effects),
                    "row {row}"
                );
            }
            Step::ApproveLast => {
                _ = scene.ok(&["lease", "approve", lease, last["receipt"]["id"].as_str().unwrap()])
            }
            Step::Run(verb) => {
                scene.ok(&["lease", verb, lease]);
            }
        }
    }
    scene.ok(&["verify"]);
}

fn stage() -> (Scene, String, Mock) {
    let scene = Scene::new(&[]);
    let lease = create(&scene, &terms());
    (scene, lease, Mock::new(|seen| Say::Json(json!([{"number": 7, "echo": seen.head}]))))
}

fn touch(provider: &Mock) {
    let mut stream = TcpStream::connect(provider.url.replace("http://", "")).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn the_table_holds_through_the_guard() {
    let (scene, lease, provider) = stage();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let assize = runtime
        .block_on(Assize::open(
            assize::Location::postgres(&scene.1, scene.path("store"))
                .unwrap_or(scene.path("store").into()),
        ))
        .unwrap();
    walk(&scene, &lease, &provider, |request| {
        let request: Request = serde_json::from_value(request).unwrap();
        let guarded = assize
            .guard(&lease, request.clone(), None, async |judged| (touch(&provider), judged).1);
        let (checked, judged) = runtime.block_on(guarded).unwrap();
        if judged
            .inspect(|judged| assert_eq!(*judged, request))
            .is_some_and(|it| it.action == "issue.list")
        {
            let receipt = &checked.receipt.as_ref().unwrap().id;
            let derive = format!(
                "lease derive {lease} issue --kind k --receipt {receipt} --from repository --selector /0/number --value 7"
            );
            assert_eq!(scene.ok(&words(&derive))["facts"][1]["host_supplied"], true);
        }
        json!(checked)
    });
}

#[test]
fn the_table_holds_through_the_broker_which_hides_its_credential() {
    let (scene, lease, provider) = stage();
    let server = brokered(&scene, &provider);
    let mut keys = 0..;
    let mut execute = |mut request: Value| {
        request["lease"] = json!(lease);
        request["idempotency_key"] = json!(keys.next().unwrap().to_string());
        let answer = server.post("execute", request);
        assert!(!answer.body.contains("CANARY"), "{answer:?}");
        answer.value()
    };
    assert_eq!(
        execute(request("github issue.get", json!({"issue_number": "../../x"})))["code"],
        "unmapped_action"
    );
    walk(&scene, &lease, &provider, execute);
    let head = &provider.seen()[1].head;
    assert!(
        head.starts_with("POST /repos/acme/shop/issues/7/comments ") && head.contains(CREDENTIAL),
        "{head}"
    );
    assert_eq!(scene.ok(&["lease", "show", &lease])["facts"][1]["host_supplied"], false);
    scene.ok(&words("store backup -o copy"));
    assert!(!String::from_utf8_lossy(&bytes(&scene, "copy")).contains("CANARY"));
}

#[test]
fn the_table_holds_through_the_gateway() {
    let (scene, lease, provider) = stage();
    // The upstream's input and output are two pipes, at whose other ends this test is an MCP server.
    assert!(
        std::process::Command::new("mkfifo")
            .args([scene.path("to"), scene.path("from")])
            .status()
            .unwrap()
            .success()
    );
    let mut gateway = Background(
        scene
            .command(&["gateway", "--lease", &lease, "--", "sh", "-c", "cat from & exec cat > to"])
            .spawn()
            .unwrap(),
    );
    let to = scene.path("to");
    let from = scene.path("from");
    let upstream = provider.clone();
    std::thread::spawn(move || {
        let mut answers = std::fs::File::create(from).unwrap();
        for line in BufReader::new(std::fs::File::open(to).unwrap()).lines() {
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            let result = match message["method"].as_str().unwrap() {
                "initialize" => {
                    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}})
                }
                "tools/call" => {
                    (
                        touch(&upstream),
                        json!({"content": [{"type": "text", "text": r#"[{"number": 7}]"#}]}),
                    )
                        .1
                }
                _ => continue,
            };
            writeln!(
                answers,
                "{}",
                json!({"jsonrpc": "2.0", "id": message["id"], "result": result})
            )
            .unwrap();
        }
    });
    let mut input = gateway.0.stdin.take().unwrap();
    let mut output = BufReader::new(gateway.0.stdout.take().unwrap()).lines();
    let mut ids = 0..;
    let mut call = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": ids.next(), "method": method, "params": params})
        )
        .unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()
    };
    call(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}),
    );
    assert!(call("resources/read", json!({"uri": "file:///x"}))["error"].is_object());
    let mut ask = |request: Value| {
        let name = format!(
            "{} {}",
            request["service"].as_str().unwrap(),
            request["action"].as_str().unwrap()
        );
        let answer = call("tools/call", json!({"name": name, "arguments": request["context"]}));
        serde_json::from_str::<Value>(answer["result"]["content"][0]["text"].as_str().unwrap())
            .unwrap()
    };
    assert_eq!(ask(request("github issue.unheard-of", json!({})))["code"], "unmapped_tool");
    walk(&scene, &lease, &provider, ask);
}

#[test]
fn what_is_malformed_forged_or_unreachable_is_denied() {
    let (scene, lease, _) = stage();
    for (pointer, value) in [
        ("/mission/resources/0/allow", json!(["*.list"])),
        ("/mission/agent", json!({})),
        ("/expires_at", json!("soon")),
    ] {
        let mut spoiled = terms();
        *spoiled.pointer_mut(pointer).unwrap() = value;
        assert_eq!(
            scene.refusal(&words("lease create -"), &spoiled.to_string()),
            "INVALID_REQUEST",
            "{pointer}"
        );
    }
    let list = request("github issue.list", json!({}));
    for odd in [
        json!([]),
        json!({"service": "github"}),
        request("github issue.delete ", json!({})),
        request("github issue.get", json!({"x": "x".repeat(1 << 20)})),
    ] {
        assert_eq!(check(&scene, &lease, &odd)["code"], "invalid_request");
    }
    assert_eq!(check(&scene, "other", &list)["code"], "task_lease_unknown");
    let (exit, reply) =
        scene.json(&["--store", "assize.toml", "lease", "check", &lease], &list.to_string());
    assert_eq!((exit, &reply["value"]["code"]), (1, &json!("store_unavailable")));

    let receipt = |lease: &str, request: &Value| {
        check(&scene, lease, request)["receipt"]["id"].as_str().unwrap().to_owned()
    };
    let own = receipt(&lease, &list);
    let foreign = receipt(&create(&scene, &terms()), &list);
    let asked = receipt(&lease, &request("github issue.create", json!({})));
    let derive = |receipt: &str, from| {
        format!(
            "lease derive {lease} issue --kind k --receipt {receipt} --from {from} --selector /0 --value 9"
        )
    };
    refused(&scene, &derive(&foreign, "repository"), "INVALID_REQUEST", "no such receipt");
    refused(
        &scene,
        &derive(&format!("2{}", &own[1..]), "repository"),
        "INVALID_REQUEST",
        "no such receipt",
    );
    refused(&scene, &derive(&asked, "repository"), "INVALID_REQUEST", "only from an `allow`");
    refused(&scene, &derive(&own, "nothing"), "INVALID_REQUEST", "parents");
    refused(&scene, &format!("lease approve {lease} {own}"), "INVALID_REQUEST", "needs approval");
    let [agent, stranger] =
        [("triage", "admin"), ("stranger", "work")].map(|(name, allow)| token(&scene, name, allow));
    refused(
        &scene,
        &format!("lease approve {lease} {asked} --token {agent}"),
        "UNAUTHORIZED",
        "its own",
    );
    refused(
        &scene,
        &format!("{} --token {agent}", derive(&own, "repository")),
        "UNAUTHORIZED",
        "its own",
    );
    refused(&scene, &format!("lease check {lease} --token {stranger}"), "UNAUTHORIZED", "neither");

    scene.ok(&words("store backup -o copy"));
    scene.ok(&words("--store restored store restore copy"));
    assert_eq!(
        scene.ok(&["--store", "restored", "lease", "show", &lease])["ended"],
        "mission_revoked"
    );
}

#[test]
fn a_child_can_only_narrow_and_shares_its_parents_budget_and_fate() {
    let (scene, parent, _) = stage();
    let child_of = |parent: &str, allow: &str| {
        let mission = json!({"mission_id": "part", "principal": {"id": "release-team"}, "agent": {"id": "helper"},
            "objective": "", "resources": [{"service": "github", "allow": [allow]}]});
        json!({"mission": mission, "parent": parent})
    };
    assert_eq!(
        scene.refusal(&words("lease create -"), &child_of(&parent, "*").to_string()),
        "INVALID_REQUEST"
    );
    let child = create(&scene, &child_of(&parent, "issue.*"));
    let mut remapped = child_of(&parent, "issue.*");
    remapped["tools"] =
        json!({"github issue.delete": {"service": "github", "action": "issue.get"}});
    assert_eq!(scene.refusal(&words("lease create -"), &remapped.to_string()), "INVALID_REQUEST");
    let grandchild = create(&scene, &child_of(&child, "issue.get"));
    let pay = request("github issue.get", json!({"amount": 0.2, "currency": "EUR"}));
    for (lease, request, code) in [
        (&child, &request("github issue.delete", json!({})), "explicit_deny"),
        (&child, &request("github issue.create", json!({})), "approval_required"),
        (
            &child,
            &request("github issue.comment", json!({"issue_number": 1})),
            "authority_fact_unresolved",
        ),
        (&child, &request("github issue.DELETE", json!({})), "explicit_deny"),
        (&grandchild, &pay, "delegation_depth_exceeded"),
        (&child, &pay, "allowed"),
        (&parent, &pay, "cumulative_budget_exceeded"),
    ] {
        assert_eq!(check(&scene, lease, request)["code"], code);
    }
    scene.ok(&["lease", "revoke", &parent]);
    assert_eq!(check(&scene, &child, &pay)["code"], "mission_revoked");
    assert_eq!(scene.ok(&words("lease pending"))["pending"], json!([]));
    scene.ok(&["verify"]);
}

#[test]
fn an_approval_or_a_key_that_was_used_allows_no_second_effect() {
    let (scene, lease, _) = stage();
    let create = request("github issue.create", json!({}));
    let asked = check(&scene, &lease, &create)["receipt"]["id"].take();
    let approve = ["lease", "approve", &lease, asked.as_str().unwrap()];
    scene.ok(&approve);
    let keyed = ["lease", "check", &lease, "--key", "once"];
    assert_eq!(scene.json(&keyed, &create.to_string()).0, 0);
    assert_eq!(scene.refusal(&approve, ""), "CONFLICT");
    let token = token(&scene, "triage", "work");
    let (code, again) =
        scene.json(&[&keyed[..], &["--token", &token]].concat(), &create.to_string());
    assert_eq!((code, &again["value"]["repeated"]), (1, &json!(true)));
}

#[test]
fn a_request_that_was_turned_down_is_denied_under_the_lease_and_its_delegates() {
    let scene = Scene::new(&[]);
    let lease = create(&scene, &terms());
    let asked = request("github issue.create", json!({"title": "a"}));
    let receipt = check(&scene, &lease, &asked)["receipt"]["id"].take();
    let receipt = receipt.as_str().unwrap();
    let allows = scene.ok(&["lease", "pending"])["pending"][0]["allows"].take();
    assert_eq!(
        allows[0],
        "On `github`, it may do `issue.*`, if `owner` is `acme` and `repo` is `shop`."
    );

    // It also takes back an approval that has not been used.
    scene.ok(&["lease", "approve", &lease, receipt]);
    let denied = scene.ok(&["lease", "deny", &lease, receipt, "--reason", "not now"]);
    assert_eq!(denied["pending"], json!([]));
    let mut delegated = terms();
    delegated["parent"] = json!(lease);
    for lease in [&lease, &create(&scene, &delegated)] {
        let answer = check(&scene, lease, &asked);
        assert_eq!(
            json!([answer["code"], answer["reason"]]),
            json!(["approval_denied", "not now"])
        );
    }
    assert_eq!(scene.refusal(&["lease", "approve", &lease, receipt], ""), "CONFLICT");
    let other = request("github issue.create", json!({"title": "b"}));
    assert_eq!(check(&scene, &lease, &other)["decision"], "require_approval");
    scene.ok(&["verify"]);
}
