//! A scanner's findings in each view, and a SARIF export at GitHub's limits.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    exports::{HOSTILE, export},
};

const LINK: &str = "https://example.com/rules/sql?a=1&b=2";

fn place(uri: &str, region: Value) -> Value {
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
}

/// The subject is a folder of its repository.
fn assessed(rules: Value, results: Vec<Value>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("repo/app/a.py", "x = input()\nquery(x)\n");
    let git = Command::new("git").args(["init", "-q"]).arg(sandbox.path("repo")).status();
    assert!(git.unwrap().success());
    let run = json!({"tool": {"driver": {"name": "scan", "rules": rules}}, "results": results});
    sandbox.write("r.sarif", json!({"version": "2.1.0", "runs": [run]}).to_string());
    sandbox.write("assize.toml", "fail_on = 'HIGH'");
    sandbox
        .exits(1, &["assess", "repo/app", "--report", "sarif=r.sarif", "--config", "assize.toml"]);
    sandbox
}

fn exported_run(sandbox: &Sandbox) -> Value {
    sandbox.ok(&["export", "latest", "--format", "sarif", "-o", "out"]);
    serde_json::from_str::<Value>(&sandbox.read("out")).unwrap()["runs"][0].take()
}

#[test]
fn help_link_cwe_columns_and_flow_reach_every_view() {
    let help = format!("{}\nBind the values. {HOSTILE}", "{}".repeat(600));
    let tags: Vec<_> = (89..120).map(|number| format!("CWE-{number}")).collect();
    let rules = json!([
        {"id": "sql", "help": {"text": format!("Use parameters.\n{help}")}, "helpUri": LINK, "properties": {"tags": tags}},
        {"id": "odd", "helpUri": "javascript:alert(1)"},
    ]);
    let region = json!({"startLine": 2, "startColumn": 7, "endLine": 2, "endColumn": 8});
    let mut source = place("a.py", json!({"startLine": 1, "startColumn": 5}));
    source["message"] = json!({"text": "<i>user input"});
    let result = json!({
        "ruleId": "sql",
        "level": "error",
        "message": {"text": "injection"},
        "locations": [place("a.py", region.clone())],
        "codeFlows": [{"threadFlows": [{"locations": [{"location": source}]}]}],
    });
    let sandbox = assessed(rules, vec![result.clone(), result, json!({"ruleId": "odd"})]);

    let findings = sandbox.ok(&["findings", "latest"]);
    let all = findings["findings"].as_array().unwrap();
    let finding = all.iter().find(|finding| finding["rule"] == "sql").unwrap();
    let shown = ["link", "weakness", "column", "end_line", "end_column"].map(|key| &finding[key]);
    assert_eq!(json!(shown), json!([LINK, "CWE-89", 7, 2, 8]));
    let step = json!({"path": "a.py", "line": 1, "column": 5, "message": "<i>user input"});
    assert_eq!(finding["flow"], json!([step]));

    let terminal = String::from_utf8(sandbox.run(&["findings", "latest"], "").stdout).unwrap();
    let markdown = export(&sandbox, "markdown");
    let html = export(&sandbox, "html");
    for view in [&terminal, &markdown, &html] {
        for part in
            ["Use parameters.", "rules/sql?a=1", "CWE-89", "a.py:2:7", "a.py:1:5", "user input"]
        {
            assert!(view.contains(part), "{part} in {view}");
        }
        assert!(!view.contains("javascript:") && !view.contains('\u{202e}'));
    }
    assert!(markdown.contains(&format!("<{LINK}>")));
    assert!(html.contains(r#"href="https://example.com/rules/sql?a=1&amp;b=2""#));
    assert!(!html.contains("<script") && !html.contains("<i>"));

    let run = exported_run(&sandbox);
    let rule = &run["tool"]["driver"]["rules"][1];
    let result = &run["results"][0];
    assert_eq!(result["locations"], json!([place("app/a.py", region)]));
    let step = &result["codeFlows"][0]["threadFlows"][0]["locations"][0]["location"];
    assert_eq!(step["physicalLocation"]["artifactLocation"]["uri"], "app/a.py");
    assert_eq!(run["results"][2]["locations"], json!([place("app", json!({"startLine": 1}))]));
    assert_eq!(rule["helpUri"], LINK);
    assert_eq!(rule["properties"]["tags"][1], "external/cwe/cwe-89");
    assert_eq!(rule["properties"]["tags"].as_array().unwrap().len(), 10);
    assert!(rule["help"]["text"].as_str().unwrap().contains("Bind the values."));
    assert!(rule["fullDescription"]["text"].as_str().unwrap().chars().count() <= 1024);

    // The journal has none of it, and the text beside it has the help once.
    let copies = |options: &[&str]| {
        sandbox.ok(&[&["export", "latest", "--format", "bundle", "-o", "out"], options].concat());
        let bundle = std::fs::read(sandbox.path("out")).unwrap();
        String::from_utf8_lossy(&bundle).matches("Use parameters.").count()
    };
    assert_eq!((copies(&[]), copies(&["--with-text"])), (0, 1));
}

#[test]
fn findings_that_do_not_block_are_cut_first() {
    let mut results = vec![json!({"ruleId": "minor", "level": "note"}); 5001];
    results.push(json!({"ruleId": "major", "level": "error"}));
    let run = exported_run(&assessed(json!([]), results));
    assert_eq!(run["results"].as_array().unwrap().len(), 5000);
    assert_eq!(run["results"][0]["ruleId"], "major");
    let invocation = &run["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], false);
    assert!(invocation.to_string().contains("2 findings (0 blocking)"), "{invocation}");
}
