//! The closed objects of bundles, topologies and identities, as tables.

use std::collections::BTreeSet;

use assize_kernel::Digest;
use jiff::Timestamp;
use serde_json::Value;

use super::{Code, Issue, report::escaped};

#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// What must hold, the code if it does not, and what was expected.
    Leaf(fn(&Value) -> bool, Code, &'static str),
    /// A name that ends in `?` may be left out.
    Object(&'static [(&'static str, Shape)]),
    /// One or more.
    List(&'static Shape),
}

use Shape::{Leaf, List, Object};

const fn leaf(holds: fn(&Value) -> bool, expected: &'static str) -> Shape {
    Leaf(holds, Code::InvalidValue, expected)
}

pub(super) const ANY: Shape = leaf(|_| true, "");
pub(super) const NAME: Shape = leaf(is_name, "a string that is not empty");
pub(super) const TIME: Shape =
    Leaf(|it| time(it).is_some(), Code::InvalidTimestamp, "an RFC 3339 time");
pub(super) const UUID: Shape = Leaf(is_uuid, Code::InvalidUuid, "a UUID");
pub(super) const SHA256: Shape =
    leaf(|it| hex_after("sha256:", it).is_some(), "`sha256:` and 64 lower-case hex digits");

pub(super) const STEP: Shape = Object(&[
    ("stepId", Leaf(is_v4, Code::InvalidUuid, "a UUID of version 4")),
    ("nodeName", NAME),
    (
        "parentStepIds",
        Leaf(|it| each(it, is_v4), Code::InvalidParentIds, "a list of UUIDs of version 4"),
    ),
    ("timestampUtc", TIME),
    ("durationMs", leaf(|it| it.as_f64().is_some_and(|ms| ms >= 0.0), "a number, 0 or more")),
    ("signals", leaf(Value::is_object, "an object")),
    ("metadata", leaf(Value::is_object, "an object")),
    (
        "stateHash",
        Leaf(|it| hex_after("", it).is_some(), Code::InvalidStateHash, "64 lower-case hex digits"),
    ),
]);

pub(super) const BUNDLE: Shape = Object(&[
    ("bundleId", UUID),
    ("threadId", NAME),
    ("steps", List(&STEP)),
    ("startedAt", TIME),
    ("completedAt", TIME),
    (
        "terminalPath",
        leaf(is_terminal_path, "happy_path, cbf_block, loop_breaker, nemo_block or unknown"),
    ),
]);

const TOPOLOGY: Shape = Object(&[
    ("nodes", leaf(|it| each(it, is_name) && is_set(it), "a list of different names")),
    ("parentEdges", leaf(is_edges, "an object of lists of names")),
    ("terminalNode", NAME),
    ("interruptNode?", leaf(|it| it.is_null() || is_name(it), "a name")),
    ("attestationNodes?", leaf(|it| each(it, is_name), "a list of names")),
]);

pub(super) const EVIDENCE: Shape = Object(&[("bundle", BUNDLE), ("topology?", TOPOLOGY)]);

pub(super) const IDENTITY: Shape = Object(&[
    ("provider", NAME),
    ("sub", NAME),
    ("assertionHash", SHA256),
    ("verified", leaf(Value::is_boolean, "true or false")),
]);

impl Shape {
    pub(super) fn issues(self, value: &Value, at: &str) -> Vec<Issue> {
        let expected = |code, what| vec![Issue::new(code, at, format!("expected {what}"))];
        match (self, value) {
            (Leaf(holds, ..), _) if holds(value) => vec![],
            (Leaf(_, code, what), _) => expected(code, what),
            (List(item), Value::Array(items)) if !items.is_empty() => (items.iter().enumerate())
                .flat_map(|(n, it)| item.issues(it, &format!("{at}/{n}")))
                .collect(),
            (List(_), _) => expected(Code::InvalidValue, "a list of one or more"),
            (Object(wanted), Value::Object(found)) => {
                let is_known =
                    |key: &str| wanted.iter().any(|it| it.0.trim_end_matches('?') == key);
                let extra = found.keys().filter(|key| !is_known(key)).map(|key| {
                    let path = format!("{at}/{}", escaped(key));
                    Issue::new(Code::UnknownMember, path, "there is no such member")
                });
                let members = wanted.iter().flat_map(|(written, shape)| {
                    let name = written.trim_end_matches('?');
                    let path = format!("{at}/{name}");
                    match found.get(name) {
                        Some(member) => shape.issues(member, &path),
                        None if name != *written => vec![],
                        None => vec![Issue::new(Code::MissingMember, path, "it is missing")],
                    }
                });
                extra.chain(members).collect()
            }
            (Object(_), _) => expected(Code::InvalidValue, "an object"),
        }
    }
}

/// Empty, if it is no string.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty, if it is no list.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// jiff also reads forms of ISO 8601 that RFC 3339 does not have.
pub(super) fn time(value: &Value) -> Option<Timestamp> {
    let text = text(value).to_ascii_uppercase();
    let zone = text.get(19..)?.trim_start_matches(|it: char| it == '.' || it.is_ascii_digit());
    let fits = fits(&text[..19], "0000-00-00T00:00:00", u8::is_ascii_digit)
        && ["Z", "+00:00", "-00:00"].iter().any(|form| fits(zone, form, u8::is_ascii_digit));
    text.parse().ok().filter(|_| fits)
}

pub(super) fn hex_after(prefix: &str, value: &Value) -> Option<Digest> {
    let hex = text(value).strip_prefix(prefix)?;
    hex.parse().ok().filter(|_| !hex.contains(char::is_uppercase))
}

/// Whether the text is the form, with a digit for each `0`.
fn fits(text: &str, form: &str, is_digit: fn(&u8) -> bool) -> bool {
    let fit = |(byte, wanted)| if wanted == b'0' { is_digit(&byte) } else { byte == wanted };
    text.len() == form.len() && text.bytes().zip(form.bytes()).all(fit)
}

fn is_uuid(value: &Value) -> bool {
    fits(text(value), "00000000-0000-0000-0000-000000000000", u8::is_ascii_hexdigit)
}

fn is_v4(value: &Value) -> bool {
    let bytes = text(value).as_bytes();
    is_uuid(value) && bytes[14] == b'4' && b"89abAB".contains(&bytes[19])
}

fn is_name(value: &Value) -> bool {
    !text(value).is_empty()
}

fn is_terminal_path(value: &Value) -> bool {
    ["happy_path", "cbf_block", "loop_breaker", "nemo_block", "unknown"].contains(&text(value))
}

fn each(list: &Value, holds: fn(&Value) -> bool) -> bool {
    list.as_array().is_some_and(|items| items.iter().all(holds))
}

fn is_set(list: &Value) -> bool {
    items(list).iter().map(text).collect::<BTreeSet<_>>().len() == items(list).len()
}

fn is_edges(value: &Value) -> bool {
    value.as_object().is_some_and(|edges| edges.values().all(|parents| each(parents, is_name)))
}
