//! `security/secret-leak-audit`: a Gitleaks v8 report. Only a rule and its place are ever read.

use assize_kernel::{Frame, ReportKind, Severity};

use super::{
    Format,
    details::Details,
    entry::{About, ReportEntry},
    mistaken, number_at,
    paths::Written,
    reading::Reading,
    scrub::{Scrub, each_string},
    text_at, without_report,
};
use crate::{
    policy::{Policy, Rule, report::quoted},
    syntax::{Malformed, Node, json, text::Text},
};

const FILE: &str = "gitleaks-report.json";

pub(in crate::policy) const POLICY: Policy = Policy {
    id: "security/secret-leak-audit",
    version: 2,
    summary: "A Gitleaks report lists no secret",
    rules: &[SECRET_LEAK],
    honours_targets: false,
    reads: |_| false,
    applies: |view| FORMAT.applies(view),
    examine: without_report,
};

pub(super) const FORMAT: Format =
    Format { kind: ReportKind::Gitleaks, policy: POLICY.id, file: Some(FILE), read, scrub };

const SECRET_LEAK: Rule = Rule {
    id: "secret-leak",
    severity: Severity::High,
    advisory: false,
    weakness: "CWE-798",
    summary: "Gitleaks found a secret",
    why: "Whoever can read the repository, or its history, can use the secret.",
    fix: "Revoke the secret first, then remove it. Deleting it alone leaves it in the history.",
};

fn each_leak(text: &Text, each: &mut dyn FnMut(&Node)) -> Result<(), Malformed> {
    // Streaming would take away the keys by which another format is known.
    if !text.as_str().trim_start().starts_with('[') {
        return Err(mistaken(text, &json::read(text)?, "a Gitleaks v8 report"));
    }
    json::stream(text, &[], &[], &mut |_, node| each(node)).map(drop)
}

fn scrub(scrub: &mut Scrub) -> Result<(), Malformed> {
    each_leak(scrub.text, &mut |leak| {
        each_string(leak, &mut |keys, node| match keys {
            ["File"] => scrub.place(node),
            ["RuleID" | "Commit" | "StartLine" | "EndLine"] => {}
            _ => scrub.set(node, ""),
        });
    })
}

fn read(reading: &mut Reading) -> Result<(), Malformed> {
    each_leak(reading.text, &mut |node| leak(reading, node))?;
    reading.notes.push("Gitleaks v8".into());
    Ok(())
}

fn leak(reading: &mut Reading, node: &Node) {
    let Some(rule) = text_at(node, &["RuleID"]) else {
        return reading.gap(node, "the entry has no `RuleID`, so Gitleaks v8 did not write it");
    };
    if !reading.admits() {
        return;
    }
    let line = number_at(node, &["StartLine"]);
    let mut says = Frame::new("assize.gitleaks.v1");
    says.field(rule);
    let about = About::secret(&mut says, text_at(node, &["Commit"]), line);
    reading.entries.push(ReportEntry {
        at: node.span.start,
        rule: SECRET_LEAK.id.into(),
        severity: SECRET_LEAK.severity,
        message: format!("Gitleaks rule {} matched a secret", quoted(rule)),
        file: text_at(node, &["File"]).map(|path| Written { path: path.into(), base: None }),
        line,
        last_line: number_at(node, &["EndLine"]),
        tool: 0,
        about,
        says: says.finish(),
        advisories: vec![],
        print: says.finish(),
        details: Details::default(),
    });
}
