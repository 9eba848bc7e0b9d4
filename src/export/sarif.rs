//! SARIF 2.1.0, shaped for GitHub code scanning.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Assessment, CoverageStatus, Finding, FindingState, Plain, Severity, Waiver};

const IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(super) fn document(view: &Assessment, findings: &[Finding]) -> String {
    // A rule has one severity, so it is given that of its worst finding.
    let mut rules = BTreeMap::<&str, &Finding>::new();
    for finding in findings {
        let worst = rules.entry(finding.name()).or_insert(finding);
        *worst = std::cmp::max_by_key(finding, *worst, |finding| finding.severity);
    }
    let gaps = view.coverage.iter().filter(|coverage| coverage.status == CoverageStatus::Gap);
    let notifications = gaps.flat_map(|coverage| {
        let notify = |gap| json!({"level": "error", "message": message(gap)});
        coverage.gaps.iter().map(|gap| format!("{}: {gap}", coverage.obligation)).map(notify)
    });
    let notifications: Vec<_> = notifications.collect();
    let complete = notifications.is_empty()
        && view.tally.unresolved == 0
        && view.coverage.iter().any(|check| check.counts);

    let run = json!({
        "tool": {"driver": {
            "name": "Assize",
            "semanticVersion": env!("CARGO_PKG_VERSION"),
            "rules": rules.into_values().map(rule).collect::<Vec<_>>(),
        }},
        "invocations": [{"executionSuccessful": complete, "toolExecutionNotifications": notifications}],
        "properties": {
            "assessment": view.id,
            "verdict": view.verdict,
            "head": view.head,
            "subject": view.subject.digest,
        },
    });
    // Results are written one by one: as a tree of values, 100,000 of them take too much memory.
    let results: Vec<_> = findings.iter().map(|finding| result(finding).to_string()).collect();
    let (results, run) = (results.join(",\n"), run.to_string());
    let (schema, rest) = ("https://json.schemastore.org/sarif-2.1.0.json", &run[1..]);
    format!(r#"{{"$schema":"{schema}","version":"2.1.0","runs":[{{"results":[{results}],{rest}]}}"#)
        + "\n"
}

fn rule(finding: &Finding) -> Value {
    let cwe = finding.weakness.iter().filter(|name| name.starts_with("CWE-"));
    let tags = cwe.map(|name| format!("external/cwe/{}", name.to_lowercase()));
    let tags: Vec<_> = ["security".into()].into_iter().chain(tags).collect();
    let origin = format!("Reported by {}.", finding.policy);
    json!({
        "id": finding.name(),
        "shortDescription": message(finding.name()),
        "fullDescription": message(finding.why.unwrap_or(&origin)),
        "help": message(finding.fix.unwrap_or(&origin)),
        "properties": {"tags": tags, "security-severity": score(finding.severity)},
    })
}

fn result(finding: &Finding) -> Value {
    // GitHub refuses a result with no place, and links nothing that lies outside the repository.
    let path = finding.path.as_deref().unwrap_or(".").trim_start_matches('/');
    let mut place =
        json!({"artifactLocation": {"uri": utf8_percent_encode(path, IN_URI).to_string()}});
    if let Some(line) = finding.line.filter(|line| *line > 0) {
        place["region"] = json!({"startLine": line});
    }
    let (kind, level) = match finding.state {
        FindingState::Validated if finding.blocking => ("fail", "error"),
        FindingState::Validated => ("fail", "note"),
        _ => ("review", "none"),
    };
    let mut result = json!({
        "ruleId": finding.name(),
        "kind": kind,
        "level": level,
        "message": message(finding.text()),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"primaryLocationLineHash": finding.fingerprint},
        "properties": {
            "id": finding.id,
            "policy": finding.policy,
            "blocking": finding.blocking,
            "security-severity": score(finding.severity),
        },
    });
    if matches!(finding.waiver, Some(Waiver::Baseline | Waiver::Exception | Waiver::Accepted)) {
        let why = Plain(finding.standing()).to_string();
        result["suppressions"] =
            json!([{"kind": "external", "status": "accepted", "justification": why}]);
    }
    result
}

/// A number within each severity's CVSS range.
fn score(severity: Option<Severity>) -> &'static str {
    match severity {
        Some(Severity::Critical) => "9.5",
        Some(Severity::High) => "8.0",
        Some(Severity::Medium) => "5.5",
        Some(Severity::Low) => "2.0",
        _ => "0.0",
    }
}

/// Even in SARIF's plain text, braces are placeholders and `[text](target)` is a link.
fn message(text: impl std::fmt::Display) -> Value {
    let mut text = Plain(text).to_string().replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        text = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    }
    json!({"text": text})
}
