//! What became of one stored assessment's findings in another.

use std::collections::{BTreeMap, HashSet};

use assize_analysis::{Gone, Side, View, match_findings};
use assize_kernel::{CandidateId, CoverageStatus, Digest, FileRow, Manifest, Plan, State};
use assize_store::Reader;

use super::outlines::Outlines;
use crate::{Error, Result, text::glob_set};

/// Disproved findings count as absent.
#[derive(Default)]
pub(crate) struct Fates {
    /// Each earlier finding with the one that continues it, and is no worse.
    pub(crate) continued: Vec<(CandidateId, CandidateId)>,
    pub(crate) gone: BTreeMap<CandidateId, Absence>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Absence {
    Fixed,
    /// The later assessment could have missed it.
    Unchecked,
}

impl Fates {
    pub(crate) fn new(reader: &Reader, old: &State, new: &State) -> Result<Self> {
        if old.candidates == 0 {
            return Ok(Self::default());
        }
        let plan = &new.plan;
        let manifest = reader.manifest(&plan.subject.digest)?;
        let outlines = Outlines::new(reader, &plan.subject)?;
        let earlier_manifest = reader.manifest(&old.plan.subject.digest)?;
        let earlier_outlines = Outlines::new(reader, &old.plan.subject)?;
        let before = Side {
            state: old,
            manifest: &earlier_manifest,
            outlines: &|it| earlier_outlines.get(it),
        };
        let after = Side { state: new, manifest: &manifest, outlines: &|it| outlines.get(it) };
        let matching = match_findings(&before, &after)
            .map_err(|cause| Error::file("read", "the frozen files".as_ref(), cause))?;

        let exclude = glob_set(&plan.exclude)?;
        let read = |_: &Digest| Err(std::io::ErrorKind::Unsupported.into());
        let view =
            View { manifest: &manifest, targets: &plan.targets, exclude: &exclude, read: &read };
        let out_of_sight = moved_out_of_sight(&earlier_manifest, &view);
        let complete: Vec<_> =
            old.plan.roles.iter().map(|role| is_complete(&old.plan, &role.id, new)).collect();
        let as_wide = is_as_wide(plan, &old.plan);
        let is_seen = |path: &str| {
            let is_hidden = |row: &FileRow| out_of_sight.contains(&row.digest);
            view.would_see(path) && !earlier_manifest.get(path).is_some_and(is_hidden)
        };
        let absence = |Gone { finding, may_remain }: &Gone| {
            let was_looked_for =
                complete[finding.id.role] && finding.path().map_or(as_wide, is_seen);
            let is_fixed = was_looked_for && !may_remain;
            (finding.id, if is_fixed { Absence::Fixed } else { Absence::Unchecked })
        };
        Ok(Self {
            continued: matching.known.iter().map(|(old, new)| (old.id, new.id)).collect(),
            gone: matching.gone.iter().map(absence).collect(),
        })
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
