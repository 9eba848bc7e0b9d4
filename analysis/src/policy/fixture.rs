//! A subject in memory, for the tests of every policy.

use std::{collections::HashMap, io};

use assize_kernel::{Digest, FileKind, FileRow, Manifest};
use globset::GlobSet;

use super::{Examination, POLICIES, Policy, View};

#[derive(Default)]
pub(super) struct Subject {
    pub(super) rows: Vec<FileRow>,
    pub(super) blobs: HashMap<Digest, Vec<u8>>,
    pub(super) targets: Vec<String>,
    pub(super) exclude: GlobSet,
}

impl Subject {
    pub(super) fn of(path: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::default().with(path, FileKind::File, bytes)
    }

    pub(super) fn with(mut self, path: &str, kind: FileKind, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let digest = Digest::of(bytes);
        self.rows.push(FileRow { path: path.into(), kind, size: bytes.len() as u64, digest });
        if POLICIES.iter().any(|policy| policy.reads(path)) {
            self.blobs.insert(digest, bytes.into());
        }
        self
    }

    pub(super) fn view<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        let read =
            |digest: &Digest| self.blobs.get(digest).cloned().ok_or(io::Error::other("gone"));
        let manifest = &Manifest::new(self.rows.clone());
        look(&View { manifest, targets: &self.targets, exclude: &self.exclude, read: &read })
    }

    pub(super) fn examine(&self, policy: &Policy) -> Examination {
        self.view(|view| policy.examine(view)).unwrap()
    }

    /// Each finding as `rule:line`, then `gap` for each gap.
    pub(super) fn outcome(&self, policy: &Policy) -> String {
        let Examination { findings, gaps, .. } = self.examine(policy);
        let findings = findings.iter().map(|f| format!("{}:{}", f.rule, f.line.unwrap()));
        findings.chain(gaps.iter().map(|_| "gap".into())).collect::<Vec<_>>().join(" ")
    }
}
