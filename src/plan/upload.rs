//! A subject that a client froze, as it describes it and as the server takes it in.

use std::{collections::BTreeSet, path::PathBuf};

use assize_analysis::{Given, Tree};
use assize_kernel::{Digest, Manifest, is_clean_path, is_name, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reports::{self, GivenReport};
use crate::{Error, ErrorCode, ReportKind, Result, stored::uploads::Uploads};

const MOST_REPORTS: usize = 100;

/// Files that the caller has frozen. Each digest is of bytes that it sends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upload {
    pub(super) subject: SentTree,
    /// For a change, the tree of its base commit.
    pub(super) base: Option<SentTree>,
    /// The branch that the work tree has checked out.
    pub(super) branch: Option<String>,
    /// Whether the work tree differs from its commit.
    pub(super) dirty: bool,
    /// The way to the subject from the root of its git repository: empty, or ending in `/`.
    pub(super) prefix: String,
    pub(super) reports: Vec<SentReport>,
    /// If a report is among the subject's files, the folders that were cut from the paths in it.
    pub(super) folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SentTree {
    /// The digest of its listing.
    #[schemars(with = "String")]
    pub(super) listing: Digest,
    /// The full id of its commit.
    pub(super) commit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SentReport {
    pub(super) kind: ReportKind,
    /// What coverage calls it.
    pub(super) name: String,
    /// Null if the caller could not read it, which is a gap.
    #[schemars(with = "Option<String>")]
    pub(super) digest: Option<Digest>,
    /// Its path, if it is among the subject's files.
    pub(super) path: Option<String>,
}

/// An upload of which nothing is missing.
#[derive(Clone, Debug)]
pub(crate) struct Received {
    subject: Given,
    base: Option<Given>,
    pub(super) prefix: String,
    pub(super) reports: Vec<GivenReport>,
}

impl Upload {
    /// What the server must be sent next.
    pub(crate) fn missing(&self, uploads: &Uploads) -> Result<BTreeSet<Digest>> {
        self.check()?;
        let reports = self.reports.iter().filter_map(|report| report.digest);
        let mut missing: BTreeSet<_> =
            reports.filter(|it| uploads.size_in_use(*it).is_none()).collect();
        for tree in self.base.iter().chain([&self.subject]) {
            missing.extend(uploads.tree(tree.listing)?.err().unwrap_or_default());
        }
        Ok(missing)
    }

    /// With `is_commit`, the subject is the tree of its commit.
    pub(crate) fn receive(self, uploads: &Uploads, is_commit: bool) -> Result<Received> {
        self.check()?;
        let given = |tree: &SentTree, is_commit: bool| {
            if is_commit && tree.commit.is_none() {
                return Err(Error::invalid("the tree of a commit needs that commit's id"));
            }
            Ok(Given {
                manifest: uploads.tree(tree.listing)?.map_err(|_| incomplete())?,
                folder: uploads.folder.clone(),
                commit: tree.commit.clone(),
                is_commit,
                branch: self.branch.clone().filter(|_| !is_commit),
                dirty: self.dirty && !is_commit,
            })
        };
        let subject = given(&self.subject, is_commit)?;
        Ok(Received {
            base: self.base.as_ref().map(|base| given(base, true)).transpose()?,
            reports: self.read_reports(uploads, &subject.manifest)?,
            prefix: self.prefix,
            subject,
        })
    }

    fn read_reports(&self, uploads: &Uploads, subject: &Manifest) -> Result<Vec<GivenReport>> {
        let sizes = self.reports.iter().filter_map(|it| uploads.size_in_use(it.digest?));
        if sizes.sum::<u64>() > limits::REPORT as u64 {
            let why = format!("an upload's reports may have {} MiB in all", limits::REPORT >> 20);
            return Err(Error::new(ErrorCode::LimitExceeded, why));
        }
        let read = |digest| uploads.get(digest).ok_or_else(incomplete);
        let mut given = Vec::new();
        for SentReport { kind, name, digest, path } in self.reports.iter().cloned() {
            // No role is shown a file that is a report, so no other may be passed off as one.
            if let Some(file) = path.as_ref().and_then(|path| subject.get(path)) {
                let scrubbed = reports::format(kind)?.scrubbed(read(file.digest)?, &self.folders);
                if digest != Some(Digest::of(&scrubbed)) {
                    return Err(Error::invalid(format!("{} is not the report {name}", file.path)));
                }
            }
            let unread = || format!("{name}: the report cannot be read");
            let bytes = digest.map(read).transpose()?.ok_or_else(unread);
            given.push(GivenReport { kind, name, path, bytes });
        }
        Ok(given)
    }

    fn check(&self) -> Result<()> {
        let is_id = |id: &String| {
            matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let is_prefix = self.prefix.is_empty()
            || (self.prefix.len() <= limits::REASON
                && self.prefix.strip_suffix('/').is_some_and(is_clean_path));
        if !self.base.iter().chain([&self.subject]).flat_map(|it| &it.commit).all(is_id) {
            Err(Error::invalid("a commit is given by its full id"))
        } else if !is_prefix {
            Err(Error::invalid("the prefix is no path of a folder"))
        } else if !self.reports.iter().all(|report| is_name(&report.name)) {
            Err(Error::invalid(format!("a report's name is a line of {} bytes", limits::NAME)))
        } else if self.reports.len().max(self.folders.len()) > MOST_REPORTS {
            let why = format!("an upload may have {MOST_REPORTS} reports");
            Err(Error::new(ErrorCode::LimitExceeded, why))
        } else {
            Ok(())
        }
    }
}

fn incomplete() -> Error {
    Error::new(ErrorCode::Conflict, "some of the upload's files have not been sent")
        .with_hint("every request of an upload must reach the same server")
}

impl Received {
    /// The subject, and its base.
    pub(super) fn trees(&self) -> (Tree, Option<Tree>) {
        (self.subject.clone().into(), self.base.clone().map(Tree::from))
    }

    pub(crate) fn has_base(&self) -> bool {
        self.base.is_some()
    }

    /// Its base as a subject, with no report.
    pub(super) fn of_base(&self) -> Option<Self> {
        let prefix = self.prefix.clone();
        Some(Self { subject: self.base.clone()?, base: None, prefix, reports: vec![] })
    }
}
