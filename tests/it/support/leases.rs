//! Terms of task leases, and requests under them.

use serde_json::{Value, json};

use super::{commands::words, mock::Mock, project, scene::Scene, served::Served};

/// The example, with a budget, and with a tool for each action.
pub(crate) fn terms() -> Value {
    let mut terms: Value =
        serde_json::from_slice(&std::fs::read(project("examples/lease/triage.json")).unwrap())
            .unwrap();
    terms["mission"]["constraints"] =
        json!({"budget": {"currency": "EUR", "amount": 0.3}, "max_delegation_depth": 1});
    for action in
        ["issue.list", "issue.get", "issue.comment", "issue.create", "issue.delete", "pull.get"]
    {
        terms["tools"][format!("github {action}")] = json!({"service": "github", "action": action});
    }
    terms["tools"]["mail send"] = json!({"service": "mail", "action": "send"});
    terms
}

pub(crate) fn create(scene: &Scene, terms: &Value) -> String {
    let (_, made) = scene.json(&words("lease create -"), &terms.to_string());
    made["value"]["id"].as_str().unwrap_or_else(|| panic!("{made}")).into()
}

/// A request about acme/shop, with `extra` in its context.
pub(crate) fn request(what: &str, extra: Value) -> Value {
    let mut context = json!({"owner": "acme", "repo": "shop"});
    let (service, action) = what.split_once(' ').unwrap();
    extra.as_object().unwrap().iter().for_each(|(name, value)| context[name] = value.clone());
    json!({"service": service, "action": action, "context": context})
}

pub(crate) fn check(scene: &Scene, lease: &str, request: &Value) -> Value {
    let (exit, mut reply) = scene.json(&["lease", "check", lease], &request.to_string());
    assert_eq!(exit, i32::from(reply["value"]["decision"] != "allow"), "{reply}");
    reply["value"].take()
}

pub(crate) fn brokered(scene: &Scene, provider: &Mock) -> Served {
    scene.write(
        "broker.toml",
        format!(
            "[[service]]\nid = 'github'\nurl = '{}'\ncredential = 'PROVIDER_TOKEN'",
            provider.url
        ),
    );
    Served::new(scene, "--broker broker.toml")
}

/// Terms that allow payments. `budget` is an amount of USD, or null.
pub(crate) fn mission(id: &str, budget: impl Into<Value>) -> Value {
    let budget = Some(budget.into()).filter(|it| !it.is_null());
    let budget = budget.map(|amount| json!({"currency": "USD", "amount": amount}));
    json!({"expires_at": "2099-01-01T00:00:00Z", "mission": {
        "mission_id": id, "principal": {"id": "p"}, "agent": {"id": "a"}, "objective": "",
        "resources": [{"service": "pay", "allow": ["send"]}],
        "constraints": {"budget": budget, "max_delegation_depth": 3},
    }})
}

pub(crate) fn under(parent: &str, mut terms: Value) -> Value {
    terms["parent"] = parent.into();
    terms
}

pub(crate) fn code(scene: &Scene, lease: &str, context: Value) -> Value {
    check(scene, lease, &request("pay send", context))["code"].take()
}
