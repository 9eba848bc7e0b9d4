//! What a scanner left unchecked, where its report does not say so.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::PathBuf};

use assize_kernel::{FileRow, Manifest, Preset, counted, path_text};

use super::{copy::hidden, pattern};
use crate::{Result, text::glob_set};

/// Files that a note names.
const IN_NOTE: usize = 10;
/// Files that each get a gap of their own.
const MOST_GAPS: usize = 1000;

/// A scanner's finished run.
pub(crate) struct Scan<'a> {
    pub(crate) preset: &'a Preset,
    pub(crate) files: &'a Manifest,
    /// The paths under which it may have seen its copy.
    pub(crate) folders: &'a [PathBuf],
}

impl Scan<'_> {
    /// A gap for each file that its `log` calls unparsed. A log may quote secrets, so no gap quotes it.
    pub(crate) fn gaps(&self, log: &[u8]) -> Result<Vec<String>> {
        let name = &self.preset.name;
        let mut paths = BTreeSet::new();
        for text in &self.preset.unparsed {
            for found in pattern(text)?.captures_iter(log) {
                paths.insert(found.name("path").and_then(|path| self.place(path.as_bytes())));
            }
        }
        let gap = |path: &Option<&str>| match path {
            Some(path) => format!("{path}: {name} could not parse it"),
            None => format!("{name} could not parse a file; run it yourself to see which"),
        };
        let mut gaps: Vec<_> = paths.iter().take(MOST_GAPS).map(gap).collect();
        if paths.len() > MOST_GAPS {
            let more = counted(paths.len() - MOST_GAPS, "more file");
            gaps.push(format!("{name} could not parse {more}"));
        }
        Ok(gaps)
    }

    /// The subject's file that a log means. An absolute path may lack its first `/`.
    fn place(&self, logged: &[u8]) -> Option<&str> {
        let rooted = [b"/", logged].concat();
        let inside = self.folders.iter().find_map(|folder| {
            let folder = folder.as_os_str().as_bytes();
            logged.strip_prefix(folder).or(rooted.strip_prefix(folder))?.strip_prefix(b"/")
        });
        let path = inside.or(logged.strip_prefix(b"./")).unwrap_or(logged);
        Some(&self.files.get(&path_text(path))?.path)
    }

    /// What was kept from it, and what it skips by itself. The store has the files in `stored`.
    pub(crate) fn notes(&self, exclude: &[String], stored: &Manifest) -> Result<Vec<String>> {
        let Preset { name, skips, .. } = self.preset;
        let mut notes = vec![format!("{name} skips {skips}")];
        if self.preset.trusts_subject {
            notes.push("the subject's own configuration and comments were obeyed".into());
        }
        if !exclude.is_empty() {
            notes.push(format!("excluded {}", exclude.join(", ")));
        }
        let excluded = glob_set(exclude)?;
        let rows = || self.files.rows().iter().filter(|row| !excluded.is_match(&row.path));
        let is_hidden = hidden(self.preset)?;
        if let Some(files) = listed(rows().filter(|row| is_hidden(row))) {
            notes.push(format!("neither obeyed nor scanned: {files}"));
        }
        if let Some(files) = listed(rows().filter(|row| stored.get(&row.path).is_none())) {
            notes.push(format!("not scanned, since a report may quote secrets: {files}"));
        }
        if let Some(files) = listed(rows().filter(|row| !row.kind.is_regular())) {
            notes.push(format!("links, submodules and special files may be skipped: {files}"));
        }
        Ok(notes)
    }
}

fn listed<'a>(mut rows: impl Iterator<Item = &'a FileRow>) -> Option<String> {
    let first: Vec<_> = rows.by_ref().take(IN_NOTE).map(|row| row.path.as_str()).collect();
    match rows.count() {
        _ if first.is_empty() => None,
        0 => Some(first.join(", ")),
        more => Some(format!("{} and {more} more", first.join(", "))),
    }
}
