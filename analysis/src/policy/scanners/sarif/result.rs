//! A failing result, from the little that is kept of it while the report streams by to its entry.

use assize_kernel::{Digest, Frame, Manifest, Severity};

use super::{
    level,
    run::{Location, Reference, Run, speaks_of_secrets},
    score,
};
use crate::{
    policy::scanners::{
        at, items_at, number_at,
        reading::{Entry, Reading, message},
        text_at,
    },
    syntax::Node,
};

/// A snippet this short is as likely to be a word of the message as to be quoted by it.
const SHORTEST_SNIPPET: usize = 6;
const SHORTEST_KEY: usize = 12;
const MOST_KEYS: usize = 32;

pub(super) struct Failure {
    pub(super) at: usize,
    rule: Reference,
    score: Option<Severity>,
    level: Option<Severity>,
    message: Option<String>,
    location: Option<Location>,
    line: Option<u32>,
    /// Of its message and its code.
    content: Digest,
}

impl Failure {
    pub(super) fn new(reading: &mut Reading, result: &Node) -> Self {
        let level = at(result, &["level"]).map(|word| {
            word.text().and_then(level).unwrap_or_else(|| {
                reading.gap(word, "the result has an unknown `level`");
                Severity::High
            })
        });
        let place = items_at(result, &["locations"]).first();
        let physical = place.and_then(|place| place.get("physicalLocation"));
        let snippet = physical.and_then(|place| text_at(place, &["region", "snippet", "text"]));
        let snippet = snippet.unwrap_or_default().trim();
        let text = text_at(result, &["message", "text"]);

        let mut content = Frame::new("assize.sarif-content.v1");
        content.field(lasting(text.unwrap_or_default()));
        content.field(snippet.split_whitespace().collect::<String>());
        // Its suffix counts identical lines, which is the ordinal's job.
        let line_hash = text_at(result, &["partialFingerprints", "primaryLocationLineHash"]);
        content.field(line_hash.and_then(|hash| hash.split(':').next()).unwrap_or_default());
        for argument in items_at(result, &["message", "arguments"]).iter().filter_map(Node::text) {
            content.field(lasting(argument));
        }
        Self {
            at: result.span.start,
            rule: Reference::new(result),
            score: score(result),
            level,
            message: text.map(|text| message(&without(text, snippet))),
            location: physical.and_then(|place| place.get("artifactLocation")).map(Location::new),
            line: physical.and_then(|place| number_at(place, &["region", "startLine"])),
            content: content.finish(),
        }
    }

    pub(super) fn into_entry(self, run: &Run, manifest: &Manifest) -> Entry {
        let rule = run.rule(&self.rule);
        let id = self.rule.id.or_else(|| rule?.id.clone()).unwrap_or_else(|| "unnamed".into());
        let secret = rule.is_some_and(|rule| rule.finds_secrets)
            || speaks_of_secrets(&id)
            || speaks_of_secrets(&run.tool);
        let mut identity = Frame::new("assize.sarif.v1");
        identity.field(&run.tool);
        // With a secret in it, a fingerprint would let anyone test a guess.
        if !secret {
            identity.field(self.content.0);
        }
        let said = self.message.as_ref().filter(|_| !secret);
        let said = said.or_else(|| rule?.description.as_ref()).unwrap_or(&id);
        let severity = self.score.or_else(|| rule?.score).or(self.level).or_else(|| rule?.level);
        Entry {
            at: self.at,
            severity: severity.unwrap_or(Severity::Medium),
            message: format!("{}: {said}", run.tool),
            rule: id,
            path: self.location.and_then(|location| run.path(&location, manifest)),
            line: self.line,
            identity: identity.finish(),
        }
    }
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

/// A message without what changes as code moves: absolute paths, and numbers other than those of
/// ids such as `CVE-2021-23337`.
fn lasting(message: &str) -> String {
    let is_absolute = |word: &str| {
        let word = word.trim_start_matches(['\'', '"', '`', '(', '[']);
        word.starts_with('/') || word.contains(":/") || word.contains(":\\")
    };
    let is_id =
        |word: &str| word.as_bytes().windows(2).any(|w| w[0].is_ascii_uppercase() && w[1] == b'-');
    let lasting = |word: &str| -> String {
        if word.contains("http://") || word.contains("https://") {
            // A link's last part may be all that names an advisory.
            let path = word.split(['?', '#']).next().unwrap_or_default();
            path.rsplit('/')
                .find(|part| part.contains(char::is_alphanumeric))
                .unwrap_or_default()
                .into()
        } else if is_absolute(word) {
            String::new()
        } else {
            let is_id = is_id(word);
            word.chars().filter(|letter| is_id || !letter.is_ascii_digit()).collect()
        }
    };
    message.split_whitespace().map(lasting).collect()
}
