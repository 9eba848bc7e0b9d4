//! One call of a model: its review, its reservation and its settlement. None holds any text.

use serde::{Deserialize, Serialize};

use super::{Grant, Sensitivity};
use crate::{AttemptId, Digest, Frame, Plan, Role, State, Time, is_default};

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
    /// If it has one, nothing is sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reused: Option<Reused>,
}

/// The reply that an earlier call with the same key got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reused {
    /// The assessment that paid for it. `None` if this one has had it already.
    pub assessment: Option<String>,
    pub reply: Digest,
}

/// The facts of a redacted text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Material {
    /// Of the instruction, the schema and all messages together.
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
    /// The blob of that text, redacted, if it may be used again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: Option<Digest>,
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
    /// Tokens of reasoning that `output` leaves out. The limit on a reply may not hold for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: u32,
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
    /// Two calls with one key put the same text to the same model.
    pub key: Digest,
    /// The blob of a reply that counts, and may be used again.
    pub reply: Option<Digest>,
    /// Whether it took that reply from an earlier call, and sent nothing.
    pub is_reused: bool,
    pub settled_at: Option<Time>,
}

impl Plan {
    /// The key of a call of this role with the material of this digest.
    pub fn call_key(&self, role: &Role, material: Digest) -> Digest {
        let mut frame = Frame::new("assize.call.v1");
        frame.field(material.0).field(self.reuse_within.as_deref().unwrap_or_default());
        if let Some(to) = self.destination_of(role) {
            frame.field(to.api.name()).field(&to.url).field(&to.model);
            frame.number(to.output_tokens.into()).number(to.constrained.into());
        }
        frame.finish()
    }

    /// For how long a reply that another assessment got may serve this one.
    pub fn replies_last_ms(&self) -> Option<u64> {
        self.deep.as_ref()?.reuse_ms.filter(|_| !self.no_reuse)
    }
}

impl Call {
    pub(crate) fn new(state: &State, Proposal { grant, material, reused }: &Proposal) -> Self {
        let terms = grant.terms();
        let bytes = material.bytes;
        let role = state.attempts.get(terms.attempt.0).map(|attempt| state.role_of(attempt));
        let most = Material::most_tokens(bytes, terms.output_tokens);
        Self {
            attempt: terms.attempt,
            grant: grant.digest(),
            repair: terms.categories.contains(&super::Category::Reply),
            bytes,
            output_tokens: terms.output_tokens,
            charged: if reused.is_some() { 0 } else { most },
            outcome: reused.as_ref().map(|_| CallOutcome::Answered),
            usage: None,
            key: role.map(|role| state.plan.call_key(role, material.digest)).unwrap_or_default(),
            reply: reused.as_ref().map(|reused| reused.reply),
            is_reused: reused.is_some(),
            settled_at: None,
        }
    }

    pub(crate) fn settled(self, invocation: &Invocation, at: Time) -> Self {
        let credible = |usage: &Usage| {
            let least = |bytes: u32| bytes / MOST_BYTES_A_TOKEN;
            usage.input >= least(self.bytes).max(1)
                && u64::from(usage.input) <= Material::most_tokens(self.bytes, 0)
                && (least(invocation.reply_bytes)..=self.output_tokens).contains(&usage.output)
        };
        let usage = invocation.usage.filter(credible);
        let Usage { input, output, reasoning } = invocation.usage.unwrap_or_default();
        let reported = [input, output, reasoning].into_iter().map(u64::from).sum();
        let charged = match invocation.outcome {
            CallOutcome::Declined => 0,
            CallOutcome::Answered | CallOutcome::Unfinished if usage.is_some() => reported,
            _ => self.charged.max(reported),
        };
        let outcome = Some(invocation.outcome);
        let call = Self { charged, outcome, usage, settled_at: Some(at), ..self };
        Self { reply: invocation.reply.filter(|_| call.counts()), ..call }
    }

    /// Whether its reply may be used.
    pub fn counts(&self) -> bool {
        self.outcome == Some(CallOutcome::Answered) && (self.usage.is_some() || self.is_reused)
    }
}

impl State {
    /// With their numbers, which count from 0 in the assessment.
    pub fn calls_of(&self, attempt: AttemptId) -> impl Iterator<Item = (usize, &Call)> {
        self.calls.iter().enumerate().filter(move |(_, call)| call.attempt == attempt)
    }

    /// The latest reply that it has had to a call with this key.
    pub fn reply_to(&self, key: Digest) -> Option<Digest> {
        self.calls.iter().rev().filter(|call| call.key == key).find_map(|call| call.reply)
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
