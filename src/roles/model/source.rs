//! A frozen file as a model is shown it: redacted, with numbered lines.

use std::ops::Range;

use assize_analysis::secrets;
use assize_kernel::{
    Digest, NotText,
    model::{Redaction, Screened, Sensitivity, Slice, sensitivity_of},
    text_of,
};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::text::Escaped;

/// What a line's number adds to it, at most.
const NUMBERING: usize = 10;

pub(crate) struct Source {
    /// Redacted.
    pub(crate) lines: Vec<String>,
    /// Where each line is in the file's own bytes, less its indentation and its ending.
    spans: Vec<Range<usize>>,
    pub(super) sensitivity: Sensitivity,
    /// Each secret's kind, line, column and text.
    secrets: Vec<(&'static str, u32, u32, String)>,
}

impl Source {
    /// The error says why it cannot be shown.
    pub(crate) fn new(path: &str, bytes: &[u8]) -> Result<Self, &'static str> {
        if bytes.contains(&0) || bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err("it is binary, or in UTF-16");
        }
        let text = text_of(bytes).unwrap_or_else(NotText::into_lossy);
        let found = secrets::in_source(path, &text);
        if found.iter().any(|secret| secret.may_hide_code(&text)) {
            return Err("redacting what looks like a secret in it could hide code");
        }
        // To a language that ends a line there, what follows would not be the comment that it seems.
        if text
            .split('\n')
            .any(|line| line.trim_end().contains(['\r', '\u{85}', '\u{2028}', '\u{2029}']))
        {
            return Err("it has a line break that is neither LF nor CRLF");
        }
        // A control character could pass for the end of a line, and so forge the next one's number.
        let is_break = |letter: char| letter != '\t' && Escaped(letter).is_escaped();
        let redacted = secrets::replace(&text, &found);
        let lines = redacted.split('\n').map(|line| line.trim_end().replace(is_break, " "));

