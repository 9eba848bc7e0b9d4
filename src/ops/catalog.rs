//! The built-in policies and their rules.

use assize_kernel::{Digest, Frame};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Operation, caller::Caller};
use crate::{
    Mode, Permission, Profile, Result, Severity,
    report::redact::verbatim,
    roles::model::roles::{ROLES, VERSION},
    text::Word,
};

/// Lists the built-in policies with their rules, the modes and the profiles.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GetCatalog {}

impl Operation for GetCatalog {
    const NEEDS: Permission = Permission::Read;
    type Answer = Catalog;

    async fn run(self, _: &Caller) -> Result<Catalog> {
        Ok(catalog())
    }
}

verbatim!(Catalog);

/// All that this build can check by itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Catalog {
    /// In the order in which they run.
    pub policies: Vec<Policy>,
    /// The ways in which a subject is chosen.
    pub modes: Vec<Choice>,
    /// How deep an assessment goes.
    pub profiles: Vec<Choice>,
    /// The roles that the deep profile adds.
    pub model_roles: Vec<Choice>,
}

/// A mode, a profile or a model role.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Choice {
    /// Its name.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub id: Word,
    /// Rises when the same input can give another result.
    pub version: u32,
    /// A digest of its id and its version, and of a model role's prompt and schema.
    pub digest: String,
    /// What it does.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub summary: Word,
}

/// A built-in policy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Policy {
    /// The name by which it is asked for.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub id: Word,
    /// Rises when the same input can give another result.
    pub version: u32,
    /// A digest of its id, its version and its rules' ids and severities.
    pub digest: String,
    /// What holds if it is satisfied.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub summary: Word,
    /// Its rules.
    pub rules: Vec<Rule>,
}

/// One kind of finding.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Rule {
    /// Stable across releases.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub id: Word,
    /// The severity of its findings, unless they come from a report that gives its own.
    pub severity: Severity,
    /// Shown, but never blocking.
    pub advisory: bool,
    /// Its CWE.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub weakness: Word,
    /// What it finds.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub summary: Word,
    /// Why that matters.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub why: Word,
    /// How to fix it.
    #[serde(deserialize_with = "crate::text::word::read")]
    pub fix: Word,
}

/// The catalog of this build. It needs no store.
pub fn catalog() -> Catalog {
    Catalog {
        policies: assize_analysis::POLICIES.iter().map(policy).collect(),
        modes: vec![
            choice(Mode::Workspace.name(), "The files on disk"),
            choice(Mode::Commit.name(), "The tree of one commit"),
            choice(Mode::Change.name(), "A tree, compared with a base commit"),
        ],
        profiles: vec![
            choice(Profile::Standard.name(), "The policies and the configured roles"),
            choice(Profile::Deep.name(), "Those, and the five model roles"),
        ],
        model_roles: ROLES
            .iter()
            .map(|it| versioned(it.id, it.summary, VERSION, &it.digests()))
            .collect(),
    }
}

fn choice(id: &'static str, summary: &'static str) -> Choice {
    versioned(id, summary, 1, &[])
}

fn versioned(id: &'static str, summary: &'static str, version: u32, parts: &[Digest]) -> Choice {
    let mut frame = Frame::new("assize.choice.v1");
    frame.field(id).number(version.into());
    for part in parts {
        frame.field(part.0);
    }
    Choice { id, version, digest: frame.finish().to_string(), summary }
}

fn policy(policy: &assize_analysis::Policy) -> Policy {
    let mut digest = Frame::new("assize.policy.v1");
    digest.field(policy.id).number(policy.version.into());
    let mut rules = Vec::new();
    for &assize_analysis::Rule { id, severity, advisory, weakness, summary, why, fix } in
        policy.rules
    {
        digest.field(id).field(severity.name()).number(advisory.into());
        rules.push(Rule { id, severity, advisory, weakness, summary, why, fix });
    }
    let id = policy.id;
    let version = policy.version;
    let summary = policy.summary;
    Policy { id, version, digest: digest.finish().to_string(), summary, rules }
}
