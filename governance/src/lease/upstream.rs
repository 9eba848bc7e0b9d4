//! Lease files in Agent Authority's form, put into the form that is stored.
//!
//! Only members that are known to describe are dropped. Any other is left for the strict reader to
//! refuse, since it may be a misspelt restriction.

use serde_json::{Value, json};

const OF_ANY: &str = "$schema description metadata name title";
const OF_A_LEASE: &str = "created_at lease_id request";
const OF_A_MISSION: &str = "created_at";
/// Another version of the format may mean something else by the same members.
const VERSION: &str = "0.1";
const OF_A_PARTY: &str = "email harness kind model type version";
const OF_A_ROOT: &str = "source";

/// The kind of a fact that names none.
pub const USUAL_KIND: &str = "opaque";

/// A lease file or a mission alone, as [`Terms`](super::Terms) reads it.
pub fn plain_terms(file: Value) -> Value {
    let is_mission = file.get("mission").is_none() && file.get("mission_id").is_some();
    let mut terms = if is_mission { json!({"mission": file}) } else { file };
    drop_descriptions(&mut terms, OF_A_LEASE);
    for part in ["", "/mission"] {
        if let Some(members) = terms.pointer_mut(part).and_then(Value::as_object_mut) {
            members.retain(|name, value| name != "version" || value != VERSION);
        }
    }
    for root in items(&mut terms, "/roots") {
        drop_descriptions(root, OF_A_ROOT);
        give_kind(root);
    }
    for derivation in items(&mut terms, "/derivations") {
        give_kind(derivation);
        if let Some(Value::String(selector)) = derivation.get_mut("selector") {
            *selector = pointer(selector);
        }
    }
    for list in ["/bindings", "/derivations", "/mission/resources", "/mission/approvals"] {
        items(&mut terms, list).for_each(|item| drop_descriptions(item, ""));
    }
    for (part, names) in [
        ("/mission", OF_A_MISSION),
        ("/mission/principal", OF_A_PARTY),
        ("/mission/agent", OF_A_PARTY),
    ] {
        terms.pointer_mut(part).into_iter().for_each(|part| drop_descriptions(part, names));
    }
    terms
}

/// A selector as a JSON pointer. In a dotted one, such as `output.items[0].id`, `output` is the response.
pub fn pointer(selector: &str) -> String {
    // A pointer that lacks its first `/` is left to be refused.
    if selector.contains('/') {
        return selector.into();
    }
    let mut steps = selector.split(['.', '[', ']']).filter(|step| !step.is_empty()).peekable();
    steps.next_if_eq(&"output");
    steps.map(|step| format!("/{}", step.replace('~', "~0"))).collect()
}

fn items<'a>(terms: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> {
    terms.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}

fn drop_descriptions(object: &mut Value, own: &str) {
    if let Some(members) = object.as_object_mut() {
        OF_ANY.split(' ').chain(own.split_whitespace()).for_each(|name| _ = members.remove(name));
    }
}

fn give_kind(fact: &mut Value) {
    if let Some(members) = fact.as_object_mut() {
        members.entry("kind").or_insert(USUAL_KIND.into());
    }
}
