//! Which file each of a role's units stands for, and what an attempt of some of them sees.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, PoisonError},
};

use assize_kernel::{Attempt, Digest, FileRow, Frame, Manifest, Plan, Role, Spans, State};
use assize_recovery::Assessment;

use super::key::digest_of_files;
use crate::{
    Assize, Error, Result, presets,
    roles::worker::{self, Candidate},
    stored::manifests::shared_manifest,
    text::glob_set,
};

/// Each attempt of a role needs the same layout, so the recent ones stay, up to about so many files.
const REMEMBERED_FILES: usize = 500_000;
/// What even the smallest layout counts for.
const OVERHEAD: usize = 5000;

pub(crate) struct Layout {
    pub(super) role: Role,
    pub(super) manifest: Arc<Manifest>,
    /// The files that a copy can have.
    pub(super) kept: Arc<Manifest>,
    /// For each unit, its row of the manifest. Empty if the whole subject is the one unit.
    rows: Vec<usize>,
    /// What every unit sees. For the whole subject, that is all of it.
    pub(super) context: Manifest,
    pub(super) context_digest: Digest,
    /// In a change, the files that it touched.
    pub(super) changed: Option<Arc<Manifest>>,
    /// It is a validator with `each`, which is run only for the files that have candidates.
    pub(super) is_for_candidates: bool,
    /// A validator's candidates, by unit.
    candidates: BTreeMap<u32, Vec<Candidate>>,
}

/// What an attempt is given.
pub(crate) struct Sight {
    /// The paths of its units.
    pub(crate) files: Vec<String>,
    /// Those files and the context.
    pub(crate) copy: Manifest,
    pub(crate) changed: Option<Vec<String>>,
    pub(crate) candidates: Vec<Candidate>,
}

/// `None` for an attempt that has no units. It blocks.
pub(crate) fn sight_of(
    assize: &Assize,
    assessment: &Assessment,
    attempt: &Attempt,
) -> Result<Option<Sight>> {
    if attempt.units.is_empty() {
        return Ok(None);
    }
    Ok(Some(Layout::of(assize, assessment, attempt.role)?.sight(&attempt.units)))
}

/// The paths of an attempt's units. It blocks.
pub(crate) fn paths_of(
    assize: &Assize,
    assessment: &Assessment,
    attempt: &Attempt,
) -> Result<Vec<String>> {
    Ok(sight_of(assize, assessment, attempt)?.map(|sight| sight.files).unwrap_or_default())
}

/// The rows that a role's `each` matches, links too, with their places in the manifest.
pub(crate) fn unit_rows<'a>(
    plan: &'a Plan,
    role: &'a Role,
    manifest: &'a Manifest,
) -> Result<impl Iterator<Item = (usize, &'a FileRow)>> {
    let each = glob_set(role.units.as_ref().map_or(&[], |units| &units.each))?;
    let is_copied = presets::copied(role, &plan.exclude)?;
    let exclude = glob_set(&plan.exclude)?;
    let is_unit = move |row: &FileRow| {
        each.is_match(&row.path)
            && !exclude.is_match(&row.path)
            && plan.targets_hold(&row.path)
            && is_copied(row)
    };
    Ok(manifest.rows().iter().enumerate().filter(move |(_, row)| is_unit(row)))
}

impl Layout {
    /// Of a role whose earlier roles are done. It blocks.
    pub(crate) fn of(assize: &Assize, assessment: &Assessment, role: usize) -> Result<Arc<Self>> {
        static RECENT: Mutex<VecDeque<(Digest, Arc<Layout>)>> = Mutex::new(VecDeque::new());
        let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        let name = name(assessment, role);
        let known = recent().iter().find(|(its, _)| *its == name).map(|(_, layout)| layout.clone());
        let claims = |finder| worker::claims(assize, assessment, finder);
        let layout = match known {
            Some(layout) => layout,
            None => Arc::new(Self::stored(assize, &assessment.state, role, claims)?),
        };
        let mut recent = recent();
        let mut files = 0;
        recent.retain(|(its, other)| {
            files += OVERHEAD + other.manifest.rows().len();
            *its != name && files <= REMEMBERED_FILES
        });
        recent.push_front((name, layout.clone()));
        Ok(layout)
    }

    /// `claims` gives what a role said of its candidates. It blocks.
    pub(crate) fn stored(
        assize: &Assize,
        state: &State,
        role: usize,
        claims: impl Fn(usize) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let subject = &state.plan.subject;
        let read = |digest| shared_manifest(assize.store(), digest);
        let manifest = read(subject.digest)?;
        let kept = read(subject.kept)?;
        let changed = subject.base.as_ref().map(|base| read(base.diff)).transpose()?;
        let mut layout = Self::new(&state.plan, role, manifest, kept, changed)?;

        // Only those of earlier roles, so that every attempt and every key has the same ones.
        let finders = state.earlier_roles(role);
        for candidate in worker::candidates(state, role, finders.into_iter(), claims)? {
            let path = candidate.anchors.first().map(|anchor| &*anchor.path);
            if let Some(unit) = path.and_then(|path| layout.unit_at(path)) {
                layout.candidates.entry(unit).or_default().push(candidate);
            }
        }
        Ok(layout)
    }

