//! Taking the secrets and all source out of a SARIF report.

use std::collections::HashMap;

use super::{
    RESULTS, check_root, flow,
    notices::{self, Headline},
    result::primary,
    run::{Reference, Run},
    runs_with_ends,
};
use crate::{
    identity::outline::text_digest,
    policy::scanners::{
        at, items_at, number_at,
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

/// In a stored report, this comes before the digest that stands for a flagged line.
const LINE_DIGEST: &str = "digest:";
/// A snippet this short is as likely to be a word of the message as to be quoted by it.
const SHORTEST_SNIPPET: usize = 6;
const SHORTEST_KEY: usize = 12;
const MOST_KEYS: usize = 32;

/// A result's strings, while it is not yet known whether its rule finds secrets.
struct Strings {
    at: usize,
    rule: Reference,
    file: String,
    /// Its first line and its last.
    lines: (u32, u32),
    /// All that a secret could be in.
    free_text: Vec<Span>,
    /// What is done to those otherwise.
    edits: Vec<Edit>,
    /// The file, the line and the message of each step of its flows.
    steps: Vec<(String, u32, Span)>,
}

pub(super) fn scrub(scrub: &mut Scrub) -> Result<(), Malformed> {
    let text = scrub.text;
    let mut results = Vec::new();
    let root = json::stream(text, RESULTS, &[], &mut |_, result| {
        results.push(Strings::new(scrub, result));
    })?;
    check_root(text, &root)?;

    let mut results = results.into_iter().peekable();
    let mut secret_lines = HashMap::<_, Vec<_>>::new();
    let mut others = Vec::new();
    for (node, end) in runs_with_ends(&root) {
        let run = Run::new(node);
        blank_secret_rules(scrub, node, &run);
        while let Some(result) = results.next_if(|result| result.at < end) {
            if run.finds_secrets(&result.rule) {
                scrub.edits.extend(result.free_text.into_iter().map(|span| (span, String::new())));
                secret_lines.entry(result.file).or_default().push(result.lines);
            } else {
                others.push(result);
            }
        }
    }
    for ranges in secret_lines.values_mut() {
        // Each range is made to reach as far as any before it, so that one search answers for all.
        ranges.sort_unstable();
        let mut reach = 0;
        for (_, last) in ranges {
            reach = reach.max(*last);
            *last = reach;
        }
    }
    let has_secret = |file: &str, line: u32| {
        let ranges = secret_lines.get(file).map_or(&[][..], Vec::as_slice);
        let earlier = &ranges[..ranges.partition_point(|(first, _)| *first <= line)];
        earlier.last().is_some_and(|(_, last)| line <= *last)
    };
    for result in others {
        for (file, line, message) in result.steps {
            if has_secret(&file, line) {
                scrub.edits.push((message, String::new()));
            }
        }
        if has_secret(&result.file, result.lines.0) {
            scrub.edits.extend(result.free_text.into_iter().map(|span| (span, String::new())));
        } else {
            scrub.edits.extend(result.edits);
        }
    }

    each_string(&root, &mut |keys, node| match keys.last() {
        _ if keys.iter().any(|key| CONTENTS.contains(key)) => scrub.set(node, ""),
        Some(&"uri" | &"uriBaseId") => scrub.place(node),
        Some(key) if FACTS.contains(key) => {}
        _ if keys.iter().any(|key| notices::LISTS.contains(key)) => {
            let text = node.text().filter(|_| keys.ends_with(&["message", "text"]));
            scrub.set(node, &secrets::redact(&headline(text.unwrap_or_default())));
        }
        _ => scrub.redact(node),
    });
    Ok(())
}

/// What is stored of a notification. The rest may quote the source that the scanner stumbled on.
fn headline(message: &str) -> String {
    let first = message.lines().next().unwrap_or_default();
    if Headline::of(first).is_some() { first.into() } else { without_quotes(first) }
}

/// Trivy quotes the line that it matched in the rule's own help.
fn blank_secret_rules(scrub: &mut Scrub, node: &Node, run: &Run) {
    let tools =
        at(node, &["tool", "driver"]).into_iter().chain(items_at(node, &["tool", "extensions"]));
    for rule in tools.flat_map(|tool| items_at(tool, &["rules"])) {
        if run.finds_secrets(&Reference::of(rule)) {
            for long_text in ["fullDescription", "help"].iter().filter_map(|key| rule.get(key)) {
                each_string(long_text, &mut |_, text| scrub.set(text, ""));
            }
        }
    }
}

impl Strings {
    fn new(scrub: &mut Scrub, result: &Node) -> Self {
        let physical = primary(result);
        let snippet = physical.and_then(|place| at(place, &["region", "snippet", "text"]));
        let quoted = snippet.and_then(Node::text).unwrap_or_default();
        let number = |key| physical.and_then(|place| number_at::<u32>(place, &["region", key]));
        let first = number("startLine").unwrap_or_default();
        let last = number("endLine").unwrap_or(first).max(first);
        let lines = (last - first) as usize + 1;

        let mut steps = Vec::new();
        let mut step_snippets = HashMap::new();
        for step in flow::threads(result).flatten() {
            let Some(place) = at(step, &["physicalLocation"]) else { continue };
            let file = text_at(place, &["artifactLocation", "uri"]).unwrap_or_default();
            let line = flow::position(place, "startLine").unwrap_or_default();
            let snippet = text_at(place, &["region", "snippet", "text"]).unwrap_or_default();
            if let Some(message) = at(step, &["message", "text"]).filter(|it| it.text().is_some()) {
                steps.push((file.into(), line, message.span.clone()));
                step_snippets.insert(message.span.start, snippet.trim());
            }
        }

        let mut free_text = Vec::new();
        let mut edits = Vec::new();
        each_string(result, &mut |keys, node| {
            let text = node.text().unwrap_or_default();
            let kept = match keys {
                [.., "uri" | "uriBaseId"] => return scrub.place(node),
                [.., "toolComponent", "name"] => return,
                [.., key] if FACTS.contains(key) => return,
                _ if snippet.is_some_and(|own| own.span == node.span) => own_line(text, lines),
                _ if keys.iter().any(|key| CONTENTS.contains(key)) => String::new(),
                ["message", ..] => secrets::redact(&without(text, quoted.trim())).into(),
                ["codeFlows", ..] => {
                    let own = step_snippets.get(&node.span.start).unwrap_or(&"");
                    secrets::redact(&without_quotes(&without(text, own))).into()
                }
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
            file: file.unwrap_or_default().into(),
            lines: (first, last),
            free_text,
            edits,
            steps,
        }
    }
}

/// What is stored for the flagged line of a snippet. One with more lines than its region begins
/// anywhere, and is of no use.
fn own_line(snippet: &str, lines: usize) -> String {
    let snippet = snippet.trim();
    if quoted_line(snippet).is_some() {
        return snippet.into();
    }
    match snippet.lines().next() {
        Some(line) if snippet.lines().count() <= lines && secrets::find(line).is_empty() => {
            format!("{LINE_DIGEST}{:032x}", text_digest(line))
        }
        _ => String::new(),
    }
}

/// The digest that a stored report has in place of a snippet.
pub(super) fn quoted_line(stored: &str) -> Option<u128> {
    u128::from_str_radix(stored.strip_prefix(LINE_DIGEST)?, 16).ok()
}

/// A message without its snippet, or any part of it that could be a key.
fn without(text: &str, snippet: &str) -> String {
    let words =
        snippet.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-+/".contains(letter));
    let keys = words.filter(|word| word.len() >= SHORTEST_KEY && word.contains(char::is_numeric));
    let whole = Some(snippet).filter(|snippet| snippet.len() >= SHORTEST_SNIPPET);
    whole
        .into_iter()
        .chain(keys.take(MOST_KEYS))
        .fold(text.into(), |text, part| text.replace(part, "…"))
}

/// A message without all that lies between its first quotation mark and its last.
fn without_quotes(text: &str) -> String {
    const MARKS: [char; 3] = ['"', '`', '\''];
    // One letter before a mark is a literal's prefix, as in `b'…'`.
    let is_apostrophe = |at: usize| matches!(text.as_bytes()[..=at], [.., a, b, b'\''] if a.is_ascii_alphabetic() && b.is_ascii_alphabetic());
    let mut marks = text.match_indices(MARKS).map(|(at, _)| at);
    let Some(first) = marks.find(|at| !is_apostrophe(*at)) else { return text.into() };
    let after = marks.next_back().map_or("", |last| &text[last + 1..]);
    format!("{}…{after}", &text[..first])
}
