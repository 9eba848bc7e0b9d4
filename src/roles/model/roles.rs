//! The definitions of the five roles, and the weaknesses that they have contracts for.

use std::sync::LazyLock;

use assize_kernel::{
    Digest, Severity,
    model::{
        Category::{self, *},
        Release,
    },
};
use schemars::JsonSchema;
use serde_json::Value;

use super::reply::{Discoveries, Judgements, Threats};
use crate::text::schema;

/// The control of every candidate that a model proposes, so that no other contract matches it.
pub(crate) const CONTROL: &str = "model-review";
pub(super) const CLAIM: &str = "exploitable";
pub(super) const REJECTION: &str = "refuted";

/// A contract's name, its weakness and its severity.
pub(super) const WEAKNESSES: [(&str, &str, Severity); 18] = [
    ("sql-injection", "CWE-89", Severity::High),
    ("command-injection", "CWE-78", Severity::Critical),
    ("code-injection", "CWE-94", Severity::Critical),
    ("unsafe-deserialization", "CWE-502", Severity::High),
    ("path-traversal", "CWE-22", Severity::High),
    ("cross-site-scripting", "CWE-79", Severity::Medium),
    ("cross-site-request-forgery", "CWE-352", Severity::Medium),
    ("server-side-request-forgery", "CWE-918", Severity::High),
    ("xml-external-entity", "CWE-611", Severity::High),
    ("open-redirect", "CWE-601", Severity::Low),
    ("broken-authentication", "CWE-287", Severity::High),
    ("missing-authorization", "CWE-862", Severity::High),
    ("hard-coded-credential", "CWE-798", Severity::High),
    ("weak-cryptography", "CWE-327", Severity::Medium),
    ("information-exposure", "CWE-200", Severity::Medium),
    ("memory-corruption", "CWE-119", Severity::High),
    ("resource-exhaustion", "CWE-400", Severity::Medium),
    ("other", "CWE-693", Severity::Medium),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Duty {
    Model,
    Discover,
    Prove,
    /// It can only tell against a candidate.
    Challenge,
}

pub(crate) struct Definition {
    pub(crate) id: &'static str,
    pub(crate) summary: &'static str,
    pub(super) duty: Duty,
    pub(super) categories: &'static [Category],
    pub(super) prompt: String,
    pub(super) schema: Value,
}

/// It rises with any change to a prompt or a schema.
pub(crate) const VERSION: u32 = 2;

pub(crate) static ROLES: LazyLock<[Definition; 5]> = LazyLock::new(|| {
    macro_rules! role {
        ($id:literal, $summary:literal, $duty:ident, $reply:ty $(, $category:ident)*) => {
            Definition {
                id: $id,
                summary: $summary,
                duty: Duty::$duty,
                categories: &[Source, Paths, $($category),*],
                prompt: [include_str!(concat!("prompts/", $id, ".txt")), include_str!("prompts/common.txt")].join("\n"),
                schema: strict_schema::<$reply>(),
            }
        };
    }
    [
        role!("threat-modeler", "Assets, trust boundaries and hypotheses", Model, Threats),
        role!(
            "discovery-analyst",
            "Candidates, with their lines",
            Discover,
            Discoveries,
            Hypotheses
        ),
        role!(
            "validation-analyst",
            "Proof for or against each candidate",
            Prove,
            Judgements,
            Candidates
        ),
        role!(
            "attack-path-analyst",
            "Whether an attacker can reach it",
            Prove,
            Judgements,
            Candidates
        ),
        role!(
            "challenge-analyst",
            "Counter-evidence, and gaps in the others' claims",
            Challenge,
            Judgements,
            Candidates,
            Proofs
        ),
    ]
});

impl Definition {
    pub(crate) fn digests(&self) -> [Digest; 2] {
        [&self.prompt, &self.schema.to_string()].map(|text| Digest::of(text.as_bytes()))
    }

    pub(super) fn release(&self) -> Release {
        let [prompt, schema] = self.digests();
        Release { definition: self.id.into(), version: VERSION, prompt, schema }
    }
}

/// Only the keywords that every provider's constrained output takes.
fn strict_schema<T: JsonSchema>() -> Value {
    fn strip(schema: &mut Value) {
        let Some(keywords) = schema.as_object_mut() else { return };
        keywords.retain(|name, _| !matches!(&**name, "format" | "minimum" | "description"));
        keywords.get_mut("items").into_iter().for_each(strip);
        let members = keywords.get_mut("properties").and_then(Value::as_object_mut);
        members.into_iter().flat_map(|members| members.values_mut()).for_each(strip);
    }
    let mut schema = schema::input::<T>();
    strip(&mut schema);
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An unfinished assessment moves to other prompts only with a new version.
    #[test]
    fn a_changed_prompt_or_schema_is_a_new_version() {
        let all: Vec<_> =
            ROLES.iter().flat_map(Definition::digests).flat_map(|digest| digest.0).collect();
        assert_eq!((VERSION, &*format!("{:.16}", Digest::of(&all))), (2, "7eaedc248ec582b3"));
    }
}
