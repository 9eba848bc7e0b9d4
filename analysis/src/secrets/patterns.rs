//! A file of patterns, and the search with it.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::Secret;

/// Bytes that a pattern's automaton may grow to. With the default, those with long values fall
/// back on a search that is fifteen times slower.
const AUTOMATON: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    pattern: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    kind: String,
    regex: String,
    #[serde(default)]
    value: Value,
}

/// What a match's value must be like to count.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Value {
    #[default]
    Any,
    /// No placeholder, such as `ghp_xxxx`.
    Real,
    /// Made by a machine.
    Random,
    /// No placeholder, and no ordinary word.
    Password,
    /// As its name calls for. It stands between quotes or tags.
    Quoted,
    /// The same, where it may also be an expression.
    Bare,
}

pub(super) struct Patterns(Vec<(Entry, Regex)>);

pub(super) struct Match<'a> {
    pub(super) wanted: Value,
    /// What the group `name` matched.
    pub(super) name: &'a str,
    pub(super) span: Range<usize>,
}

impl Patterns {
    /// Compiles the patterns whose kind `is_wanted`.
    #[expect(clippy::expect_used, reason = "the files are part of the program, and are tested")]
    pub(super) fn new(text: &str, is_wanted: fn(&str) -> bool) -> Self {
        let File { name, mut pattern } = toml::from_str(text).expect("a valid file");
        pattern.retain(|entry| is_wanted(&entry.kind));
        let compile = |entry: Entry| {
            // In bytes and ASCII, which compiles in a fraction of the time.
            let regex = RegexBuilder::new(&entry.regex.replace("NAME", &name))
                .unicode(false)
                .dfa_size_limit(AUTOMATON)
                .build();
            (entry, regex.expect("a valid pattern"))
        };
        Self(pattern.into_iter().map(compile).collect())
    }

    /// The matches that count, in order of position. Those that overlap become one.
    pub(super) fn find(&'static self, text: &str, counts: impl Fn(Match) -> bool) -> Vec<Secret> {
        let whole = |range: Range<usize>| {
            text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end)
        };
        let mut found = Vec::new();
        for (entry, regex) in &self.0 {
            let (mut from, mut refused_until) = (0, 0);
            while let Some(groups) = regex.captures_at(text.as_bytes(), from) {
                let Some(value) = groups.iter().flatten().last() else { break };
                let name = groups.name("name").map(|name| whole(name.range()));
                let span = whole(value.range());
                from = groups.get_match().end();
                let named = name.clone().map_or("", |name| &text[name]);
                if counts(Match { wanted: entry.value, name: named, span: span.clone() }) {
                    found.push(Secret { kind: &entry.kind, span });
                } else if let Some(name) = name.filter(|name| name.start >= refused_until) {
                    // A value that is no secret may hold one, as a query does. It is read twice at most.
                    (from, refused_until) = (name.end, span.end);
                }
            }
        }
        found.sort_by_key(|secret| secret.span.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.span.start < kept.span.end;
            if overlaps {
                kept.span.end = kept.span.end.max(next.span.end);
            }
            overlaps
        });
        found
    }
}
