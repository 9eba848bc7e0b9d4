//! Whether a reply's syntax may be repaired, and whether a repair changed nothing else.

use serde_json::Value;

use super::{conversation::Conversation, provider::Prompt, reply::Reply};

const INSTRUCTION: &str = include_str!("prompts/repair.txt");

/// A reply that is JSON but for its punctuation, as it may be stored.
pub(super) fn mendable(text: &str, talk: &Conversation) -> Option<String> {
    Some(talk.library.clean(text)).filter(|text| scalars(text).is_some())
}

pub(super) fn prompt(broken: &str, talk: &Conversation) -> Prompt {
    Prompt::new(INSTRUCTION, &talk.definition.schema, broken.into())
}

/// The repaired reply, if nothing but its punctuation has changed.
pub(super) fn read(broken: &str, repaired: &str, talk: &Conversation) -> Result<Reply, String> {
    let reply = Reply::read(repaired, talk).filter(|_| scalars(repaired) == scalars(broken));
    reply.unwrap_or(Err(
        "the reply is not JSON, and its repair failed or changed its content".into()
    ))
}

/// The keys and values of an object that is JSON but for its punctuation, in their order.
/// `None` for prose, a code fence or a text that breaks off.
fn scalars(text: &str) -> Option<Vec<Value>> {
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
