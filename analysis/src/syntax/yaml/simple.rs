//! A short cut through the simple YAML that pnpm writes, of which a lockfile may have megabytes.
//!
//! It knows indented mappings and lists, and on one line, scalars without escapes and brackets
//! around them. It refuses nothing: at anything else, such as a comment, a null or a mistake, it
//! gives `None`, and the parser reads the whole file. Otherwise it gives the parser's own tree.

use assize_kernel::limits;
use smol_str::SmolStr;

use super::{MERGE_KEY, is_null, needs_metering};
use crate::syntax::{self, Member, Node, Nodes, Span, Value, text::Text};

const DOCUMENT_START: &str = "---\n";
const DOCUMENT_END: &str = "...";
/// YAML wants a `?` before a key of more than 1,024 characters.
const LONGEST_KEY: usize = 1_000;
/// For each byte, whether one of the endings in [`Reader::plain`] begins with it.
const MAY_END: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < u8::MAX {
        table[byte as usize] =
            matches!(byte, b'\n' | b' ' | b':' | b',' | b'[' | b']' | b'{' | b'}');
        byte += 1;
    }
    table
};

pub(super) fn documents(text: &Text) -> Option<Vec<Node>> {
    let source = text.as_str();
    let is_odd = |byte: &u8| !matches!(byte, b'\n' | b' '..=b'~');
    // Counting looks at many bytes at once, and a search that may end early does not.
    if source.bytes().filter(is_odd).count() > 0 || needs_metering(source) {
        return None;
    }
    let mut reader = Reader { text, source, at: 0, nodes: Nodes::default(), members: Vec::new() };
    let mut documents = Vec::new();
    while reader.next_indent().is_some() {
        if reader.eat(DOCUMENT_START).is_none() && !documents.is_empty() {
            return None;
        }
        documents.push(reader.block(0, 0)?);
    }
    reader.rest().is_empty().then_some(documents)
}

/// Where a scalar stands, which decides what ends it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Block,
    Brackets,
}

struct Reader<'a> {
    text: &'a Text<'a>,
    source: &'a str,
    at: usize,
    nodes: Nodes,
    /// The members so far of every mapping that has not ended, the innermost last.
    members: Vec<Member>,
}

impl<'a> Reader<'a> {
    /// The mapping or list inside `depth` others whose lines come next, each with this indent.
    fn block(&mut self, indent: usize, depth: usize) -> Option<Node> {
        // Its brackets may add a level.
        if !self.has_line(indent) || depth + 1 >= limits::NESTING {
            return None;
        }
        let start = self.at + indent;
        let value = if self.rest()[indent..].starts_with(b"- ") {
            let mut items = Vec::new();
            while self.enter_line(indent) {
                self.eat("- ")?;
                items.push(self.rest_of_line()?);
            }
            Value::List(items.into())
        } else {
            let first = self.members.len();
            while self.enter_line(indent) {
                let (key, key_span) = self.key(Place::Block)?;
                let node = if self.eat("\n").is_some() {
                    let inner = self.next_indent().filter(|&inner| inner > indent)?;
                    self.block(inner, depth + 1)?
                } else {
                    self.eat(" ")?;
                    self.rest_of_line()?
                };
                self.members.push(Member { key, key_span, node });
            }
            syntax::map(self.members.drain(first..), self.text).ok()?
        };
        self.node(start..start, value)
    }

    fn rest_of_line(&mut self) -> Option<Node> {
        let bracket = self.at..self.at + 1;
        let node = if self.eat("[").is_some() {
            let mut items = Vec::new();
            while self.has_item("]", items.is_empty())? {
                items.push(self.value(Place::Brackets)?);
            }
            self.node(bracket, Value::List(items.into()))?
        } else if self.eat("{").is_some() {
            let first = self.members.len();
            while self.has_item("}", self.members.len() == first)? {
                let (key, key_span) = self.key(Place::Brackets)?;
                self.eat(" ")?;
                let node = self.value(Place::Brackets)?;
                self.members.push(Member { key, key_span, node });
            }
            let map = syntax::map(self.members.drain(first..), self.text).ok()?;
            self.node(bracket, map)?
        } else {
            self.value(Place::Block)?
        };
        self.eat("\n")?;
        Some(node)
    }

    /// Passes the closing bracket, or else the comma before an item.
    fn has_item(&mut self, close: &str, is_first: bool) -> Option<bool> {
        if self.eat(close).is_some() {
            return Some(false);
        }
        if !is_first {
            self.eat(", ")?;
        }
        Some(true)
    }

    /// A key, and the colon after it.
    fn key(&mut self, place: Place) -> Option<(SmolStr, Span)> {
        let (key, span) = self.scalar(place)?;
        self.eat(":")?;
        self.nodes.add(self.text, span.start).ok()?;
        (key != MERGE_KEY && span.len() <= LONGEST_KEY).then(|| (key.into(), span))
    }

