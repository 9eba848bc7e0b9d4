use assize_kernel::{Digest, FileKind, FileRow, Manifest, Severity};
use serde_json::{Value, json};

use super::FORMAT;
use crate::policy::{Examination, Surroundings};

const LINK: &str = "https://github.com/advisories/GHSA-aaaa-bbbb-cccc";

fn stored(lines: &[Value]) -> Vec<u8> {
    // Yarn writes `type` or `value` first, and these sort last.
    let line = |value: &Value| {
        let members = value.as_object().unwrap().iter();
        let mut members: Vec<_> = members.map(|(key, it)| format!("\"{key}\":{it}")).collect();
        members.sort_by(|a, b| b.cmp(a));
        format!("{{{}}}\n", members.join(","))
    };
    FORMAT.scrubbed(lines.iter().map(line).collect::<String>().into_bytes(), &[])
}

fn examine(lines: &[Value], fail_on: Option<Severity>) -> Examination {
    let digest = Digest::of(b"");
    let row = |path: &str| FileRow { path: path.into(), kind: FileKind::File, size: 1, digest };
    let around = Surroundings {
        manifest: &Manifest::new(vec![row("yarn.lock")]),
        outlines: &|_| Ok(None),
        folder: "",
        prefix: "",
        apart_as: None,
        fail_on,
    };
    FORMAT.examine(&row("report"), stored(lines), "a report", &around).unwrap()
}

fn outcome(lines: &[Value], fail_on: Option<Severity>) -> String {
    let Examination { findings, gaps, .. } = examine(lines, fail_on);
    let findings = findings.iter().map(|finding| finding.severity.to_string());
    findings.chain(gaps.iter().map(|_| "gap".into())).collect::<Vec<_>>().join(" ")
}

fn advisory() -> Value {
    json!({"id": 7, "module_name": "a", "severity": "high", "title": "Slow", "url": LINK})
}

fn summary(moderate: u8, high: u8) -> Value {
    let totals = json!({"info": 0, "low": 0, "moderate": moderate, "high": high, "critical": 0});
    json!({"type": "auditSummary", "data": {"vulnerabilities": totals}})
}

#[test]
fn an_audit_may_leave_out_only_what_cannot_block() {
    let none = json!({});
    let one = json!({"7": advisory()});
    let medium = Some(Severity::Medium);
    let high = Some(Severity::High);
    for (listed, totals, fail_on, expected) in [
        (&none, json!({"moderate": 1, "high": 0}), high, ""),
        (&none, json!({"low": 2, "moderate": 1, "total": 3}), high, ""),
        (&none, json!({"moderate": 1}), medium, "gap"),
        (&none, json!({"info": 1}), None, "gap"),
        (&none, json!({"moderate": 1, "high": 1}), high, "gap"),
        (&none, json!({"moderate": 1, "total": 2}), high, "gap"),
        (&none, json!({"dire": 1}), high, "gap"),
        (&none, json!({"high": "some"}), high, "gap"),
        (&one, json!({"moderate": 1, "high": 1}), high, "HIGH"),
        (&one, json!({"moderate": 1, "high": 1}), medium, "HIGH gap"),
    ] {
        let report = json!({"advisories": listed, "metadata": {"vulnerabilities": totals}});
        assert_eq!(outcome(&[report], fail_on), expected, "{totals} {fail_on:?}");
    }
    assert!(examine(&[summary(1, 0)], high).notes[0].contains("up to MEDIUM, below `fail_on`"));
}

#[test]
fn yarn_gives_the_findings_that_pnpm_does() {
    let classic = json!({"type": "auditAdvisory", "data": {"advisory": advisory()}});
    let fields = json!({"ID": 7, "Issue": "Slow", "URL": LINK, "Severity": "high"});
    let berry = json!({"value": "a", "children": fields});
    let old = json!({"value": "b", "children": {"ID": "b (deprecation)", "Severity": "moderate"}});
    let expected = examine(&[json!({"advisories": {"7": advisory()}})], None).findings.remove(0);
    for lines in [&[classic.clone(), classic, summary(0, 2)][..], &[old, berry]] {
        let Examination { findings, gaps, .. } = examine(lines, None);
        assert_eq!((findings.len(), gaps.len()), (1, 0));
        assert_eq!(findings[0].fingerprint, expected.fingerprint);
        assert_eq!(findings[0].message, expected.message);
        assert_eq!(findings[0].path.as_deref(), Some("yarn.lock"));
    }
}

#[test]
fn an_unfinished_audit_by_yarn_is_a_gap() {
    let found = json!({"type": "auditAdvisory", "data": {"advisory": advisory()}});
    let warning = json!({"type": "warning", "data": "https://me:CANARY1234@a.example/"});
    let error = json!({"type": "error", "data": "CANARY"});
    let partial = json!({"type": "auditSummary", "data": {"vulnerabilities": {"high": 0}}});
    for (lines, expected) in [
        (vec![warning.clone(), summary(0, 0), warning.clone()], ""),
        (vec![warning], "gap"),
        (vec![found.clone()], "gap"),
        (vec![summary(0, 0), found], "gap"),
        (vec![error, summary(0, 0)], "gap"),
        (vec![partial], "gap"),
        (vec![summary(0, 1)], "gap"),
        (vec![summary(0, 0), summary(0, 1)], "gap"),
        (vec![summary(0, 0), json!({"advisories": {}})], "gap"),
        (vec![json!({"value": "a", "children": {}})], "HIGH gap"),
    ] {
        assert_eq!(outcome(&lines, None), expected, "{lines:?}");
        assert!(!String::from_utf8(stored(&lines)).unwrap().contains("CANARY"));
    }
}
