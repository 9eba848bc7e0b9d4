//! RFC 8785, the one spelling of a value that is hashed.

use std::io;

use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};

/// Its integers must be ones that [`read`](super::read) accepts.
///
/// The canonicalizer sorts and buffers every object, which takes most of a verification's time.
/// Keys are nearly always in its order already, and then only floats are spelt otherwise.
pub(super) fn canonical(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Only a number that is not finite can fail, and a value cannot hold one.
    let _ = if is_in_order(value) {
        value.serialize(&mut Serializer::with_formatter(&mut bytes, JsFloats))
    } else {
        serde_json_canonicalizer::to_writer(value, &mut bytes)
    };
    bytes
}

fn is_in_order(value: &Value) -> bool {
    let precedes = |a: &&String, b: &&String| {
        if a.is_ascii() && b.is_ascii() { a < b } else { a.encode_utf16().lt(b.encode_utf16()) }
    };
    match value {
        Value::Array(items) => items.iter().all(is_in_order),
        Value::Object(members) => {
            members.keys().is_sorted_by(precedes) && members.values().all(is_in_order)
        }
        _ => true,
    }
}

struct JsFloats;

impl Formatter for JsFloats {
    fn write_f64<W: io::Write + ?Sized>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        out.write_all(ryu_js::Buffer::new().format_finite(value).as_bytes())
    }
}
