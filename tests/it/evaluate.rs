//! `assize evaluate`, with a scripted model. It knows what the flaws look like, but not where they
//! are, and may cite only what it was shown. That proves the harness, and no model.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{
    commands::{column, words},
    mock::{Mock, Say, Seen},
    models::{configure, is, messages, prompt, replying, request},
    scene::Scene,
};

#[derive(Deserialize)]
struct Corpus {
    flaw: Vec<Flaw>,
}

#[derive(Deserialize)]
struct Flaw {
    weaknesses: Vec<String>,
    trail: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    text: String,
    via: Option<String>,
}

const NAMES: [(&str, &str); 8] = [
    ("CWE-89", "sql-injection"),
    ("CWE-22", "path-traversal"),
    ("CWE-862", "missing-authorization"),
    ("CWE-918", "server-side-request-forgery"),
    ("CWE-78", "command-injection"),
    ("CWE-502", "unsafe-deserialization"),
    ("CWE-79", "cross-site-scripting"),
    ("CWE-287", "broken-authentication"),
];

/// A citation of each line of source in a text that has `wanted`.
fn lines_with(text: &str, wanted: &str) -> Vec<Value> {
    let mut file = "";
    let mut found = Vec::new();
    for line in text.lines() {
        if let Some(heading) = line.strip_prefix("# file \"") {
            file = heading.split('"').next().unwrap();
        } else if let Some((number, source)) =
            line.split_once("| ").filter(|it| it.1.contains(wanted))
        {
            let Ok(number) = number.parse::<u32>() else { continue };
            found.push(
                json!({"file": file, "first_line": number, "last_line": number, "quote": source}),
            );
        }
    }
    found
}

/// Follows each trail that begins in its own part: it searches for a word that it has seen, and reads
/// the files that have it.
fn discover(seen: &Seen, uses_tools: bool) -> Value {
    let corpus: Corpus =
        toml::from_str(include_str!("../../src/cli/evaluate/corpus.toml")).unwrap();
    let told = prompt(seen).1;
    let (mut ask, mut candidates) = (vec![], vec![]);
    for flaw in corpus.flaw.iter().filter(|it| messages(seen)[0].contains(&it.trail[0].text)) {
        let cited = |step: &Step| lines_with(&told, &step.text).pop();
        let Some(next) = flaw.trail.iter().find(|step| cited(step).is_none()) else {
            let weakness = NAMES.iter().find(|(cwe, _)| *cwe == flaw.weaknesses[0]).unwrap().1;
            let lines = Vec::from_iter(flaw.trail.iter().rev().filter_map(cited));
            candidates
                .push(json!({"claim": "input reaches it", "lines": lines, "weakness": weakness}));
            continue;
        };
        let via = next.via.as_deref().unwrap();
        let hits = lines_with(&told, via);
        if !hits.is_empty() && !told.contains(&format!("for \"{via}\"")) {
            ask.push(request("search", "", via));
        }
        let unread = hits.iter().filter(|hit| !told.contains(&format!("to read {}", hit["file"])));
        ask.extend(unread.map(|hit| request("read", hit["file"].as_str().unwrap(), "")));
    }
    ask.dedup();
    ask.retain(|_| uses_tools);
    json!({"ask": ask, "candidates": candidates, "complete": true, "limitations": []})
}

/// Confirms a candidate if it has been shown the place of the harm.
fn examine(seen: &Seen) -> Value {
    let told = prompt(seen).1;
    let candidates = told.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let judgements = candidates.filter(|it| it["claim"].is_string()).map(|candidate| {
        let is_cited = |it: &Value| {
            candidate["lines"][0] == format!("{}:{1}-{1}", it["file"].as_str().unwrap(), it["first_line"])
        };
        let lines = Vec::from_iter(lines_with(&told, "").into_iter().filter(is_cited));
        let conclusion = if lines.is_empty() { "UNSURE" } else { "CONFIRMED" };
        json!({"analysis": "seen", "candidate": candidate["candidate"], "conclusion": conclusion, "lines": lines})
    });
    json!({"ask": [], "judgements": Vec::from_iter(judgements)})
}

fn scripted(uses_tools: bool) -> impl Fn(&Seen) -> Say {
    move |seen| {
        let reply = if is(seen, "threat") {
            json!({"ask": [], "assets": [], "boundaries": [], "hypotheses": []})
        } else if is(seen, "discovery") {
            discover(seen, uses_tools)
        } else {
            examine(seen)
        };
        replying(seen, &reply)
    }
}

#[test]
fn every_planted_flaw_can_be_reached_with_the_tools_and_no_call_has_a_vendored_file() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(scripted(true));
    configure(&scene, &mock, "", "");
    let result = scene.ok(&words("evaluate --config assize.toml"));
    assert_eq!(column(&result["flaws"], "found"), json!(vec![true; 8]), "{result}");
    for none in ["false_findings", "other_findings", "unresolved", "skipped_roles"] {
        assert_eq!(result[none], 0, "{none}");
    }
    let calls = mock.seen();
    let counted: usize = calls.iter().map(|seen| seen.body.len() / 4).sum();
    assert_eq!(json!([result["calls"], result["input_tokens"]]), json!([calls.len(), counted]));
    assert!(calls.iter().all(|seen| !seen.body.contains("slideTo")));

    mock.script(scripted(false));
    let recall = scene.ok(&words("evaluate --config assize.toml"))["recall"].as_f64().unwrap();
    assert!(recall <= 0.25, "{recall}");
}

#[test]
fn a_model_that_gives_nothing_usable_is_measured_and_a_provider_that_refuses_is_an_error() {
    let scene = Scene::new(&[]);
    let mock = Mock::new(|seen| replying(seen, &json!("no")));
    configure(&scene, &mock, "", "");
    let result = scene.ok(&words("evaluate --config assize.toml"));
    assert!(result["recall"] == 0.0 && result["skipped_roles"] != 0, "{result}");
    mock.script(|_| Say::Raw(401, String::new(), String::new()));
    assert_eq!(
        scene.json(&words("evaluate --config assize.toml"), "").1["error"]["code"],
        "UNAVAILABLE"
    );
}
