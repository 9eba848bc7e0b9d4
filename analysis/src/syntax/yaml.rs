//! YAML as a spanned tree. Scalars stay text, aliases are resolved, merge keys are refused.
//!
//! Like GitHub, the parser takes quoted scalars and bracketed lists that continue at any indent.

mod simple;

use std::{cell::Cell, collections::HashMap, str::Chars};

use assize_kernel::limits;
use granit_parser::{BorrowedInput, Event, Marker, Parser, ScalarStyle};

use super::{Malformed, Member, Node, Nodes, Span, Value, text::Text};

const MERGE_KEY: &str = "<<";

/// The one document of a file.
pub(crate) fn read(text: &Text) -> Result<Node, Malformed> {
    only_document(text)?.ok_or_else(|| text.malformed(0, "the file is empty"))
}

/// The one document of a file, or null if the file is empty.
pub(crate) fn read_optional(text: &Text) -> Result<Node, Malformed> {
    Ok(only_document(text)?.unwrap_or(Node { span: 0..0, value: Value::Null }))
}

fn only_document(text: &Text) -> Result<Option<Node>, Malformed> {
    let mut documents = parsed_documents(text, Aliases::Resolved)?.into_iter();
    match (documents.next(), documents.next()) {
        (document, None) => Ok(document),
        (_, Some(second)) => Err(text.malformed(second.span.start, "a second YAML document")),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aliases {
    Resolved,
    Refused,
}

/// Every document of a file that a program wrote, with no alias.
pub(crate) fn generated_documents(text: &Text) -> Result<Vec<Node>, Malformed> {
    simple::documents(text).map_or_else(|| parsed_documents(text, Aliases::Refused), Ok)
}

fn parsed_documents(text: &Text, aliases: Aliases) -> Result<Vec<Node>, Malformed> {
    // The parser takes a NUL for the end. The others end a line, and so a comment, in YAML 1.1.
    let hiding = ['\0', '\u{85}', '\u{2028}', '\u{2029}'];
    let source = text.as_str();
    if let Some((at, found)) = hiding.iter().filter_map(|&c| Some((source.find(c)?, c))).min() {
        let cause = format!("U+{:04X}, which YAML readers disagree about", u32::from(found));
        return Err(text.malformed(at, cause));
    }
    let marks = Cell::new(0);
    if needs_metering(source) {
        let parser = Parser::new_from_iter(Metered { letters: source.chars(), marks: &marks });
        Reader::new(text, parser, &marks, aliases).documents()
    } else {
        Reader::new(text, Parser::new_from_str(source), &marks, aliases).documents()
    }
}

/// Whether the whole text has more marks than one value may. The parser is faster without a meter.
fn needs_metering(source: &str) -> bool {
    source.len() > limits::YAML_LOOKAHEAD
        && source.bytes().filter(u8::is_ascii_punctuation).count() > limits::YAML_LOOKAHEAD
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

/// How big a node is with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn hold(&mut self, child: Self) {
        self.nodes += child.nodes;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// The parser's input, which ends when it has read too far without giving an event.
///
/// A bracketed collection may turn out to be a key, so the parser queues all of its tokens before
/// any node can be counted. Each of them begins or ends at a punctuation mark.
struct Metered<'a> {
    letters: Chars<'a>,
    marks: &'a Cell<usize>,
}

impl Iterator for Metered<'_> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        let letter = self.letters.next()?;
        self.marks.set(self.marks.get() + usize::from(letter.is_ascii_punctuation()));
        (self.marks.get() <= limits::YAML_LOOKAHEAD).then_some(letter)
    }
}

struct Reader<'a, I: BorrowedInput<'a>> {
    text: &'a Text<'a>,
    parser: Parser<'a, I>,
    /// Punctuation marks that the parser has read since its last event.
    marks: &'a Cell<usize>,
    nodes: Nodes,
    /// One place in the text, in characters and in bytes.
    cursor: (usize, usize),
    aliases: Aliases,
    anchors: HashMap<usize, (Value, Size)>,
    /// What aliases have added so far.
    aliased: Size,
    /// The children so far of every collection that has not ended, the innermost last.
    children: Vec<Node>,
}