    /// With no candidates.
    pub(crate) fn new(
        plan: &Plan,
        role: usize,
        manifest: Arc<Manifest>,
        kept: Arc<Manifest>,
        changed: Option<Arc<Manifest>>,
    ) -> Result<Self> {
        let role = &plan.roles[role];
        let units = role.units.as_ref().ok_or_else(|| Error::internal("the role has no units"))?;
        let regular = unit_rows(plan, role, &manifest)?.filter(|(_, row)| row.kind.is_regular());
        let rows: Vec<_> = regular.map(|(index, _)| index).collect();
        if !units.each.is_empty() && rows.len() != units.total as usize {
            return Err(Error::invalid(format!(
                "role `{}` has not the units of its plan",
                role.id
            )));
        }
        let globs = glob_set(&units.context)?;
        let is_copied = presets::copied(role, &plan.exclude)?;
        let is_context = |row: &FileRow| units.each.is_empty() || globs.is_match(&row.path);
        let context = kept.rows().iter().filter(|row| is_context(row) && is_copied(row));
        let context: Vec<_> = context.cloned().collect();
        Ok(Self {
            role: role.clone(),
            context_digest: digest_of_files(&context),
            context: Manifest::new(context),
            manifest: manifest.clone(),
            kept: kept.clone(),
            rows,
            changed,
            is_for_candidates: plan.is_run_for_candidates(role),
            candidates: BTreeMap::new(),
        })
    }

    /// Whether the whole subject is its one unit.
    pub(super) fn is_whole(&self) -> bool {
        self.role.units.as_ref().is_none_or(|units| units.each.is_empty())
    }

    /// `None` for the whole subject.
    pub(super) fn row(&self, unit: u32) -> Option<&FileRow> {
        self.manifest.rows().get(*self.rows.get(unit as usize)?)
    }

    /// Whether a copy has the file. One that quotes secrets is never stored.
    pub(super) fn is_kept(&self, row: &FileRow) -> bool {
        Arc::ptr_eq(&self.manifest, &self.kept) || self.kept.get(&row.path).is_some()
    }

    pub(super) fn unit_at(&self, path: &str) -> Option<u32> {
        if self.is_whole() {
            return Some(0);
        }
        let unit = self.rows.binary_search(&self.manifest.position(path)?).ok()?;
        unit.try_into().ok()
    }

    /// The paths of the context that a change touched.
    pub(super) fn changed_context(&self) -> impl Iterator<Item = &String> {
        let changed = self.changed.iter().flat_map(|changed| changed.rows());
        changed.map(|row| &row.path).filter(|path| self.is_context(path))
    }

    pub(super) fn is_context(&self, path: &str) -> bool {
        self.context.get(path).is_some()
    }

    pub(super) fn candidates_of(&self, unit: u32) -> &[Candidate] {
        self.candidates.get(&unit).map_or(&[], Vec::as_slice)
    }

    /// Whether it is a validator's file that has no candidate.
    pub(crate) fn is_idle(&self, unit: u32) -> bool {
        self.is_for_candidates && self.candidates_of(unit).is_empty()
    }

    pub(crate) fn sight(&self, units: &Spans) -> Sight {
        let rows: Vec<_> = units.iter().filter_map(|unit| self.row(unit)).collect();
        let in_copy =
            rows.iter().copied().filter(|row| self.is_kept(row)).chain(self.context.rows());
        let in_copy: BTreeMap<_, _> = in_copy.map(|row| (&row.path, row)).collect();
        let changed = self.changed.as_ref().map(|changed| {
            if self.is_whole() {
                return changed.rows().iter().map(|row| row.path.clone()).collect();
            }
            in_copy.keys().copied().filter(|path| changed.get(path).is_some()).cloned().collect()
        });
        Sight {
            files: rows.iter().map(|row| row.path.clone()).collect(),
            copy: Manifest::new(in_copy.into_values().cloned().collect()),
            changed,
            candidates: units.iter().flat_map(|unit| self.candidates_of(unit)).cloned().collect(),
        }
    }
}

/// It differs wherever two layouts could, even after a restore.
fn name(assessment: &Assessment, role: usize) -> Digest {
    let state = &assessment.state;
    let mut frame = Frame::new("assize.layout.v1");
    frame.field(&assessment.id).number(role as u64);
    frame.field(serde_json::to_vec(&state.plan.roles[role]).unwrap_or_default());
    for finder in state.earlier_roles(role) {
        frame.field(state.latest(finder).and_then(|it| it.submission).unwrap_or_default().0);
    }
    frame.finish()
}
