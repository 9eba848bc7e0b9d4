//! Whether a reply's syntax may be repaired, and whether a repair changed nothing else.

use serde_json::Value;

pub(super) const INSTRUCTION: &str = include_str!("prompts/repair.txt");

/// The keys and values of an object that is JSON but for its punctuation, in their order.
/// `None` for prose, a code fence or a text that breaks off.
pub(super) fn scalars(text: &str) -> Option<Vec<Value>> {
    const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    let is_gap = |letter: char| letter.is_whitespace() || PUNCTUATION.contains(&letter);
    let mut rest = text.trim_start().strip_prefix('{')?;
    let mut found = Vec::new();
    loop {
        rest = rest.trim_start_matches(is_gap);
        let scalar;
        (scalar, rest) = match rest.chars().next() {
            None => return Some(found),
            Some(quote @ ('"' | '\'')) => string(&rest[1..], quote)?,
            Some(_) => {
                let (word, after) = rest.split_at(rest.find(is_gap).unwrap_or(rest.len()));
                let is_key = after.trim_start().starts_with(':')
                    && word.chars().all(|c| c.is_alphanumeric() || c == '_');
                (if is_key { word.into() } else { serde_json::from_str(word).ok()? }, after)
            }
        };
        found.push(scalar);
    }
}

/// A string's value, and what follows its closing quote.
fn string(text: &str, quote: char) -> Option<(Value, &str)> {
    let mut json = String::from('"');
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            letter if letter == quote => break,
            '\\' => match letters.next()? {
                '\'' => json.push('\''),
                escaped => json.extend(['\\', escaped]),
            },
            letter if letter == '"' || letter < ' ' => {
                json += &format!("\\u{:04x}", u32::from(letter))
            }
            letter => json.push(letter),
        }
    }
    Some((serde_json::from_str(&(json + "\"")).ok()?, letters.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_punctuation_may_differ() {
        let sound = scalars(r#"{"a": ["it's \"x\"\n", 1], "b": false}"#);
        assert!(sound.is_some());
        for broken in
            ["{'a': ['it\\'s \"x\"\n', 1,], b: false", r#"{"a" ["it's \"x\"\n" 1] "b": false}}"#]
        {
            assert_eq!(scalars(broken), sound, "{broken}");
        }
        for other in [
            r#"{"a": ["it's \"x\"\n", "1"], "b": false}"#,
            r#"{"b": false, "a": ["it's \"x\"\n", 1]}"#,
            r#"{"a": ["it's \"x\"\n", 1], "b": true}"#,
        ] {
            assert_ne!(scalars(other), sound, "{other}");
        }
        for unfit in [
            "```json\n{}\n```",
            "Here: {}",
            "{} Hope that helps!",
            r#"{"a": "cut"#,
            "{\"a\": 1}\n```",
        ] {
            assert_eq!(scalars(unfit), None, "{unfit}");
        }
    }
}
