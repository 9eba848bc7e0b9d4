//! Small reports, and what the readers make of them.

use assize_kernel::{Digest, FileKind, FileRow, Manifest};
use serde_json::{Value, json};

use super::{Format, Surroundings, gitleaks, npm_audit, sarif};
use crate::policy::Examination;

pub(super) const NPM: &Format = &npm_audit::FORMAT;
pub(super) const LEAKS: &Format = &gitleaks::FORMAT;
pub(super) const SARIF: &Format = &sarif::FORMAT;

/// Where the subject was scanned.
pub(super) const FOLDER: &str = "/work/my app";

pub(super) fn scrubbed(format: &Format, report: impl ToString) -> Vec<u8> {
    format.scrubbed(report.to_string().into_bytes(), &[FOLDER.into()])
}

pub(super) fn examine(format: &Format, report: impl ToString) -> Examination {
    let bytes = scrubbed(format, report);
    let row = |path: &str| FileRow {
        path: path.into(),
        kind: FileKind::File,
        size: 1,
        digest: Digest::of(path.as_bytes()),
    };
    let files = ["a.js", "src/a.js", "src/b c.js", "x.zip", "package-lock.json"];
    let manifest = &Manifest::new(files.map(row).into());
    let around = Surroundings {
        manifest,
        outlines: &|_| Ok(None),
        folder: "",
        prefix: "app/",
        apart_as: None,
        fail_on: None,
    };
    format.examine(&row("report"), bytes, "a report", &around).unwrap()
}

/// Each finding as `rule SEVERITY`, then `gap` for each gap.
pub(super) fn outcome(format: &Format, report: impl ToString) -> String {
    let Examination { findings, gaps, .. } = examine(format, report);
    let findings = findings.iter().map(|f| format!("{} {}", f.rule, f.severity));
    findings.chain(gaps.iter().map(|_| "gap".into())).collect::<Vec<_>>().join(", ")
}

pub(super) fn fingerprints(format: &Format, report: Value) -> Vec<Digest> {
    examine(format, report).findings.iter().map(|finding| finding.fingerprint).collect()
}

pub(super) fn paths(format: &Format, report: Value) -> Vec<String> {
    examine(format, report).findings.into_iter().map(|f| f.path.unwrap_or_default()).collect()
}

pub(super) fn leaks(files: &[&str]) -> Value {
    files.iter().map(|file| json!({"RuleID": "key", "File": file, "StartLine": 0})).collect()
}

/// The results come before the rules, as in several scanners' reports.
pub(super) fn sarif(results: &[Value]) -> Value {
    let rules = json!([
        {"id": "scored", "guid": "0-1", "properties": {"security-severity": "9.1"}},
        {"id": "quiet", "defaultConfiguration": {"level": "note"}},
        {"id": "B105", "name": "hardcoded_password_string"},
    ]);
    let extensions = json!([{"name": "pack", "rules": [
        {"id": "packed", "properties": {"security-severity": 7}},
        {"id": "quiet", "defaultConfiguration": {"level": "ERROR"}},
    ]}]);
    json!({"version": "2.1.0", "runs": [{
        "artifacts": [{"location": {"uri": "src/a.js"}}],
        "originalUriBaseIds": {"SRC": {"uri": "src/", "uriBaseId": "ROOT"}, "ROOT": {"uri": "file:///ci/"}},
        "results": results,
        "tool": {"driver": {"name": "scan", "rules": rules}, "extensions": extensions},
    }]})
}

pub(super) fn result(rule: &str, text: &str, file: Value, line: u32, code: &str) -> Value {
    let region = json!({"startLine": line, "snippet": {"text": code}});
    let place = json!({"physicalLocation": {"artifactLocation": file, "region": region}});
    json!({"ruleId": rule, "message": {"text": text}, "locations": [place]})
}
