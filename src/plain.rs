//! Text from a repository or a worker, made harmless to show.

use std::fmt;

pub(crate) use crate::redact::without_paths;

/// Shows a value on one line, with every character spelt out that could move the cursor, start
/// an escape sequence or reorder text.
#[derive(Clone, Copy, Debug)]
pub struct Plain<T>(pub T);

impl Plain<char> {
    /// Whether this character is spelt out.
    #[doc(hidden)]
    pub fn is_escaped(self) -> bool {
        self.0.is_control()
            || matches!(self.0, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(self.0, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl<T: fmt::Display> fmt::Display for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::new();
        for letter in self.0.to_string().chars() {
            match letter {
                '\t' => shown.push_str("    "),
                _ if Plain(letter).is_escaped() => shown.extend(letter.escape_default()),
                _ => shown.push(letter),
            }
        }
        f.pad(&shown)
    }
}
