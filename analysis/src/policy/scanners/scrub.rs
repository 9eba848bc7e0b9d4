//! Making a report fit to store: without secrets, and without the folder in which it was scanned.
//!
//! serde_json writes each changed string, and all else is copied byte for byte. Writing the whole
//! report again would not do: findings cite its lines, the journal cites its digest, and its tree
//! would take many times the memory of the largest report that is allowed.

use std::{borrow::Cow, path::PathBuf};

use assize_kernel::is_within;
use percent_encoding::percent_decode_str;

use super::paths::SUBJECT;
use crate::{
    secrets,
    syntax::{Malformed, Node, Span, Value, text::Text},
};

/// What is stored in place of a report that cannot be read, before the line and the cause.
const UNREADABLE: &str = "unreadable report: ";

/// A new text for one string of a report.
pub(super) type Edit = (Span, String);

pub(super) struct Scrub<'a> {
    pub(super) text: &'a Text<'a>,
    /// The absolute paths that the subject had where it was scanned.
    folders: &'a [PathBuf],
    pub(super) edits: Vec<Edit>,
}

impl<'a> Scrub<'a> {
    pub(super) fn new(text: &'a Text<'a>, folders: &'a [PathBuf]) -> Self {
        Self { text, folders, edits: Vec::new() }
    }

    /// Changes one string, unless it is `text` already.
    pub(super) fn set(&mut self, node: &Node, text: &str) {
        if node.text() != Some(text) {
            self.edits.push((node.span.clone(), text.into()));
        }
    }

    /// Takes out of one string whatever has the shape of a secret.
    pub(super) fn redact(&mut self, node: &Node) {
        if let Cow::Owned(redacted) = secrets::redact(node.text().unwrap_or_default()) {
            self.set(node, &redacted);
        }
    }

    /// Marks a path or a URI that lies in the subject's folder, and leaves that folder off.
    pub(super) fn place(&mut self, node: &Node) {
        let written = node.text().unwrap_or_default();
        let path = written.strip_prefix("file://").or(written.strip_prefix("file:"));
        let path = path.unwrap_or(written);
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let mut folders = self.folders.iter().filter_map(|folder| folder.to_str());
        match folders.find(|folder| is_within(path, folder) || is_within(&*decoded, folder)) {
            Some(folder) => {
                let depth = folder.split('/').count();
                let rest = path.splitn(depth + 1, '/').nth(depth).unwrap_or_default();
                self.set(node, &format!("{SUBJECT}{}", rest.trim_start_matches('/')));
            }
            // A web address may carry credentials.
            None if path.contains("://") => self.redact(node),
            None => {}
        }
    }

    /// The report with its edits, in UTF-8.
    pub(super) fn finish(mut self) -> Vec<u8> {
        self.edits.sort_by_key(|(span, _)| span.start);
        // Of two edits of one string, the first stands.
        self.edits.dedup_by_key(|(span, _)| span.start);
        let whole = self.text.as_str();
        let mut clean = String::with_capacity(whole.len());
        let mut done = 0;
        for (span, text) in self.edits {
            clean.push_str(&whole[done..span.start]);
            clean.push_str(&serde_json::Value::from(text).to_string());
            done = span.end;
        }
        clean.push_str(&whole[done..]);
        clean.into_bytes()
    }
}

/// Calls `each` with every string under `node`, and with the keys that lead to it.
pub(super) fn each_string<'n>(node: &'n Node, each: &mut dyn FnMut(&[&'n str], &'n Node)) {
    fn walk<'n>(
        node: &'n Node,
        keys: &mut Vec<&'n str>,
        each: &mut dyn FnMut(&[&'n str], &'n Node),
    ) {
        match &node.value {
            Value::Text(_) => each(keys, node),
            Value::List(items) => items.iter().for_each(|item| walk(item, keys, each)),
            Value::Map(members) => {
                for member in members.iter() {
                    keys.push(&member.key);
                    walk(&member.node, keys, each);
                    keys.pop();
                }
            }
            _ => {}
        }
    }
    walk(node, &mut Vec::new(), each);
}

/// Nobody can tell where the secrets are in such a report, so only its fault is kept.
pub(super) fn stand_in(Malformed { line, cause }: &Malformed) -> Vec<u8> {
    format!("{UNREADABLE}{line}: {cause}").into_bytes()
}

/// The fault that a [`stand_in`] keeps.
pub(super) fn fault_in(text: &str) -> Option<Malformed> {
    let (line, cause) = text.strip_prefix(UNREADABLE)?.split_once(": ")?;
    Some(Malformed { line: line.parse().ok()?, cause: super::reading::message(cause) })
}
