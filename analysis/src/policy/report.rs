//! Opens a policy's inputs, and turns what its rules say of them into findings and gaps.

use std::{
    collections::HashMap,
    fmt::{self, Display},
    io,
    sync::{Mutex, PoisonError},
};

use assize_kernel::{Digest, FileKind, FileRow, Frame, Identity, counted, limits, path_bytes};

use super::{Examination, Finding, Rule, View};
use crate::syntax::{Malformed, Member, Node, Span, text::Text};

/// Characters of a file's text that a message repeats.
const QUOTED: usize = 100;
/// Gaps of one file that are listed; the rest are counted.
pub(super) const GAPS_PER_FILE: usize = 20;

/// Bytes past which inputs are parsed one at a time.
const LARGE: u64 = 8 << 20;

pub(super) type Parse = fn(&Text) -> Result<Node, Malformed>;

#[derive(Clone)]
pub(super) struct Report {
    policy: &'static str,
    findings: Vec<Finding>,
    pub(super) gaps: Vec<String>,
    pub(super) notes: Vec<String>,
    /// How many findings have had each fingerprint, but for its last part.
    copies: HashMap<Digest, u64>,
    overflowed: bool,
}

impl Report {
    pub(super) fn new(policy: &'static str) -> Self {
        let (findings, gaps, notes, copies) = Default::default();
        Self { policy, findings, gaps, notes, copies, overflowed: false }
    }

    /// Parses a file and runs `check` on it. If that cannot be done: a gap, and false.
    pub(super) fn check(
        &mut self,
        view: &View,
        row: &FileRow,
        parse: Parse,
        check: impl FnOnce(&mut Input, &Node),
    ) -> io::Result<bool> {
        let path = String::from_utf8_lossy(&path_bytes(&row.path)).into_owned();
        if let Some(cause) = unreadable(row, limits::POLICY_INPUT) {
            self.gaps.push(format!("{path}: {cause}"));
            return Ok(false);
        }
        // Several policies may want one huge file at once, only to refuse it.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = (row.size > LARGE).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner));
        let bytes = (view.read)(&row.digest)?;
        let parsed = Text::decode(&bytes).and_then(|text| parse(&text).map(|root| (text, root)));
        let (text, root) = match parsed {
            Ok(parsed) => parsed,
            Err(Malformed { line, cause }) => {
                self.gaps.push(format!("{path}:{line}: {cause}"));
                return Ok(false);
            }
        };
        drop(turn);
        let mut input = Input { report: self, row, text: &text, gaps: Vec::new(), unlisted: 0 };
        check(&mut input, &root);
        let Input { mut gaps, unlisted, .. } = input;
        gaps.sort();
        self.gaps.extend(gaps.iter().map(|(line, cause)| format!("{path}:{line}: {cause}")));
        if unlisted > 0 {
            self.gaps.push(format!("{path}: {}", counted(unlisted, "more gap")));
        }
        Ok(true)
    }

    /// Each call counts as one more copy, so that no two findings share a fingerprint.
    pub(super) fn fingerprint(&mut self, rule: &str, path: &str, marks: &[&[u8]]) -> Digest {
        let mut frame = Frame::new("assize.fingerprint.v1");
        frame.field(self.policy).field(rule).field(path);
        for mark in marks {
            frame.field(mark);
        }
        let copies = self.copies.entry(frame.finish()).or_default();
        *copies += 1;
        frame.number(*copies - 1).finish()
    }

    pub(super) fn finish(mut self) -> Examination {
        if self.overflowed {
            let limit = limits::FINDINGS;
            self.gaps.push(format!("findings past the limit of {limit} are not listed"));
        }
        self.findings.sort_by(|a, b| (&a.path, a.anchor.1.start).cmp(&(&b.path, b.anchor.1.start)));
        Examination {
            findings: self.findings,
            gaps: self.gaps,
            notes: self.notes,
            ..Examination::default()
        }
    }
}

pub(super) fn unreadable(row: &FileRow, limit: usize) -> Option<String> {
    Some(match row.kind {
        FileKind::Symlink => "it is a symlink, which is never followed".into(),
        FileKind::Submodule => "it is a submodule, which is never entered".into(),
        FileKind::Special => "it is a pipe, socket or device, which is never opened".into(),
        _ if row.size > limit as u64 => {
            format!("it is past the limit of {} MiB for an input", limit >> 20)
        }
        _ => return None,
    })
}

