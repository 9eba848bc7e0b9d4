//! The built-in policies and their rules.

use assize_kernel::Frame;
use serde::Serialize;

use crate::Severity;

/// All that this build can check by itself.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Catalog {
    /// In the order in which they run.
    pub policies: Vec<Policy>,
}

/// A built-in policy.
#[derive(Clone, Debug, Serialize)]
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
#[derive(Clone, Debug, Serialize)]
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
    Catalog { policies: assize_analysis::POLICIES.iter().map(policy).collect() }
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
