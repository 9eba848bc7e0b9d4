//! Messages, severities, notifications, and what a finding keeps of its result and its rule.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Advice, Extent, Finding, Step, policy::scanners::fixture::*, web_link};

fn report(rule: Value, results: &[Value]) -> Value {
    let global = json!({"G": {"text": "global {0}"}, "E": {"text": "hidden"}});
    let driver = json!({"name": "scan", "rules": [rule], "globalMessageStrings": global});
    json!({"version": "2.1.0", "runs": [{"results": results, "tool": {"driver": driver}}]})
}

fn found(rule: Value, result: Value) -> Finding {
    examine(SARIF, report(rule, &[result])).findings.remove(0)
}

fn step(uri: &str, line: usize, text: &str, code: &str) -> Value {
    let region = json!({"startLine": line, "startColumn": 3, "snippet": {"text": code}});
    let place = json!({"artifactLocation": {"uri": uri}, "region": region});
    json!({"location": {"physicalLocation": place, "message": {"text": text}}})
}

fn flowing(steps: Vec<Value>) -> Value {
    let mut result = result("r", "tainted", json!({"uri": "a.js"}), 9, "");
    result["codeFlows"] = json!([{"threadFlows": [{"locations": steps}]}]);
    result
}

#[test]
fn a_message_is_filled_in() {
    let rule = json!({"id": "r", "name": "its name", "messageStrings": {"E": {"text": "{1} {{{0}}} {7} {é"}}});
    let found = |message| found(rule.clone(), json!({"ruleIndex": 0, "message": message}));
    for (message, expected) in [
        (json!({"id": "E", "arguments": ["{1}", "b"]}), "b {{1}} {7} {é"),
        (json!({"id": "G", "arguments": ["a"]}), "global a"),
        (json!({"id": "unknown"}), "its name"),
        (json!({"id": "E", "text": "own {0}", "arguments": ["a"]}), "own a"),
        (json!({"text": "${{ x }} {0}"}), "${{ x }} {0}"),
    ] {
        assert_eq!(found(message).message, format!("scan: {expected}"));
    }
    assert_ne!(found(json!({"id": "E"})).fingerprint, found(json!({"id": "G"})).fingerprint);
}

