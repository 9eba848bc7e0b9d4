//! Text and scores as GitHub reads them.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::{Severity, text::Escaped};

/// Characters that GitHub allows a rule's description. Messages are held to it too.
const LONGEST: usize = 1024;

/// On one line.
pub(super) fn message(text: impl Display) -> Value {
    json!({"text": escaped(&Escaped(text).to_string(), LONGEST)})
}

/// It keeps its lines, and its length, which was bounded when it was read.
pub(super) fn paragraphs(text: &str) -> Value {
    let lines: Vec<_> = text.lines().map(|line| Escaped(line).to_string()).collect();
    json!({"text": escaped(&lines.join("\n"), usize::MAX)})
}

/// Even in SARIF's plain text, braces are placeholders and `[text](target)` is a link.
fn escaped(text: &str, longest: usize) -> String {
    let has_link = text.contains("](");
    let mut escaped = String::new();
    let mut length = 0;
    for letter in text.chars() {
        let escape = match letter {
            '{' | '}' => Some(letter),
            '\\' | '[' | ']' if has_link => Some('\\'),
            _ => None,
        };
        length += letter.len_utf16() + usize::from(escape.is_some());
        if length >= longest {
            escaped.push('…');
            break;
        }
        escaped.extend(escape);
        escaped.push(letter);
    }
    escaped
}

/// A number within each severity's CVSS range.
pub(super) fn score(severity: Option<Severity>) -> &'static str {
    match severity {
        Some(Severity::Critical) => "9.5",
        Some(Severity::High) => "8.0",
        Some(Severity::Medium) => "5.5",
        Some(Severity::Low) => "2.0",
        _ => "0.0",
    }
}
