//! What a start would do.

use std::collections::BTreeMap;

use assize_kernel::{Digest, Plan, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Egress, Scope, Subject, Units};

/// The result of [`Assize::preflight`](crate::Assize::preflight).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Preflight {
    /// A start that cites it is refused if the files or the plan have changed since.
    pub digest: String,
    /// What would be assessed.
    pub subject: Subject,
    /// How much of a repository it would speak for, and its baseline.
    #[serde(default)]
    pub scope: Scope,
    /// One for each policy and configured role.
    pub checks: Vec<Check>,
    /// The policies that would not apply, each with the reason.
    pub not_applicable: BTreeMap<String, String>,
    /// With the deep profile, what would be sent to models.
    pub egress: Option<Egress>,
}

/// One obligation of a plan.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// The policy's or role's id.
    pub obligation: String,
    /// Whether it would wait for an outside worker.
    pub outside: bool,
    /// Why it would be a gap from the start.
    pub gap: Option<String>,
    /// Why its attempt would fail on this host, and so block the assessment.
    pub blocker: Option<String>,
    /// For a role with `each` or `reuse`, its units, and how many of them would be reused.
    pub units: Option<Units>,
}

impl Preflight {
    /// `blocker` says why a role could not start.
    pub(crate) fn new(
        plan: &Plan,
        digest: Digest,
        egress: Option<Egress>,
        blocker: impl Fn(&Role) -> Option<String>,
    ) -> Self {
        let checks = plan.obligations.iter().map(|owed| Check {
            obligation: owed.id.clone(),
            outside: plan.roles.iter().any(|role| !role.is_local() && role.id == owed.id),
            gap: owed.gap.clone(),
            units: (plan.role_index(&owed.id))
                .and_then(|role| plan.roles[role].units.as_ref())
                .map(|units| Units { total: units.total, done: 0, reused: 0 }),
            blocker: plan.roles.iter().filter(|role| role.id == owed.id).find_map(&blocker),
        });
        Self {
            digest: digest.to_string(),
            subject: Subject::new(plan),
            scope: Scope::new(plan),
            checks: checks.collect(),
            not_applicable: plan.left_out.clone(),
            egress,
        }
    }
}
