//! One call of a model: its review, its reservation and its settlement. None holds any text.

use serde::{Deserialize, Serialize};

use super::{Grant, Sensitivity};
use crate::{AttemptId, Digest, State, is_default};

/// No token is shorter than a byte. This many more allow for a provider's own template.
const TEMPLATE_TOKENS: u64 = 1024;
/// A count that gives a token more bytes than this is false, or the provider dropped input.
const MOST_BYTES_A_TOKEN: u32 = 32;

/// What a runner means to send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub grant: Grant,
    pub material: Material,
}

/// The facts of a redacted text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Material {
    /// Of the instruction, the schema and the message together.
    pub digest: Digest,
    pub bytes: u32,
    pub prompt: Digest,
    /// One for each slice of the grant.
    pub slices: Vec<Screened>,
    /// Whether redaction left nothing that any scanner finds.
    pub cleared: bool,
}

impl Material {
    pub fn most_tokens(bytes: u32, output_tokens: u32) -> u64 {
        u64::from(bytes) + TEMPLATE_TOKENS + u64::from(output_tokens)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Screened {
    pub sensitivity: Sensitivity,
    #[serde(default, skip_serializing_if = "is_default")]
    pub redactions: Vec<Redaction>,
}

/// A secret that a placeholder stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redaction {
    pub kind: String,
    pub line: u32,
    /// In bytes, from 1.
    pub column: u32,
    /// Its HMAC-SHA-256 under a key of the host.
    pub fingerprint: Digest,
}

named! {
    /// What is asked of material before it is sent, in this order.
    pub enum Check {
        Scope = "scope",
        Integrity = "integrity",
        Sensitivity = "sensitivity",
        Redaction = "redaction",
        Egress = "egress",
        Budget = "budget",
        Need = "need",
    }
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    pub outcome: CallOutcome,
    /// The HTTP status, if one came.
    pub status: Option<u16>,
    pub finish_reason: Option<String>,
    /// As the provider gave it.
    pub usage: Option<Usage>,
    /// The digest of the provider's answer.
    pub response: Option<Digest>,
    /// The size of the model's text in it.
    pub reply_bytes: u32,
}

named! {
    pub enum CallOutcome {
        /// The model ended its reply by itself.
        Answered = "answered",
        /// The model refused, or was cut off.
        Unfinished = "unfinished",
        /// The provider turned the request away, or never had it.
        Declined = "declined",
        Unknown = "unknown",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    pub input: u32,
    pub output: u32,
}

/// A call, as the state remembers it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub attempt: AttemptId,
    pub grant: Digest,
    pub repair: bool,
    pub(crate) bytes: u32,
    pub(crate) output_tokens: u32,
    /// Its reservation, until a settlement shows that it cost less.
    pub charged: u64,
    pub outcome: Option<CallOutcome>,
    /// Only if it can be true.
    pub usage: Option<Usage>,
}

impl Call {
    pub(crate) fn reserved(Proposal { grant, material }: &Proposal) -> Self {
        let terms = grant.terms();
        let bytes = material.bytes;
        Self {
            attempt: terms.attempt,
            grant: grant.digest(),
            repair: terms.categories.contains(&super::Category::Reply),
            bytes,
            output_tokens: terms.output_tokens,
            charged: Material::most_tokens(bytes, terms.output_tokens),
            outcome: None,
            usage: None,
        }
    }

    pub(crate) fn settled(self, invocation: &Invocation) -> Self {
        let credible = |usage: &Usage| {
            let least = |bytes: u32| bytes / MOST_BYTES_A_TOKEN;
            usage.input >= least(self.bytes).max(1)
                && u64::from(usage.input) <= Material::most_tokens(self.bytes, 0)
                && (least(invocation.reply_bytes)..=self.output_tokens).contains(&usage.output)
        };
        let usage = invocation.usage.filter(credible);
        let reported = invocation.usage.map_or(0, |it| u64::from(it.input) + u64::from(it.output));
        let charged = match invocation.outcome {
            CallOutcome::Declined => 0,
            CallOutcome::Answered | CallOutcome::Unfinished if usage.is_some() => reported,
            _ => self.charged.max(reported),
        };
        Self { charged, outcome: Some(invocation.outcome), usage, ..self }
    }

    /// Whether its reply may be used.
    pub fn counts(&self) -> bool {
        self.outcome == Some(CallOutcome::Answered) && self.usage.is_some()
    }
}

impl State {
    /// With their numbers, which count from 0 in the assessment.
    pub fn calls_of(&self, attempt: AttemptId) -> impl Iterator<Item = (usize, &Call)> {
        self.calls.iter().enumerate().filter(move |(_, call)| call.attempt == attempt)
    }

    pub fn budget(&self) -> u64 {
        self.plan.deep.as_ref().map_or(0, |deep| deep.budget).saturating_add(self.added_tokens)
    }

    /// The tokens that are spent for good, and those that calls in flight hold.
    pub fn charges(&self) -> (u64, u64) {
        self.calls.iter().fold((0, 0), |(spent, held), call| {
            let running = self.attempts.get(call.attempt.0).is_some_and(|it| it.is_running());
            if running && call.outcome.is_none() {
                (spent, held + call.charged)
            } else {
                (spent + call.charged, held)
            }
        })
    }
}
