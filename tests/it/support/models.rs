//! A model provider that says what a test wants.

use serde_json::{Value, json};

use super::{
    mock::{Mock, Say, Seen},
    scene::Scene,
};

pub(crate) const DEEP: &str = "assess subject --config assize.toml --profile deep";

pub(crate) fn configure(scene: &Scene, mock: &Mock, provider: &str, deep: &str) {
    let given = |name: &str| provider.contains(name) || deep.contains(name);
    let unless = |name: &str, value: &str| {
        if given(name) { String::new() } else { format!("{name} = {value}") }
    };
    let lines = [
        format!("policies = []\n[[provider]]\nid = 'mock'\nurl = '{}/v1'\nmodel = 'm'", mock.url),
        "allow_until = 2999-01-01\nmax_input_bytes = 16000\nmax_output_tokens = 1000".into(),
        unless("api", "'openai'"),
        unless("allow", "['PROTECTED_SOURCE']"),
        format!("{provider}\n[deep]\n{deep}"),
        unless("budget_tokens", "1000000"),
    ];
    scene.write("assize.toml", lines.join("\n"));
}

/// The instruction, and all the messages.
pub(crate) fn prompt(seen: &Seen) -> (String, String) {
    let json = seen.json();
    let system = json["system"].as_str().or(json["messages"][0]["content"].as_str()).unwrap();
    (system.into(), messages(seen).concat())
}

/// What the model was told, without its own replies.
pub(crate) fn messages(seen: &Seen) -> Vec<String> {
    let json = seen.json();
    let told = json["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "user");
    let text =
        |it: &Value| it["content"].as_str().or(it["content"][0]["text"].as_str()).unwrap().into();
    told.map(text).collect()
}

pub(crate) fn request(action: &str, path: &str, text: &str) -> Value {
    json!({"action": action, "path": path, "start": 0, "stop": 0, "text": text})
}

pub(crate) fn replying(seen: &Seen, reply: &Value) -> Say {
    Say::Json(wrapped(seen, &reply.to_string()))
}

/// With `a.js` and so many other files, which each fill a part.
pub(crate) fn in_parts(parts: usize) -> Scene {
    let scene = Scene::new(&[]);
    scene.write("subject/a.js", format!("query(input)\n{}", "next();\n".repeat(100)));
    (1..=parts)
        .for_each(|part| scene.write(&format!("subject/b{part}.js"), "step();\n".repeat(250)));
    scene
}

pub(crate) fn is(seen: &Seen, role: &str) -> bool {
    prompt(seen).0.starts_with(&format!("You are the {role}"))
}

/// A provider's answer around a model's text.
pub(crate) fn wrapped(seen: &Seen, text: &str) -> Value {
    let input = seen.body.len() / 4;
    let output = text.len() / 4 + 1;
    if seen.head.starts_with("POST /v1/messages ") {
        json!({
            "content": [{"type": "thinking", "thinking": "…"}, {"type": "text", "text": text}], "stop_reason": "end_turn",
            "usage": {"input_tokens": 1, "cache_read_input_tokens": input - 1, "output_tokens": output},
        })
    } else {
        json!({
            "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": input, "completion_tokens": output},
        })
    }
}

/// A model that suspects `a.js`, and whose examiners come to `conclusion`.
pub(crate) fn reply(seen: &Seen, conclusion: &str) -> Value {
    let lines = json!([{"file": "a.js", "first_line": 1, "last_line": 1, "quote": "query(input)"}]);
    if is(seen, "threat") {
        json!({"assets": ["data"], "boundaries": [], "hypotheses": [{"file": "a.js", "threat": "queries are built by hand"}], "ask": []})
    } else if is(seen, "discovery") {
        let candidate =
            json!({"claim": "input reaches a query", "lines": lines, "weakness": "sql-injection"});
        let candidates =
            if messages(seen)[0].contains("# file \"a.js\"") { vec![candidate] } else { vec![] };
        json!({"candidates": candidates, "complete": true, "limitations": [], "ask": []})
    } else {
        let judgement = json!({"analysis": "plain to see", "candidate": 1, "conclusion": conclusion, "lines": lines});
        json!({"judgements": [judgement], "ask": []})
    }
}

pub(crate) fn says(conclusion: &'static str) -> impl Fn(&Seen) -> Say {
    move |seen| replying(seen, &reply(seen, conclusion))
}
