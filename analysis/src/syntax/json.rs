//! Strict JSON. Duplicate keys and deep nesting are errors, and no error quotes the input.
//!
//! A finding needs the span of each key and value, which serde_json does not give. This is the one
//! reader for what users and workers write; only a certificate has its own, for its own rules.

mod rehearsal;
mod stream;
mod surrogates;

use std::{collections::HashSet, rc::Rc};

use assize_kernel::limits;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

pub(crate) use self::stream::{Step, stream, values};
pub use super::Malformed;
use super::{Member, Node, Nodes, Span, Value, text::Text};

/// Reads one JSON value from UTF-8, or from UTF-16 with its byte-order mark.
pub fn parse(raw: &[u8]) -> Result<serde_json::Value, Malformed> {
    Ok(plain(&read(&Text::decode(raw)?)?))
}

/// Like [`parse`], for an object whose bulk is the lists under these `keys`. It hands `each` their
/// items one at a time, with the key, and leaves those lists empty.
pub fn parse_by_items(
    raw: &[u8],
    keys: &[&str],
    mut each: impl FnMut(&str, serde_json::Value),
) -> Result<serde_json::Value, Malformed> {
    let text = Text::decode(raw)?;
    let mut reader = Reader::new(&text);
    if reader.peek() != Some(b'{') {
        return Ok(plain(&reader.document()?));
    }
    reader.rehearse()?;
    reader.nodes.add(&text, reader.at)?;
    let members = reader.sequence(b'}', |reader| {
        let (key, key_span) = reader.key()?;
        if !keys.contains(&&*key) || reader.peek() != Some(b'[') {
            return Ok(Member { key, key_span, node: reader.node(1)? });
        }
        let span = reader.at..reader.at + 1;
        reader.nodes.add(&text, span.start)?;
        reader.sequence(b']', |reader| reader.node(2).map(|item| each(&key, plain(&item))))?;
        Ok(Member { key, key_span, node: Node { span, value: Value::List(Rc::default()) } })
    })?;
    let root = Node { span: 0..1, value: super::map(members, &text)? };
    reader.end().map(|()| plain(&root))
}

fn plain(node: &Node) -> serde_json::Value {
    match &node.value {
        Value::Null => serde_json::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.clone().into(),
        Value::Text(text) => (**text).into(),
        Value::List(items) => items.iter().map(plain).collect(),
        Value::Map(members) => members.iter().map(|m| (&*m.key, plain(&m.node))).collect(),
    }
}

pub(crate) fn read(text: &Text) -> Result<Node, Malformed> {
    Reader::new(text).document()
}

/// Reads a package.json, in which a key that begins with `//` is a comment and may repeat.
pub(crate) fn read_manifest(text: &Text) -> Result<Node, Malformed> {
    Reader { has_comments: true, ..Reader::new(text) }.document()
}

/// Of a repeated comment the last stays, as in JavaScript.
fn drop_repeated_comments(members: &mut Vec<Member>) {
    let mut seen = HashSet::new();
    members.reverse();
    members.retain(|member| !member.key.starts_with("//") || seen.insert(member.key.clone()));
    members.reverse();
}

/// Reads the structure; serde_json reads each scalar.
struct Reader<'a> {
    text: &'a Text<'a>,
    at: usize,
    nodes: Nodes,
    /// Keys whose values need only be well-formed, and are read as null.
    unread: &'a [&'a str],
    /// Whether half a surrogate pair is read as U+FFFD. Otherwise it is an error.
    mends: bool,
    has_comments: bool,
}

impl<'a> Reader<'a> {
    fn new(text: &'a Text<'a>) -> Self {
        Self {
            text,
            at: 0,
            nodes: Nodes::default(),
            unread: &[],
            mends: false,
            has_comments: false,
        }
    }

    fn document(mut self) -> Result<Node, Malformed> {
        self.rehearse()?;
        let node = self.node(0)?;
        self.end().map(|()| node)
    }

    fn node(&mut self, depth: usize) -> Result<Node, Malformed> {
        let first = self.peek();
        let start = self.at;
        self.nodes.add(self.text, start)?;
        let value = match first {
            Some(b'[' | b'{') if depth == limits::NESTING => {
                return Err(self.text.malformed(start, super::too_deep()));
            }
            Some(b'[') => Value::List(self.sequence(b']', |reader| reader.node(depth + 1))?.into()),
            Some(b'{') => {
                let mut members = self.sequence(b'}', |reader| reader.member(depth + 1))?;
                if self.has_comments {
                    drop_repeated_comments(&mut members);
                }
                super::map(members, self.text)?
            }
            Some(b'"') => Value::Text(self.string()?),
            _ => self.word()?,
        };
        let end = if matches!(first, Some(b'[' | b'{')) { start + 1 } else { self.at };
        Ok(Node { span: start..end, value })
    }

