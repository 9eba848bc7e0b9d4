//! The built-in policies: pure functions from a frozen subject to findings and gaps.

mod actions;
#[cfg(test)]
mod fixture;
mod lifecycle;
mod node;
mod pnpm;
mod publish;
mod report;
mod same_as;
mod scanners;
#[cfg(test)]
mod tests;

use std::{io, ops::Range};

use assize_kernel::{Digest, FileRow, Identity, Manifest, Severity, is_within};

use self::report::Report;
pub use self::same_as::same_as;
pub use self::scanners::{
    Format, Surroundings,
    details::{Advice, Details, Extent, Step, web_link},
    sarif::speaks_of_secrets,
};

pub static POLICIES: &[Policy] = &[
    actions::POLICY,
    lifecycle::POLICY,
    publish::POLICY,
    pnpm::POLICY,
    scanners::npm_audit::POLICY,
    scanners::gitleaks::POLICY,
    scanners::sarif::POLICY,
    actions::injection::POLICY,
];

pub fn policy(id: &str) -> Option<&'static Policy> {
    POLICIES.iter().find(|policy| policy.id == id)
}

#[derive(Debug)]
pub struct Policy {
    pub id: &'static str,
    /// Rises when the same input can give another result.
    pub version: u32,
    pub summary: &'static str,
    pub rules: &'static [Rule],
    pub honours_targets: bool,
    reads: fn(&str) -> bool,
    applies: fn(&View) -> Result<(), String>,
    examine: fn(&View, &mut Report) -> io::Result<()>,
}

impl Policy {
    /// Whether the bytes of the file at `path` must be kept for this policy.
    pub fn reads(&self, path: &str) -> bool {
        (self.reads)(path)
    }

    /// The folder at the top of a repository in which its inputs lie, if they count only there.
    pub fn folder_at_top(&self) -> Option<&'static str> {
        let reads_workflows = [actions::POLICY.id, actions::injection::POLICY.id];
        reads_workflows.contains(&self.id).then_some(".github/workflows")
    }

    /// The error says why the policy does not apply.
    pub fn applies(&self, view: &View) -> Result<(), String> {
        (self.applies)(view)
    }

    /// The same view always gives the same result. It fails only when `view.read` does.
    pub fn examine(&self, view: &View) -> io::Result<Examination> {
        let mut report = Report::new(self.id);
        (self.examine)(view, &mut report)?;
        Ok(report.finish())
    }
}

#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    /// Shown, but never blocking.
    pub advisory: bool,
    /// `CWE-` and a number.
    pub weakness: &'static str,
    pub summary: &'static str,
    pub why: &'static str,
    pub fix: &'static str,
}

/// What a policy may see of a frozen subject.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub manifest: &'a Manifest,
    /// Clean relative paths. With none, the whole subject.
    pub targets: &'a [String],
    /// Files hidden from policies.
    pub exclude: &'a globset::GlobSet,
    pub read: &'a dyn Fn(&Digest) -> io::Result<Vec<u8>>,
}

impl<'a> View<'a> {
    fn rows(&self) -> impl Iterator<Item = &'a FileRow> {
        self.manifest.rows().iter().filter(|row| self.sees(row))
    }

    fn get(&self, path: &str) -> Option<&'a FileRow> {
        self.manifest.get(path).filter(|row| self.sees(row))
    }

    fn sees(&self, row: &FileRow) -> bool {
        let path = &row.path;
        // A symlink or submodule above a target stands in the target's place.
        let covers = |target: &String| {
            is_within(path, target) || (!row.kind.is_regular() && is_within(target, path))
        };
        (self.targets.is_empty() || self.targets.iter().any(covers))
            && (self.exclude.is_empty() || !self.exclude.is_match(&row.path))
    }

    /// Whether a file at `path` would be seen: it is not hidden, nor behind a link or submodule.
    pub fn would_see(&self, path: &str) -> bool {
        let mut steps = path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]);
        let holds = |target: &String| is_within(path, target);
        (self.targets.is_empty() || self.targets.iter().any(holds))
            && !self.exclude.is_match(path)
            && steps.all(|step| self.manifest.get(step).is_none_or(|row| row.kind.is_regular()))
    }

    /// Says that the view has no `what`.
    fn lacks(&self, what: &str) -> String {
        let place = if self.targets.is_empty() { "" } else { " in the targets" };
        let hidden = if self.exclude.is_empty() { "" } else { " that is not excluded" };
        format!("there is no {what}{place}{hidden}")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Examination {
    /// In the order of path and line.
    pub findings: Vec<Finding>,
    /// What could not be checked, as `path:line: cause`, with the parts that are known.
    pub gaps: Vec<String>,
    /// What was covered.
    pub notes: Vec<String>,
    /// The tools that wrote its report, if that names any.
    pub tools: Vec<String>,
    /// Its report leaves out the findings up to this severity.
    pub lists_above: Option<Severity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: String,
    pub severity: Severity,
    pub advisory: bool,
    /// One line of bounded length.
    pub message: String,
    pub path: Option<String>,
    /// Whether that is only a guess at the file which a scanner meant.
    pub guessed: bool,
    /// From 1.
    pub line: Option<u32>,
    /// A regular file of the manifest or a frozen report, and a non-empty span of its raw bytes.
    pub anchor: (String, Range<u64>),
    /// Survives moved lines and another checkout folder.
    pub fingerprint: Digest,
    pub identity: Identity,
    /// What its scanner adds.
    pub details: Details,
}

pub(crate) fn file_name(path: &str) -> &str {
    path.bytes().rposition(|byte| byte == b'/').map_or(path, |slash| &path[slash + 1..])
}
