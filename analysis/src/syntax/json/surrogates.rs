//! Strings with half a surrogate pair, such as `"\ud800"`. JSON allows them, and UTF-8 does not.

use std::fmt;

use serde::{
    Deserializer as _,
    de::{IgnoredAny, Visitor},
};
use serde_json::Deserializer;

/// The string that `json` begins with, with U+FFFD for each such half, and its length in `json`.
pub(super) fn mended(json: &str) -> Option<(String, usize)> {
    // Reading it as bytes would let control codes through, so its syntax is checked apart.
    let mut values = Deserializer::from_str(json).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let string = Deserializer::from_str(json).deserialize_bytes(Mend).ok()?;
    Some((string, values.byte_offset()))
}

struct Mend;

impl Visitor<'_> for Mend {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        let mut string = String::new();
        for chunk in bytes.utf8_chunks() {
            string.push_str(chunk.valid());
            // A surrogate comes as three invalid bytes, of which this is the first.
            if chunk.invalid() == [0xED] {
                string.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(string)
    }
}
