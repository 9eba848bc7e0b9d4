//! The configuration as it is written. Values keep their places, for error messages.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

pub(super) type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub(super) policies: Option<Vec<Text>>,
    pub(super) exclude: Vec<Text>,
    pub(super) fail_on: Option<Text>,
    pub(super) rules: BTreeMap<String, Text>,
    pub(super) max_exception_days: Option<u32>,
    pub(super) exception: Vec<Spanned<Exception>>,
    pub(super) role: Vec<Spanned<Role>>,
    pub(super) contract: Vec<Spanned<Contract>>,
    pub(super) provider: Vec<super::deep::Provider>,
    pub(super) deep: super::deep::Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Exception {
    pub(super) rule: Option<String>,
    pub(super) path: Option<Text>,
    pub(super) fingerprint: Option<Text>,
    pub(super) reason: Text,
    pub(super) approved_by: Option<String>,
    pub(super) expires: Spanned<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Role {
    id: Option<Text>,
    pub(super) uses: Option<Text>,
    #[serde(default)]
    pub(super) args: Vec<Text>,
    #[serde(default)]
    pub(super) trust_subject: bool,
    pub(super) command: Option<Spanned<Vec<String>>>,
    pub(super) output: Option<Text>,
    pub(super) ok_exit_codes: Option<Spanned<Vec<u8>>>,
    pub(super) timeout: Option<Text>,
    pub(super) lease: Option<Text>,
    pub(super) agent: Option<Text>,
    pub(super) mission: Option<Text>,
    #[serde(default)]
    pub(super) inputs: Vec<Text>,
    /// A command, or for an outside role the version itself.
    pub(super) version: Option<Spanned<Value>>,
    pub(super) each: Option<Vec<Text>>,
    pub(super) optional: Option<Spanned<bool>>,
    #[serde(default)]
    pub(super) context: Vec<Text>,
    pub(super) batch: Option<Spanned<u32>>,
    pub(super) reuse: Option<Text>,
    #[serde(default)]
    pub(super) env: Vec<Text>,
    #[serde(default)]
    pub(super) read: Vec<Text>,
    #[serde(default)]
    pub(super) write: Vec<Text>,
    pub(super) network: Option<bool>,
    pub(super) sandbox: Option<bool>,
    #[serde(default)]
    pub(super) retries: u32,
    #[serde(default)]
    pub(super) after: Vec<Text>,
}

impl Role {
    pub(super) fn id(&self) -> Option<&Text> {
        self.id.as_ref().or(self.uses.as_ref())
    }

    pub(super) fn has_globs(&self) -> bool {
        self.each.as_ref().is_some_and(|globs| !globs.is_empty())
    }

    /// Whether the operator expects its `each` to match a file.
    pub(super) fn needs_a_file(&self) -> bool {
        self.has_globs() && !self.optional.as_ref().is_some_and(|it| *it.get_ref())
    }

    /// The first of its keys that only a command has a use for.
    pub(super) fn key_of_a_command(&self) -> Option<&'static str> {
        let keys = [
            ("inputs", !self.inputs.is_empty()),
            ("version", self.version.as_ref().is_some_and(|it| !it.get_ref().is_str())),
            ("env", !self.env.is_empty()),
            ("read", !self.read.is_empty()),
            ("write", !self.write.is_empty()),
            ("network", self.network.is_some()),
            ("sandbox", self.sandbox.is_some()),
        ];
        keys.into_iter().find(|(_, is_given)| *is_given).map(|(key, _)| key)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contract {
    pub(super) id: Text,
    pub(super) weakness: Text,
    pub(super) control: Text,
    pub(super) severity: Text,
    pub(super) validators: Vec<Text>,
    pub(super) claim: Text,
    #[serde(default)]
    pub(super) rejections: Vec<Text>,
    #[serde(default)]
    pub(super) negative_controls: Vec<Text>,
    pub(super) min_lineages: Option<u32>,
    pub(super) mode: Option<Text>,
    pub(super) ecosystem: Option<Text>,
    pub(super) valid_from: Option<Spanned<Value>>,
    pub(super) valid_until: Option<Spanned<Value>>,
}
