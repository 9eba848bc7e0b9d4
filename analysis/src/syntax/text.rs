//! A decoded file, and the way between its offsets, its lines and its raw bytes.

use std::{borrow::Cow, cell::OnceCell, ops::Range};

use assize_kernel::{NotText, text_of};

use super::{Malformed, Span};
use crate::secrets;

/// Bytes of text between two entries of an index.
const BLOCK: usize = 64;
/// Bytes of the byte-order mark that UTF-16 begins with.
const UTF16_MARK: usize = 2;

#[derive(Debug)]
pub(crate) struct Text<'a> {
    text: Cow<'a, str>,
    raw: Raw,
    /// How many lines start before each block. An entry for each line could be 8 times the file.
    lines_before: OnceCell<Vec<usize>>,
}

#[derive(Debug)]
enum Raw {
    Utf8 {
        mark: usize,
    },
    /// The raw offset of each block of the text.
    Utf16(Vec<usize>),
}

impl<'a> Text<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let text = text_of(bytes).map_err(Self::damaged)?;
        let raw = match &text {
            Cow::Borrowed(text) => Raw::Utf8 { mark: bytes.len() - text.len() },
            Cow::Owned(text) => {
                let ends = text.as_bytes().chunks(BLOCK).scan(UTF16_MARK, |offset, block| {
                    *offset += utf16_bytes(block);
                    Some(*offset)
                });
                Raw::Utf16([UTF16_MARK].into_iter().chain(ends).collect())
            }
        };
        Ok(Self { text, raw, lines_before: OnceCell::new() })
    }

    /// Says on which line the damage begins.
    fn damaged(damage: NotText) -> Malformed {
        let cause = damage.to_string();
        let text = damage.into_lossy();
        let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        Self { text, raw: Raw::Utf8 { mark: 0 }, lines_before: OnceCell::new() }
            .malformed(at, cause)
    }

    pub(crate) fn into_owned(self) -> Text<'static> {
        Text { text: self.text.into_owned().into(), raw: self.raw, lines_before: self.lines_before }
    }

    pub(crate) fn without_secrets(self) -> Text<'static> {
        Text {
            text: secrets::masked(&self.text).into(),
            raw: self.raw,
            lines_before: self.lines_before,
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn malformed(&self, at: usize, cause: impl Into<String>) -> Malformed {
        Malformed { line: self.line(at).0, cause: cause.into() }
    }

    /// The number, from 1, of the line that holds `at`, and its span without the line break.
    pub(crate) fn line(&self, at: usize) -> (u32, Span) {
        let before = self.lines_before.get_or_init(|| {
            let blocks = 0..=self.text.len() / BLOCK;
            let add = |lines: &mut usize, block| {
                Some(std::mem::replace(lines, *lines + self.line_starts(block).count()))
            };
            blocks.scan(0, add).collect()
        });
        let start_of = |line: usize| {
            let block = before.partition_point(|&lines| lines <= line) - 1;
            self.line_starts(block).nth(line - before[block]).unwrap_or(self.text.len())
        };
        let block = at.min(self.text.len()) / BLOCK;
        let number = before[block] + self.line_starts(block).filter(|&start| start <= at).count();
        let start = start_of(number - 1);
        let end = start_of(number);
        let length = self.text[start..end].trim_end_matches(['\r', '\n']).len();
        (u32::try_from(number).unwrap_or(u32::MAX), start..start + length)
    }

    /// Where lines start within a block of the text.
    fn line_starts(&self, block: usize) -> impl Iterator<Item = usize> {
        let bytes = self.text.as_bytes();
        (block * BLOCK..(block + 1) * BLOCK).filter(move |&at| {
            at == 0
                || bytes
                    .get(at - 1..=at)
                    .is_some_and(|two| b"\r\n".contains(&two[0]) && two != b"\r\n")
        })
    }

    /// The raw bytes of `span`, widened to one character if it is empty.
    pub(crate) fn raw_span(&self, span: &Span) -> Range<u64> {
        let last = self.text.len().saturating_sub(1);
        let start = self.text.floor_char_boundary(span.start.min(last));
        let end = self.text.ceil_char_boundary(span.end.max(start + 1));
        self.raw_offset(start) as u64..self.raw_offset(end) as u64
    }

    fn raw_offset(&self, at: usize) -> usize {
        match &self.raw {
            Raw::Utf8 { mark } => mark + at,
            Raw::Utf16(blocks) => {
                blocks[at / BLOCK] + utf16_bytes(&self.text.as_bytes()[at - at % BLOCK..at])
            }
        }
    }

    /// The offset of the character that holds a raw byte, or the text's length past its end.
    pub(crate) fn offset(&self, raw: u64) -> usize {
        let raw = usize::try_from(raw).unwrap_or(usize::MAX);
        self.text.floor_char_boundary(match &self.raw {
            Raw::Utf8 { mark } => raw.saturating_sub(*mark),
            Raw::Utf16(blocks) => {
                let block = blocks.partition_point(|&start| start <= raw).saturating_sub(1);
                let length = self.text.len();
                (block * BLOCK..length).find(|at| self.raw_offset(at + 1) > raw).unwrap_or(length)
            }
        })
    }
}

/// The UTF-16 size of the characters that start in these UTF-8 bytes.
fn utf16_bytes(utf8: &[u8]) -> usize {
    let size = |byte: &u8| match byte {
        0x80..0xc0 => 0,
        0xf0.. => 4,
        _ => 2,
    };
    utf8.iter().map(size).sum()
}
