//! The policies that read a scanner's report in place of the subject.
//!
//! A report may hold secrets, so a reader copies only the fields that it names, and no gap
//! quotes a value.

pub(super) mod details;
mod entry;
#[cfg(test)]
mod fixture;
pub(super) mod gitleaks;
pub(super) mod npm_audit;
mod paths;
mod reading;
pub(super) mod sarif;
mod scrub;
#[cfg(test)]
mod tests;

use std::{io, path::PathBuf};

use assize_kernel::{FileRow, Manifest, ReportKind, Severity, counted, limits};

use self::{reading::Reading, scrub::Scrub};
use super::{
    Examination, Policy, View, file_name,
    report::{Report, unreadable},
};
use crate::{
    identity::Outlines,
    syntax::{Malformed, Node, Value, text::Text},
};

static FORMATS: &[Format] = &[npm_audit::FORMAT, gitleaks::FORMAT, sarif::FORMAT];

/// The kind of report that a policy reads.
#[derive(Debug)]
pub struct Format {
    pub kind: ReportKind,
    policy: &'static str,
    /// The name under which the subject may hold one, in any folder.
    file: Option<&'static str>,
    read: fn(&mut Reading) -> Result<(), Malformed>,
    /// It fails for a document that `read` would refuse.
    scrub: fn(&mut Scrub) -> Result<(), Malformed>,
}

/// What a report's paths and lines are looked up in.
pub struct Surroundings<'a> {
    pub manifest: &'a Manifest,
    pub outlines: Outlines<'a>,
    /// For the subject's own report, its folder: empty, or ending in `/`.
    pub folder: &'a str,
    /// The way to the subject from the root of its repository: empty, or ending in `/`.
    pub prefix: &'a str,
    /// Its name, if other reports of its kind were supplied too. Nothing else tells their findings
    /// apart where these name no file.
    pub apart_as: Option<&'a str>,
    /// Findings below it do not block, so a report may leave them out.
    pub fail_on: Option<Severity>,
}

impl Policy {
    /// `None` for a policy that reads the subject.
    pub fn format(&self) -> Option<&'static Format> {
        FORMATS.iter().find(|format| format.policy == self.id)
    }
}

impl Format {
    pub fn of(kind: ReportKind) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.kind == kind)
    }

    /// How a [scrubbed](Self::scrubbed) report begins a path that lay in the subject's folder.
    pub const IN_SUBJECT: &str = paths::SUBJECT;

    pub fn is_own_report(&self, path: &str) -> bool {
        Some(file_name(path)) == self.file
    }

    /// Each of the subject's own reports, or the gap that stands in its place.
    pub fn in_subject<'a>(
        &self,
        view: &View<'a>,
    ) -> impl Iterator<Item = Result<&'a FileRow, String>> {
        let rows = view.rows().filter(|row| self.is_own_report(&row.path));
        rows.map(|row| match unreadable(row, limits::REPORT) {
            Some(why) => Err(format!("{}: {why}", row.path)),
            None => Ok(row),
        })
    }

    /// A report as it may be stored: without its secrets' values, and with its paths cut loose
    /// from `folders`, which are where the subject was. Of an unreadable one, only the fault stays.
    pub fn scrubbed(&self, raw: Vec<u8>, folders: &[PathBuf]) -> Vec<u8> {
        let changed = opened(&raw).and_then(|text| {
            let mut scrub = Scrub::new(&text, folders);
            (self.scrub)(&mut scrub)?;
            // Most reports are stored as they came, and may be too large to copy for nothing.
            if scrub.edits.is_empty() && text.as_str().as_bytes() == raw {
                return Ok(None);
            }
            Ok(Some(scrub.finish()))
        });
        match changed {
            Ok(changed) => changed.unwrap_or(raw),
            Err(fault) => scrub::stand_in(&fault),
        }
    }

    /// Reads the `bytes` of a stored report, which coverage calls `origin`. It fails only when
    /// `around.outlines` does.
    pub fn examine(
        &self,
        row: &FileRow,
        bytes: Vec<u8>,
        origin: &str,
        around: &Surroundings,
    ) -> io::Result<Examination> {
        let read = opened(&bytes).and_then(|text| {
            let mut reading = Reading::new(&text, around);
            (self.read)(&mut reading)?;
            Ok(reading.finish(self.policy, &row.path))
        });
        let mut examination = match read {
            Ok(examination) => examination?,
            Err(Malformed { line, cause }) => Examination {
                gaps: vec![format!("{}:{line}: {cause}", row.path)],
                notes: vec![format!("unreadable as {}", self.kind)],
                ..Examination::default()
            },
        };

        let listed = match (examination.findings.len(), examination.gaps.is_empty()) {
            (0, true) => "it lists nothing, which does not prove that the scan was sound".into(),
            (count, _) => counted(count, "finding"),
        };
        let about = examination.notes.join(", ");
        examination.notes = vec![format!("{origin} ({about}, digest {}): {listed}", row.digest)];
        Ok(examination)
    }

    fn applies(&self, view: &View) -> Result<(), String> {
        let none = format!("no {} report was given", self.kind);
        match (self.in_subject(view).next(), self.file) {
            (Some(_), _) => Ok(()),
            (None, Some(file)) => Err(format!("{none}, and {}", view.lacks(file))),
            (None, None) => Err(none),
        }
    }
}

