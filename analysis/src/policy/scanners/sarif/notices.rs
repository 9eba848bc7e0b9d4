//! What a run says of its own failures.

use std::collections::HashSet;

use super::{
    flow::position,
    result::primary,
    run::{Location, Run},
};
use crate::{
    policy::scanners::{
        at, items_at, number_at,
        paths::Written,
        reading::{Reading, Unscanned},
        text_at,
    },
    syntax::{Node, Value},
};

/// The keys of an invocation's lists of notifications.
pub(super) const LISTS: [&str; 2] =
    ["toolExecutionNotifications", "toolConfigurationNotifications"];

/// Why a file was not scanned whole, and the phrases by which scanners say so.
const CAUSES: &[(&str, &[&str])] = &[
    (
        "the scanner could not parse the file",
        &[
            "syntax error",
            "lexical error",
            "parse error",
            "parsing error",
            "error parsing",
            "while parsing",
            "partial parsing",
            "partialparsing",
            "ast builder error",
            "not parse",
            "not be parsed",
            "failed to parse",
            "unable to parse",
            "extraction error",
        ],
    ),
    ("the scanner timed out on the file", &["timeout", "timed out"]),
    ("the scanner ran out of memory on the file", &["out of memory", "stack overflow"]),
    (
        "the scanner skipped all or part of the file",
        &["skipped", "skipping", "too large", "too many matches", "not scanned", "not analyzed"],
    ),
    (FAILED, &["fatal error", "matching error"]),
];
const FAILED: &str = "the scanner failed on the file";

/// A gap for each sign that the run's results are not all that a whole scan would give.
pub(super) fn check_run(reading: &mut Reading, node: &Node, run: &Run) {
    if node.get("results").and_then(Node::items).is_none() {
        reading.gap(node, "the run has no list of `results`, so its scan did not finish");
    }
    if let [first, ..] = items_at(node, &["externalPropertyFileReferences", "results"]) {
        reading.gap(first, "the run keeps results in another file, which is not read");
    }
    if let Some(invocations) = at(node, &["invocations"]).filter(|node| node.items().is_none()) {
        reading.gap(invocations, "`invocations` is not a list");
    }
    let errors = errors_by_default(node);
    for invocation in items_at(node, &["invocations"]) {
        let mut own_error = None;
        for notice in notices(invocation) {
            let is_error = is_error(notice, &errors);
            if !note_unscanned(reading, notice, run, is_error) && is_error {
                own_error.get_or_insert(notice);
            }
        }
        let outcome = at(invocation, &["executionSuccessful"]);
        let signs = ["exitSignalName", "exitSignalNumber", "processStartFailureMessage"];
        let died = signs.iter().any(|sign| at(invocation, &[sign]).is_some());
        if invocation.members().is_none() {
            reading.gap(invocation, "the invocation is not an object");
        } else if outcome.map_or(died, |outcome| !matches!(outcome.value, Value::Bool(true))) {
            reading.gap(invocation, "the scanner says that it was not successful");
        } else if let Some(error) = own_error {
            reading.gap(error, "the scanner reports an error of its own");
        }
    }
}

pub(super) fn warnings(run: &Node) -> usize {
    let all = items_at(run, &["invocations"]).iter().flat_map(notices);
    all.filter(|notice| text_at(notice, &["level"]).is_none_or(|level| level == "warning")).count()
}

/// Makes a gap of a notification that a file was not scanned whole, and says whether it is one.
fn note_unscanned(reading: &mut Reading, notice: &Node, run: &Run, is_error: bool) -> bool {
    let text = text_at(notice, &["message", "text"]).unwrap_or_default();
    let headline = Headline::of(text);
    let words = headline.as_ref().map_or(text, |headline| headline.kind);
    let by_kind = text_at(notice, &["descriptor", "id"]).and_then(cause_in);
    let cause = by_kind.or_else(|| cause_in(words));

    let located = primary(notice).and_then(|place| {
        let location = Location::new(place.get("artifactLocation")?);
        Some((run.file(&location, reading.around.manifest)?, position(place, "startLine")))
    });
    let named = headline.map(|it| (Written { path: it.path.into(), base: None }, it.line));
    if let Some((file, line)) = located.or(named) {
        let Some(cause) = cause.or(is_error.then_some(FAILED)) else { return false };
        reading.unscanned.push(Unscanned { file, line, cause });
        return true;
    }
    // Words alone may be about a setting, as in "the timeout is 5 s".
    let is_about_a_file = cause.is_some() && words.to_ascii_lowercase().contains("file");
    if by_kind.is_none() && !is_about_a_file {
        return false;
    }
    reading.gap(notice, "the scanner could not parse, skipped or gave up on an unnamed input");
    true
}

