//! From the path that a scanner saw, on any machine, to the subject's name for that file.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use assize_kernel::{FileRow, Manifest};

use super::Surroundings;

/// Bytes of a path. An entry with a longer one is a finding without a file.
pub(super) const LONGEST: usize = 1024;
/// In a stored report, this stands for the folder in which the subject was scanned.
pub(super) const SUBJECT: &str = "subject:/";

/// A file as a report names it.
#[derive(Default)]
pub(super) struct Written {
    pub(super) path: String,
    /// The absolute folder to which the report says that the path is relative.
    pub(super) base: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// From the subject's root, unless it is under no folder that could be that root. The file
    /// need not exist any more.
    pub(super) path: String,
    pub(super) guessed: bool,
}

impl Place {
    fn sure(path: String) -> Self {
        Self { path, guessed: false }
    }

    /// The part that is the same in any checkout folder.
    pub(super) fn key(&self) -> &str {
        if is_rooted(&self.path) { crate::policy::file_name(&self.path) } else { &self.path }
    }
}

/// The file at a path, or the archive that holds it: Gitleaks writes `a.zip!b`.
pub(super) fn file_at<'a>(manifest: &'a Manifest, path: &str) -> Option<&'a FileRow> {
    manifest.get(path).or_else(|| manifest.get(path.split_once('!')?.0))
}

pub(super) struct Placer<'a> {
    around: &'a Surroundings<'a>,
    /// The folders that may have held the subject, each with how many of the files it explains.
    votes: HashMap<String, usize>,
}

impl<'a> Placer<'a> {
    pub(super) fn new<'p>(
        around: &'a Surroundings<'a>,
        files: impl Iterator<Item = &'p Written>,
    ) -> Self {
        let mut votes = HashMap::new();
        let paths = files.filter_map(|file| tidy(&file.path));
        let paths: HashSet<_> = paths.filter(|path| is_rooted(path)).collect();
        for (root, rest) in paths.iter().flat_map(|path| splits(path)) {
            if file_at(around.manifest, rest).is_some() {
                *votes.entry(root.to_owned()).or_default() += 1;
            }
        }
        Self { around, votes }
    }

    pub(super) fn place(&self, written: &Written) -> Option<Place> {
        let scanned_here = written.path.strip_prefix(SUBJECT);
        let path = scanned_here.unwrap_or(&written.path);
        let path = match self.around.manifest.get(path) {
            Some(row) => row.path.clone(),
            None => tidy(path)?,
        };
        Some(if is_rooted(&path) {
            self.guess(path)
        } else if scanned_here.is_some() {
            Place::sure(path)
        } else if let Some(base) = &written.base {
            self.under_base(base, path)
        } else {
            self.relative(path)
        })
    }

    /// The scan began in the report's own folder, at the subject's root or at the repository's.
    fn relative(&self, path: String) -> Place {
        let folder = self.around.folder;
        if !folder.is_empty() {
            let beside = format!("{folder}{path}");
            let guessed = !self.exists(&beside);
            return Place {
                path: if guessed && self.exists(&path) { path } else { beside },
                guessed,
            };
        }
        self.under_a_root(path)
    }

    fn under_a_root(&self, path: String) -> Place {
        let prefix = self.around.prefix;
        match path.strip_prefix(prefix).filter(|inner| !prefix.is_empty() && self.exists(inner)) {
            Some(inner) => Place { path: inner.into(), guessed: self.exists(&path) },
            None => Place::sure(path),
        }
    }

    /// A base is the subject's root or the repository's, unless it ends in one of the subject's folders.
    fn under_base(&self, base: &str, path: String) -> Place {
        let base = tidy(base).unwrap_or_default();
        let folders = splits(&base).map(|(_, folder)| folder);
        let folders = folders.filter(|folder| self.around.manifest.has_folder(folder));
        let mut choices: Vec<_> = folders.map(|folder| format!("{folder}/{path}")).collect();
        if choices.is_empty() {
            return self.under_a_root(path);
        }
        choices.push(path);
        let existing: Vec<_> = (0..choices.len()).filter(|&at| self.exists(&choices[at])).collect();
        let chosen = existing.first().copied().unwrap_or_default();
        Place { path: choices.swap_remove(chosen), guessed: existing != [0] }
    }

    /// Takes for the root the folder under which most of the report's files exist.
    fn guess(&self, path: String) -> Place {
        let known = splits(&path).filter_map(|(root, rest)| Some((self.votes.get(root)?, rest)));
        let best = known.min_by_key(|(votes, _)| Reverse(*votes)).map(|(_, rest)| rest.to_owned());
        Place { path: best.unwrap_or(path), guessed: true }
    }

    fn exists(&self, path: &str) -> bool {
        file_at(self.around.manifest, path).is_some()
    }
}

/// With `/` between its parts and no `.`. A `..` is resolved, so that no glob is misled by one.
fn tidy(path: &str) -> Option<String> {
    if path.len() > LONGEST {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => {
                parts.pop();
            }
            part => parts.push(part),
        }
    }
    let lead = if path.starts_with(['/', '\\']) { "/" } else { "" };
    // In a manifest's path, a NUL is an escape.
    (!parts.is_empty()).then(|| format!("{lead}{}", parts.join("/")).replace('\0', "\u{fffd}"))
}

fn is_rooted(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/', ..] | [b'.', b'.', b'/', ..] | [_, b':', b'/', ..])
}

/// Each way to cut a path into a folder and the rest, the shortest folder first.
fn splits(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..]))
}
