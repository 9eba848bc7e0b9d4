//! The digest of all that goes into a unit's work. What it leaves out must not change the result.

use assize_kernel::{Digest, FileRow, Frame, Launch, Plan};

use super::Layout;
use crate::{Error, Result, roles::worker::Candidate, stored::program::program_digest};

/// The keys of one role's units, for one tool.
pub(super) struct Keys<'a> {
    layout: &'a Layout,
    /// What all of them share.
    basis: Digest,
    /// Of the paths in the context that a change touched.
    touched: Digest,
}

impl<'a> Keys<'a> {
    pub(super) fn new(plan: &Plan, layout: &'a Layout, launch: &Launch) -> Result<Self> {
        let role = &layout.role;
        let version = role.units.as_ref().and_then(|units| units.version.as_ref());
        let mut frame = Frame::new("assize.unit-basis.v1");
        // Two roles with one program are two lineages, and one must not speak for the other.
        frame.field(&role.id).field(json(&(&plan.reuse_within, role.prints))?);
        frame.field(program_digest(role).unwrap_or_default().0);
        frame.field(launch.executable.unwrap_or_default().0);
        frame.field(json(&version.or(launch.version.as_ref()))?);
        frame.number(launch.enforced.is_empty().into());
        frame.field(layout.context_digest.0);
        if layout.is_whole() {
            let diff = plan.subject.base.as_ref().map(|base| base.diff);
            frame.field(json(&(&plan.targets, diff))?);
        }
        let touched = Digest::of(&json(&layout.changed_context().collect::<Vec<_>>())?);
        Ok(Self { layout, basis: frame.finish(), touched })
    }

    /// The keys whose results may serve a unit. Its own result is stored under the last.
    pub(super) fn of(&self, unit: u32) -> Result<Vec<Digest>> {
        let row = self.layout.row(unit);
        let mut frame = Frame::new("assize.unit.v1");
        frame.field(self.basis.0);
        if let Some(row) = row {
            add_file(&mut frame, row).number(self.layout.is_kept(row).into());
        }
        // A candidate's id is only its place in one assessment.
        for Candidate { id: _, weakness, control, claim, anchors, contract } in
            self.layout.candidates_of(unit)
        {
            frame.field(json(&(weakness, control, claim, anchors, contract))?);
        }
        let key = frame.finish();

        // A worker may pass over a file that a change did not touch. That result is no answer for
        // an assessment that asks about the file.
        let untouched = row.zip(self.layout.changed.as_ref());
        if untouched.is_some_and(|(row, changed)| changed.get(&row.path).is_none()) {
            let mut frame = Frame::new("assize.untouched-unit.v1");
            return Ok(vec![key, frame.field(key.0).field(self.touched.0).finish()]);
        }
        Ok(vec![key])
    }
}

pub(super) fn digest_of_files(rows: &[FileRow]) -> Digest {
    rows.iter().fold(&mut Frame::new("assize.unit-context.v1"), add_file).finish()
}

fn add_file<'a>(frame: &'a mut Frame, row: &FileRow) -> &'a mut Frame {
    frame.field(&row.path).field(row.kind.name()).field(row.digest.0)
}

fn json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::internal)
}