#[test]
fn half_a_surrogate_pair_is_mended() {
    let report = report(json!({}), &[json!({"message": {"text": "TEXT"}})]).to_string();
    let with = |text| examine(SARIF, report.replace("TEXT", text));
    let mended = with(r"\ud800 \udc00\ud83d\ude00\ud800\u0041\ud800");
    assert_eq!(mended.findings[0].message, "scan: \u{fffd} \u{fffd}😀\u{fffd}A\u{fffd}");
    assert_eq!((with("\\ud800\n").gaps.len(), with(r"\ud800\x").gaps.len()), (1, 1));
    assert!(crate::json::parse(br#""\ud800""#).is_err());
}

#[test]
fn a_tag_or_a_lone_index_can_only_raise_a_severity() {
    for (score, tag, id, expected) in [
        (5.3, "HIGH", "r", "HIGH"),
        (5.3, "severity:critical", "r", "CRITICAL"),
        (9.8, "LOW", "r", "CRITICAL"),
        (2.0, "HIGH CONFIDENCE", "r", "LOW"),
        (9.8, "", "alias", "CRITICAL"),
        (2.0, "", "alias", "MEDIUM"),
    ] {
        let rule = json!({"id": "r", "properties": {"security-severity": score, "tags": [tag]}});
        let severity = found(rule, json!({"ruleId": id, "ruleIndex": 0})).severity;
        assert_eq!(severity.name(), expected, "{score} {tag} {id}");
    }
}

#[test]
fn a_base_id_may_be_the_folder_itself() {
    for (uri, base, path) in
        [("a.js", "file:///work/my%20app/src/", "src/a.js"), ("b c.js", "/ci/src", "src/b c.js")]
    {
        let result = result("r", "", json!({"uri": uri, "uriBaseId": base}), 1, "");
        let finding = found(json!({}), result);
        assert_eq!((finding.path.as_deref(), finding.guessed), (Some(path), false));
    }
}

#[test]
fn a_file_that_was_not_scanned_is_a_gap_that_names_it() {
    let semgrep = |id: &str, rest: &str| json!({"descriptor": {"id": id}, "level": "warning", "message": {"text": format!("{id} {rest}")}});
    let located = |level: &str, text: &str| {
        let place = json!({"physicalLocation": {"artifactLocation": {"uri": "src/b%20c.js"}}});
        json!({"level": level, "message": {"text": text}, "locations": [place]})
    };
    let unnamed = "report:1: the scanner could not parse, skipped or gave up on an unnamed input";
    for (notice, expected) in [
        (
            semgrep("Syntax error", "at line src/b c.js:3:\n `CANARY` was unexpected"),
            "src/b c.js:3: the scanner could not parse the file",
        ),
        (
            semgrep("Timeout", "when running r on /ci/a.js:\n "),
            "a.js: the scanner timed out on the file",
        ),
        (semgrep("Remark", "at line timeout.js:1:\n CANARY"), ""),
        (
            located("error", "syntax error while parsing AST from file"),
            "src/b c.js: the scanner could not parse the file",
        ),
        (located("error", "no 'CANARY'"), "src/b c.js: the scanner failed on the file"),
        (located("note", "Skipped"), "src/b c.js: the scanner skipped all or part of the file"),
        (located("none", "extracted"), ""),
        (json!({"message": {"text": "3 files were skipped"}}), unnamed),
        (json!({"message": {"text": "the timeout is 5 s"}}), ""),
        (semgrep("Syntax error", "at line 3:14"), unnamed),
        (semgrep("Syntax error", "'CANARY' at line a.js:14"), unnamed),
    ] {
        let mut report = report(json!({}), &[]);
        let copies = if expected == unnamed { 1 } else { 2 };
        report["runs"][0]["invocations"] =
            json!([{"toolExecutionNotifications": vec![notice; copies]}]);
        assert_eq!(examine(SARIF, &report).gaps.join("|"), expected);
        assert!(!String::from_utf8(scrubbed(SARIF, &report)).unwrap().contains("CANARY"));
    }
}

#[test]
fn the_findings_of_a_rule_share_its_advice() {
    let rule = json!({
        "id": "r",
        "fullDescription": {"text": "Why."},
        "help": {"text": "Do\r\nthis.\u{1b}"},
        "helpUri": "https://example.com/a<b>",
        "properties": {"tags": ["external/cwe/cwe-079", "CWE-79: XSS"], "cwe": "CWE-80"},
        "relationships": [{"target": {"id": "116", "toolComponent": {"name": "CWE"}}}],
    });
    let results = [json!({"ruleId": "r"}), json!({"ruleIndex": 0})];
    let findings = examine(SARIF, report(rule, &results)).findings;
    let [one, other] = [0, 1].map(|at| findings[at].details.advice.clone().unwrap());
    assert!(Arc::ptr_eq(&one, &other));
    let expected = Advice {
        help: Some("Why.\n\nDo\nthis.".into()),
        link: Some("https://example.com/a%3Cb%3E".into()),
        cwes: vec![79, 80, 116],
    };
    assert_eq!(*one, expected);

    let help = |id: &str| {
        let rule = json!({"id": id, "help": {"text": "é".repeat(9000)}});
        found(rule, json!({"ruleId": id})).details.advice.and_then(|it| it.help.clone())
    };
    assert_eq!((help("r").unwrap().chars().count(), help("a-secret")), (2001, None));
    for link in ["javascript:alert(1)", "//a.example", "https://", "http://a:b@c/", "http://a/ b"] {
        assert_eq!(web_link(link), None);
    }
}

#[test]
fn an_audit_entry_links_to_its_worst_advisory() {
    let via = json!([
        {"severity": "high", "url": "https://example.com/GHSA-a", "cwe": ["CWE-77"]},
        {"severity": "low", "url": "https://example.com/GHSA-b", "cwe": ["CWE-400"]},
    ]);
    let entries = json!({"a": {"severity": "high", "via": via}});
    let report = json!({"auditReportVersion": 2, "vulnerabilities": entries});
    let advice = examine(NPM, report).findings.remove(0).details.advice.unwrap();
    assert_eq!(advice.link.as_deref(), Some("https://example.com/GHSA-a"));
    assert_eq!(advice.cwes, [77, 400]);
}

#[test]
fn columns_are_kept_unless_they_run_backwards() {
    let extent = |region: Value| {
        let mut result = flowing(vec![]);
        result["locations"][0]["physicalLocation"]["region"] = region;
        let Extent { column, end_line, end_column } = found(json!({}), result).details.extent;
        [column, end_line, end_column].map(Option::unwrap_or_default)
    };
    assert_eq!(
        extent(json!({"startLine": 2, "startColumn": 5, "endLine": 3, "endColumn": 1})),
        [5, 3, 1]
    );
    assert_eq!(extent(json!({"startLine": 2, "startColumn": 5, "endColumn": 1})), [5, 0, 0]);
    assert_eq!(extent(json!({"startColumn": 5})), [0, 0, 0]);
}

#[test]
fn a_flow_keeps_its_places_and_no_source() {
    let steps = vec![
        step("file:///work/my%20app/src/a.js", 1, "Source: 'f('CANARY')' @ 'a.js:1'", ""),
        step("a.js", 2, "the user's x = CANARY flows on", "x = CANARY"),
        step("a.js", 4, "CANARY", ""),
    ];
    let secret = result("a-secret", "", json!({"uri": "a.js"}), 4, "");
    let report = report(json!({}), &[flowing(steps), secret]);
    let stored = String::from_utf8(scrubbed(SARIF, &report)).unwrap();
    assert!(!stored.contains("CANARY"), "{stored}");
    assert_eq!(scrubbed(SARIF, &stored), stored.as_bytes());
    let kept = |file: &str, line, message: Option<&str>| Step {
        file: file.to_owned(),
        line: Some(line),
        column: Some(3),
        message: message.map(String::from),
    };
    let expected = [
        kept("src/a.js", 1, Some("Source: …")),
        kept("a.js", 2, Some("the user's … flows on")),
        kept("a.js", 4, None),
    ];
    assert_eq!(examine(SARIF, report).findings[1].details.flow, expected);

    let long = found(json!({}), flowing((1..=99).map(|n| step("a.js", n, "", "")).collect()));
    let lines: Vec<_> = long.details.flow.iter().filter_map(|step| step.line).collect();
    assert_eq!(lines, (1..=25).chain(75..=99).collect::<Vec<_>>());
    assert_eq!(long.fingerprint, found(json!({}), flowing(vec![])).fingerprint);
}
