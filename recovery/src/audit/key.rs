//! Ed25519 keys, as text.

use std::{fmt, str::FromStr};

use assize_kernel::Digest;
use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signature, Signer, VerifyingKey};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "ed25519:";
/// What stands before an Ed25519 key in DER, by RFC 8410.
const SUBJECT_PUBLIC_KEY_INFO: [u8; 12] = *b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// Text that is no key. It is not repeated, since it may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotAKey(&'static str);

/// The key that signs checkpoints, bundles and attestations. As text, it is 64 hex digits.
#[derive(Clone)]
pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    /// The key that 32 secret, random bytes give.
    pub fn from_bytes(secret: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(secret))
    }

    /// The half that others verify with.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// The secret, as text that [`parse`](str::parse) reads.
    pub fn secret(&self) -> String {
        Digest(self.0.to_bytes()).to_string()
    }

    #[doc(hidden)]
    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SigningKey").field(&self.public()).finish()
    }
}

impl FromStr for SigningKey {
    type Err = NotAKey;

    fn from_str(text: &str) -> Result<Self, NotAKey> {
        let secret = text.trim().parse::<Digest>();
        let secret = secret.map_err(|_| NotAKey("a signing key is 64 hex digits"))?;
        Ok(Self::from_bytes(&secret.0))
    }
}

/// A signer. As text, it is `ed25519:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// As a PEM block, which cosign and OpenSSL read.
    pub fn pem(&self) -> String {
        let der = BASE64_STANDARD.encode([&SUBJECT_PUBLIC_KEY_INFO[..], &self.0].concat());
        format!("-----BEGIN PUBLIC KEY-----\n{der}\n-----END PUBLIC KEY-----\n")
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(message, &Signature::from_slice(signature)?))
            .is_ok()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", Digest(self.0))
    }
}

impl FromStr for PublicKey {
    type Err = NotAKey;

    fn from_str(text: &str) -> Result<Self, NotAKey> {
        let bytes = text.trim().strip_prefix(PREFIX).and_then(|hex| hex.parse::<Digest>().ok());
        let expected = NotAKey("a public key is `ed25519:` and 64 hex digits");
        bytes.map(|bytes| Self(bytes.0)).ok_or(expected)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = NotAKey;

    fn try_from(text: String) -> Result<Self, NotAKey> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}