fn opened(bytes: &[u8]) -> Result<Text<'_>, Malformed> {
    let text = Text::decode(bytes)?;
    if text.as_str().trim_start().is_empty() {
        return Err(text.malformed(0, "the report is empty"));
    }
    scrub::fault_in(text.as_str()).map_or(Ok(text), Err)
}

/// What such a policy makes of a subject alone.
fn without_report(_: &View, report: &mut Report) -> io::Result<()> {
    report.gaps.push("there is no report to read".into());
    Ok(())
}

/// Says what a document is, when it is not the `wanted` kind of report.
fn mistaken(text: &Text, root: &Node, wanted: &str) -> Malformed {
    let has = |key| root.get(key).is_some();
    let found = match &root.value {
        Value::Null => "`null`".into(),
        Value::List(_) => "a list, as in a Gitleaks report".into(),
        Value::Map(_) if has("error") => {
            // Only the code is safe to repeat: a summary may quote a registry's credentials.
            let code = text_at(root, &["error", "code"]).filter(|code| is_error_code(code));
            format!("an error object{}", code.map(|code| format!(" ({code})")).unwrap_or_default())
        }
        Value::Map(_) if has("runs") => "SARIF".into(),
        Value::Map(_) if has("auditReportVersion") || has("advisories") => {
            "an npm audit report".into()
        }
        Value::Map(members) if members.is_empty() => "an empty object".into(),
        _ => "JSON of another kind".into(),
    };
    text.malformed(root.span.start, format!("expected {wanted}, but found {found}"))
}

/// As `ENOLOCK`, `E401` or `ERR_PNPM_AUDIT_NO_LOCKFILE`.
fn is_error_code(code: &str) -> bool {
    let Some(rest) = code.strip_prefix('E').filter(|rest| rest.len() < 40) else { return false };
    rest.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
        || (rest.len() == 3 && rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The value under a chain of keys. A null counts as absent.
fn at<'a>(node: &'a Node, keys: &[&str]) -> Option<&'a Node> {
    let found = keys.iter().try_fold(node, |node, key| node.get(key));
    found.filter(|node| !matches!(node.value, Value::Null))
}

fn text_at<'a>(node: &'a Node, keys: &[&str]) -> Option<&'a str> {
    at(node, keys)?.text().filter(|text| !text.is_empty())
}

fn items_at<'a>(node: &'a Node, keys: &[&str]) -> &'a [Node] {
    at(node, keys).and_then(Node::items).unwrap_or_default()
}

/// A whole number, also as a converter may have left it: `3.0` or `"3"`.
fn number_at<T: TryFrom<u64>>(node: &Node, keys: &[&str]) -> Option<T> {
    let number: f64 = match &at(node, keys)?.value {
        Value::Number(number) => number.as_f64()?,
        Value::Text(text) => text.parse().ok()?,
        _ => return None,
    };
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)?.try_into().ok()
}
