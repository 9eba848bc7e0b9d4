//! The policies that read a scanner's report in place of the subject.
//!
//! A report may hold secrets, so a reader copies only the fields that it names, and no gap
//! quotes a value.

pub(super) mod gitleaks;
pub(super) mod npm_audit;
mod paths;
mod reading;
pub(super) mod sarif;
#[cfg(test)]
mod tests;

use std::io;

use assize_kernel::{FileRow, ReportKind, counted, limits};

use self::reading::Reading;
use super::{
    Examination, Policy, View,
    report::{Report, unreadable},
};
use crate::syntax::{Malformed, Node, Value, text::Text};

static FORMATS: &[Format] = &[npm_audit::FORMAT, gitleaks::FORMAT, sarif::FORMAT];

/// The kind of report that a policy reads.
#[derive(Debug)]
pub struct Format {
    pub kind: ReportKind,
    policy: &'static str,
    /// The name under which the subject's root may hold one.
    file: Option<&'static str>,
    read: fn(&mut Reading) -> Result<(), Malformed>,
}

impl Policy {
    /// `None` for a policy that reads the subject.
    pub fn format(&self) -> Option<&'static Format> {
        FORMATS.iter().find(|format| format.policy == self.id)
    }
}

impl Format {
    /// The subject's own report, or the gap that stands in its place.
    pub fn in_subject<'a>(&self, view: &View<'a>) -> Option<Result<&'a FileRow, String>> {
        let row = view.get(self.file?)?;
        Some(
            unreadable(row, limits::REPORT)
                .map_or(Ok(row), |why| Err(format!("{}: {why}", row.path))),
        )
    }

    /// Reads a frozen report, which coverage calls `origin` and which has `position` among those
    /// of its kind, from 0. It fails only when `view.read` does.
    pub fn examine(
        &self,
        view: &View,
        row: &FileRow,
        origin: &str,
        position: usize,
    ) -> io::Result<Examination> {
        let read = Text::from_vec((view.read)(&row.digest)?).and_then(|text| {
            if text.as_str().trim_start().is_empty() {
                return Err(text.malformed(0, "the report is empty"));
            }
            let mut reading = Reading::new(&text, view.manifest);
            (self.read)(&mut reading)?;
            Ok(reading.finish(self.policy, &row.path, position))
        });
        let mut examination = read.unwrap_or_else(|Malformed { line, cause }| Examination {
            gaps: vec![format!("{}:{line}: {cause}", row.path)],
            notes: vec![format!("unreadable as {}", self.kind)],
            ..Examination::default()
        });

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
        match (self.in_subject(view), self.file) {
            (Some(_), _) => Ok(()),
            (None, Some(file)) => Err(format!("{none}, and {}", view.lacks(file))),
            (None, None) => Err(none),
        }
    }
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
