//! SARIF, Markdown and HTML.

mod imported;

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    exports::{HOSTILE, export},
};

/// A blocking finding, an excepted one and a gap, each with markup in its text.
fn assessed() -> Sandbox {
    let sandbox = Sandbox::new();
    let scripts = json!({"scripts": {"install": HOSTILE}}).to_string();
    sandbox.write("repo/<img src=x> #1/package.json", &scripts);
    sandbox.write("repo/excused/package.json", &scripts);
    sandbox.write("repo/<b>broken/package.json", "{");
    let exception =
        "[[exception]]\nrule = 'install-script'\npath = 'excused/*'\nexpires = 2999-01-01";
    sandbox.write("assize.toml", format!("{exception}\nreason = {}", json!(HOSTILE)));
    sandbox.exits(1, &["assess", "repo", "--config", "assize.toml"]);
    sandbox
}

#[test]
fn sarif_has_fingerprints_suppressions_and_gaps() {
    let sandbox = assessed();
    let plain: Value = serde_json::from_str(&export(&sandbox, "sarif")).unwrap();
    assert_eq!(plain["runs"][0]["results"].as_array().unwrap().len(), 1);
    assert!(plain["runs"][0]["invocations"].to_string().contains("baseline: 1 finding."));
    let html = sandbox.run(&["export", "latest", "--format", "html", "--with-waived"], "");
    assert_eq!(html.status.code(), Some(2));
    sandbox.ok(&["export", "latest", "--format", "sarif", "--with-waived", "-o", "out"]);
    let document: Value = serde_json::from_str(&sandbox.read("out")).unwrap();
    let run = &document["runs"][0];
    let findings = sandbox.ok(&["findings", "latest"]);
    let [blocking, excused] = &run["results"].as_array().unwrap()[..] else { panic!("{run}") };

    assert_eq!((&blocking["level"], blocking.get("suppressions")), (&json!("error"), None));
    let place = &blocking["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "%3Cimg%20src%3Dx%3E%20%231/package.json");
    let fingerprint = &findings["findings"][0]["fingerprint"];
    assert_eq!(blocking["partialFingerprints"], json!({"assize/v1": fingerprint}));
    let text = blocking["message"]["text"].as_str().unwrap();
    assert!(text.contains(r"\[a\](") && text.contains("{{0}}"), "{text}");

    assert_eq!(excused["suppressions"][0]["status"], "accepted");
    assert_eq!(run["tool"]["driver"]["rules"][0]["properties"]["security-severity"], "5.5");
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    let gap = run["invocations"][0]["toolExecutionNotifications"][0]["message"].to_string();
    assert!(gap.contains("broken/package.json"), "{gap}");
}

#[test]
fn markdown_keeps_foreign_text_in_code_spans() {
    let text = export(&assessed(), "markdown");
    assert!(text.starts_with("## Assize: FAILED"));
    assert!(text.contains("<script>") && text.contains("<img") && text.contains("<b>"));
    let mut html = String::new();
    let all = pulldown_cmark::Options::all();
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new_ext(&text, all));
    assert!(["<script", "<img", "<b>", "<a "].iter().all(|tag| !html.contains(tag)), "{html}");
}

#[test]
fn html_keeps_foreign_text_as_text_and_loads_nothing() {
    let text = export(&assessed(), "html");
    assert!(text.contains("&lt;script&gt;") && text.contains("default-src 'none'"));
    assert!(["<script", "<img", "<b>broken", "href", "url("].iter().all(|tag| !text.contains(tag)));
}

#[test]
fn an_unsealed_assessment_is_not_exported() {
    let sandbox = Sandbox::new();
    sandbox.write("repo/package.json", "{}");
    sandbox.ok(&["start", "repo"]);
    let (code, reply) = sandbox.json(&["export", "latest", "--format", "sarif", "-o", "out"], "");
    assert_eq!((code, &reply["error"]["code"]), (2, &json!("CONFLICT")));
    assert!(!sandbox.path("out").exists());
}
