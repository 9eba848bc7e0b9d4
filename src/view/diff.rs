//! The findings of two assessments, compared by fingerprint.

use std::collections::{HashMap, HashSet};

use assize_analysis::View;
use assize_kernel::{self as kernel, Digest, Plan, State, Time};
use assize_recovery::Assessment;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Finding, findings};
use crate::{CoverageStatus, FindingState, Result, planning::glob_set};

/// What became of the findings between two assessments. Disproved ones count as absent.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The older assessment.
    pub old_id: String,
    /// The newer assessment.
    pub new_id: String,
    /// Only in the newer one, or more severe there.
    pub new: Vec<Finding>,
    /// In both, as the newer one has them.
    pub unchanged: Vec<Finding>,
    /// Only in the older one, though the newer one looked for them.
    pub fixed: Vec<Finding>,
    /// Only in the older one, and the newer one could have missed them.
    pub unchecked: Vec<Finding>,
}

impl Diff {
    pub(crate) fn new(
        reader: &Reader,
        old: &Assessment,
        new: &Assessment,
        now: Time,
    ) -> Result<Self> {
        let mut diff = Self { old_id: old.id.clone(), new_id: new.id.clone(), ..Self::default() };
        let mut before = HashMap::new();
        for finding in old.state.findings().filter(stands) {
            let known = before.entry(finding.candidate.fingerprint).or_default();
            *known = finding.severity().max(*known);
        }
        let mut remaining = HashSet::new();
        for (finding, shown) in standing(reader, new, now)? {
            let fingerprint = finding.candidate.fingerprint;
            let known = before.get(&fingerprint).is_some_and(|&was| finding.severity() <= was);
            if known { &mut diff.unchanged } else { &mut diff.new }.push(shown);
            remaining.insert(fingerprint);
        }

        let plan = &new.state.plan;
        let manifest = reader.manifest(&plan.subject.digest)?;
        let exclude = glob_set(&plan.exclude)?;
        let read = |_: &Digest| Err(std::io::ErrorKind::Unsupported.into());
        let view =
            View { manifest: &manifest, targets: &plan.targets, exclude: &exclude, read: &read };
        let complete: Vec<_> = (old
            .state
            .plan
            .roles
            .iter()
            .map(|role| repeated(&old.state.plan, &role.id, &new.state)))
        .collect();
        let as_wide = is_as_wide(plan, &old.state.plan);
        for (finding, shown) in standing(reader, old, now)? {
            if !remaining.contains(&finding.candidate.fingerprint) {
                let seen = finding.path().map_or(as_wide, |path| view.would_see(path));
                let fixed = seen && complete[finding.id.role];
                if fixed { &mut diff.fixed } else { &mut diff.unchecked }.push(shown);
            }
        }
        Ok(diff)
    }
}

fn stands(finding: &kernel::Finding) -> bool {
    finding.state() != FindingState::Rejected
}

/// The findings that were not disproved, each with its view.
fn standing<'a>(
    reader: &Reader,
    loaded: &'a Assessment,
    now: Time,
) -> Result<Vec<(kernel::Finding<'a>, Finding)>> {
    let both = loaded.state.findings().zip(findings(reader, loaded, now)?);
    Ok(both.filter(|(finding, _)| stands(finding)).collect())
}

/// Whether the obligation that `role` had in `old` is complete in `new`, with no role missing.
/// Reports are numbered by their order, so with one fewer, any of them may be the missing one.
fn repeated(old: &Plan, role: &String, new: &State) -> bool {
    let Some(before) = old.obligations.iter().find(|owed| owed.roles.contains(role)) else {
        return false;
    };
    new.plan.obligations.iter().any(|owed| {
        owed.id == before.id
            && before.roles.iter().all(|role| owed.roles.contains(role))
            && new.coverage(owed) == CoverageStatus::Complete
    })
}

/// Whether `new` hides nothing that `old` saw, for a finding that names no file.
fn is_as_wide(new: &Plan, old: &Plan) -> bool {
    (new.targets.is_empty() || new.targets == old.targets)
        && new.exclude.iter().all(|glob| old.exclude.contains(glob))
}
