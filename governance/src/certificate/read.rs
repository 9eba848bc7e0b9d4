//! Reading JSON that has exactly one canonical form, in bounded time and memory.
//!
//! serde_json does the reading, and this adds the certificate format's own limits and codes. The
//! reader in `assize-analysis` keeps every span, which a verification would pay for and not use.

use std::{cell::Cell, fmt};

use assize_kernel::text_of;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

use super::{Code, Issue, limits};

/// Bytes of a file, with its white space.
pub const LARGEST_FILE: usize = 32 << 20;
/// A certificate has a few levels and values around its evidence. [`limits`] is exact.
const DEEPEST: usize = limits::DEPTH + 4;
const MOST_VALUES: usize = limits::BYTES / 2 + 1024;

/// It takes UTF-8, or UTF-16 with its byte-order mark.
pub fn read(bytes: &[u8]) -> Result<Value, Issue> {
    if bytes.len() > LARGEST_FILE {
        let why = format!("a file may have {} MiB", LARGEST_FILE >> 20);
        return Err(Issue::new(Code::TooLarge, "", why));
    }
    let text = text_of(bytes).map_err(|_| Issue::new(Code::InvalidJson, "", "it is not UTF-8"))?;
    let code = Cell::new(Code::InvalidJson);
    let values = Cell::new(0);
    let mut json = serde_json::Deserializer::from_str(&text);
    let value = Strict { depth: 0, code: &code, values: &values }.deserialize(&mut json);
    value
        .and_then(|value| json.end().map(|()| value))
        .map_err(|why| Issue::new(code.get(), "", why))
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    /// Of the error, which serde carries only as text.
    code: &'a Cell<Code>,
    values: &'a Cell<usize>,
}

impl Strict<'_> {
    fn refuse<T, E: de::Error>(self, Issue { code, message, .. }: Issue) -> Result<T, E> {
        self.code.set(code);
        Err(E::custom(message))
    }

    fn inner(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    /// RFC 8785 writes every number as a double, so two such integers would have one hash.
    fn integer<E: de::Error>(self, exact: i128, value: Value) -> Result<Value, E> {
        if exact.unsigned_abs() <= 1 << 53 || (exact as f64).to_string() == exact.to_string() {
            return Ok(value);
        }
        let why = format!("a double cannot hold {exact}, so write it as a string");
        self.refuse(Issue::new(Code::UnsafeNumber, "", why))
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        self.values.set(self.values.get() + 1);
        if self.depth > DEEPEST {
            self.refuse(limits::past(Code::TooDeep, ""))
        } else if self.values.get() > MOST_VALUES {
            self.refuse(limits::past(Code::TooLarge, ""))
        } else {
            json.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.integer(value.into(), value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.integer(value.into(), value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.inner()).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut all = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            match all.entry(key) {
                Entry::Vacant(place) => {
                    place.insert(members.next_value_seed(self.inner())?);
                }
                Entry::Occupied(twice) => {
                    let why = format!("`{:.80}` is given twice", twice.key());
                    return self.refuse(Issue::new(Code::DuplicateKey, "", why));
                }
            }
        }
        Ok(all.into())
    }
}
