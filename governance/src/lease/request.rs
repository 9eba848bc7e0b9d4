//! One effect that an agent means to have.

use assize_kernel::{Digest, limits};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One effect that an agent means to have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Request {
    /// Such as `github`.
    pub service: String,
    /// Such as `issue.comment`.
    pub action: String,
    /// All that decides what it does. `amount` and `currency` count against a budget.
    #[serde(default)]
    pub context: Map<String, Value>,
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

    /// Null counts as absent.
    pub(super) fn field(&self, name: &str) -> Option<&Value> {
        self.context.get(name).filter(|value| !value.is_null())
    }

    /// A name with a space in it could slip past a deny list, and be trimmed by a provider.
    pub(super) fn is_well_formed(&self) -> bool {
        let is_name = |name: &String| {
            (1..=limits::NAME).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_graphic())
        };
        is_name(&self.service) && is_name(&self.action)
    }

    /// As it is stored, with its keys in order, and the hash of that.
    #[doc(hidden)]
    pub fn encoded(&self) -> (Vec<u8>, Digest) {
        let bytes = serde_json::to_vec(self).unwrap_or_default();
        let hash = Digest::of(&bytes);
        (bytes, hash)
    }
}