/// One parsed file, as its rules report on it.
pub(super) struct Input<'a> {
    report: &'a mut Report,
    row: &'a FileRow,
    text: &'a Text<'a>,
    gaps: Vec<(u32, String)>,
    unlisted: usize,
}

impl Input<'_> {
    /// `marks` tell this finding from the rule's others in the file, wherever it moves. They make
    /// both its fingerprint and its identity.
    pub(super) fn finding(&mut self, rule: &Rule, at: &Span, marks: &[&[u8]], message: String) {
        self.finding_as(identity(marks, []), rule, at, marks, message);
    }

    /// For a finding that stays the same through a change of some of its `marks`.
    pub(super) fn finding_as(
        &mut self,
        identity: Identity,
        rule: &Rule,
        at: &Span,
        marks: &[&[u8]],
        message: String,
    ) {
        let report = &mut *self.report;
        let path = &self.row.path;
        if report.findings.len() == limits::FINDINGS {
            report.overflowed = true;
            return;
        }
        let fingerprint = report.fingerprint(rule.id, path, marks);
        report.findings.push(Finding {
            rule: rule.id.into(),
            severity: rule.severity,
            advisory: rule.advisory,
            message,
            path: Some(path.clone()),
            guessed: false,
            line: Some(self.text.line(at.start).0),
            anchor: (path.clone(), self.text.raw_span(at)),
            fingerprint,
            identity,
            details: Default::default(),
        });
    }

    pub(super) fn gap(&mut self, at: &Span, cause: impl Display) {
        if self.gaps.len() < GAPS_PER_FILE {
            self.gaps.push((self.text.line(at.start).0, cause.to_string()));
        } else {
            self.unlisted += 1;
        }
    }

    /// The file's text at `span`, as it was written.
    pub(super) fn source(&self, span: &Span) -> &str {
        self.text.as_str().get(span.clone()).unwrap_or_default()
    }

    /// How many gaps the file has so far.
    pub(super) fn gaps(&self) -> usize {
        self.gaps.len() + self.unlisted
    }

    /// The members of `node`, or a gap that calls it `what`.
    pub(super) fn members<'n>(
        &mut self,
        node: &'n Node,
        what: impl Display,
    ) -> Option<&'n [Member]> {
        self.require(node.members(), node, what, "a mapping")
    }

    pub(super) fn items<'n>(&mut self, node: &'n Node, what: impl Display) -> Option<&'n [Node]> {
        self.require(node.items(), node, what, "a list")
    }

    pub(super) fn text<'n>(&mut self, node: &'n Node, what: impl Display) -> Option<&'n str> {
        self.require(node.text(), node, what, "a string")
    }

    fn require<T>(
        &mut self,
        found: Option<T>,
        node: &Node,
        what: impl Display,
        kind: &str,
    ) -> Option<T> {
        if found.is_none() {
            self.gap(&node.span, format_args!("{what} is not {kind}"));
        }
        found
    }
}

/// The identity of a finding about `what`. It stays the same finding if it loses some `parts`.
pub(super) fn identity<'a>(what: &[&[u8]], parts: impl IntoIterator<Item = &'a str>) -> Identity {
    let mut frame = Frame::new("assize.identity.v1");
    for mark in what {
        frame.field(mark);
    }
    Identity { what: frame.finish(), parts: digests(parts), ..Identity::default() }
}

/// Digests of names such as advisories' ids, in order and each once.
pub(super) fn digests<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Digest> {
    let mut digests: Vec<_> = names.into_iter().map(|name| Digest::of(name.as_bytes())).collect();
    digests.sort_unstable();
    digests.dedup();
    digests
}

/// A file's text for a message: in backticks, on one line, and of bounded length.
pub(super) fn quoted(text: &str) -> String {
    Quoted(text).to_string()
}

/// [`quoted`] for a message that is seldom needed. It costs nothing until it is shown.
pub(super) struct Quoted<'a>(pub(super) &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut letters =
            self.0.chars().map(|c| if c.is_control() || c.is_whitespace() { ' ' } else { c });
        let start: String = letters.by_ref().take(QUOTED).collect();
        write!(out, "`{start}{}`", if letters.next().is_some() { "…" } else { "" })
    }
}
