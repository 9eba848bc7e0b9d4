//! What a verdict covers, and what `[rules]` changes of it.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    commands::{column, words},
    subjects::{CLEAN, UNPINNED, WORKFLOW, scan},
};

fn unexamined(view: &Value) -> Value {
    column(&view["unexamined"], "kind")
}

#[test]
fn a_verdict_names_the_content_that_nothing_examined() {
    let sandbox = Sandbox::new();
    sandbox.write(WORKFLOW, CLEAN);
    for file in ["a.py", "Dockerfile", "package-lock.json", "fixtures/a.go"] {
        sandbox.write(&format!("repo/{file}"), "");
    }
    sandbox.write("c.toml", "exclude = ['fixtures/**']");
    let view = sandbox.ok(&words("assess repo --config c.toml"));
    assert_eq!(unexamined(&view), json!(["Python", "secrets", "dependencies", "infrastructure"]));
    assert_eq!(view["unexamined"][0]["presets"], json!(["semgrep", "bandit"]));
    for format in ["markdown", "html", "sarif"] {
        sandbox.ok(&["export", "latest", "--format", format, "-o", format]);
        let text = std::fs::read_to_string(sandbox.path(format)).unwrap();
        assert!(text.contains("Python code (--scanner semgrep)"), "{text}");
        assert!(text.contains("Checked by github-actions-supply-chain"), "{text}");
    }

    let partial = sandbox.run(&words("assess repo --report sarif=absent.sarif"), "").stdout;
    let partial = String::from_utf8(partial).unwrap();
    assert!(partial.contains("injection. Not fully checked by sarif-report."), "{partial}");

    sandbox.write("b.sarif", scan("Bandit", "r", "", &[]));
    sandbox.write("leaks.json", "[]");
    sandbox.write("audit.json", r#"{"auditReportVersion": 2, "vulnerabilities": {}}"#);
    let scanned = words(
        "assess repo --config c.toml --report sarif=b.sarif --report gitleaks=leaks.json --report npm-audit=audit.json",
    );
    assert_eq!(unexamined(&sandbox.ok(&scanned)), json!(["infrastructure"]));
    sandbox.write("repo/api/package-lock.json", "");
    assert_eq!(unexamined(&sandbox.ok(&scanned)), json!(["dependencies", "infrastructure"]));
}

#[test]
fn a_rule_is_set_in_the_configuration_and_shown_in_coverage() {
    let sandbox = Sandbox::new();
    sandbox.write(WORKFLOW, UNPINNED);
    let plain = sandbox.exits(1, &words("assess repo"))["id"].take();
    for (setting, code, severities) in
        [("CRITICAL", 1, json!(["CRITICAL"])), ("LOW", 0, json!(["LOW"])), ("off", 0, json!([]))]
    {
        sandbox
            .write("c.toml", format!("fail_on = 'HIGH'\n[rules]\naction-not-pinned = '{setting}'"));
        let view = sandbox.exits(code, &words("assess repo --config c.toml"));
        let note = format!("`action-not-pinned` is set to {setting}");
        assert!(view["coverage"].to_string().contains(&note), "{view}");
        assert_eq!(
            column(&sandbox.ok(&words("findings latest"))["findings"], "severity"),
            severities
        );
    }
    let diff = sandbox.ok(&["diff", plain.as_str().unwrap(), "latest"]);
    assert_eq!((&diff["fixed"], column(&diff["unchecked"], "id")), (&json!([]), json!(["c1.1"])));
    assert_eq!(sandbox.ok(&["verify"])["valid"], true);

    sandbox.write("c.toml", "[rules]\naction-not-pined = 'off'\njob-permissions-write = 'off'");
    let view = sandbox.exits(1, &words("assess repo --config c.toml"));
    assert_eq!(view["gate"]["unused_rules"], json!(["action-not-pined"]));

    sandbox.write("c.toml", "[rules]\naction-not-pinned = 'warn'");
    let (code, reply) = sandbox.json(&words("assess repo --config c.toml"), "");
    assert!(code == 2 && reply.to_string().contains("line 2"), "{reply}");
}

#[test]
fn a_scanners_repeat_of_a_built_in_finding_is_a_second_source() {
    let sandbox = Sandbox::new();
    sandbox.write(WORKFLOW, UNPINNED);
    let file = WORKFLOW.trim_start_matches("repo/");
    sandbox.write("z.sarif", scan("zizmor", "zizmor/unpinned-uses", "uses:", &[(file, UNPINNED)]));
    let view = sandbox.exits(1, &words("assess repo --report sarif=z.sarif"));
    assert_eq!(view["tally"]["blocking"], 1);
    let findings = sandbox.ok(&words("findings latest"))["findings"].take();
    assert_eq!(column(&findings, "rule"), json!(["action-not-pinned"]));
    assert_eq!(column(&findings[0]["also_found_by"], "scanner"), json!(["z.sarif"]));
    let by_scanner = sandbox.ok(&words("findings latest --policy z.sarif"));
    assert_eq!(by_scanner["findings"], findings);
}
