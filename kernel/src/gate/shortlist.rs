//! Finding the few exceptions that could name a finding, without trying each.

use std::collections::BTreeMap;

use crate::{Digest, Exception, Finding};

/// Something that every finding has which an exception names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark<'a> {
    /// Only its first half, which is all that an edit of a secret's file leaves.
    Fingerprint(Digest),
    Rule(&'a str),
    /// A whole run of letters and digits in its path.
    Word(&'a str),
    Any,
}

impl Mark<'_> {
    fn fingerprint(whole: Digest) -> Self {
        Self::Fingerprint(whole.spliced(Digest::default()))
    }
}

/// The indexes of the exceptions, each under the rarest of its marks. It only rules exceptions out.
pub(super) struct Shortlist<'a>(BTreeMap<Mark<'a>, Vec<usize>>);

impl<'a> Shortlist<'a> {
    pub(super) fn new(exceptions: &'a [Exception]) -> Self {
        let marks: Vec<_> = exceptions.iter().map(marks).collect();
        let mut counts = BTreeMap::<Mark, usize>::new();
        for mark in marks.iter().flatten() {
            *counts.entry(*mark).or_default() += 1;
        }
        let mut by_mark = BTreeMap::<_, Vec<_>>::new();
        for (index, marks) in marks.into_iter().enumerate() {
            let rarest = marks.into_iter().min_by_key(|mark| counts[mark]);
            by_mark.entry(rarest.unwrap_or(Mark::Any)).or_default().push(index);
        }
        Self(by_mark)
    }

    /// In order, and each once. It has those that the finding inherited too.
    pub(super) fn of(&self, finding: &Finding) -> Vec<usize> {
        let mut indexes = finding.known.map_or(vec![], |known| known.exceptions.clone());
        let mut add = |mark| indexes.extend(self.0.get(&mark).into_iter().flatten());
        add(Mark::Any);
        add(Mark::fingerprint(finding.candidate.fingerprint));
        finding.rule().map(Mark::Rule).into_iter().for_each(&mut add);
        for twin in finding.twins {
            add(Mark::fingerprint(twin.fingerprint));
            add(Mark::Rule(&twin.rule));
        }
        finding.path().unwrap_or_default().split(ends_word).map(Mark::Word).for_each(add);
        indexes.sort_unstable();
        indexes.dedup();
        indexes
    }
}

fn marks(exception: &Exception) -> Vec<Mark<'_>> {
    // Once it has expired, it names a secret by its fingerprint alone, whatever else it says.
    if let Some(fingerprint) = exception.fingerprint {
        return vec![Mark::fingerprint(fingerprint)];
    }
    let words = exception.path.as_deref().map(words).unwrap_or_default();
    words.into_iter().map(Mark::Word).chain(exception.rule.as_deref().map(Mark::Rule)).collect()
}

fn ends_word(letter: char) -> bool {
    !letter.is_alphanumeric()
}

/// Words that every path has which a glob matches: `src` and `js` for `src/test*.js`.
fn words(pattern: &str) -> Vec<&str> {
    // Whatever lies between the first and the last of these is taken for a wildcard.
    const GROUPING: [char; 5] = ['[', ']', '{', '}', '\\'];
    let grouped = pattern.find(GROUPING).zip(pattern.rfind(GROUPING));
    let is_wild = |at: usize| {
        grouped.is_some_and(|(first, last)| (first..=last).contains(&at))
            || matches!(pattern.as_bytes().get(at), Some(b'*' | b'?'))
    };
    let mut words = Vec::new();
    let mut start = 0_usize;
    for (end, separator) in pattern.match_indices(ends_word).chain([(pattern.len(), "")]) {
        let may_be_longer = start.checked_sub(1).is_some_and(is_wild) || is_wild(end);
        if start < end && !may_be_longer {
            words.push(&pattern[start..end]);
        }
        start = end + separator.len();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::glob;

    #[test]
    fn a_word_beside_a_wildcard_or_in_a_group_is_no_mark() {
        assert_eq!(words("vendor/p7/**/*.js"), ["vendor", "p7", "js"]);
        assert_eq!(words("src/test*.js"), ["src", "js"]);
        assert_eq!(words("a/b{c,d/e/f}g/é.h?"), ["a", "é"]);
        assert_eq!(words(r"a\b/c"), ["c"]);
    }

    #[test]
    fn every_path_that_a_glob_matches_has_its_words() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |parts: &[&str], most| -> String {
            (0..random.usize(..=most)).map(|_| parts[random.usize(..parts.len())]).collect()
        };
        let paths: Vec<_> = (0..500).map(|_| text(&["a", "é", "/", "/", ".", ","], 5)).collect();
        let parts = ["a", "a", "é", "/", "/", ".", ",", "*", "**", "?", "{", "}", "[", "]", "\\"];
        let mut checked = 0;
        for pattern in (0..4000).map(|_| text(&parts, 6)) {
            let words = words(&pattern);
            let Some(glob) = glob(&pattern).ok().filter(|_| !words.is_empty()) else { continue };
            let glob = glob.compile_matcher();
            for path in paths.iter().filter(|path| glob.is_match(path)) {
                let has = |word: &&str| path.split(ends_word).any(|own| own == *word);
                assert!(words.iter().all(has), "{pattern} matches {path}");
                checked += 1;
            }
        }
        assert!(checked > 500, "{checked}");
    }
}
