//! From raw bytes to a tree whose nodes know where they stand. JSON and YAML share the tree.

pub(crate) mod excerpt;
pub mod json;
pub(crate) mod text;
pub(crate) mod yaml;

use std::{collections::HashSet, ops::Range, rc::Rc};

use assize_kernel::limits;
use smol_str::SmolStr;

/// Bytes of the decoded text.
pub(crate) type Span = Range<usize>;

const DUPLICATE_KEY: &str = "duplicate key";

/// Why a file cannot be read. It never quotes the file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Malformed {
    pub line: u32,
    pub cause: String,
}

/// Cheap to clone, which is how YAML aliases are resolved. Short text needs no allocation.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// A scalar's text, or the start of a collection.
    pub(crate) span: Span,
    pub(crate) value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    /// JSON only: in YAML it is text.
    Bool(bool),
    /// JSON only: in YAML it is text.
    Number(serde_json::Number),
    Text(SmolStr),
    List(Rc<[Node]>),
    Map(Rc<[Member]>),
}

#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) key: SmolStr,
    pub(crate) key_span: Span,
    pub(crate) node: Node,
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub(crate) fn items(&self) -> Option<&[Node]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    pub(crate) fn members(&self) -> Option<&[Member]> {
        if let Value::Map(members) = &self.value { Some(members) } else { None }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members()?.iter().find(|member| &*member.key == key)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.node)
    }
}

/// Makes a map, unless a key repeats.
fn map(members: impl IntoIterator<Item = Member>, text: &text::Text) -> Result<Value, Malformed> {
    let members: Rc<[Member]> = members.into_iter().collect();
    // A lockfile's thousands of keys are in order, so none repeats.
    if members.is_sorted_by(|a, b| a.key < b.key) {
        return Ok(Value::Map(members));
    }
    let mut seen = HashSet::new();
    let repeats = |&(index, member): &(usize, &Member)| match members.len() {
        // Most maps are small, and hashing their keys costs more than comparing them.
        ..=24 => members[..index].iter().any(|earlier| earlier.key == member.key),
        _ => !seen.insert(&*members[index].key),
    };
    match members.iter().enumerate().find(repeats) {
        Some((_, repeat)) => Err(text.malformed(repeat.key_span.start, DUPLICATE_KEY)),
        None => Ok(Value::Map(members)),
    }
}

/// Counts a file's nodes. Its size does not bound memory: two bytes can make a node of forty.
#[derive(Default)]
struct Nodes(usize);

impl Nodes {
    fn add(&mut self, text: &text::Text, at: usize) -> Result<(), Malformed> {
        self.0 += 1;
        if self.0 > limits::NODES {
            let cause = format!("the file is past the limit of {} keys and values", limits::NODES);
            return Err(text.malformed(at, cause));
        }
        Ok(())
    }
}

fn too_deep() -> String {
    format!("nesting is past the limit of {} levels", limits::NESTING)
}
