//! The findings of two assessments, compared.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use assize_analysis::{Gone, Side, View, match_findings};
use assize_kernel::{Digest, FileRow, Manifest, Plan, State, Time};
use assize_recovery::Assessment;
use assize_store::Reader;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Finding, findings};
use crate::{
    CoverageStatus, Error, FindingState, Result, stored::outlines::Outlines, text::glob_set,
};

/// What became of the findings between two assessments. Disproved ones count as absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The older assessment.
    pub old_id: String,
    /// The newer assessment.
    pub new_id: String,
    /// Only in the newer one, or worse there.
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
        let plan = &new.state.plan;
        let earlier_plan = &old.state.plan;
        let manifest = reader.manifest(&plan.subject.digest)?;
        let outlines = Outlines::new(reader, &plan.subject)?;
        let earlier_manifest = reader.manifest(&earlier_plan.subject.digest)?;
        let earlier_outlines = Outlines::new(reader, &earlier_plan.subject)?;
        let before = Side {
            state: &old.state,
            manifest: &earlier_manifest,
            outlines: &|it| earlier_outlines.get(it),
        };
        let after =
            Side { state: &new.state, manifest: &manifest, outlines: &|it| outlines.get(it) };
        let matching = match_findings(&before, &after)
            .map_err(|cause| Error::file("read", "the frozen files".as_ref(), cause))?;

        let mut diff = Self { old_id: old.id.clone(), new_id: new.id.clone(), ..Self::default() };
        let known: BTreeSet<_> = matching.known.iter().map(|(_, finding)| finding.id).collect();
        for (finding, view) in new.state.findings().zip(findings(reader, new, now)?) {
            if known.contains(&finding.id) {
                diff.unchanged.push(view);
            } else if finding.state() != FindingState::Rejected {
                diff.new.push(view);
            }
        }

        let exclude = glob_set(&plan.exclude)?;
        let read = |_: &Digest| Err(std::io::ErrorKind::Unsupported.into());
        let view =
            View { manifest: &manifest, targets: &plan.targets, exclude: &exclude, read: &read };
        let out_of_sight = moved_out_of_sight(&earlier_manifest, &view);
        let complete: Vec<_> = earlier_plan
            .roles
            .iter()
            .map(|role| is_complete(earlier_plan, &role.id, &new.state))
            .collect();
        let as_wide = is_as_wide(plan, earlier_plan);
        let is_fixed = |Gone { finding, may_remain }: &Gone| {
            let is_seen = |path| {
                let is_hidden = |row: &FileRow| out_of_sight.contains(&row.digest);
                view.would_see(path) && !earlier_manifest.get(path).is_some_and(is_hidden)
            };
            !may_remain && complete[finding.id.role] && finding.path().map_or(as_wide, is_seen)
        };
        let gone: BTreeMap<_, _> =
            matching.gone.iter().map(|it| (it.finding.id, is_fixed(it))).collect();
        for (finding, view) in old.state.findings().zip(findings(reader, old, now)?) {
            match gone.get(&finding.id) {
                Some(true) => diff.fixed.push(view),
                Some(false) => diff.unchecked.push(view),
                None => {}
            }
        }
        Ok(diff)
    }
}

/// The digests of the new files that no check saw. A finding in such a file has only moved.
fn moved_out_of_sight(earlier: &Manifest, view: &View) -> HashSet<Digest> {
    let appeared = view.manifest.rows().iter().filter(|row| earlier.get(&row.path).is_none());
    appeared.filter(|row| !view.would_see(&row.path)).map(|row| row.digest).collect()
}

/// Whether the obligation that `role` had in `old` is complete in `new`.
fn is_complete(old: &Plan, role: &String, new: &State) -> bool {
    let Some(before) = old.obligations.iter().find(|owed| owed.roles.contains(role)) else {
        return false;
    };
    let mut owed = new.plan.obligations.iter();
    owed.any(|owed| owed.id == before.id && new.coverage(owed) == CoverageStatus::Complete)
}

/// Whether `new` hides nothing that `old` saw, for a finding that names no file.
fn is_as_wide(new: &Plan, old: &Plan) -> bool {
    (new.targets.is_empty() || new.targets == old.targets)
        && new.exclude.iter().all(|glob| old.exclude.contains(glob))
}
