//! What a lease is created with.

use std::collections::{BTreeMap, BTreeSet};

use assize_kernel::{is_name, limits};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Mission, Request};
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub service: String,
    pub action: String,
    /// Fields to add to the context, each a JSON pointer into the arguments.
    #[serde(default)]
    fields: BTreeMap<String, String>,
}

impl Tool {
    /// The context is all of the arguments. `None` if one of them would pass for a mapped field.
    pub fn request(&self, arguments: &Map<String, Value>) -> Option<Request> {
        let mut context = arguments.clone();
        let whole = Value::Object(arguments.clone());
        for (field, pointer) in &self.fields {
            let value = whole.pointer(pointer);
            if arguments.get(field).is_some_and(|own| Some(own) != value) {
                return None;
            }
            context.extend(value.map(|value| (field.clone(), value.clone())));
        }
        Some(Request::new(&self.service, &self.action, context))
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
    pub fn check(&self) -> Result<(), Refusal> {
        let mission = &self.mission;
        [&mission.mission_id, &mission.principal.id, &mission.agent.id]
            .into_iter()
            .try_for_each(|id| check_id(id))?;
        self.roots.iter().try_for_each(Fact::check)?;
        let mut known = BTreeSet::new();
        let mut ids = self
            .roots
            .iter()
            .map(|it| &it.fact_id)
            .chain(self.derivations.iter().map(|it| &it.fact_id));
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
