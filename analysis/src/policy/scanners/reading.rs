//! What a reader takes from a report, and how that becomes findings and gaps.

use std::{collections::BTreeMap, io};

use assize_kernel::{Digest, Frame, Severity, counted, limits};

use super::{
    Surroundings,
    details::Extent,
    entry::{About, ReportEntry},
    paths::{Place, Placer, Written, file_at},
};
use crate::{
    drained,
    identity::Outline,
    policy::{
        Examination, Finding,
        report::{GAPS_PER_FILE, Report},
    },
    syntax::{Node, text::Text},
};

/// Characters of a message.
const MESSAGE: usize = 300;
/// Gaps that name a file which was not scanned.
const UNSCANNED: usize = 1000;

/// A file that the scanner says it did not scan whole.
pub(super) struct Unscanned {
    pub(super) file: Written,
    pub(super) line: Option<u32>,
    pub(super) cause: &'static str,
}

pub(super) struct Reading<'a> {
    pub(super) text: &'a Text<'a>,
    pub(super) around: &'a Surroundings<'a>,
    pub(super) entries: Vec<ReportEntry>,
    pub(super) unscanned: Vec<Unscanned>,
    /// The file to show for entries that name none. It is no part of their fingerprints.
    pub(super) default_path: Option<String>,
    /// The names of the tools that wrote it.
    pub(super) tools: Vec<String>,
    /// The tool that wrote it, and what was set aside.
    pub(super) notes: Vec<String>,
    /// The report leaves out the findings up to this severity.
    pub(super) lists_above: Option<Severity>,
    gaps: Vec<(u32, &'static str)>,
    unlisted: usize,
    admitted: usize,
}

