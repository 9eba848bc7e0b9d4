//! The source line that a diagnostic shows.

use std::ops::Range;

use super::text::Text;

/// A longer line is cut to this many bytes.
const WINDOW: usize = 200;
/// Bytes of a cut line that stay before the span.
const LEAD: usize = 60;

/// A file that is decoded and indexed once, for any number of excerpts.
#[derive(Debug)]
pub struct SourceText(Option<Text<'static>>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// From 1.
    pub line: u32,
    /// The line, with `…` where it was cut. Control characters are not escaped.
    pub text: String,
    /// Bytes of `text`.
    pub span: Range<usize>,
}

impl SourceText {
    pub fn new(raw: &[u8]) -> Self {
        Self(Text::decode(raw).ok().map(Text::into_owned))
    }

    /// For excerpts that are shown. A line may hold a token beside what it is shown for.
    pub fn without_secrets(raw: &[u8]) -> Self {
        Self(Text::decode(raw).ok().map(Text::without_secrets))
    }

    /// Up to `count` lines above and below the one that holds a raw offset.
    pub fn around(&self, raw: u64, count: usize) -> (Vec<String>, Vec<String>) {
        if count == 0 {
            return Default::default();
        }
        let Some(source) = &self.0 else { return Default::default() };
        let all = source.as_str();
        let (_, line) = source.line(source.offset(raw));
        let cut = |line: &str| match line.floor_char_boundary(WINDOW) {
            end if end < line.len() => format!("{}…", &line[..end]),
            _ => line.to_owned(),
        };
        let mut above: Vec<_> = all[..line.start].lines().rev().take(count).map(cut).collect();
        above.reverse();
        (above, all[line.end..].lines().skip(1).take(count).map(cut).collect())
    }

    /// The line on which a span of raw bytes starts.
    /// `None` if the file is not text, or ends before the span.
    pub fn excerpt(&self, span: Range<u64>) -> Option<Excerpt> {
        let source = self.0.as_ref()?;
        let all = source.as_str();
        let start = Some(source.offset(span.start)).filter(|&start| start < all.len())?;
        let (number, line) = source.line(start);
        let start = start.min(line.end);
        let from = start.saturating_sub(LEAD).min(line.end.saturating_sub(WINDOW));
        let from = all.floor_char_boundary(from.max(line.start));
        let to = all.ceil_char_boundary((from + WINDOW + 3).min(line.end));
        let end = source.offset(span.end).clamp(start, to);
        let cut = |is_cut| if is_cut { "…" } else { "" };
        let before = cut(from > line.start);
        let after = cut(to < line.end);
        Some(Excerpt {
            line: number,
            text: format!("{before}{}{after}", &all[from..to]),
            span: before.len() + start - from..before.len() + end - from,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_maps_to_its_raw_bytes_and_back() {
        let text = format!("a\r\n{}\ré😀 z\n\nend", "é😀x".repeat(90));
        let encodings: [fn(&str) -> Vec<u8>; 3] = [
            |text| text.into(),
            |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for encode in encodings {
            let raw = encode(&format!("\u{feff}{text}"));
            let decoded = Text::decode(&raw).unwrap();
            let source = SourceText::new(&raw);
            for (at, letter) in text.match_indices(|letter| !matches!(letter, '\r' | '\n')) {
                let span = decoded.raw_span(&(at..at));
                assert_eq!(raw[span.start as usize..span.end as usize], encode(letter));
                let excerpt = source.excerpt(span).unwrap();
                assert_eq!(&excerpt.text[excerpt.span], letter);
                assert!(excerpt.text.len() < WINDOW + 16);
            }
            let end = raw.len() as u64;
            assert_eq!(source.excerpt(end - 1..end).unwrap().line, 5);
            assert_eq!(source.excerpt(end..end + 1), None);
        }
    }

    #[test]
    fn the_lines_around_stop_at_the_ends_of_the_file() {
        let source = SourceText::new(b"one\r\ntwo\r\n\r\nfour\r\nfive");
        let around = |at| <[_; 2]>::from(source.around(at, 2)).map(|lines| lines.join("|"));
        assert_eq!(
            [0, 6, 21, 99].map(around),
            [["", "two|"], ["one", "|four"], ["|four", ""], ["|four", ""]]
        );
    }

    #[test]
    fn a_span_ends_with_its_first_line() {
        let excerpt = SourceText::new(b"one\r\ntwo 2\r\nthree").excerpt(9..15);
        assert_eq!(excerpt, Some(Excerpt { line: 2, text: "two 2".into(), span: 4..5 }));
    }
}
