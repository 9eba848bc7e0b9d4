//! The profile's limits on evidence. They are checked before anything is hashed.

use serde_json::Value;

use super::{Code, Issue, canonical::canonical, report::escaped};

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

/// The canonical form of the evidence at `at`, or the first limit that it is past. It need not fit
/// the schema.
pub(super) fn check(evidence: &Value, at: &str) -> Result<Vec<u8>, Issue> {
    let length = |list: &Value| list.as_array().map_or(0, Vec::len);
    let topology = &evidence["topology"];
    let parents = topology["parentEdges"].as_object().into_iter().flat_map(|it| it.values());
    let counts = [
        (length(&evidence["bundle"]["steps"]) > STEPS, Code::TooManySteps, "/bundle/steps"),
        (length(&topology["nodes"]) > NODES, Code::TooManyNodes, "/topology/nodes"),
        (parents.map(length).sum::<usize>() > EDGES, Code::TooManyEdges, "/topology/parentEdges"),
    ];
    let count = counts.into_iter().find_map(|(is, code, path)| is.then(|| (code, path.into())));
    if let Some((code, path)) = count.or_else(|| shape(evidence, 1)) {
        return Err(past(code, &format!("{at}{path}")));
    }
    Some(canonical(evidence))
        .filter(|bytes| bytes.len() <= BYTES)
        .ok_or_else(|| past(Code::TooLarge, at))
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