fn cause_in(words: &str) -> Option<&'static str> {
    let words = words.to_ascii_lowercase().replace(['-', '_'], " ");
    let is_said = |phrase: &&str| words.contains(phrase);
    CAUSES.iter().find(|(_, phrases)| phrases.iter().any(is_said)).map(|(cause, _)| *cause)
}

/// Semgrep names the file only in a message's first line: `Syntax error at line a.py:2:`, or
/// `Timeout when running RULE on a.py:`.
pub(super) struct Headline<'a> {
    kind: &'a str,
    path: &'a str,
    line: Option<u32>,
}

impl<'a> Headline<'a> {
    pub(super) fn of(message: &'a str) -> Option<Self> {
        let headline = Self::split(message.lines().next()?.trim_end())?;
        // Other tools write the like of "Unexpected 'x' at line 3:14".
        let is_words = headline.kind.chars().all(|c| c.is_ascii_alphabetic() || c == ' ');
        (is_words && headline.path.parse::<u32>().is_err()).then_some(headline)
    }

    fn split(first: &'a str) -> Option<Self> {
        if let Some((kind, place)) = first.split_once(" at line ") {
            let (path, line) = place.trim_end_matches(':').rsplit_once(':')?;
            return Some(Self { kind, path, line: Some(line.parse().ok()?) });
        }
        let (kind, rest) = first.strip_suffix(':')?.split_once(" when running ")?;
        Some(Self { kind, path: rest.split_once(" on ")?.1, line: None })
    }
}

fn is_error(notice: &Node, errors_by_default: &HashSet<String>) -> bool {
    match text_at(notice, &["level"]) {
        Some(level) => is_grave(level),
        None => {
            let mut names = notice.get("descriptor").into_iter().flat_map(names);
            names.any(|name| errors_by_default.contains(&name))
        }
    }
}

/// An unknown level may be worse than an error.
fn is_grave(level: &str) -> bool {
    !["warning", "note", "none"].iter().any(|mild| level.eq_ignore_ascii_case(mild))
}

/// Each way in which a node names a kind of notification.
fn names(node: &Node) -> impl Iterator<Item = String> {
    let texts =
        ["id", "guid"].into_iter().filter_map(|key| text_at(node, &[key]).map(String::from));
    texts.chain(number_at::<u32>(node, &["index"]).map(|index| format!("#{index}")))
}

/// The names of the notifications that are errors unless they say otherwise.
fn errors_by_default(run: &Node) -> HashSet<String> {
    let grave = |node, key| text_at(node, &[key, "level"]).is_some_and(is_grave);
    let tools =
        at(run, &["tool", "driver"]).into_iter().chain(items_at(run, &["tool", "extensions"]));
    let declared = (tools.flat_map(|tool| items_at(tool, &["notifications"]).iter().enumerate()))
        .filter(|(_, kind)| grave(kind, "defaultConfiguration"))
        .flat_map(|(index, kind)| names(kind).chain([format!("#{index}")]));
    let raised = (items_at(run, &["invocations"]).iter())
        .flat_map(|invocation| items_at(invocation, &["notificationConfigurationOverrides"]))
        .filter(|setting| grave(setting, "configuration"))
        .flat_map(|setting| setting.get("descriptor").into_iter().flat_map(names));
    declared.chain(raised).collect()
}

fn notices(invocation: &Node) -> impl Iterator<Item = &Node> {
    LISTS.into_iter().flat_map(|key| items_at(invocation, &[key]))
}
