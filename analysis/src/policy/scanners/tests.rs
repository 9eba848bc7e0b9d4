mod sarif_details;

use serde_json::{Value, json};

use super::{fixture::*, *};

#[test]
fn what_is_no_report_is_a_gap_that_says_what_it_is() {
    for format in FORMATS {
        for (report, cause) in [
            (" \r\n", "the report is empty"),
            ("null", "found `null`"),
            ("{}", "found an empty object"),
            (r#"{"error": {"code": "ENOLOCK", "summary": "CANARY"}}"#, "an error object (ENOLOCK)"),
            (r#"{"error": {"code": "CANARY"}}"#, "found an error object"),
            (r#"[{"RuleID": "key", "Secret": "CANARY"}"#, "but the file ends"),
            (r#"{"CANARY": 1, "CANARY": 2}"#, "duplicate key"),
            (r#""CANARY""#, "found JSON of another kind"),
            ("CANARY", "expected a value"),
        ] {
            let found = examine(format, report);
            assert!(found.findings.is_empty() && found.gaps[0].ends_with(cause), "{found:?}");
            assert!(!format!("{found:?}").contains("CANARY"));
            assert!(!String::from_utf8(scrubbed(format, report)).unwrap().contains("CANARY"));
        }
    }
    assert!(examine(NPM, sarif(&[])).gaps[0].ends_with("found SARIF"));
    assert!(examine(SARIF, "[]").gaps[0].ends_with("a Gitleaks report"));
    assert!(examine(LEAKS, r#"{"advisories": {}}"#).gaps[0].ends_with("an npm audit report"));
    assert_eq!(outcome(LEAKS, r#"[{"rule": "of version 7"}, 1]"#), "gap, gap");
}

#[test]
fn npm_audit_entries_and_totals() {
    let v2 = |entries: Value, total: u8| {
        let metadata = json!({"vulnerabilities": {"total": total}});
        json!({"auditReportVersion": 2, "vulnerabilities": entries, "metadata": metadata})
    };
    let cycle = json!({"a": {"severity": "moderate", "via": ["b"]}, "b": {"severity": "info", "via": ["a"]}});
    for (report, expected) in [
        (v2(json!({}), 0), ""),
        (v2(json!({}), 1), "gap"),
        (v2(json!([]), 0), "gap"),
        (
            json!({"auditReportVersion": 2, "vulnerabilities": {"a": {"severity": "low"}}, "metadata": {"vulnerabilities": {"critical": 3}}}),
            "RULE LOW, gap",
        ),
        (v2(cycle, 9), "RULE MEDIUM, RULE INFO"),
        (v2(json!({"a": {"severity": "dire"}}), 1), "RULE HIGH, gap"),
        (json!({"auditReportVersion": 3, "vulnerabilities": {}}), "gap"),
        (json!({"advisories": {"7": {"module_name": "a", "severity": "low"}}}), "RULE LOW"),
        (json!({"advisories": {}, "error": {}}), "gap"),
    ] {
        assert_eq!(outcome(NPM, &report).replace("vulnerable-dependency", "RULE"), expected);
    }

    let print = |advisories: &[(u8, &str)]| {
        let via =
            advisories.iter().map(|(n, id)| json!({"source": n, "url": format!("x/GHSA-{id}")}));
        fingerprints(NPM, v2(json!({"a": {"severity": "low", "via": Value::from_iter(via)}}), 1))
    };
    assert_eq!(print(&[(1, "a"), (2, "b")]), print(&[(4, "b"), (3, "a")]));
    assert_ne!(print(&[(1, "a"), (2, "b")]), print(&[(1, "a")]));
}

#[test]
fn paths_are_the_subjects_wherever_it_was_scanned() {
    for written in ["./src/a.js", "src\\a.js", "/ci/src/a.js", "c:\\ci\\src\\a.js", "x/../src/a.js"]
    {
        assert_eq!(paths(LEAKS, leaks(&[written])), ["src/a.js"]);
    }
    // The checkout is itself called `src`, which only the report's other files can tell.
    let report = leaks(&["/src/a.js", "/src/x.zip!in/k", "/src/gone/a.js", ""]);
    assert_eq!(paths(LEAKS, report), ["", "a.js", "gone/a.js", "x.zip!in/k"]);
    assert_eq!(paths(LEAKS, leaks(&["/ci/a.js", "/etc/key"])), ["/etc/key", "a.js"]);
    let prints = |file| fingerprints(LEAKS, leaks(&[file, file]));
    assert_eq!(prints("/one/gone.js"), prints("/two/gone.js"));
    assert_ne!(prints("a.js")[0], prints("a.js")[1]);

    for (file, expected) in [
        (json!({"uri": "file:///C:/ci/src/b%20c.js"}), "src/b c.js"),
        (json!({"uri": "a.js", "uriBaseId": "SRC"}), "src/a.js"),
        (json!({"uri": "a.js", "uriBaseId": "UNDEFINED"}), "a.js"),
        (json!({"index": 0}), "src/a.js"),
        (json!({"index": 9}), ""),
        (json!({"uri": "https://me:CANARY@example.invalid/a?k=CANARY"}), "example.invalid/a"),
    ] {
        assert_eq!(paths(SARIF, sarif(&[result("r", "", file, 1, "")])), [expected]);
    }
}

#[test]
fn a_place_is_a_guess_unless_something_shows_it() {
    for (uri, base, path, guessed) in [
        ("file:///work/my%20app/src/b%20c.js", "", "src/b c.js", false),
        ("/work/my app/gone.js", "", "gone.js", false),
        ("/work/my app2/a.js", "", "a.js", true),
        ("file:///ci/deploy/src/a.js", "", "src/a.js", true),
        ("file:///ci/deploy/src/a.js", "file:///ci/", "deploy/src/a.js", false),
        ("a.js", "file:///work/my%20app/src/", "src/a.js", false),
        ("a.js", "file:///work/my%20app", "a.js", false),
        ("a.js", "file:///ci/repo/", "a.js", false),
        ("b c.js", "file:///ci/repo/src/", "src/b c.js", false),
        ("a.js", "file:///ci/repo/src/", "src/a.js", true),
        ("app/src/a.js", "", "src/a.js", false),
        ("app/src/a.js", "file:///ci/repo/", "src/a.js", false),
        ("/etc/key", "", "/etc/key", true),
    ] {
        let mut report = sarif(&[result("r", "", json!({"uri": uri, "uriBaseId": "B"}), 1, "")]);
        report["runs"][0]["originalUriBaseIds"] = json!({"B": {"uri": base}});
        let found = examine(SARIF, report).findings.remove(0);
        assert_eq!(
            (found.path.as_deref(), found.guessed),
            (Some(path), guessed),
            "{uri} in {base}"
        );
    }
}

#[test]
fn a_stored_report_has_no_secret_and_keeps_its_lines() {
    let file = || json!({"uri": "a.js"});
    let mut secret = result("B105", "it is CANARY", file(), 2, "p = CANARY");
    secret["partialFingerprints"] = json!({"hash": "CANARY"});
    secret["fixes"] = json!([{"description": {"text": "drop CANARY"}}]);
    let mut beside = result("r", "a call", file(), 1, "run(x)\np = CANARY");
    beside["locations"][0]["physicalLocation"]["region"]["endLine"] = json!(2);
    beside["locations"][0]["physicalLocation"]["contextRegion"] =
        json!({"snippet": {"text": "CANARY"}});
    let mut muted = secret.clone();
    muted["suppressions"] = json!([{"kind": "inSource"}]);
    let mut report =
        sarif(&[secret, beside, muted, result("r", "a call", file(), 2, "p = CANARY")]);
    report["runs"][0]["artifacts"][0]["contents"] = json!({"text": "CANARY"});
    report["runs"][0]["invocations"] = json!([{"commandLine": "scan --token=CANARY"}]);
    let leak = json!([{"RuleID": "k", "Secret": "CANARY", "Tags": ["CANARY"], "Fragment": {"Raw": "CANARY"}}]);

    for (format, report) in [(SARIF, report), (LEAKS, leak)] {
        let raw = format!("{report:#}");
        let stored = String::from_utf8(scrubbed(format, &raw)).unwrap();
        assert!(!stored.contains("CANARY"), "{stored}");
        assert_eq!(stored.lines().count(), raw.lines().count());
        assert_eq!(scrubbed(format, &stored), stored.as_bytes());
    }
}

#[test]
fn an_advisory_is_known_by_its_package_alone() {
    let print = |text, line| {
        let file = json!({"uri": "package-lock.json"});
        fingerprints(SARIF, sarif(&[result("CVE-2022-1-jsonwebtoken", text, file, line, "")]))
    };
    let first = print("Package: a\nSeverity: HIGH\nFixed Version:", 3);
    assert_eq!(first, print("Package: a\nSeverity: LOW\nFixed Version: 2.0-beta", 70));
    assert_ne!(first, print("Package: b\nSeverity: HIGH\nFixed Version:", 3));
}

#[test]
fn sarif_results() {
    let scored = |score: Value| json!({"ruleId": "r", "level": "error", "properties": {"security-severity": score}});
    for (result, expected) in [
        (json!({}), "unnamed MEDIUM"),
        (json!({"ruleId": "scored", "level": "note"}), "scored CRITICAL"),
        (json!({"ruleId": "scored/part"}), "scored/part CRITICAL"),
        (json!({"ruleId": "scored", "ruleIndex": 1}), "scored CRITICAL"),
        (json!({"ruleIndex": 1}), "quiet LOW"),
        (json!({"rule": {"guid": "0-1"}}), "scored CRITICAL"),
        (json!({"ruleIndex": 1.0}), "quiet LOW"),
        (json!({"ruleIndex": -1}), "unnamed MEDIUM"),
        (json!({"ruleId": "quiet", "level": "error"}), "quiet HIGH"),
        (json!({"rule": {"index": 0, "toolComponent": {"index": 0}}}), "packed HIGH"),
        (json!({"ruleId": "packed"}), "packed HIGH"),
        (scored(json!("Moderate")), "r MEDIUM"),
        (scored(json!(3.9)), "r LOW"),
        (scored(json!("0.0")), "r HIGH"),
        (scored(json!("9,8")), "r CRITICAL"),
        (scored(json!("undefined")), "r HIGH"),
        (json!({"rule": {"index": 0, "toolComponent": {"name": "pack"}}}), "packed HIGH"),
        (json!({"rule": {"id": "quiet", "toolComponent": {"index": 0}}}), "quiet HIGH"),
        (json!({"suppressions": [{}]}), "unnamed MEDIUM"),
        (json!({"suppressions": [{"kind": "external", "state": "rejected"}]}), "unnamed MEDIUM"),
        (json!({"level": "fatal"}), "unnamed HIGH, gap"),
        (json!({"kind": "pass"}), ""),
        (json!({"kind": "Fail"}), "gap"),
        (json!({"baselineState": "absent"}), ""),
        (json!({"suppressions": [{"kind": "inSource"}]}), ""),
        (json!({"suppressions": []}), "unnamed MEDIUM"),
        (json!({"suppressions": [{}, {"status": "underReview"}]}), "unnamed MEDIUM"),
        (json!(null), "gap"),
    ] {
        assert_eq!(outcome(SARIF, sarif(std::slice::from_ref(&result))), expected, "{result}");
    }
}

#[test]
fn sarif_runs() {
    let invoked = |invocation: Value| json!([{"results": [], "invocations": [invocation]}]);
    let rated = |level| {
        let rules = json!([{"id": "r", "defaultConfiguration": {"level": level}}]);
        json!({"results": [{"ruleIndex": 0}], "tool": {"driver": {"rules": rules}}})
    };
    let mut raised = rated("note");
    let setting = json!({"descriptor": {"id": "r"}, "configuration": {"level": "error"}});
    raised["invocations"] = json!([{"ruleConfigurationOverrides": [setting]}]);
    let crashed = |kind: Value| {
        let error = json!({"level": "error"});
        let mut runs = invoked(json!({
            "toolExecutionNotifications": [{"descriptor": kind}],
            "notificationConfigurationOverrides": [{"descriptor": {"id": "raised"}, "configuration": error}],
        }));
        runs[0]["tool"] =
            json!({"driver": {"notifications": [{"id": "n", "defaultConfiguration": error}]}});
        runs
    };
    for (runs, expected) in [
        (json!([]), "gap"),
        (json!([{"results": []}, {"results": null}]), "gap"),
        (json!([rated("error"), {"results": []}, rated("note")]), "r HIGH, r LOW"),
        (json!([{"results": [], "externalPropertyFileReferences": {"results": [{}]}}]), "gap"),
        (invoked(json!({"executionSuccessful": true})), ""),
        (invoked(json!({"executionSuccessful": false})), "gap"),
        (invoked(json!({"exitSignalName": "SIGKILL"})), "gap"),
        (json!([raised]), "r HIGH"),
        (invoked(json!("done")), "gap"),
        (crashed(json!({"id": "n"})), "gap"),
        (crashed(json!({"index": 0})), "gap"),
        (crashed(json!({"id": "raised"})), "gap"),
        (crashed(json!({"id": "other"})), ""),
        (invoked(json!({"toolExecutionNotifications": [{"level": "fatal"}]})), "gap"),
        (json!([{"results": [{"ruleId": "r"}], "invocations": raised["invocations"]}]), "r HIGH"),
        (invoked(json!({"toolExecutionNotifications": [{"level": "error"}]})), "gap"),
    ] {
        assert_eq!(outcome(SARIF, json!({"version": "2.1.0", "runs": runs})), expected, "{runs}");
    }
    assert_eq!(outcome(SARIF, json!({"version": "2.0.0", "runs": [{"results": []}]})), "gap");
}

#[test]
fn a_sarif_fingerprint_follows_the_code_and_not_its_place() {
    let print = |root: &str, line, code| {
        let text = format!("at '{root}/a.js', line {line}");
        let uri = format!("file://{root}/a.js");
        fingerprints(SARIF, sarif(&[result("r", &text, json!({"uri": uri}), line, code)]))
    };
    assert_eq!(print("/one", 2, "eval(x)"), print("/other/two", 90, "  eval(x)\r\n"));
    assert_ne!(print("/one", 1, "eval(x)"), print("/one", 1, "eval(y)"));
    let advisory = |text| fingerprints(SARIF, sarif(&[result("r", text, json!({}), 1, "")]));
    assert_ne!(advisory("a has CVE-2021-1"), advisory("a has CVE-2021-2"));
    assert_ne!(
        advisory("see https://a.invalid/CVE-1-1"),
        advisory("see https://a.invalid/CVE-1-2")
    );
    assert_ne!(advisory("http://a.invalid/1065/"), advisory("http://a.invalid/1523/"));
    assert_eq!(advisory("https://a.invalid/1/a.js#L1"), advisory("https://a.invalid/2/a.js#L9"));
}

#[test]
fn a_secret_in_sarif_reaches_neither_message_nor_fingerprint() {
    let found = |rule, text: &str, code: &str| {
        examine(SARIF, sarif(&[result(rule, text, json!({}), 1, code)])).findings.remove(0)
    };
    assert_eq!(found("r", "found CANARY here", "CANARY").message, "scan: found … here");
    assert_eq!(found("r", "found CANARY123456", "k = 'CANARY123456'").message, "scan: found …");
    assert_eq!(
        found("r", "https://a:CANARY@b", "").message,
        "scan: https://a:[REDACTED:url_password]@b"
    );
    let [one, other] = ["CANARY", "other"].map(|word| found("B105", word, &format!("p={word}")));
    assert_eq!(one.message, "scan: hardcoded_password_string");
    assert_eq!(one.fingerprint, other.fingerprint);
}

#[test]
fn entries_past_the_limit_are_a_gap() {
    let report = format!("[{}]", vec![r#"{"RuleID":"k"}"#; limits::FINDINGS + 1].join(","));
    let Examination { findings, gaps, .. } = examine(LEAKS, report);
    assert_eq!(findings.len(), limits::FINDINGS);
    assert_eq!(gaps, ["report: it has 100001 findings, past the limit of 100000"]);
}