        let mut spans = Vec::new();
        let mut start = 0;
        for line in bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n') {
            let from = start + line.len() - line.trim_ascii_start().len();
            spans.push(from..from + line.trim_ascii().len());
            start += line.len() + 1;
        }
        let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let place = |secret: secrets::Secret| {
            let above = breaks.partition_point(|&at| at < secret.span.start);
            let column =
                secret.span.start - above.checked_sub(1).map_or(0, |line| breaks[line] + 1);
            (secret.kind, above as u32 + 1, column as u32 + 1, text[secret.span].to_owned())
        };
        Ok(Self {
            lines: lines.take(spans.len()).collect(),
            sensitivity: if found.is_empty() {
                sensitivity_of(path)
            } else {
                Sensitivity::SecretBearing
            },
            secrets: found.into_iter().map(place).collect(),
            spans,
        })
    }

    /// The file in slices of at most `room` bytes as shown, each with its size.
    pub(super) fn slices(
        &self,
        path: &str,
        digest: Digest,
        room: usize,
    ) -> Result<Vec<(Slice, usize)>, &'static str> {
        let mut slices = Vec::<(Slice, usize)>::new();
        let heading = path.len() + 64;
        for (number, line) in (1..).zip(&self.lines) {
            let size = line.len() + NUMBERING;
            match slices.last_mut() {
                Some((slice, used)) if *used + size <= room => {
                    slice.last = number;
                    *used += size;
                }
                _ if heading + size > room => return Err("it has a line that is too long to send"),
                _ => slices.push((
                    Slice { path: path.into(), digest, first: number, last: number },
                    heading + size,
                )),
            }
        }
        Ok(slices)
    }

    pub(super) fn first_secret(&self) -> Option<u32> {
        self.secrets.first().map(|(_, line, ..)| *line)
    }

    /// The line that has this byte of the file.
    pub(super) fn line_at(&self, offset: u64) -> u32 {
        self.spans.partition_point(|span| span.start as u64 <= offset).max(1) as u32
    }

    /// The bytes of a line, as it is shown.
    pub(super) fn size_of(&self, line: u32) -> usize {
        self.range(line, line).map_or(0, |range| self.lines[range.start].len() + NUMBERING)
    }

    /// The last of the lines from `first` to `last` that fit in `room` bytes.
    pub(super) fn last_within(&self, first: u32, last: u32, room: usize) -> Option<u32> {
        let mut used = 0;
        let fitting = (first..=last.min(self.lines.len() as u32)).take_while(|&line| {
            used += self.size_of(line);
            used <= room
        });
        fitting.last()
    }

    /// `wanted` is in lower case.
    pub(super) fn lines_with(&self, wanted: &str) -> impl Iterator<Item = u32> {
        let lines = (1..).zip(&self.lines);
        lines.filter(move |(_, line)| line.to_ascii_lowercase().contains(wanted)).map(|(at, _)| at)
    }

    fn range(&self, first: u32, last: u32) -> Option<Range<usize>> {
        let range = (first as usize).checked_sub(1)?..last as usize;
        (!range.is_empty() && range.end <= self.lines.len()).then_some(range)
    }

    pub(super) fn numbered(&self, slice: &Slice) -> String {
        let lines = self.range(slice.first, slice.last).map_or(&[][..], |range| &self.lines[range]);
        (slice.first..).zip(lines).map(|(number, line)| format!("{number}| {line}\n")).collect()
    }

    /// The bytes of some lines, if they hold the quote. Spacing may differ.
    pub(super) fn locate(&self, first: u32, last: u32, quote: &str) -> Option<Range<usize>> {
        let range = self.range(first, last)?;
        let bare = |text: &str| text.split_whitespace().collect::<String>();
        let lines = bare(&self.lines[range.clone()].concat());
        let quote = bare(quote);
        let span = self.spans[range.start].start..self.spans[range.end - 1].end;
        (!quote.is_empty() && lines.contains(&quote) && !span.is_empty()).then_some(span)
    }

    pub(super) fn screened(&self, slice: &Slice, key: Digest) -> Screened {
        let within =
            self.secrets.iter().filter(|(_, line, ..)| (slice.first..=slice.last).contains(line));
        let redactions = within.filter_map(|(kind, line, column, secret)| {
            let mac = Hmac::<Sha256>::new_from_slice(&key.0).ok()?.chain_update(secret).finalize();
            let fingerprint = Digest(mac.into_bytes().into());
            Some(Redaction { kind: (*kind).into(), line: *line, column: *column, fingerprint })
        });
        Screened { sensitivity: self.sensitivity, redactions: redactions.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_leads_to_the_files_own_bytes_however_it_was_saved() {
        let lines = ["// café", "const password = 'CANARY';", "  run( input );", ""];
        let latin1 = lines.join("\n").chars().map(|letter| letter as u8).collect();
        for bytes in [
            lines.join("\n").into_bytes(),
            format!("\u{feff}{}", lines.join("\r\n")).into_bytes(),
            latin1,
        ] {
            let source = Source::new("a.js", &bytes).unwrap();
            assert_eq!(&bytes[source.locate(3, 3, "run(input)").unwrap()], b"run( input );");
            for (first, last, quote) in [
                (2, 2, "CANARY"),
                (1, 2, "run"),
                (3, 4, "run"),
                (0, 3, "run"),
                (3, 2, "run"),
                (3, 3, " "),
            ] {
                assert_eq!(source.locate(first, last, quote), None);
            }
            let slices = source.slices("a.js", Digest::default(), 145).unwrap();
            let numbered: String = slices.iter().map(|(slice, _)| source.numbered(slice)).collect();
            assert!(
                slices.len() > 1
                    && numbered.ends_with("[REDACTED:assigned_secret]';\n3|   run( input );\n"),
                "{numbered}"
            );
            let found = slices
                .iter()
                .flat_map(|(slice, _)| source.screened(slice, Digest::default()).redactions);
            assert_eq!(found.map(|it| (it.line, it.column)).collect::<Vec<_>>(), [(2, 19)]);
        }
    }
}
