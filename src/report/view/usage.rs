//! What model roles cost, and what they would be sent.

use assize_kernel::{
    AttemptId, Plan, State, counted,
    model::{Destination, Material},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Sensitivity;

/// Of source code, for an estimate.
const USUAL_BYTES_PER_TOKEN: u64 = 4;

/// The calls of one attempt.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// How many it made, retries included.
    pub calls: u64,
    /// How many more an earlier reply answered, at no cost.
    #[serde(default)]
    pub reused_calls: u64,
    /// As the provider counted them.
    pub input_tokens: u64,
    /// As the provider counted them, with those of reasoning.
    pub output_tokens: u64,
    /// Those, and the whole reservation of each call whose cost is not known.
    pub charged_tokens: u64,
}

impl Usage {
    pub(super) fn new(state: &State, attempt: AttemptId) -> Option<Self> {
        let mut total = Self::default();
        for (_, call) in state.calls_of(attempt) {
            let usage = call.usage.unwrap_or_default();
            total.calls += u64::from(!call.is_reused);
            total.reused_calls += u64::from(call.is_reused);
            total.input_tokens += u64::from(usage.input);
            total.output_tokens += u64::from(usage.output) + u64::from(usage.reasoning);
            total.charged_tokens += call.charged;
        }
        (total.calls + total.reused_calls > 0).then_some(total)
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { calls, reused_calls, input_tokens, output_tokens, charged_tokens } = self;
        let mut calls = counted(*calls, "call");
        if *reused_calls > 0 {
            calls += &format!(" and {reused_calls} reused");
        }
        write!(
            f,
            "{calls}, {input_tokens} tokens in, {output_tokens} out, {charged_tokens} charged"
        )
    }
}

/// The tokens of a deep assessment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Budget {
    /// What it may use, with all that was added.
    pub tokens: u64,
    /// What is spent or reserved.
    pub charged_tokens: u64,
}

impl Budget {
    pub(super) fn new(state: &State) -> Option<Self> {
        let (spent, held) = state.charges();
        state
            .plan
            .deep
            .as_ref()
            .map(|_| Self { tokens: state.budget(), charged_tokens: spent + held })
    }
}

/// What a deep assessment would send, and where.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Egress {
    /// The budget. No call is made that could pass it.
    pub most_tokens: u64,
    /// Each of them may be sent every file.
    pub recipients: Vec<Recipient>,
    /// The files, whose secrets are redacted first.
    pub files: Vec<SentFile>,
    /// Their size, as they are sent.
    pub bytes: u64,
    /// The parts into which they are cut.
    #[serde(default)]
    pub parts: u64,
    /// The parts that earlier replies answer, and that are not sent again.
    #[serde(default)]
    pub reused_parts: u64,
    /// If not, new hypotheses may have some of those parts read again.
    #[serde(default)]
    pub reuses_threat_model: bool,
}

/// A provider, and the roles that call it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Recipient {
    /// Its id in the configuration.
    pub provider: String,
    /// Its address.
    pub url: String,
    /// The model.
    pub model: String,
    /// The model roles.
    pub roles: Vec<String>,
    /// The attempts that are planned for them.
    pub attempts: u64,
    /// Those of them that earlier replies would answer in full, or that would have nothing to judge.
    #[serde(default)]
    pub free_attempts: u64,
    /// The most that one call of each of the others could cost.
    pub most_tokens: u64,
}

/// A file that would be sent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SentFile {
    /// Relative to the subject.
    pub path: String,
    /// How sensitive it is.
    pub sensitivity: Sensitivity,
}

impl Egress {
    /// `free` has the indexes of the roles that would make no call.
    pub(crate) fn new(
        plan: &Plan,
        sent: &[(String, Sensitivity)],
        bytes: usize,
        free: &[usize],
    ) -> Option<Self> {
        let deep = plan.deep.as_ref()?;
        let recipient = |to: &Destination| {
            let own = plan
                .roles
                .iter()
                .filter_map(|role| role.model())
                .filter(|it| it.destination == to.id);
            let mut roles: Vec<_> = own.map(|model| model.definition.clone()).collect();
            let attempts = roles.len() as u64;
            roles.sort();
            roles.dedup();
            let is_own = |role: &&usize| plan.destination_of(&plan.roles[**role]) == Some(to);
            let free_attempts = free.iter().filter(is_own).count() as u64;
            let one_call = Material::most_tokens(to.input_bytes, to.output_tokens);
            let most_tokens = deep.budget.min((attempts - free_attempts) * one_call);
            Recipient {
                provider: to.id.clone(),
                url: to.url.clone(),
                model: to.model.clone(),
                roles,
                attempts,
                free_attempts,
                most_tokens,
            }
        };
        Some(Self {
            most_tokens: deep.budget,
            recipients: deep.destinations.iter().map(recipient).collect(),
            files: sent
                .iter()
                .cloned()
                .map(|(path, sensitivity)| SentFile { path, sensitivity })
                .collect(),
            bytes: bytes as u64,
            parts: 0,
            reused_parts: 0,
            reuses_threat_model: false,
        })
    }

    /// In words, a line for each fact.
    pub(crate) fn lines(&self) -> Vec<String> {
        let count = |&class: &Sensitivity| {
            let files = self.files.iter().filter(|file| file.sensitivity == class).count();
            (files > 0).then(|| format!("{files} {class}"))
        };
        let classes: Vec<_> = Sensitivity::ALL.iter().filter_map(count).collect();
        let mut lines = vec![format!(
            "It sends {}, {} bytes after redaction: {}",
            counted(self.files.len(), "file"),
            self.bytes,
            classes.join(", ")
        )];
        let (parts, reused) = (counted(self.parts, "part"), self.reused_parts);
        lines.push(format!(
            "Of its {parts}, {} must be read, and earlier replies answer {reused}. Examiners are \
             called only for a part with candidates",
            self.parts - reused
        ));
        if reused > 0 && !self.reuses_threat_model {
            lines.push("The threat modeler runs again, so up to 20 more parts may be read".into());
        }
        lines.extend(self.recipients.iter().map(|to| {
            let Recipient { model, url, roles, most_tokens, .. } = to;
            let attempts = counted(to.attempts - to.free_attempts, "attempt");
            format!(
                "To {model} at {url}, for {}: at most {attempts}, whose first calls reserve up to {most_tokens} tokens",
                roles.join(", ")
            )
        }));
        lines.push(format!("It costs at most {} tokens, which is its budget", self.most_tokens));
        let unread = self.bytes / self.parts.max(1) * (self.parts - reused);
        let tokens = unread / USUAL_BYTES_PER_TOKEN;
        if tokens > self.most_tokens {
            lines.push(format!(
                "Reading its parts once takes about {tokens} tokens, so the budget is likely to run out first"
            ));
        }
        lines
    }
}