    fn sequence<T>(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
            let after_comma = self.at;
            if self.peek() == Some(close) {
                return Err(self.text.malformed(after_comma - 1, "invalid JSON: a trailing comma"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn member(&mut self, depth: usize) -> Result<Member, Malformed> {
        let (key, key_span) = self.key()?;
        let passed = if self.unread.contains(&&*key) { self.pass() } else { None };
        Ok(Member { key, key_span, node: passed.map_or_else(|| self.node(depth), Ok)? })
    }

    /// Passes over a value. A malformed one is left for [`node`](Self::node) to explain.
    fn pass(&mut self) -> Option<Node> {
        let mut values = serde_json::Deserializer::from_str(self.rest()).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let start = self.at;
        self.at += values.byte_offset();
        Some(Node { span: start..self.at, value: Value::Null })
    }

    /// A key, and the colon after it.
    fn key(&mut self) -> Result<(SmolStr, Span), Malformed> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let start = self.at;
        self.nodes.add(self.text, start)?;
        let key = self.string()?;
        let key_span = start..self.at;
        if !self.eat(b':') {
            return Err(self.expected("`:`"));
        }
        Ok((key, key_span))
    }

    fn end(&mut self) -> Result<(), Malformed> {
        match self.peek() {
            Some(_) => Err(self.expected("the end of the file")),
            None => Ok(()),
        }
    }

    fn string(&mut self) -> Result<SmolStr, Malformed> {
        let body = self.rest().get(1..).unwrap_or_default();
        let plain = body.bytes().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count();
        // Most strings have no escape, and are copied once.
        if body.as_bytes().get(plain) == Some(&b'"') {
            self.at += plain + 2;
            return Ok(body[..plain].into());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest()).into_iter::<String>();
        let read = match strings.next() {
            Some(Ok(string)) => Some((string, strings.byte_offset())),
            _ if self.mends => surrogates::mended(self.rest()),
            _ => None,
        };
        let Some((string, length)) = read else {
            return Err(self.expected("a closed string with valid escapes and no control codes"));
        };
        self.at += length;
        Ok(string.into())
    }

    fn word(&mut self) -> Result<Value, Malformed> {
        let ends = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '-' | '.');
        let word = self.rest().split(ends).next().unwrap_or_default();
        let value = match word {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            _ => Value::Number(word.parse().map_err(|_| self.expected("a value"))?),
        };
        self.at += word.len();
        Ok(value)
    }

    fn rest(&self) -> &'a str {
        self.text.as_str().get(self.at..).unwrap_or_default()
    }

    /// Skips white space, and gives the next byte.
    fn peek(&mut self) -> Option<u8> {
        let rest = self.rest().as_bytes();
        let blank =
            rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count();
        self.at += blank;
        rest.get(blank).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    fn expected(&self, what: &str) -> Malformed {
        let found = match self.rest().as_bytes() {
            [] => ", but the file ends",
            [b'/', b'/' | b'*', ..] => ", but found a comment",
            _ => "",
        };
        self.text.malformed(self.at, format!("invalid JSON: expected {what}{found}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_serde_json_on_each_one_byte_deletion_and_cut() {
        let whole = r#" {"a":[1,-20.5e+3,true,null,{}],"\u00e9\"é":"\ud83d\ude00\n", "z":[ ]} "#;
        let whole = whole.as_bytes();
        for at in 0..whole.len() {
            for raw in [[&whole[..at], &whole[at + 1..]].concat(), whole[..at].to_vec()] {
                assert_eq!(parse(&raw).ok(), serde_json::from_slice(&raw).ok(), "{at}");
            }
        }
    }

    #[test]
    fn a_document_is_the_same_when_its_lists_are_read_by_items() {
        let whole = br#"{"a":[1,{"b":[2],"bb":3}],"aa":[4],"c":{"a":[5]}}"#;
        for at in 0..whole.len() {
            let raw = [&whole[..at], &whole[at + 1..]].concat();
            let mut items = Vec::new();
            let mut read = parse_by_items(&raw, &["a", "c"], |_, item| items.push(item));
            if let Ok(root) = &mut read
                && !items.is_empty()
            {
                assert_eq!(std::mem::replace(&mut root["a"], items.into()), serde_json::json!([]));
            }
            assert_eq!(read, parse(&raw), "{at}");
        }
    }

    #[test]
    fn only_the_comments_of_a_manifest_may_repeat() {
        let text = Text::decode(br#"{"//":1,"a":{"// x":2,"b":3,"// x":4},"//":5}"#).unwrap();
        let expected = serde_json::json!({"a": {"b": 3, "// x": 4}, "//": 5});
        assert_eq!(plain(&read_manifest(&text).unwrap()), expected);
        assert!(read(&text).is_err());
        assert!(read_manifest(&Text::decode(br#"{"a":1,"//":2,"a":3}"#).unwrap()).is_err());
    }

    #[test]
    fn keys_and_values_count_towards_the_node_limit() {
        let text = Text::decode(b"{\"a\": [1,\n2]}").unwrap();
        let read =
            |left| Reader { nodes: Nodes(limits::NODES - left), ..Reader::new(&text) }.node(0);
        assert!(read(5).is_ok());
        let message = "line 2: the file is past the limit of 4194304 keys and values";
        assert_eq!(read(4).unwrap_err().to_string(), message);
    }

    #[test]
    fn errors_give_line_and_cause_without_the_input() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse(nested(128).as_bytes()).is_ok());
        for (raw, message) in [
            (&b"{\"k\":1,\n\"\\u006b\":2}"[..], "line 2: duplicate key"),
            (b"[1,\n\nsecret]", "line 3: invalid JSON: expected a value"),
            (b"[1,\n]", "line 1: invalid JSON: a trailing comma"),
            (b"// secret\n1", "line 1: invalid JSON: expected a value, but found a comment"),
            (b"{} {}", "line 1: invalid JSON: expected the end of the file"),
            (b"", "line 1: invalid JSON: expected a value, but the file ends"),
            (b"\n\"\xff\"", "line 2: the text is not valid UTF-8"),
            (nested(129).as_bytes(), "line 1: nesting is past the limit of 128 levels"),
        ] {
            assert_eq!(parse(raw).unwrap_err().to_string(), message);
        }
    }
}
