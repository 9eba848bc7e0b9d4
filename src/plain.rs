//! Text from a repository or a worker, made harmless to show.

use std::{fmt, path::Path};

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

/// Cuts each absolute path down to its last part.
pub(crate) fn without_paths(text: &str) -> String {
    let shorten = |word: &str| {
        let path = Path::new(word);
        // What follows `https:`, and not `file:`.
        let is_address = word.starts_with("//") && !word.starts_with("///");
        match path
            .file_name()
            .filter(|_| path.is_absolute() && !is_address && path.iter().count() > 2)
        {
            Some(name) => format!("…/{}", name.display()),
            None => word.into(),
        }
    };
    text.split_inclusive(|letter: char| letter.is_whitespace() || "`'\"([<,:=".contains(letter))
        .map(shorten)
        .collect()
}
