//! The rules for short texts that every crate shares.

use crate::limits;

/// A number and its noun, such as `1 entry` or `2 entries`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    match (number.try_into().unwrap_or(u64::MAX), noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (number, Some(stem)) => format!("{number} {stem}ries"),
        (number, None) if noun.ends_with('s') => format!("{number} {noun}es"),
        (number, None) => format!("{number} {noun}s"),
    }
}

/// Whether a text may stand in the journal as an id or a name: one line, and not a long one.
pub fn is_name(text: &str) -> bool {
    (1..=limits::NAME).contains(&text.len()) && !text.contains(char::is_control)
}
