//! What a model's provider is sent, and what comes back.

use std::time::Duration;

use assize_kernel::model::{CallOutcome, Destination, Invocation};
use serde_json::Value;

use crate::{Result, system};

/// All the text of one call.
pub(super) struct Prompt {
    pub(super) system: String,
    pub(super) message: String,
    pub(super) schema: &'static Value,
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
