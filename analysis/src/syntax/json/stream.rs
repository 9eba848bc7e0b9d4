//! JSON whose bulk is one collection, read an entry at a time so that its tree is never whole.

use std::{collections::HashSet, rc::Rc};

use super::Reader;
use crate::syntax::{self, Malformed, Member, Node, Value, text::Text};

/// One step from a document's root towards its entries.
pub(crate) enum Step {
    /// Into the members that have one of these keys.
    Keys(&'static [&'static str]),
    /// Into each item of a list.
    Items,
}

/// Hands `each` the entries of the collections at `path`, with their keys if they have any, and
/// gives the rest of the document, in which those collections are empty. The values of the
/// `unread` keys are checked only for their syntax. Half a surrogate pair, which a scanner leaves
/// where it cuts a UTF-16 string, is read as U+FFFD.
pub(crate) fn stream(
    text: &Text,
    path: &[Step],
    unread: &[&str],
    each: &mut dyn FnMut(Option<&str>, &Node),
) -> Result<Node, Malformed> {
    let mut reader = Reader { unread, mends: true, ..Reader::new(text) };
    let root = reader.outline(path, 0, each)?;
    reader.end().map(|()| root)
}

/// Hands `each` the values of a file that has one after another, as in JSON Lines.
pub(crate) fn values(
    text: &Text,
    unread: &[&str],
    each: &mut dyn FnMut(&Node) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut reader = Reader { unread, mends: true, ..Reader::new(text) };
    while reader.peek().is_some() {
        each(&reader.entry(0)?)?;
    }
    Ok(())
}

impl Reader<'_> {
    fn outline(
        &mut self,
        path: &[Step],
        depth: usize,
        each: &mut dyn FnMut(Option<&str>, &Node),
    ) -> Result<Node, Malformed> {
        let first = self.peek();
        let start = self.at;
        let inner = depth + 1;
        let value = match (first, path) {
            (Some(b'['), []) => {
                self.sequence(b']', |reader| reader.entry(inner).map(|node| each(None, &node)))?;
                Value::List(Rc::default())
            }
            (Some(b'{'), []) => {
                let mut seen = HashSet::new();
                self.sequence(b'}', |reader| {
                    let (key, span) = reader.key()?;
                    if !seen.insert(key.clone()) {
                        return Err(reader.text.malformed(span.start, syntax::DUPLICATE_KEY));
                    }
                    reader.entry(inner).map(|node| each(Some(&key), &node))
                })?;
                Value::Map(Rc::default())
            }
            (Some(b'['), [Step::Items, rest @ ..]) => {
                Value::List(self.sequence(b']', |reader| reader.outline(rest, inner, each))?.into())
            }
            (Some(b'{'), [Step::Keys(keys), rest @ ..]) => {
                let members = self.sequence(b'}', |reader| {
                    let (key, key_span) = reader.key()?;
                    let node = if keys.contains(&&*key) {
                        reader.outline(rest, inner, each)?
                    } else {
                        reader.node(inner)?
                    };
                    Ok(Member { key, key_span, node })
                })?;
                syntax::map(members, self.text)?
            }
            _ => return self.node(depth),
        };
        self.nodes.add(self.text, start)?;
        Ok(Node { span: start..start + 1, value })
    }

    /// An entry is dropped once it is handed over, so its nodes count only until then.
    fn entry(&mut self, depth: usize) -> Result<Node, Malformed> {
        let held = self.nodes.0;
        self.node(depth).inspect(|_| self.nodes.0 = held)
    }
}

#[cfg(test)]
mod tests {
    use assize_kernel::limits;

    use super::{super::plain, *};

    const PATH: &[Step] = &[Step::Items, Step::Keys(&["a"])];

    #[test]
    fn accepts_and_refuses_what_the_whole_reader_does() {
        let whole = br#"[{"a":[1,{"b":2}],"c":[3]},{"a":{"k":4,"kk":5},"aa":6},7]"#;
        for at in 0..whole.len() {
            for raw in [[&whole[..at], &whole[at + 1..]].concat(), whole[..at].to_vec()] {
                let text = Text::decode(&raw).unwrap();
                let streamed = stream(&text, PATH, &["b"], &mut |_, _| ());
                assert_eq!(streamed.err(), super::super::read(&text).err(), "{at}");
            }
        }
    }

    #[test]
    fn entries_are_handed_over_and_leave_the_node_count() {
        let text = Text::decode(br#"[{"a":[[1,2],[3,4],[5,6],[7,8]]}]"#).unwrap();
        let mut reader = Reader { nodes: syntax::Nodes(limits::NODES - 4), ..Reader::new(&text) };
        let mut entries = Vec::new();
        let rest = reader.outline(PATH, 0, &mut |_, node| entries.push(plain(node))).unwrap();
        assert_eq!(serde_json::json!(entries).to_string(), "[[1,2],[3,4],[5,6],[7,8]]");
        assert_eq!(plain(&rest).to_string(), r#"[{"a":[]}]"#);
    }
}
