//! RFC 8785, the one spelling of a value that is hashed.
//!
//! serde_json's compact form differs from it only in the order of keys and the spelling of floats.
//! The crates that do the whole job buffer every object, which would take most of a verification's
//! time, so one of them serves only as the tests' reference.

use std::{cmp::Ordering, io};

use serde::{Serialize, Serializer};
use serde_json::{Value, ser::Formatter};

/// Its integers must be ones that [`read`](super::read) accepts.
pub(super) fn canonical(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut json = serde_json::Serializer::with_formatter(&mut bytes, JsFloats);
    // Only a number that is not finite can fail, and a value cannot hold one.
    let _ = Sorted(value).serialize(&mut json);
    bytes
}

/// A value whose keys are written in the order of their UTF-16 code units.
struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => json.collect_seq(items.iter().map(Sorted)),
            Value::Object(object) => {
                let members = object.iter().map(|(key, value)| (key, Sorted(value)));
                if object.keys().is_sorted_by(|a, b| key_order(a, b).is_lt()) {
                    return json.collect_map(members);
                }
                let mut members: Vec<_> = members.collect();
                members.sort_by(|(a, _), (b, _)| key_order(a, b));
                json.collect_map(members)
            }
            scalar => scalar.serialize(json),
        }
    }
}

fn key_order(a: &str, b: &str) -> Ordering {
    if a.is_ascii() && b.is_ascii() { a.cmp(b) } else { a.encode_utf16().cmp(b.encode_utf16()) }
}

struct JsFloats;

impl Formatter for JsFloats {
    fn write_f64<W: io::Write + ?Sized>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        out.write_all(ryu_js::Buffer::new().format_finite(value).as_bytes())
    }
}
