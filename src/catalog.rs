//! The built-in policies and their rules.

use assize_kernel::Frame;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Mode, Severity};

/// All that this build can check by itself.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Catalog {
    /// In the order in which they run.
    pub policies: Vec<Policy>,
    /// The ways in which a subject is chosen.
    pub modes: Vec<Choice>,
    /// How deep an assessment goes.
    pub profiles: Vec<Choice>,
}

/// One value of a start's option.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Choice {
    /// Its name.
    pub id: &'static str,
    /// Rises when the same input can give another result.
    pub version: u32,
    /// A digest of its id and its version.
    pub digest: String,
    /// What it does.
    pub summary: &'static str,
}

/// A built-in policy.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Policy {
    /// The name by which it is asked for.
    pub id: &'static str,
    /// Rises when the same input can give another result.
    pub version: u32,
    /// A digest of its id, its version and its rules' ids and severities.
    pub digest: String,
    /// What holds if it is satisfied.
    pub summary: &'static str,
    /// Its rules.
    pub rules: Vec<Rule>,
}

/// One kind of finding.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Rule {
    /// Stable across releases.
    pub id: &'static str,
    /// The severity of its findings, unless they come from a report that gives its own.
    pub severity: Severity,
    /// Shown, but never blocking.
    pub advisory: bool,
    /// Its CWE.
    pub weakness: &'static str,
    /// What it finds.
    pub summary: &'static str,
    /// Why that matters.
    pub why: &'static str,
    /// How to fix it.
    pub fix: &'static str,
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
        profiles: vec![choice("standard", "The policies and the configured roles")],
    }
}

fn choice(id: &'static str, summary: &'static str) -> Choice {
    let version = 1;
    let digest = Frame::new("assize.choice.v1").field(id).number(version.into()).finish();
    Choice { id, version, digest: digest.to_string(), summary }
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
    let (id, version, summary) = (policy.id, policy.version, policy.summary);
    Policy { id, version, digest: digest.finish().to_string(), summary, rules }
}
