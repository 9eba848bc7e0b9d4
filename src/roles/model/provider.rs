//! What a model's provider is sent, and what comes back.

use std::time::Duration;

use assize_kernel::{
    Digest, Frame,
    model::{CallOutcome, Destination, Invocation},
};
use serde_json::Value;

use crate::{Result, system};

/// All the text of one call.
pub(super) struct Prompt {
    pub(super) system: String,
    /// Messages and the model's replies by turns. The first and the last are messages.
    pub(super) turns: Vec<String>,
    pub(super) schema: &'static Value,
    /// Of the instruction alone.
    pub(super) instruction: Digest,
}

impl Prompt {
    pub(super) fn new(instruction: &str, schema: &'static Value, message: String) -> Self {
        let system = format!("{instruction}\n{schema}");
        Self {
            system,
            turns: vec![message],
            schema,
            instruction: Digest::of(instruction.as_bytes()),
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        [&self.system].into_iter().chain(&self.turns).map(String::as_str)
    }

    /// A constrained call sends the schema twice.
    pub(super) fn bytes(&self) -> usize {
        self.texts().map(str::len).sum::<usize>() + self.schema.to_string().len()
    }

    pub(super) fn digest(&self) -> Digest {
        self.texts().fold(&mut Frame::new("assize.material.v1"), Frame::field).finish()
    }
}

/// What came back.
pub(super) struct Answer {
    pub(super) invocation: Invocation,
    /// The model's text, or else what went wrong, in the provider's own words.
    pub(super) text: String,
    /// Whether it is worth another try, and how long the provider asks to wait.
    pub(super) retry: Option<Option<Duration>>,
}

impl Answer {
    pub(super) fn none(outcome: CallOutcome, why: impl ToString) -> Self {
        let invocation = Invocation {
            outcome,
            status: None,
            finish_reason: None,
            usage: None,
            response: None,
            reply_bytes: 0,
            reply: None,
        };
        Self { invocation, text: why.to_string(), retry: None }
    }
}

pub(super) fn credential(to: &Destination) -> Result<Option<String>, String> {
    if !cfg!(feature = "http-client") {
        return Err("this build has no HTTP client, so it calls no model".into());
    }
    let read = |name: &String| {
        system::credential(name)
            .ok_or(format!("{name} holds no credential for provider `{}`", to.id))
    };
    to.credential.as_ref().map(read).transpose()
}
