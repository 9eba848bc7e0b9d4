//! A file as the digests of its lines. That is all that matching needs, so a file that a report
//! names can be followed through a change though its source, and its secrets, are never stored.

use assize_kernel::Digest;

use crate::secrets;

/// The bytes of one stored line: its two digests and its weight.
const STORED_LINE: usize = 33;
/// A longer file has an empty outline, so its findings go by their line numbers.
const MOST_LINES: usize = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline(pub(super) Vec<Line>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line {
    /// Of its text. It could confirm a guess at a secret, so it stays in the store.
    pub(super) exact: u128,
    /// Of its text without whatever has the shape of a secret.
    public: u128,
    /// How many letters and digits it has, up to 255. A blank line has none.
    pub(super) weight: u8,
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
        let text = encoding_rs::UTF_8.decode(bytes).0;
        // Tools disagree on whether a lone CR ends a line, so then no line number can be trusted.
        if text.lines().enumerate().any(|(index, line)| index == MOST_LINES || line.contains('\r'))
        {
            return Self::default();
        }
        let found = secrets::find(&text);
        let redacted = secrets::replace(&text, &found);
        let line = |(own, shown): (&str, &str)| {
            let exact = text_digest(own);
            let letters = own.chars().filter(|letter| letter.is_alphanumeric()).count();
            Line {
                exact,
                public: if own == shown { exact } else { text_digest(shown) },
                weight: letters.try_into().unwrap_or(u8::MAX),
            }
        };
        let shown = redacted.lines().chain(std::iter::repeat(""));
        let mut lines: Vec<_> = text.lines().zip(shown).map(line).collect();

        // Every private key begins with the same line, so that line stands for all of the key.
        let (mut index, mut counted) = (0, 0);
        for secret in found.iter().filter(|secret| text[secret.span.clone()].contains('\n')) {
            index += text[counted..secret.span.start].matches('\n').count();
            counted = secret.span.start;
            if let Some(line) = lines.get_mut(index) {
                line.exact = line.exact.wrapping_add(text_digest(&text[secret.span.clone()]));
            }
        }
        Self(lines)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() * STORED_LINE);
        for line in &self.0 {
            bytes.extend(line.exact.to_be_bytes());
            bytes.extend(line.public.to_be_bytes());
            bytes.push(line.weight);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let line = |stored: &[u8; STORED_LINE]| {
            let digest = |at: usize| u128::from_be_bytes(std::array::from_fn(|n| stored[at + n]));
            Line { exact: digest(0), public: digest(16), weight: stored[32] }
        };
        Self(bytes.as_chunks().0.iter().map(line).collect())
    }

    /// The digest of a line that may enter a bundle. Lines count from 1.
    pub(crate) fn public(&self, line: u32) -> Option<u128> {
        Some(self.0.get(line.checked_sub(1)? as usize)?.public)
    }

    /// One digest of `count` lines from `first`. `None` if the file ends before `first`.
    pub(super) fn exact(&self, first: u32, count: u32) -> Option<u128> {
        let lines = self.0.get(first.checked_sub(1)? as usize..)?.iter().take(count as usize);
        lines.map(|line| line.exact).reduce(|all, next| all.rotate_left(1).wrapping_add(next))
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
        let near = numbers.take(REACH).filter_map(|at| Some((at, *self.0.get(at as usize - 1)?)));
        near.filter(|(_, line)| line.weight > 0)
    }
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
        assert_eq!((plain.exact(4, 1), plain.exact(0, 1)), (None, None));
    }

    #[test]
    fn a_secret_changes_only_the_exact_digest() {
        let key =
            |body| format!("a\n-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----");
        let assigned = |value| format!("a\nrun(password = '{value}')");
        for texts in [["AAAA", "BBBB"].map(key), ["one", "two"].map(assigned)] {
            let [one, other] = texts.map(|text| Outline::new(text.as_bytes()));
            assert_eq!(one.public(2), other.public(2));
            assert_ne!(one.exact(2, 1), other.exact(2, 1));
            assert_eq!(one.exact(1, 1), other.exact(1, 1));
        }
    }
}
