//! What a scanner says of a finding beyond its message. None of it decides anything.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::secrets;

/// Characters of a rule's help.
const HELP: usize = 2000;
/// Bytes of a link.
const LINK: usize = 1000;
const CWES: usize = 10;
const NOT_IN_LINK: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// `File` is the subject's path for a file, once the report's name for it has been placed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details<File = String> {
    /// Shared by the findings of one rule.
    pub advice: Option<Arc<Advice>>,
    pub extent: Extent,
    pub flow: Vec<Step<File>>,
}

/// What a report says of a rule or an advisory.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Advice {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cwes: Vec<u32>,
}

/// Where a finding begins in its first line, and where it ends. All count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_column: Option<u32>,
}

/// One place on the way that leads to a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step<File = String> {
    pub file: File,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub message: Option<String>,
}

impl<File> Details<File> {
    /// With each step's file under another name. A step whose file has none is dropped.
    pub(super) fn placed<Other>(self, place: impl Fn(&File) -> Option<Other>) -> Details<Other> {
        let placed = |Step { file, line, column, message }| {
            Some(Step { file: place(&file)?, line, column, message })
        };
        let flow = self.flow.into_iter().filter_map(placed).collect();
        Details { advice: self.advice, extent: self.extent, flow }
    }
}

impl Advice {
    /// `labels` are texts that may name a CWE, as `external/cwe/cwe-079` and `CWE-79: XSS` do.
    pub(super) fn new<'a>(
        help: &str,
        link: Option<&str>,
        labels: impl Iterator<Item = &'a str>,
    ) -> Option<Arc<Self>> {
        let mut cwes = Vec::new();
        for cwe in labels.filter_map(cwe) {
            if cwes.len() < CWES && !cwes.contains(&cwe) {
                cwes.push(cwe);
            }
        }
        let advice = Self { help: help_text(help), link: link.and_then(web_link), cwes };
        (advice != Self::default()).then(|| Arc::new(advice))
    }
}

/// An `http` or `https` address without credentials, escaped so that no markup can end it.
pub fn web_link(text: &str) -> Option<Arc<str>> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"))?;
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_address = !host.is_empty() && !text.contains(char::is_whitespace);
    if !is_address || host.contains('@') || text.contains("[REDACTED") {
        return None;
    }
    let link = utf8_percent_encode(text, NOT_IN_LINK).to_string();
    (link.len() <= LINK).then(|| link.into())
}

fn cwe(label: &str) -> Option<u32> {
    let label = label.to_ascii_lowercase();
    let (_, number) = label.split_once("cwe-")?;
    number.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// It keeps its lines.
fn help_text(text: &str) -> Option<Arc<str>> {
    let text = secrets::redact(text.trim());
    let mut letters = text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t'));
    let mut help: String = letters.by_ref().take(HELP).collect();
    if letters.next().is_some() {
        help.push('…');
    }
    (!help.is_empty()).then(|| help.into())
}
