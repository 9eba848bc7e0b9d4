//! How bytes become text, and the rules for short texts that every crate shares.

use std::{borrow::Cow, fmt};

use crate::limits;

/// The text of a file as users save it: UTF-8, or UTF-16 with its byte-order mark.
///
/// The mark is left off. UTF-8 is borrowed, and only UTF-16 is copied.
pub fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        return Err(NotText { encoding: encoding.name(), lossy: text.into_owned() });
    }
    Ok(text)
}

/// Bytes that are not valid in the encoding that they seem to have.
#[derive(thiserror::Error)]
#[error("the text is not valid {encoding}")]
pub struct NotText {
    encoding: &'static str,
    lossy: String,
}

impl NotText {
    /// The text, with U+FFFD for each part that is not valid. A caller that can use it writes
    /// `text_of(bytes).unwrap_or_else(NotText::into_lossy)`.
    pub fn into_lossy<'a>(self) -> Cow<'a, str> {
        self.lossy.into()
    }
}

/// It leaves the text out, which may hold a secret.
impl fmt::Debug for NotText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NotText").field("encoding", &self.encoding).finish_non_exhaustive()
    }
}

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
