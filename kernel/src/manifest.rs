//! The list of a subject's files. Its digest is the subject's identity.

use std::{borrow::Cow, fmt::Write as _};

use serde::{Deserialize, Serialize};

use crate::Digest;

named! {
    /// What stands at a path.
    pub enum FileKind {
        File = "file",
        Executable = "executable",
        /// Its bytes are the link's target.
        Symlink = "symlink",
        /// A submodule or nested repository. Its bytes are its commit id, if known.
        Submodule = "submodule",
        /// A pipe, socket or device. It is never opened, and has no bytes.
        Special = "special",
    }
}

impl FileKind {
    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

/// One row of a manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileRow {
    /// Relative, with `/` between its parts, as [`path_text`] writes it.
    pub path: String,
    pub kind: FileKind,
    pub size: u64,
    pub digest: Digest,
}

/// Rows in the order of their paths' bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest(Vec<FileRow>);

impl Manifest {
    pub fn new(mut rows: Vec<FileRow>) -> Self {
        rows.sort_by(|a, b| path_bytes(&a.path).cmp(&path_bytes(&b.path)));
        Self(rows)
    }

    pub fn rows(&self) -> &[FileRow] {
        &self.0
    }

    pub fn get(&self, path: &str) -> Option<&FileRow> {
        self.0.get(self.position(path)?)
    }

    /// The index of a file's row.
    pub fn position(&self, path: &str) -> Option<usize> {
        let wanted = path_bytes(path);
        let index = self.0.binary_search_by(|row| path_bytes(&row.path).cmp(&wanted)).ok()?;
        (self.0[index].path == path).then_some(index)
    }

    /// Whether a file lies somewhere under `folder`.
    pub fn has_folder(&self, folder: &str) -> bool {
        let start = [&path_bytes(folder), &b"/"[..]].concat();
        let index = self.0.partition_point(|row| *path_bytes(&row.path) < *start);
        self.0.get(index).is_some_and(|row| path_bytes(&row.path).starts_with(&start))
    }

    /// The stored form: `KIND SIZE DIGEST PATH` and a NUL for each row.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut start = String::new();
        for row in &self.0 {
            start.clear();
            let _ = write!(start, "{} {} {} ", row.kind, row.size, row.digest);
            bytes.extend_from_slice(start.as_bytes());
            bytes.extend_from_slice(&path_bytes(&row.path));
            bytes.push(0);
        }
        bytes
    }

    /// Reads the stored form. `None` if it is malformed, unsorted or has an unclean path.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rows = Vec::new();
        let mut previous: &[u8] = &[];
        for line in bytes.split_inclusive(|&byte| byte == 0) {
            let mut parts = line.strip_suffix(&[0])?.splitn(4, |&byte| byte == b' ');
            let mut word = || str::from_utf8(parts.next()?).ok();
            let kind = word()?.parse().ok()?;
            let size = word()?.parse().ok()?;
            let digest = word()?.parse().ok()?;
            let raw = parts.next()?;
            let path = path_text(raw);
            if raw <= previous || !is_clean_path(&path) {
                return None;
            }
            previous = raw;
            rows.push(FileRow { path, kind, size, digest });
        }
        Some(Self(rows))
    }
}

/// Whether `path` is relative and has no empty, `.` or `..` part.
pub fn is_clean_path(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Whether `path` is `folder` or lies under it.
pub fn is_within(path: impl AsRef<[u8]>, folder: impl AsRef<[u8]>) -> bool {
    let rest = path.as_ref().strip_prefix(folder.as_ref());
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}

/// A file name as text. Each byte that is not UTF-8 becomes a NUL and two hex digits;
/// no real name holds a NUL, so no two names collide.
pub fn path_text(raw: &[u8]) -> String {
    let mut text = String::with_capacity(raw.len());
    for chunk in raw.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\0{byte:02x}");
        }
    }
    text
}

/// The inverse of [`path_text`].
pub fn path_bytes(path: &str) -> Cow<'_, [u8]> {
    let Some((first, rest)) = path.split_once('\0') else {
        return Cow::Borrowed(path.as_bytes());
    };
    let mut raw = first.as_bytes().to_vec();
    for part in rest.split('\0') {
        let (hex, tail) = part.split_at_checked(2).unwrap_or(("", part));
        raw.push(u8::from_str_radix(hex, 16).unwrap_or(0));
        raw.extend(tail.as_bytes());
    }
    Cow::Owned(raw)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn row(raw: &[u8]) -> FileRow {
        FileRow { path: path_text(raw), kind: FileKind::File, size: 1, digest: Digest::of(raw) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_names_survive_storage(
            names in prop::collection::btree_set(prop::collection::vec(b'0'.., 1..6), 0..12),
        ) {
            let manifest = Manifest::new(names.iter().rev().map(|name| row(name)).collect());
            prop_assert_eq!(Manifest::decode(&manifest.encode()), Some(manifest.clone()));
            for name in &names {
                prop_assert_eq!(manifest.get(&path_text(name)), Some(&row(name)));
            }
        }
    }

    #[test]
    fn a_path_that_leaves_the_tree_is_refused() {
        for path in ["../x", "/x", "a//b", "a/./b"] {
            assert_eq!(Manifest::decode(&Manifest(vec![row(path.as_bytes())]).encode()), None);
        }
    }
}
