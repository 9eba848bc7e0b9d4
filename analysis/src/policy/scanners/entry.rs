//! One entry of a report, and the identity that it has in the frozen subject.

use assize_kernel::{Digest, FileRow, Frame, Identity, Severity};

use super::{details::Details, paths::Written};
use crate::identity::Outline;

/// It holds none of the report's text that may be secret.
pub(super) struct ReportEntry {
    /// Where it begins in the report.
    pub(super) at: usize,
    pub(super) rule: String,
    pub(super) severity: Severity,
    pub(super) message: String,
    pub(super) file: Option<Written>,
    pub(super) line: Option<u32>,
    pub(super) last_line: Option<u32>,
    /// An index into the report's tools.
    pub(super) tool: usize,
    pub(super) about: About,
    /// Of what it says, less all that a scanner varies between runs.
    pub(super) says: Digest,
    /// Of each advisory that it names, in order.
    pub(super) advisories: Vec<Digest>,
    /// What its fingerprint holds beside its rule, its file and its line's text.
    pub(super) print: Digest,
    pub(super) details: Details<Written>,
}

/// What must stay as it is, for an entry to be the same finding.
pub(super) enum About {
    /// The text of its line, which the report may quote.
    Code { quoted: Option<u128> },
    /// The secret on its lines.
    Secret,
    /// Nothing in the tree: it is about a package, or about a commit in the history.
    Elsewhere,
}

impl About {
    /// A secret in the tree, or in a `commit` of the history. That never changes, so it and the
    /// line are added to what the entry `says`.
    pub(super) fn secret(says: &mut Frame, commit: Option<&str>, line: Option<u32>) -> Self {
        // Gitleaks gives uncommitted changes no id, or one of zeros.
        let Some(commit) = commit.filter(|id| id.contains(|digit| digit != '0')) else {
            return Self::Secret;
        };
        says.field(commit).number(line.unwrap_or_default().into());
        Self::Elsewhere
    }
}

impl ReportEntry {
    /// Its identity, and the parts of its fingerprint beside the rule and the path.
    pub(super) fn identify(
        &self,
        file: Option<&FileRow>,
        outline: Option<&Outline>,
    ) -> (Identity, Vec<Digest>) {
        let mut identity = Identity {
            what: self.says,
            parts: self.advisories.clone(),
            tool: self.tool,
            ..Identity::default()
        };
        let mut print = vec![self.print];
        let own = self.line.and_then(|line| outline?.line(line));
        match (&self.about, self.line) {
            (About::Elsewhere, _) | (About::Code { .. }, None) => {}
            (About::Secret, line) => {
                let first = line.unwrap_or_default();
                identity.secret = true;
                identity.lines =
                    self.last_line.unwrap_or(first).saturating_sub(first).saturating_add(1);
                // A line such as `{` holds no secret, so the scanner meant what follows it.
                if own.is_some_and(|own| own.weight == 0) {
                    identity.lines = u32::MAX;
                }
                // The manifest has the file's digest anyway, so this gives nothing away.
                print.push(file.map_or_else(|| number(line), |row| row.digest));
            }
            (About::Code { quoted }, Some(line)) => {
                let mut text = Frame::new("assize.line.v1");
                match (own.map(|own| own.digest).or(*quoted), *quoted) {
                    // Nothing shows the line, so only an unchanged file shows that it is the same.
                    (None, _) => {
                        text.number(line.into()).field(file.map_or([0; 32], |it| it.digest.0))
                    }
                    // A quote that differs is a part of the line, or is of another tree.
                    (Some(own), Some(quoted)) if own != quoted => {
                        text.field(own.to_be_bytes()).field(quoted.to_be_bytes())
                    }
                    (Some(own), _) => text.field(own.to_be_bytes()),
                };
                print.push(text.finish());
                identity.what = text.field(self.says.0).finish();
                identity.lines = 1;
                identity.further = self.last_line.and_then(|last| outline?.further(line, last));
                if own.is_some_and(|own| own.is_open) {
                    print.extend(identity.further);
                }
            }
        }
        (identity, print)
    }
}

fn number(line: Option<u32>) -> Digest {
    Digest::of(&line.unwrap_or_default().to_be_bytes())
}
