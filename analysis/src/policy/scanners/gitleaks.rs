//! `security/secret-leak-audit`: a Gitleaks v8 report. Only rule, path and line are ever read.

use assize_kernel::{Digest, ReportKind, Severity};

use super::{
    Format, mistaken, number_at,
    reading::{Entry, Reading},
    text_at, without_report,
};
use crate::{
    policy::{Policy, Rule, report::quoted},
    syntax::{Malformed, Node, json},
};

const FILE: &str = "gitleaks-report.json";

pub(in crate::policy) const POLICY: Policy = Policy {
    id: "security/secret-leak-audit",
    version: 1,
    summary: "A Gitleaks report lists no secret",
    rules: &[SECRET_LEAK],
    honours_targets: false,
    reads: |path| path == FILE,
    applies: |view| FORMAT.applies(view),
    examine: without_report,
};

pub(super) const FORMAT: Format =
    Format { kind: ReportKind::Gitleaks, policy: POLICY.id, file: Some(FILE), read };

const SECRET_LEAK: Rule = Rule {
    id: "secret-leak",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-798",
    summary: "Gitleaks found a secret",
    why: "Whoever can read the repository, or its history, can use the secret.",
    fix: "Revoke the secret first, then remove it. Deleting it alone leaves it in the history.",
};

fn read(reading: &mut Reading) -> Result<(), Malformed> {
    let text = reading.text;
    // Streaming would take away the keys by which another format is known.
    if !text.as_str().trim_start().starts_with('[') {
        return Err(mistaken(text, &json::read(text)?, "a Gitleaks v8 report"));
    }
    json::stream(text, &[], &[], &mut |_, node| leak(reading, node))?;
    reading.notes.push("Gitleaks v8".into());
    Ok(())
}

fn leak(reading: &mut Reading, node: &Node) {
    let Some(rule) = text_at(node, &["RuleID"]) else {
        return reading.gap(node, "the entry has no `RuleID`, so Gitleaks v8 did not write it");
    };
    if reading.admits() {
        reading.entries.push(Entry {
            at: node.span.start,
            rule: SECRET_LEAK.id.into(),
            severity: SECRET_LEAK.severity,
            message: format!("Gitleaks rule {} matched a secret", quoted(rule)),
            path: text_at(node, &["File"]).map(String::from),
            line: number_at(node, &["StartLine"]),
            // With the secret in it, a fingerprint would let anyone test a guess.
            identity: Digest::of(rule.as_bytes()),
        });
    }
}
