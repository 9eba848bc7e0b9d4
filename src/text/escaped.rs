//! Text from a repository or a worker, made harmless to show.

use std::fmt;

/// Shows a value on one line, with every character spelt out that could move the cursor, start
/// an escape sequence or reorder text.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<T>(pub T);

impl Escaped<char> {
    /// Whether this character is spelt out.
    pub(crate) fn is_escaped(self) -> bool {
        self.0.is_control()
            || matches!(self.0, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(self.0, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl<T: fmt::Display> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut escaped = String::new();
        for letter in self.0.to_string().chars() {
            match letter {
                '\t' => escaped.push_str("    "),
                _ if Escaped(letter).is_escaped() => escaped.extend(letter.escape_default()),
                _ => escaped.push(letter),
            }
        }
        f.pad(&escaped)
    }
}
