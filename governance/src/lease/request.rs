//! One effect that an agent means to have.

use std::collections::BTreeSet;

use assize_kernel::{Digest, limits};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Amount;

/// One effect that an agent means to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written")]
#[non_exhaustive]
pub struct Request {
    /// Such as `github`.
    pub service: String,
    /// Such as `issue.comment`.
    pub action: String,
    /// All that decides what it does. `amount` and `currency` count against a budget.
    pub context: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    service: String,
    action: String,
    #[serde(default)]
    context: Map<String, Value>,
    #[serde(default)]
    params: Map<String, Value>,
}

impl TryFrom<Written> for Request {
    type Error = String;

    fn try_from(Written { service, action, context, params }: Written) -> Result<Self, String> {
        Self::new(service, action, context).with_params(params)
    }
}

impl Request {
    /// A request with this context.
    pub fn new(
        service: impl Into<String>,
        action: impl Into<String>,
        context: Map<String, Value>,
    ) -> Self {
        Self { service: service.into(), action: action.into(), context }
    }

    /// Adds parameters to the context. They decide what the effect does too, so they are judged with it.
    pub fn with_params(mut self, params: Map<String, Value>) -> Result<Self, String> {
        for (name, value) in params {
            if *self.context.entry(&name).or_insert_with(|| value.clone()) != value {
                return Err(format!(
                    "`{name}` has one value in `context`, and another in `params`"
                ));
            }
        }
        Ok(self)
    }

    /// Null counts as absent.
    pub(super) fn field(&self, name: &str) -> Option<&Value> {
        self.context.get(name).filter(|value| !value.is_null())
    }

    pub(super) fn amount(&self) -> Result<Option<Amount>, &'static str> {
        self.context.get("amount").cloned().map(Amount::try_from).transpose()
    }

    /// Whether a budget has anything to say about it.
    pub(super) fn may_spend(&self) -> bool {
        self.context.contains_key("amount") || self.hides_amount()
    }

    /// Whether it shows signs of an amount that is not in `amount`: that name in another case, or
    /// a currency alone.
    pub(super) fn hides_amount(&self) -> bool {
        let misspelled = |name: &String| name != "amount" && name.eq_ignore_ascii_case("amount");
        self.context.keys().any(misspelled)
            || (self.field("currency").is_some() && !self.context.contains_key("amount"))
    }

    /// In lower case, the names that it has in several cases. A provider may read any of them.
    pub(super) fn ambiguous_fields(&self) -> BTreeSet<String> {
        let mut seen = BTreeSet::new();
        let names = self.context.keys().map(|name| name.to_ascii_lowercase());
        names.filter(|name| !seen.insert(name.clone())).collect()
    }

    /// Whether a provider may take its currency from another field than `currency`.
    pub(super) fn has_currency_elsewhere(&self) -> bool {
        let is_unstated = self.field("amount").is_some() && self.field("currency").is_none();
        let others = self.context.keys().filter(|name| *name != "currency");
        others
            .map(|name| name.to_ascii_lowercase())
            .any(|name| name == "currency" || (is_unstated && name.contains("currency")))
    }

    /// A name with a space in it could slip past a deny list, and be trimmed by a provider.
    pub(super) fn is_well_formed(&self) -> bool {
        let is_name = |name: &String| {
            (1..=limits::NAME).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_graphic())
        };
        is_name(&self.service) && is_name(&self.action)
    }

    /// As it is stored, with its keys in order, and the hash of that.
    pub(super) fn encoded(&self) -> (Vec<u8>, Digest) {
        let bytes = serde_json::to_vec(self).unwrap_or_default();
        let hash = Digest::of(&bytes);
        (bytes, hash)
    }
}
