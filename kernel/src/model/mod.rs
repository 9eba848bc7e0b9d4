//! Roles that a language model carries out: what is planned for them, what they may be shown,
//! and what their calls cost.

mod call;
mod grant;

pub use call::{
    Call, CallOutcome, Check, Invocation, Material, Proposal, Redaction, Reused, Screened, Usage,
};
pub use grant::{Category, Grant, RequestFault, SliceRequest, Terms};
use serde::{Deserialize, Serialize};

use crate::{Digest, Time, is_default};

/// The part of a plan that its model roles share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deep {
    /// Tokens, for all roles together.
    pub budget: u64,
    pub destinations: Vec<Destination>,
    /// Globs of the files that no model is shown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// A second scanner, which must clear all that is sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scanner: Vec<String>,
    /// For how long a reply that another assessment got may be used again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reuse_ms: Option<u64>,
}

/// A model, and what the operator allows it to receive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub id: String,
    pub api: Api,
    pub url: String,
    pub model: String,
    /// Models of one family are not independent of each other.
    pub family: String,
    /// The name of the variable that holds the credential.
    pub credential: Option<String>,
    pub allows: Vec<Sensitivity>,
    /// The first instant at which nothing may be sent.
    pub until: Time,
    pub input_bytes: u32,
    pub output_tokens: u32,
    /// The tokens of a prompt and its reply together, if the operator has given them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context_tokens: Option<u32>,
    pub timeout_ms: u64,
    /// Whether the output is constrained to its schema.
    pub constrained: bool,
}

impl Destination {
    /// A secret in a restricted file needs both to be allowed.
    pub fn takes(&self, path: &str, sensitivity: Sensitivity) -> bool {
        [sensitivity_of(path), sensitivity].iter().all(|class| self.allows.contains(class))
    }
}

named! {
    /// The protocol that a provider speaks.
    #[non_exhaustive]
    pub enum Api {
        /// OpenAI's own chat completions.
        OpenAi = "openai",
        /// Chat completions, as llama.cpp, vLLM and Ollama serve them.
        Compatible = "openai-compatible",
        /// Anthropic's Messages.
        Anthropic = "anthropic",
    }
}

named! {
    /// How much harm a file could do elsewhere, from least to most.
    #[non_exhaustive]
    pub enum Sensitivity {
        /// Any file of a subject.
        Protected = "PROTECTED_SOURCE",
        /// A file whose name says that it holds credentials or keys.
        Restricted = "RESTRICTED_SOURCE",
        /// A file in which a secret was found. It is sent only redacted.
        SecretBearing = "SECRET_BEARING_SOURCE",
    }
}

/// The least sensitivity that a file of this name can have.
pub fn sensitivity_of(path: &str) -> Sensitivity {
    const BEGINNINGS: [&str; 5] = [".env", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
    const ENDS: [&str; 14] = [
        ".env",
        ".npmrc",
        "netrc",
        ".pypirc",
        ".pgpass",
        ".htpasswd",
        ".pem",
        ".key",
        ".p8",
        ".p12",
        ".pfx",
        ".ppk",
        ".jks",
        ".keystore",
    ];
    let path = path.to_ascii_lowercase();
    let restricted = path.contains("credential")
        || path.split('/').any(|part| BEGINNINGS.iter().any(|it| part.starts_with(it)))
        || ENDS.iter().any(|end| path.ends_with(end));
    if restricted { Sensitivity::Restricted } else { Sensitivity::Protected }
}

/// One small part of a model role's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// The name that its parts share, and by which contracts know it.
    pub definition: String,
    pub version: u32,
    pub prompt: Digest,
    pub schema: Digest,
    pub destination: String,
    /// What it may be told.
    pub categories: Vec<Category>,
    /// What it reads. An examiner reads what its finder did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slices: Vec<Slice>,
    /// The finder whose candidates it judges.
    #[serde(default, skip_serializing_if = "is_default")]
    pub examines: Option<String>,
    /// Whether each attempt may have one reply's syntax repaired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repair: bool,
}

/// One version of a model role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub definition: String,
    pub version: u32,
    pub prompt: Digest,
    pub schema: Digest,
}

/// Lines of a frozen file. Both ends are included, and count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slice {
    pub path: String,
    pub digest: Digest,
    pub first: u32,
    pub last: u32,
}

named! {
    /// What makes two proofs independent.
    #[derive(Default)]
    pub enum Independence {
        #[default]
        Role = "role",
        ModelFamily = "model-family",
    }
}