    fn value(&mut self, place: Place) -> Option<Node> {
        let (text, span) = self.scalar(place)?;
        self.node(span, Value::Text(text.into()))
    }

    fn scalar(&mut self, place: Place) -> Option<(&'a str, Span)> {
        let start = self.at;
        let text = if self.eat("'").is_some() { self.quoted()? } else { self.plain(place)? };
        Some((text, start..self.at))
    }

    fn quoted(&mut self) -> Option<&'a str> {
        let text = self.take(self.rest().iter().position(|byte| matches!(byte, b'\'' | b'\n'))?);
        self.eat("'")?;
        Some(text)
    }

    fn plain(&mut self, place: Place) -> Option<&'a str> {
        let rest = self.rest();
        let ends = |at: usize| match rest[at..] {
            [b'\n', ..] | [b' ', b'#', ..] | [b':', b' ' | b'\n', ..] => true,
            [b',' | b'[' | b']' | b'{' | b'}', ..]
            | [b':', b',' | b'[' | b']' | b'{' | b'}', ..] => place == Place::Brackets,
            _ => false,
        };
        let length = (0..rest.len()).find(|&at| MAY_END[usize::from(rest[at])] && ends(at))?;
        let text = self.take(length);
        let is_simple = text
            .starts_with(|c: char| c.is_ascii_alphanumeric() || "^~<=./_".contains(c))
            && !text.starts_with(DOCUMENT_END)
            && !text.ends_with(' ')
            && !is_null(text);
        is_simple.then_some(text)
    }

    fn node(&mut self, span: Span, value: Value) -> Option<Node> {
        self.nodes.add(self.text, span.start).ok()?;
        Some(Node { span, value })
    }

    /// Whether the document has a next line, and that has this indent.
    fn has_line(&mut self, indent: usize) -> bool {
        self.next_indent() == Some(indent) && !self.comes(DOCUMENT_START)
    }

    /// Passes the next line's indent, if it is this one.
    fn enter_line(&mut self, indent: usize) -> bool {
        let fits = self.has_line(indent);
        if fits {
            self.at += indent;
        }
        fits
    }

    /// Passes empty lines, and gives the indent of the next. `None` if only spaces are left.
    fn next_indent(&mut self) -> Option<usize> {
        while self.eat("\n").is_some() {}
        self.rest().iter().position(|&byte| byte != b' ')
    }

    fn eat(&mut self, expected: &str) -> Option<()> {
        self.comes(expected).then(|| self.at += expected.len())
    }

    fn comes(&self, expected: &str) -> bool {
        self.rest().starts_with(expected.as_bytes())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.source[self.at..self.at + length];
        self.at += length;
        taken
    }

    fn rest(&self) -> &'a [u8] {
        &self.source.as_bytes()[self.at..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::yaml::{Aliases, parsed_documents};

    const SAMPLE: &str = "---\na: '9.0'\n\n---\nb:\n\n  .:\n    '@c/d@1(e@2)': ^1 || 2\n  \
        f@file:g: {}\nh: {i: sha512-j+/==, k: '>=1'}\nl: [m, '!n']\no:\n  - p\n  - 'q'\nr: s, t's\n";

    /// Whether the short cut reads `source`. If it does, the parser must agree.
    fn is_read(source: &str) -> bool {
        let text = Text::decode(source.as_bytes()).unwrap();
        let Some(simple) = documents(&text) else { return false };
        let parsed = parsed_documents(&text, Aliases::Refused);
        assert_eq!(format!("{:?}", Ok::<_, ()>(simple)), format!("{parsed:?}"), "{source}");
        true
    }

    #[test]
    fn it_agrees_with_the_parser_after_any_small_edit() {
        assert!(is_read(SAMPLE));
        let letters = (' '..='~').chain("\n\r\té".chars()).map(String::from);
        let words = ["", "null", "<<", ": ", " #", "- ", "''", "---\n", "... ", "\n  ", "\nb: c\n"];
        for new in letters.chain(words.map(String::from)) {
            for at in 0..SAMPLE.len() {
                for end in [at, at + 1, SAMPLE.len()] {
                    is_read(&format!("{}{new}{}", &SAMPLE[..at], &SAMPLE[end..]));
                }
            }
        }
    }

    #[test]
    fn it_leaves_the_limits_to_the_parser() {
        let nested = |levels: usize| {
            let keys: String = (0..levels).map(|level| " ".repeat(level) + "a:\n").collect();
            format!("{} []\n", keys.trim_end())
        };
        assert!(is_read(&nested(limits::NESTING - 1)));
        assert!(!is_read(&nested(limits::NESTING)));
        let key = |length| format!("{}: a\n", "a".repeat(length));
        assert!(is_read(&key(LONGEST_KEY)));
        assert!(!is_read(&key(1_025)));
        assert!(!is_read(&format!("a: b{}\n", ".".repeat(limits::YAML_LOOKAHEAD + 100))));
    }
}
