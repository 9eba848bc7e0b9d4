//! What a reader takes from a report, and how that becomes findings and gaps.

use assize_kernel::{Digest, Manifest, Severity, counted, limits};

use super::paths::{Place, Roots};
use crate::{
    policy::{
        Examination, Finding,
        report::{GAPS_PER_FILE, Report},
    },
    syntax::{Node, text::Text},
};

/// Characters of a message.
const MESSAGE: usize = 300;

/// One entry of a report, without any of its text that may be secret.
pub(super) struct Entry {
    /// Where it begins in the report.
    pub(super) at: usize,
    pub(super) rule: String,
    pub(super) severity: Severity,
    pub(super) message: String,
    /// Its file, as the scanner wrote it.
    pub(super) path: Option<String>,
    pub(super) line: Option<u32>,
    /// Tells it from the rule's other entries for the file, wherever it moves.
    pub(super) identity: Digest,
}

pub(super) struct Reading<'a> {
    pub(super) text: &'a Text,
    pub(super) manifest: &'a Manifest,
    pub(super) entries: Vec<Entry>,
    /// The file to show for entries that name none. It is no part of their fingerprints.
    pub(super) default_path: Option<&'static str>,
    /// The tool that wrote it, and what was set aside.
    pub(super) notes: Vec<String>,
    gaps: Vec<(u32, &'static str)>,
    unlisted: usize,
    admitted: usize,
}

impl<'a> Reading<'a> {
    pub(super) fn new(text: &'a Text, manifest: &'a Manifest) -> Self {
        let (entries, default_path, notes, gaps, unlisted, admitted) = Default::default();
        Self { text, manifest, entries, default_path, notes, gaps, unlisted, admitted }
    }

    /// Counts one more entry, and says whether there is room for it.
    pub(super) fn admits(&mut self) -> bool {
        self.admitted += 1;
        self.admitted <= limits::FINDINGS
    }

    /// `cause` is static, so that it cannot quote the report.
    pub(super) fn gap(&mut self, node: &Node, cause: &'static str) {
        if self.gaps.len() < GAPS_PER_FILE {
            self.gaps.push((self.text.line(node.span.start).0, cause));
        } else {
            self.unlisted += 1;
        }
    }

    /// `name` is that of the frozen report, in which every finding is anchored.
    pub(super) fn finish(
        mut self,
        policy: &'static str,
        name: &str,
        position: usize,
    ) -> Examination {
        let roots = Roots::new(self.manifest, self.entries.iter().flat_map(|e| e.path.as_deref()));
        let place = |entry: &Entry| entry.path.as_deref().and_then(|path| roots.place(path));
        let mut placed: Vec<_> = self.entries.into_iter().map(|e| (place(&e), e)).collect();
        // Scanners list entries in the order in which their threads finish. Ordinals must not.
        placed.sort_by(|(here, a), (there, b)| {
            (here, a.line, &a.rule, b.severity, &a.message)
                .cmp(&(there, b.line, &b.rule, a.severity, &b.message))
        });

        // Ordinals count within a report, so its position keeps it from sharing another's.
        let later = (position as u64).to_be_bytes();
        let mut report = Report::new(policy);
        let finding = |(place, entry): (Option<Place>, Entry)| {
            let key = place.as_ref().map_or("", Place::key);
            let span = self.text.raw_span(&(entry.at..entry.at));
            let identity: &[&[u8]] =
                if position > 0 { &[&entry.identity.0, &later] } else { &[&entry.identity.0] };
            Finding {
                fingerprint: report.fingerprint(&entry.rule, key, identity),
                rule: entry.rule,
                severity: entry.severity,
                advisory: false,
                message: entry.message,
                line: entry.line.filter(|&line| line > 0 && place.is_some()),
                path: place.map(Place::into_path).or(self.default_path.map(String::from)),
                anchor: (name.into(), span),
            }
        };
        let findings = placed.into_iter().map(finding).collect();

        self.gaps.sort_unstable();
        let mut gaps: Vec<_> =
            self.gaps.iter().map(|(line, cause)| format!("{name}:{line}: {cause}")).collect();
        if self.unlisted > 0 {
            gaps.push(format!("{name}: {}", counted(self.unlisted, "more gap")));
        }
        if self.admitted > limits::FINDINGS {
            let (all, limit) = (self.admitted, limits::FINDINGS);
            gaps.push(format!("{name}: it has {all} findings, past the limit of {limit}"));
        }
        Examination { findings, gaps, notes: self.notes }
    }
}

/// A report's text as a message.
pub(super) fn message(text: &str) -> String {
    one_line(&crate::secrets::redact(text), MESSAGE)
}

/// The first `most` characters of `text`, on one line.
pub(super) fn one_line(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most).map_or(text.len(), |(at, _)| at);
    let words = text[..end].split(|c: char| c.is_control() || c.is_whitespace());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if end < text.len() { line + "…" } else { line }
}

/// A severity by any of the words that scanners have for it.
pub(super) fn severity(word: &str) -> Option<Severity> {
    let moderate = word.eq_ignore_ascii_case("moderate").then_some(Severity::Medium);
    moderate.or_else(|| word.parse().ok())
}
