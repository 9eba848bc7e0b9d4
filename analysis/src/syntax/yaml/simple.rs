//! A short cut through the simple YAML that pnpm writes, of which a lockfile may have megabytes.
//!
//! It knows indented mappings and lists, and on one line, scalars without escapes and brackets
//! around them. It refuses nothing: at anything else, such as a comment, a null or a mistake, it
//! gives `None`, and the parser reads the whole file. Otherwise it gives the parser's own tree.

use std::rc::Rc;

use assize_kernel::limits;

use super::{MERGE_KEY, is_null, needs_metering};
use crate::syntax::{self, Member, Node, Nodes, Span, Value, text::Text};

const DOCUMENT_START: &str = "---\n";
const DOCUMENT_END: &str = "...";
/// YAML wants a `?` before a key of more than 1,024 characters.
const LONGEST_KEY: usize = 1_000;

pub(super) fn documents(text: &Text) -> Option<Vec<Node>> {
    let source = text.as_str();
    if !source.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')) || needs_metering(source) {
        return None;
    }
    let mut reader = Reader { text, at: 0, nodes: Nodes::default() };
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
    at: usize,
    nodes: Nodes,
}

impl<'a> Reader<'a> {
    /// The mapping or list inside `depth` others whose lines come next, each with this indent.
    fn block(&mut self, indent: usize, depth: usize) -> Option<Node> {
        // Its brackets may add a level.
        if !self.has_line(indent) || depth + 1 >= limits::NESTING {
            return None;
        }
        let start = self.at + indent;
        let value = if self.rest()[indent..].starts_with("- ") {
            let mut items = Vec::new();
            while self.enter_line(indent) {
                self.eat("- ")?;
                items.push(self.rest_of_line()?);
            }
            Value::List(items.into())
        } else {
            let mut members = Vec::new();
            while self.enter_line(indent) {
                let (key, key_span) = self.key(Place::Block)?;
                let node = if self.eat("\n").is_some() {
                    let inner = self.next_indent().filter(|&inner| inner > indent)?;
                    self.block(inner, depth + 1)?
                } else {
                    self.eat(" ")?;
                    self.rest_of_line()?
                };
                members.push(Member { key, key_span, node });
            }
            syntax::map(members, self.text).ok()?
        };
        self.node(start..start, value)
    }

    fn rest_of_line(&mut self) -> Option<Node> {
        let bracket = self.at..self.at + 1;
        let node = if self.eat("[").is_some() {
            let items = self.until("]", |reader| reader.value(Place::Brackets))?;
            self.node(bracket, Value::List(items.into()))?
        } else if self.eat("{").is_some() {
            let members = self.until("}", |reader| {
                let (key, key_span) = reader.key(Place::Brackets)?;
                reader.eat(" ")?;
                Some(Member { key, key_span, node: reader.value(Place::Brackets)? })
            })?;
            self.node(bracket, syntax::map(members, self.text).ok()?)?
        } else {
            self.value(Place::Block)?
        };
        self.eat("\n")?;
        Some(node)
    }

    fn until<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.eat(close).is_none() {
            if !items.is_empty() {
                self.eat(", ")?;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    /// A key, and the colon after it.
    fn key(&mut self, place: Place) -> Option<(Rc<str>, Span)> {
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
        let text = self.take(self.rest().bytes().position(|byte| matches!(byte, b'\'' | b'\n'))?);
        self.eat("'")?;
        Some(text)
    }

    fn plain(&mut self, place: Place) -> Option<&'a str> {
        let ends = |pair: &[u8]| match pair {
            [b'\n', _] | [b' ', b'#'] | [b':', b' ' | b'\n'] => true,
            [b',' | b'[' | b']' | b'{' | b'}', _] | [b':', b',' | b'[' | b']' | b'{' | b'}'] => {
                place == Place::Brackets
            }
            _ => false,
        };
        let rest = self.rest();
        let length = rest.as_bytes().windows(2).position(ends);
        let text = self.take(length.or(rest.len().checked_sub(1))?);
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
        self.next_indent() == Some(indent) && !self.rest().starts_with(DOCUMENT_START)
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
        self.rest().bytes().position(|byte| byte != b' ')
    }

    fn eat(&mut self, expected: &str) -> Option<()> {
        self.rest().starts_with(expected).then(|| self.at += expected.len())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.at += length;
        taken
    }

    fn rest(&self) -> &'a str {
        &self.text.as_str()[self.at..]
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
