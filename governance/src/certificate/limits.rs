//! The profile's limits on evidence. They are checked before anything is hashed.

use std::io;

use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};

use super::{Code, Issue, report::escaped};

const STEPS: usize = 256;
pub(super) const DEPTH: usize = 32;
const ITEMS: usize = 4096;
const NODES: usize = 1024;
const EDGES: usize = 4096;
pub(super) const BYTES: usize = 1 << 20;

pub(super) fn past(code: Code, path: &str) -> Issue {
    let (most, what) = match code {
        Code::TooManySteps => (STEPS, "steps"),
        Code::TooDeep => (DEPTH, "levels of nesting"),
        Code::TooManyItems => (ITEMS, "items or keys"),
        Code::TooManyNodes => (NODES, "nodes"),
        Code::TooManyEdges => (EDGES, "edges"),
        _ => (BYTES, "bytes in canonical form"),
    };
    Issue::new(code, path, format!("it is past the limit of {most} {what}"))
}

/// The first limit that the evidence at `at` is past. It need not fit the schema.
pub(super) fn check(evidence: &Value, at: &str) -> Option<Issue> {
    let length = |list: &Value| list.as_array().map_or(0, Vec::len);
    let topology = &evidence["topology"];
    let parents = topology["parentEdges"].as_object().into_iter().flat_map(|it| it.values());
    let counts = [
        (length(&evidence["bundle"]["steps"]) > STEPS, Code::TooManySteps, "/bundle/steps"),
        (length(&topology["nodes"]) > NODES, Code::TooManyNodes, "/topology/nodes"),
        (parents.map(length).sum::<usize>() > EDGES, Code::TooManyEdges, "/topology/parentEdges"),
    ];
    let count = counts.into_iter().find_map(|(is, code, path)| is.then(|| (code, path.into())));
    let size = || (canonical_size(evidence) > BYTES).then(|| (Code::TooLarge, String::new()));
    let (code, path) = count.or_else(|| shape(evidence, 1)).or_else(size)?;
    Some(past(code, &format!("{at}{path}")))
}

fn shape(value: &Value, depth: usize) -> Option<(Code, String)> {
    let within = |inner| shape(inner, depth + 1);
    match value {
        Value::Array(_) | Value::Object(_) if depth > DEPTH => Some((Code::TooDeep, "".into())),
        Value::Array(items) if items.len() > ITEMS => Some((Code::TooManyItems, "".into())),
        Value::Object(members) if members.len() > ITEMS => Some((Code::TooManyItems, "".into())),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(n, it)| within(it).map(|(code, path)| (code, format!("/{n}{path}")))),
        Value::Object(members) => members.iter().find_map(|(key, it)| {
            within(it).map(|(code, path)| (code, format!("/{}{path}", escaped(key))))
        }),
        _ => None,
    }
}

/// The canonical form differs from serde_json's only in the order of keys, and in its floats.
fn canonical_size(value: &Value) -> usize {
    struct Floats;
    impl Formatter for Floats {
        fn write_f64<W: io::Write + ?Sized>(&mut self, out: &mut W, it: f64) -> io::Result<()> {
            out.write_all(&serde_json_canonicalizer::to_vec(&it)?)
        }
    }
    let mut room = vec![0; BYTES + 1];
    let mut left = &mut room[..];
    let _full = value.serialize(&mut Serializer::with_formatter(&mut left, Floats));
    BYTES + 1 - left.len()
}
