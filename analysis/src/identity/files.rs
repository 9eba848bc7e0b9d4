//! The files that hold findings, and what a change did to each of them.

use std::{collections::BTreeMap, io};

use assize_kernel::FileRow;
use imara_diff::{Algorithm, Diff, InternedInput};

use super::{Side, outline::Outline, renames};

/// One file on one side of a change.
#[derive(Default)]
pub(super) struct Version<'a> {
    /// `None` if the subject has no such file, as for a finding in history or in an image.
    pub(super) row: Option<&'a FileRow>,
    /// `None` if it was not needed, or if its lines are not stored.
    pub(super) outline: Option<Outline>,
    /// The kinds of its findings, in order.
    pub(super) kinds: Vec<usize>,
}

/// A file before and after the change, under whichever names it had.
#[derive(Default)]
pub(super) struct File<'a> {
    pub(super) old: Version<'a>,
    pub(super) new: Version<'a>,
    /// For each old line, its number after the change, if it is still there.
    successors: Vec<Option<u32>>,
}

/// Each file under its new name, or under its old one if it is gone.
pub(super) struct Files<'a> {
    pub(super) all: Vec<File<'a>>,
    pub(super) by_old_path: BTreeMap<&'a str, usize>,
    pub(super) by_new_path: BTreeMap<&'a str, usize>,
}

/// The kinds of the findings at each path.
pub(super) type Flagged<'a> = BTreeMap<&'a str, Vec<usize>>;

impl<'a> Files<'a> {
    pub(super) fn new(
        (old, flagged_before): (&Side<'a>, Flagged<'a>),
        (new, flagged_after): (&Side<'a>, Flagged<'a>),
    ) -> io::Result<Self> {
        let mut files =
            Self { all: Vec::new(), by_old_path: BTreeMap::new(), by_new_path: BTreeMap::new() };
        for (path, kinds) in flagged_before {
            let index = files.add(path, old, new);
            files.all[index].old.kinds = kinds;
        }
        for (path, kinds) in flagged_after {
            let known = files.by_new_path.get(path).copied();
            let index = known.unwrap_or_else(|| files.add(path, old, new));
            files.all[index].new.kinds = kinds;
        }

        for file in files.all.iter_mut().filter(|file| !file.is_unchanged()) {
            file.old.kinds.sort_unstable();
            file.new.kinds.sort_unstable();
            // The old lines of a file that had no finding tell nothing.
            if !file.old.kinds.is_empty() {
                file.old.outline = old.outline_of(file.old.row)?;
            }
            file.new.outline = new.outline_of(file.new.row)?;
        }
        for (from, to) in renames::find(&files.all) {
            files.all[to].old = std::mem::take(&mut files.all[from].old);
            if let Some(row) = files.all[to].old.row {
                files.by_old_path.insert(&row.path, to);
            }
        }
        for file in &mut files.all {
            file.map_lines();
        }
        Ok(files)
    }

    fn add(&mut self, path: &'a str, old: &Side<'a>, new: &Side<'a>) -> usize {
        let version =
            |side: &Side<'a>| Version { row: side.manifest.get(path), ..Version::default() };
        let index = self.all.len();
        self.all.push(File { old: version(old), new: version(new), successors: Vec::new() });
        self.by_old_path.insert(path, index);
        self.by_new_path.insert(path, index);
        index
    }
}

impl File<'_> {
    /// Whether it has the same bytes on both sides.
    pub(super) fn is_unchanged(&self) -> bool {
        self.old.row.zip(self.new.row).is_some_and(|(old, new)| old.digest == new.digest)
    }

    /// Its lines on both sides, if it changed and both are stored.
    pub(super) fn outlines(&self) -> Option<(&Outline, &Outline)> {
        if self.is_unchanged() {
            return None;
        }
        self.old.outline.as_ref().zip(self.new.outline.as_ref())
    }

    /// Where an old line is after the change, if the change left it in place.
    pub(super) fn successor(&self, line: u32) -> Option<u32> {
        if self.is_unchanged() {
            return Some(line);
        }
        *self.successors.get(line.checked_sub(1)? as usize)?
    }

    /// Whether the change is known to have taken an old line out of this file, or out of its place.
    pub(super) fn lost(&self, line: u32) -> bool {
        self.new.row.is_none() || (self.outlines().is_some() && self.successor(line).is_none())
    }

    fn map_lines(&mut self) {
        let Some((old, new)) = self.outlines() else { return };
        let mut input = InternedInput::default();
        input.update_before(old.lines.iter().map(|line| line.digest));
        input.update_after(new.lines.iter().map(|line| line.digest));
        // Its heuristics keep it fast on a file that was rewritten whole.
        let diff = Diff::compute(Algorithm::Myers, &input);
        let mut kept = (0..new.lines.len() as u32).filter(|&index| !diff.is_added(index));
        let successor = |index| if diff.is_removed(index) { None } else { Some(kept.next()? + 1) };
        self.successors = (0..old.lines.len() as u32).map(successor).collect();
    }
}