impl<'a, I: BorrowedInput<'a>> Reader<'a, I> {
    fn new(
        text: &'a Text,
        parser: Parser<'a, I>,
        marks: &'a Cell<usize>,
        aliases: Aliases,
    ) -> Self {
        Self {
            text,
            parser,
            marks,
            nodes: Nodes::default(),
            cursor: (0, 0),
            aliases,
            anchors: HashMap::new(),
            aliased: Size::default(),
            children: Vec::new(),
        }
    }

    fn documents(mut self) -> Result<Vec<Node>, Malformed> {
        let mut documents = Vec::new();
        loop {
            match self.event()?.0 {
                Event::StreamEnd { .. } => return Ok(documents),
                Event::DocumentStart { .. } => {
                    if let Some((root, _)) = self.node(0)? {
                        self.nodes.add(self.text, root.span.start)?;
                        documents.push(root);
                    }
                }
                Event::DocumentEnd { .. } => self.anchors.clear(),
                _ => {}
            }
        }
    }

    /// The next node inside `depth` collections, or `None` at the end of the innermost.
    fn node(&mut self, depth: usize) -> Result<Option<(Node, Size)>, Malformed> {
        let (event, mut span) = self.event()?;
        let mut size = Size { nodes: 1, bytes: 0, depth: 1 };
        let (value, anchor) = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span, depth).map(Some),
            Event::Scalar { value: text, style, anchor_id: anchor, tag, .. } => {
                size = Size { nodes: 1, bytes: text.len(), depth: 0 };
                let source = self.text.as_str().get(span.clone()).unwrap_or_default();
                span.end = span.start + source.trim_end().len();
                let null = matches!(style, ScalarStyle::Plain { .. })
                    && tag.is_none_or(|tag| tag.suffix() == "null")
                    && is_null(&text);
                (if null { Value::Null } else { Value::Text(text.into()) }, anchor)
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. }
                if depth == limits::NESTING =>
            {
                return Err(self.text.malformed(span.start, super::too_deep()));
            }
            Event::SequenceStart { anchor_id: anchor, .. } => {
                let first = self.read_children(depth, &mut size)?;
                (Value::List(self.children.drain(first..).collect()), anchor)
            }
            Event::MappingStart { anchor_id: anchor, .. } => {
                let first = self.read_children(depth, &mut size)?;
                (self.map(first)?, anchor)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(Some((Node { span, value }, size)))
    }

    /// Adds a collection's children to `children`, and gives the index of the first.
    fn read_children(&mut self, depth: usize, size: &mut Size) -> Result<usize, Malformed> {
        let first = self.children.len();
        while let Some((child, child_size)) = self.node(depth + 1)? {
            self.nodes.add(self.text, child.span.start)?;
            size.hold(child_size);
            self.children.push(child);
        }
        Ok(first)
    }

    /// Takes the children from `first` on as keys and values.
    fn map(&mut self, first: usize) -> Result<Value, Malformed> {
        let mut children = self.children.drain(first..);
        let mut members = Vec::with_capacity(children.len() / 2);
        while let (Some(Node { span, value }), Some(mut node)) = (children.next(), children.next())
        {
            let refuse = |cause| Err(self.text.malformed(span.start, cause));
            let key = match value {
                Value::Text(key) if &*key == MERGE_KEY => {
                    return refuse("merge keys are not supported");
                }
                Value::Text(key) => key,
                Value::Null => self.text.as_str().get(span.clone()).unwrap_or_default().into(),
                _ => return refuse("a key is a list or a mapping"),
            };
            // The parser may place an absent value at the next token, lines further on.
            if matches!(node.value, Value::Null) {
                node.span = span.clone();
            }
            members.push(Member { key, key_span: span, node });
        }
        super::map(members, self.text)
    }

    /// The node stands where the alias does; its children stay where they were written.
    fn alias(
        &mut self,
        anchor: usize,
        span: Span,
        depth: usize,
    ) -> Result<(Node, Size), Malformed> {
        let refuse = |cause: String| Err(self.text.malformed(span.start, cause));
        if self.aliases == Aliases::Refused {
            return refuse("YAML aliases are not supported in this file".into());
        }
        let Some((value, size)) = self.anchors.get(&anchor).cloned() else {
            return refuse("an alias is inside its own anchor, or in another document".into());
        };
        self.aliased.hold(size);
        if self.aliased.nodes > limits::ALIAS_NODES {
            refuse(format!("aliases expand past the limit of {} nodes", limits::ALIAS_NODES))
        } else if self.aliased.bytes > limits::POLICY_INPUT {
            refuse(format!("aliases expand past the limit of {} MiB", limits::POLICY_INPUT >> 20))
        } else if depth + size.depth > limits::NESTING {
            refuse(super::too_deep())
        } else {
            Ok((Node { span, value }, size))
        }
    }

    fn event(&mut self) -> Result<(Event<'a>, Span), Malformed> {
        let next = self.parser.next_event();
        if self.marks.take() > limits::YAML_LOOKAHEAD {
            let limit = limits::YAML_LOOKAHEAD;
            let cause = format!("one value is past the limit of {limit} punctuation marks");
            return Err(self.text.malformed(self.cursor.1, cause));
        }
        match next {
            Some(Ok((event, span))) => {
                Ok((event, self.offset(&span.start)..self.offset(&span.end)))
            }
            Some(Err(error)) => {
                let at = self.offset(error.marker());
                Err(self.text.malformed(at, format!("invalid YAML: {}", error.info())))
            }
            None => Err(self.text.malformed(self.cursor.1, "invalid YAML: it ends early")),
        }
    }

    fn offset(&mut self, marker: &Marker) -> usize {
        let characters = marker.index();
        if let Some(bytes) = marker.byte_offset() {
            self.cursor = (characters, bytes);
            return bytes;
        }
        // Behind a meter only characters are counted. Each marker is near the last, so walking
        // there is linear.
        let (passed, bytes) = &mut self.cursor;
        let (before, after) = self.text.as_str().split_at(*bytes);
        for letter in before.chars().rev().take(passed.saturating_sub(characters)) {
            *passed -= 1;
            *bytes -= letter.len_utf8();
        }
        for letter in after.chars().take(characters - *passed) {
            *passed += 1;
            *bytes += letter.len_utf8();
        }
        *bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_bytes_whatever_comes_first() {
        for before in ["", "# é😀\n", "é: é😀 é\n", "a: |\n  é😀\n", "a: \"é\"\r\n", "%É é\n---\n"]
        {
            for value in ["é", "'é'", "'''#'", r#""é\"\\""#] {
                let source = format!("{before}on: {value}  # note\nz: 1\n");
                let root = read(&Text::decode(source.as_bytes()).unwrap()).unwrap();
                assert_eq!(
                    source.get(root.get("on").unwrap().span.clone()),
                    Some(value),
                    "{source}"
                );
            }
        }
    }

    #[test]
    fn quotes_and_brackets_continue_at_any_indent() {
        for indent in ["", "  ", "    "] {
            let source =
                "a:\n  b: \"x\n_y\"\n  c: 'x\n_y'\n  d: [\n_\"x\",\n_y\n_]\n  e: {\n_f: x\n_}\n";
            let source = source.replace('_', indent);
            let root = read(&Text::decode(source.as_bytes()).unwrap()).unwrap();
            let get = |key| root.get("a").unwrap().get(key).unwrap();
            assert_eq!([get("b").text(), get("c").text()], [Some("x y"); 2]);
            assert_eq!(get("d").items().unwrap().len(), 2);
            assert_eq!(get("e").get("f").unwrap().text(), Some("x"));
        }
    }

    #[test]
    fn refusals_give_line_and_cause() {
        let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(10));
        let laughs = format!("- &a0 x\n{}", (0..9).map(level).collect::<String>());
        let wide = format!("- &a {}\n- [{}]", "x".repeat(1 << 16), "*a,".repeat(1025));
        let nested = |inner| format!("{}{inner}{}", "[".repeat(100), "]".repeat(100));
        let deep = format!("- &a {}\n- {}", nested("x"), nested("*a"));
        // What comes before the cut is valid, and must not pass for the whole.
        let cut = format!("a: 1\nb: x{}\nc: 2", ".".repeat(limits::YAML_LOOKAHEAD + 100));
        for (source, start) in [
            ("# nothing\n", "line 1: the file is empty"),
            ("a: 1\n'a': 2\n", "line 2: duplicate key"),
            ("a: &a {b: 1}\nc:\n  <<: *a\n", "line 3: merge keys"),
            ("a: 1\n---\nb: 2\n", "line 3: a second YAML document"),
            ("a: &a [*a]", "line 1: an alias is inside"),
            ("a: 1\nb: *c", "line 2: invalid YAML"),
            ("a: 1\n\0b: 2", "line 2: U+0000"),
            ("a: 1 # \u{2028}b: 2", "line 1: U+2028"),
            ("[a]: 1", "line 1: a key is a list"),
            (&"- ".repeat(129), "line 1: nesting is past the limit of 128"),
            (&deep, "line 2: nesting is past the limit of 128"),
            (&laughs, "line 6: aliases expand past the limit of 100000 nodes"),
            (&cut, "line 2: one value is past the limit of 1000000 punctuation marks"),
            (&wide, "line 2: aliases expand past the limit of 64 MiB"),
        ] {
            let error = read(&Text::decode(source.as_bytes()).unwrap()).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error} is not {start}");
        }
    }
}
