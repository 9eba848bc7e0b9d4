//! From the path that a scanner saw, on any machine, to the subject's name for that file.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use assize_kernel::Manifest;

/// Bytes of a path. An entry with a longer one is a finding without a file.
pub(super) const LONGEST: usize = 1024;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    /// Relative to the subject's root. The file need not exist any more.
    Inside(String),
    /// Under no folder that could be the subject's root.
    Unmapped(String),
}

impl Place {
    /// The part that is the same in any checkout folder.
    pub(super) fn key(&self) -> &str {
        match self {
            Self::Inside(path) => path,
            Self::Unmapped(path) => crate::policy::file_name(path),
        }
    }

    pub(super) fn into_path(self) -> String {
        let (Self::Inside(path) | Self::Unmapped(path)) = self;
        path
    }
}

/// The folders that may have held the subject, each with how many of a report's files it explains.
pub(super) struct Roots<'a> {
    manifest: &'a Manifest,
    votes: HashMap<String, usize>,
}

impl<'a> Roots<'a> {
    pub(super) fn new<'p>(manifest: &'a Manifest, paths: impl Iterator<Item = &'p str>) -> Self {
        let mut votes = HashMap::new();
        let paths: HashSet<_> = paths.filter_map(tidy).filter(|path| is_rooted(path)).collect();
        for (root, rest) in paths.iter().flat_map(|path| splits(path)) {
            // Gitleaks writes `a.zip!b` for a file in an archive.
            let archive = rest.split_once('!').map(|(archive, _)| archive);
            if archive.into_iter().chain([rest]).any(|path| manifest.get(path).is_some()) {
                *votes.entry(root.to_owned()).or_default() += 1;
            }
        }
        Self { manifest, votes }
    }

    pub(super) fn place(&self, written: &str) -> Option<Place> {
        if self.manifest.get(written).is_some() {
            return Some(Place::Inside(written.into()));
        }
        let path = tidy(written)?;
        if !is_rooted(&path) {
            return Some(Place::Inside(path));
        }
        let known = splits(&path).filter_map(|(root, rest)| Some((self.votes.get(root)?, rest)));
        Some(match known.min_by_key(|(votes, _)| Reverse(*votes)) {
            Some((_, rest)) => Place::Inside(rest.into()),
            None => Place::Unmapped(path),
        })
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
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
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
