//! A file as the digests of its lines. That is all that matching needs, so a file that a report
//! names can be followed through a change though its source, and its secrets, are never stored.

use assize_kernel::{Digest, NotText, text_of};

use crate::secrets;

/// The bytes of one stored line: its digest, its weight and its two marks.
const STORED_LINE: usize = 19;
/// A longer file has an empty outline.
const MOST_LINES: usize = 1_000_000;
/// The lines of a wide finding that are compared with another's.
const MOST_FURTHER_LINES: usize = 50;
/// The base in which a run of lines is one number. It must be odd.
const RADIX: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub(super) lines: Vec<Line>,
    /// For each line, a digest of all that come before it. Any run of lines costs two of these.
    running: Vec<u128>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Line {
    /// Of its text.
    pub(crate) digest: u128,
    /// How many letters and digits it has, up to 255. A blank line has none.
    pub(crate) weight: u8,
    /// Some of it has the shape of a secret. Its digest could confirm a guess, so it stays in the store.
    pub(crate) is_secret: bool,
    /// It breaks off inside a statement, as `run(` does, and so says little by itself.
    pub(crate) is_open: bool,
}

/// The digest of a text without its white space, so that indenting a line does not change it.
pub(crate) fn text_digest(text: &str) -> u128 {
    let mut hasher = blake3::Hasher::new();
    for word in text.split_whitespace() {
        hasher.update(word.as_bytes());
    }
    let digest = Digest::from(hasher.finalize());
    u128::from_be_bytes(std::array::from_fn(|index| digest.0[index]))
}

impl Outline {
    pub fn new(bytes: &[u8]) -> Self {
        let text = text_of(bytes).unwrap_or_else(NotText::into_lossy);
        // Tools disagree on whether a lone CR ends a line, so then no line number can be trusted.
        if text.lines().enumerate().any(|(index, line)| index == MOST_LINES || line.contains('\r'))
        {
            return Self::default();
        }
        let found = secrets::find(&text);
        let redacted = secrets::replace(&text, &found);
        let line = |(own, shown): (&str, &str)| {
            let letters = own.chars().filter(|letter| letter.is_alphanumeric()).count();
            Line {
                digest: text_digest(own),
                weight: letters.try_into().unwrap_or(u8::MAX),
                is_secret: own != shown,
                is_open: own.trim_end().ends_with(['(', '[', ',', '\\', '+', '=']),
            }
        };
        let shown = redacted.lines().chain(std::iter::repeat(""));
        let mut lines: Vec<_> = text.lines().zip(shown).map(line).collect();

        // Every private key begins with the same line, so that line stands for all of the key.
        let mut index = 0;
        let mut counted = 0;
        for secret in found.iter().filter(|secret| text[secret.span.clone()].contains('\n')) {
            index += text[counted..secret.span.start].matches('\n').count();
            counted = secret.span.start;
            if let Some(line) = lines.get_mut(index) {
                line.digest = line.digest.wrapping_add(text_digest(&text[secret.span.clone()]));
            }
        }
        Self::of(lines)
    }

    fn of(lines: Vec<Line>) -> Self {
        let mut running = vec![0];
        running.extend(lines.iter().scan(0, |so_far, line| {
            *so_far = followed_by(*so_far, line);
            Some(*so_far)
        }));
        Self { lines, running }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.lines.len() * STORED_LINE);
        for line in &self.lines {
            bytes.extend(line.digest.to_be_bytes());
            bytes.extend([line.weight, line.is_secret.into(), line.is_open.into()]);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let line = |stored: &[u8; STORED_LINE]| {
            let [digest @ .., weight, secret, open] = *stored;
            Line {
                digest: u128::from_be_bytes(digest),
                weight,
                is_secret: secret != 0,
                is_open: open != 0,
            }
        };
        Self::of(bytes.as_chunks().0.iter().map(line).collect())
    }

    /// Lines count from 1.
    pub(crate) fn line(&self, number: u32) -> Option<Line> {
        self.lines.get(number.checked_sub(1)? as usize).copied()
    }

    /// One digest of `count` lines from `first`. `None` if the file ends before `first`.
    pub(super) fn digest(&self, first: u32, count: u32) -> Option<u128> {
        let start = first.checked_sub(1)? as usize;
        let count = self.lines.len().saturating_sub(start).min(count as usize);
        if count == 0 {
            return None;
        }
        let before = self.running.get(start)?;
        let shifted = before.wrapping_mul(RADIX.wrapping_pow(count as u32));
        Some(self.running[start + count].wrapping_sub(shifted))
    }

    /// One digest of the lines after `first` up to `last`, less any secret's. It may enter a bundle.
    pub fn further(&self, first: u32, last: u32) -> Option<Digest> {
        let count = (last.saturating_sub(first) as usize).min(MOST_FURTHER_LINES);
        if count == 0 {
            return None;
        }
        let lines = self.lines.get(first as usize..)?.iter().take(count);
        let all = lines.filter(|line| line.weight > 0 && !line.is_secret).fold(0, followed_by);
        Some(Digest::of(&all.to_be_bytes()))
    }

    /// The lines with a letter or digit above line `number`, the nearest first, with their numbers.
    pub(super) fn above(&self, number: u32) -> impl Iterator<Item = (u32, Line)> {
        self.written((1..number).rev())
    }

    pub(super) fn below(&self, number: u32) -> impl Iterator<Item = (u32, Line)> {
        self.written(number.saturating_add(1)..u32::MAX)
    }

    fn written(&self, numbers: impl Iterator<Item = u32>) -> impl Iterator<Item = (u32, Line)> {
        /// Lines further away say nothing of a finding.
        const REACH: usize = 8;
        let near = numbers.take(REACH).filter_map(|at| Some((at, self.line(at)?)));
        near.filter(|(_, line)| line.weight > 0)
    }
}

fn followed_by(digest: u128, line: &Line) -> u128 {
    digest.wrapping_mul(RADIX).wrapping_add(line.digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indentation_line_ends_and_encoding_change_nothing() {
        let windows = "\u{feff}\tone( a )\r\n\r\n  two\r\n".encode_utf16();
        let windows: Vec<u8> = windows.flat_map(u16::to_le_bytes).collect();
        let plain = Outline::new(b"one(a)\n\ntwo");
        assert_eq!(Outline::new(&windows), plain);
        assert_eq!(Outline::decode(&plain.encode()), plain);
        assert_eq!((plain.digest(4, 1), plain.digest(0, 1)), (None, None));
    }

    #[test]
    fn a_secret_marks_its_line_and_is_in_no_digest_for_a_bundle() {
        let key =
            |body| format!("a\n-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----");
        let assigned = |value| format!("a\nrun(password = '{value}')");
        for texts in [["AAAA", "BBBB"].map(key), ["one", "two"].map(assigned)] {
            let [one, other] = texts.map(|text| Outline::new(text.as_bytes()));
            assert_eq!([1, 2].map(|at| one.line(at).unwrap().is_secret), [false, true]);
            assert_ne!(one.digest(2, 1), other.digest(2, 1));
            assert_eq!(one.further(1, 4), other.further(1, 4));
        }
    }

    #[test]
    fn a_run_of_lines_has_the_same_digest_wherever_it_is() {
        let outline = Outline::new(b"a\nb\nc\nb\na\nb\nc");
        assert_eq!(outline.digest(1, 3), outline.digest(5, u32::MAX));
        assert_ne!(outline.digest(1, 3), outline.digest(3, 3));
    }
}
