//! What a lease is created with.

use std::collections::{BTreeMap, BTreeSet};

use assize_kernel::{is_name, limits};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Code, Mission, Request};
use crate::Refusal;

const LARGEST_FACT: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub mission: Mission,
    /// The facts that the task begins with.
    #[serde(default)]
    pub roots: Vec<Fact>,
    #[serde(default)]
    pub(super) bindings: Vec<Binding>,
    /// It may be left out if the mission has an expiry.
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// The id of the lease that delegates to this one.
    pub parent: Option<String>,
    /// Facts to take from the first successful response to an action.
    #[serde(default)]
    pub derivations: Vec<Derivation>,
    /// For the gateway, the request that each tool makes.
    #[serde(default)]
    pub tools: BTreeMap<String, Tool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    pub fact_id: String,
    pub kind: String,
    pub value: Value,
}

/// Holds a field of an action's context to a fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Binding {
    pub(super) service: super::pattern::Pattern,
    pub(super) action: super::pattern::Pattern,
    pub(super) context_field: String,
    pub(super) fact_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Derivation {
    pub service: String,
    pub action: String,
    pub fact_id: String,
    pub kind: String,
    /// A JSON pointer into the response.
    pub selector: String,
    /// The ids of the facts that led to it.
    pub from: Vec<String>,
    /// Take it from a result that the agent reports too, which Assize cannot check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reported: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub service: String,
    pub action: String,
    /// Fields to add to the context, each a JSON pointer into the arguments. A `*` in one stands
    /// for every item of a list.
    #[serde(default)]
    fields: BTreeMap<String, String>,
}

impl Tool {
    /// The context is all of the arguments. `None` if one of them would pass for a mapped field.
    pub fn request(&self, arguments: &Map<String, Value>) -> Option<Request> {
        let mut context = arguments.clone();
        let whole = Value::Object(arguments.clone());
        for (field, pointer) in &self.fields {
            let value = select(&whole, pointer);
            if arguments.get(field).is_some_and(|own| Some(own) != value.as_ref()) {
                return None;
            }
            context.extend(value.map(|value| (field.clone(), value)));
        }
        Some(Request::new(&self.service, &self.action, context))
    }
}

/// `None` if any item of a list lacks what is pointed at.
fn select(whole: &Value, pointer: &str) -> Option<Value> {
    let each =
        pointer.split_once("/*").filter(|(_, rest)| rest.is_empty() || rest.starts_with('/'));
    match each {
        Some((list, rest)) => {
            whole.pointer(list)?.as_array()?.iter().map(|item| select(item, rest)).collect()
        }
        None => whole.pointer(pointer).cloned(),
    }
}

fn check_id(name: &str) -> Result<(), Refusal> {
    if is_name(name) {
        Ok(())
    } else {
        Err(Refusal::Invalid(format!("an id or a kind is one line of 1 to {} bytes", limits::NAME)))
    }
}

pub(super) fn check_selector(pointer: &str) -> Result<(), Refusal> {
    if pointer.len() <= limits::REASON && (pointer.is_empty() || pointer.starts_with('/')) {
        Ok(())
    } else {
        Err(Refusal::Invalid("a selector is a JSON pointer, such as /items/0/number".into()))
    }
}

impl Fact {
    pub(super) fn check(&self) -> Result<(), Refusal> {
        check_id(&self.fact_id).and(check_id(&self.kind))?;
        // Another such number could be read as the same double.
        if self.value.is_f64() && self.value.as_f64().is_some_and(|it| it.abs() >= 2f64.powi(53)) {
            return Err(Refusal::Invalid(
                "a fact that is so large a number must be a string".into(),
            ));
        }
        if self.value.is_null() || self.value.to_string().len() > LARGEST_FACT {
            Err(Refusal::Invalid(format!("a fact has a value, of up to {LARGEST_FACT} bytes")))
        } else {
            Ok(())
        }
    }
}

impl Terms {
    pub(super) fn bindings_of(&self, request: &Request) -> impl Iterator<Item = &Binding> {
        let bindings = self.bindings.iter();
        bindings.filter(|it| {
            it.service.may_match(&request.service) && it.action.may_match(&request.action)
        })
    }

    /// The fields of a context that a constraint or a binding looks at.
    pub(super) fn restricted_fields(&self) -> impl Iterator<Item = &String> {
        let constrained = self.mission.resources.iter().flat_map(|it| it.constraints.keys());
        constrained.chain(self.bindings.iter().map(|binding| &binding.context_field))
    }

    /// The service whose tools it offers, if it has no `tools`.
    pub(super) fn mcp_service(&self) -> Option<&String> {
        let services = self.mission.resources.iter().map(|resource| &resource.service.0);
        let mut services = BTreeSet::from_iter(services.filter(|it| it.starts_with("mcp:")));
        services.pop_first().filter(|_| services.is_empty() && self.tools.is_empty())
    }

    /// What a call of an MCP tool asks for. With no `tools`, a mission for one service `mcp:NAME`
    /// offers each tool whose action `tool.TOOL` it allows.
    pub fn tool(&self, name: &str) -> Option<Tool> {
        if !self.tools.is_empty() {
            return self.tools.get(name).cloned();
        }
        let service = self.mcp_service()?.clone();
        let tool = Tool { service, action: format!("tool.{name}"), fields: BTreeMap::new() };
        let forbidden = self.mission.forbids(&tool.request(&Map::new())?);
        forbidden.is_none_or(|code| code == Code::ResourceContextMissing).then_some(tool)
    }

    pub fn check(&self) -> Result<(), Refusal> {
        let mission = &self.mission;
        [&mission.mission_id, &mission.principal.id, &mission.agent.id]
            .into_iter()
            .try_for_each(|id| check_id(id))?;
        self.roots.iter().try_for_each(Fact::check)?;
        let mut known = BTreeSet::new();
        // Several rules may lead to one fact, for responses of several shapes.
        let derived = BTreeSet::from_iter(self.derivations.iter().map(|it| &it.fact_id));
        let mut ids = self.roots.iter().map(|it| &it.fact_id).chain(derived);
        if let Some(twice) = ids.find(|id| !known.insert(*id)) {
            return Err(Refusal::Invalid(format!("the fact `{twice}` is defined twice")));
        }
        for Derivation { fact_id, kind, from, selector, .. } in &self.derivations {
            check_id(fact_id).and(check_id(kind)).and(check_selector(selector))?;
            if from.is_empty() || !from.iter().all(|id| known.contains(id)) {
                return Err(Refusal::Invalid(format!(
                    "`from` of `{fact_id}` must name facts of this lease"
                )));
            }
        }
        self.tools
            .values()
            .flat_map(|tool| tool.fields.values())
            .try_for_each(|it| check_selector(it))
    }
}
