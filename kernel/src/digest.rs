//! BLAKE3 digests, and the one framing used for anything hashed from several parts.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const HALF: usize = 16;

/// A BLAKE3 digest, written as 64 lower-case hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The plain BLAKE3 digest of `bytes`, as `b3sum` prints it.
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    /// Its first half, and then the second half of `other`. A secret's fingerprint is made so:
    /// the first half names its rule and its file, and outlasts any edit of that file.
    pub fn spliced(mut self, other: Self) -> Self {
        self.0[HALF..].copy_from_slice(&other.0[HALF..]);
        self
    }

    pub(crate) fn begins_like(&self, other: &Self) -> bool {
        self.0[..HALF] == other.0[..HALF]
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(const_hex::const_encode::<32, false>(&self.0).as_str())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected 64 hex digits")]
pub struct NotADigest;

impl FromStr for Digest {
    type Err = NotADigest;

    fn from_str(hex: &str) -> Result<Self, NotADigest> {
        // The decoder would also take a `0x` before the digits.
        let bytes = const_hex::decode_to_array(hex).ok().filter(|_| hex.len() == 64);
        bytes.map(Self).ok_or(NotADigest)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Hex;
        impl de::Visitor<'_> for Hex {
            type Value = Digest;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("64 hex digits")
            }

            fn visit_str<E: de::Error>(self, hex: &str) -> Result<Digest, E> {
                hex.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Hex)
    }
}

/// Hashes a domain tag and then fields, each preceded by its length as 8 big-endian bytes.
pub struct Frame(blake3::Hasher);

impl Frame {
    pub fn new(tag: &str) -> Self {
        let mut frame = Self(blake3::Hasher::new());
        frame.field(tag);
        frame
    }

    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_be_bytes()).update(bytes);
        self
    }

    /// A field of 8 big-endian bytes.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.field(number.to_be_bytes())
    }

    pub fn finish(&self) -> Digest {
        self.0.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_field_boundary_changes_the_digest() {
        let digest = |a, b| Frame::new("t").field(a).field(b).finish();
        assert_ne!(digest("ab", "c"), digest("a", "bc"));
    }

    #[test]
    fn framing_is_length_then_bytes() {
        let bytes = b"\0\0\0\0\0\0\0\x01t\0\0\0\0\0\0\0\x02ab";
        assert_eq!(Frame::new("t").field("ab").finish(), Digest::of(bytes));
    }
}