impl<'a> Reading<'a> {
    pub(super) fn new(text: &'a Text<'a>, around: &'a Surroundings<'a>) -> Self {
        Self {
            text,
            around,
            entries: Vec::new(),
            unscanned: Vec::new(),
            default_path: None,
            tools: Vec::new(),
            notes: Vec::new(),
            lists_above: None,
            gaps: Vec::new(),
            unlisted: 0,
            admitted: 0,
        }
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
    pub(super) fn finish(mut self, policy: &'static str, name: &str) -> io::Result<Examination> {
        let unscanned = self.unscanned_files(name);
        let findings = self.findings(policy, name)?;
        self.gaps.sort_unstable();
        let mut gaps: Vec<_> =
            self.gaps.iter().map(|(line, cause)| format!("{name}:{line}: {cause}")).collect();
        self.unlisted += unscanned.len().saturating_sub(UNSCANNED);
        gaps.extend(unscanned.into_iter().take(UNSCANNED));
        if self.unlisted > 0 {
            gaps.push(format!("{name}: {}", counted(self.unlisted, "more gap")));
        }
        if self.admitted > limits::FINDINGS {
            let all = self.admitted;
            let limit = limits::FINDINGS;
            gaps.push(format!("{name}: it has {all} findings, past the limit of {limit}"));
        }
        Ok(Examination {
            findings,
            gaps,
            notes: self.notes,
            tools: self.tools,
            lists_above: self.lists_above,
        })
    }

    /// One gap for each file and cause. `name` stands for a file whose path is of no use.
    fn unscanned_files(&self, name: &str) -> Vec<String> {
        if self.unscanned.is_empty() {
            return Vec::new();
        }
        let files = self.entries.iter().flat_map(|entry| &entry.file);
        let files = files.chain(self.unscanned.iter().map(|it| &it.file));
        let placer = Placer::new(self.around, files);
        let mut lines = BTreeMap::new();
        for Unscanned { file, line, cause } in &self.unscanned {
            let path = placer.place(file).map_or_else(|| name.into(), |place| place.path);
            lines.entry((path, cause)).or_insert(*line);
        }
        let gaps = lines.into_iter().map(|((path, cause), line)| match line {
            Some(line) => format!("{path}:{line}: {cause}"),
            None => format!("{path}: {cause}"),
        });
        gaps.collect()
    }

    fn findings(&mut self, policy: &'static str, name: &str) -> io::Result<Vec<Finding>> {
        let around = self.around;
        let placer = Placer::new(around, self.entries.iter().flat_map(|entry| &entry.file));
        let place =
            |entry: ReportEntry| (entry.file.as_ref().and_then(|file| placer.place(file)), entry);
        let mut placed: Vec<_> = drained(std::mem::take(&mut self.entries)).map(place).collect();
        // Scanners list entries in the order in which their threads finish. Ordinals must not.
        placed.sort_by(|(here, a), (there, b)| {
            (here, a.line, &a.rule, b.severity, &a.message)
                .cmp(&(there, b.line, &b.rule, a.severity, &b.message))
        });

        let mut report = Report::new(policy);
        let mut findings = Vec::with_capacity(placed.len());
        let mut placed = drained(placed).peekable();
        while let Some(first) = placed.next() {
            let mut entries = vec![first];
            while let Some(next) = placed.next_if(|(there, _)| *there == entries[0].0) {
                entries.push(next);
            }
            let place = entries[0].0.take();
            let guessed = place.as_ref().is_some_and(|place| place.guessed);
            let file = place.as_ref().and_then(|place| file_at(around.manifest, &place.path));
            for (_, entry) in &mut entries {
                entry.line = entry.line.filter(|&line| line > 0 && place.is_some());
            }
            let has_lines = |(_, entry): &(_, ReportEntry)| {
                entry.line.is_some() && !matches!(entry.about, About::Elsewhere)
            };
            let outline = match file.filter(|row| row.kind.is_regular()) {
                Some(row) if entries.iter().any(has_lines) => (around.outlines)(row)?,
                _ => None,
            };
            hide_secret_lines(&mut entries, outline.as_ref());

            for (_, mut entry) in drained(entries) {
                let (identity, mut marks) = entry.identify(file, outline.as_ref());
                if guessed {
                    marks.push(Digest::of(b"guessed"));
                }
                if place.is_none() {
                    marks.extend(around.apart_as.map(|name| Digest::of(name.as_bytes())));
                }
                let marks: Vec<_> = marks.iter().map(|mark| &mark.0[..]).collect();
                let key = place.as_ref().map_or(around.folder, Place::key);
                let mut fingerprint = report.fingerprint(&entry.rule, key, &marks);
                if identity.secret {
                    let mut lasting = Frame::new("assize.secret.v1");
                    fingerprint =
                        lasting.field(&entry.rule).field(key).finish().spliced(fingerprint);
                }
                let details = std::mem::take(&mut entry.details);
                let mut details = details.placed(|file| Some(placer.place(file)?.path));
                if entry.line.is_none() {
                    details.extent = Extent::default();
                }
                findings.push(Finding {
                    fingerprint,
                    identity,
                    rule: std::mem::take(&mut entry.rule),
                    severity: entry.severity,
                    advisory: false,
                    message: std::mem::take(&mut entry.message),
                    line: entry.line,
                    path: place.as_ref().map(|it| it.path.clone()).or(self.default_path.clone()),
                    guessed,
                    anchor: (name.into(), self.text.raw_span(&(entry.at..entry.at))),
                    details,
                });
            }
        }
        Ok(findings)
    }
}

/// Another rule's finding on a secret's line must not hold a digest of that line either.
/// The entries are of one file, in the order of their lines.
fn hide_secret_lines(entries: &mut [(Option<Place>, ReportEntry)], outline: Option<&Outline>) {
    let mut secret_until = 0;
    for same_line in entries.chunk_by_mut(|(_, a), (_, b)| a.line == b.line) {
        let Some(line) = same_line[0].1.line else { continue };
        for (_, entry) in same_line.iter() {
            if matches!(entry.about, About::Secret) {
                secret_until = secret_until.max(line).max(entry.last_line.unwrap_or_default());
            }
        }
        let looks_secret = outline.and_then(|it| it.line(line)).is_some_and(|it| it.is_secret);
        for (_, entry) in same_line {
            if (line <= secret_until || looks_secret) && matches!(entry.about, About::Code { .. }) {
                entry.about = About::Secret;
                entry.last_line = None;
            }
        }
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
