//! Taking the secrets, and all source but each result's own line, out of a SARIF report.

use std::collections::HashSet;

use super::{
    RESULTS, check_root,
    result::{primary, without},
    run::{Reference, Run},
    runs_with_ends,
};
use crate::{
    policy::scanners::{
        at, number_at,
        scrub::{Edit, Scrub, each_string},
        text_at,
    },
    secrets,
    syntax::{Malformed, Node, Span, json},
};

/// The keys of a result whose strings decide something, and never quote the source.
const FACTS: &[&str] = &[
    "baselineState",
    "commitSha",
    "guid",
    "id",
    "kind",
    "level",
    "ruleId",
    "security-severity",
    "startLine",
    "endLine",
    "index",
    "ruleIndex",
    "state",
    "status",
    "uriBaseId",
];
/// The keys under which a report holds source, or the scanner's environment.
const CONTENTS: &[&str] = &[
    "contents",
    "environmentVariables",
    "insertedContent",
    "snippet",
    "webRequest",
    "webResponse",
];

/// A result's strings, while it is not yet known whether its rule finds secrets.
struct Strings {
    at: usize,
    rule: Reference,
    /// Its file and its first line.
    place: (String, u32),
    snippet: Option<Span>,
    /// All that a secret could be in.
    free_text: Vec<Span>,
    /// What is done to those otherwise.
    edits: Vec<Edit>,
}

pub(super) fn scrub(scrub: &mut Scrub) -> Result<(), Malformed> {
    let text = scrub.text;
    let mut results = Vec::new();
    let root = json::stream(text, RESULTS, &[], &mut |_, result| {
        results.push(Strings::new(scrub, result));
    })?;
    check_root(text, &root)?;

    let mut results = results.into_iter().peekable();
    let (mut secret_lines, mut others) = (HashSet::new(), Vec::new());
    for (node, end) in runs_with_ends(&root) {
        let run = Run::new(node);
        while let Some(result) = results.next_if(|result| result.at < end) {
            if run.finds_secrets(&result.rule) {
                scrub.edits.extend(result.free_text.into_iter().map(|span| (span, String::new())));
                secret_lines.insert(result.place);
            } else {
                others.push(result);
            }
        }
    }
    for result in others {
        if let Some(snippet) = result.snippet.filter(|_| secret_lines.contains(&result.place)) {
            scrub.edits.push((snippet, String::new()));
        }
        scrub.edits.extend(result.edits);
    }

    each_string(&root, &mut |keys, node| match keys.last() {
        _ if keys.iter().any(|key| CONTENTS.contains(key)) => scrub.set(node, ""),
        Some(&"uri") => scrub.place(node),
        Some(key) if FACTS.contains(key) => {}
        _ => scrub.redact(node),
    });
    Ok(())
}

impl Strings {
    fn new(scrub: &mut Scrub, result: &Node) -> Self {
        let physical = primary(result);
        let snippet = physical.and_then(|place| at(place, &["region", "snippet", "text"]));
        let quoted = snippet.and_then(Node::text).unwrap_or_default();
        let number = |key| physical.and_then(|place| number_at::<u32>(place, &["region", key]));
        let first = number("startLine").unwrap_or_default();
        let lines = number("endLine").unwrap_or(first).saturating_sub(first) as usize + 1;

        let (mut free_text, mut edits) = (Vec::new(), Vec::new());
        each_string(result, &mut |keys, node| {
            let text = node.text().unwrap_or_default();
            let kept = match keys {
                [.., "uri"] => return scrub.place(node),
                [.., "toolComponent", "name"] => return,
                [.., key] if FACTS.contains(key) => return,
                _ if snippet.is_some_and(|own| own.span == node.span) => own_line(text, lines),
                _ if keys.iter().any(|key| CONTENTS.contains(key)) => String::new(),
                ["message", ..] => secrets::redact(&without(text, quoted.trim())).into(),
                _ => secrets::redact(text).into(),
            };
            free_text.push(node.span.clone());
            if kept != text {
                edits.push((node.span.clone(), kept));
            }
        });
        let file = physical.and_then(|place| text_at(place, &["artifactLocation", "uri"]));
        Self {
            at: result.span.start,
            rule: Reference::new(result),
            place: (file.unwrap_or_default().into(), first),
            snippet: snippet.map(|node| node.span.clone()),
            free_text,
            edits,
        }
    }
}

/// The flagged line of a snippet. One with more lines than its region begins anywhere.
fn own_line(snippet: &str, lines: usize) -> String {
    let snippet = snippet.trim();
    if snippet.lines().count() > lines {
        return String::new();
    }
    secrets::redact(snippet.lines().next().unwrap_or_default()).into()
}
