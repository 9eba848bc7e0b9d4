//! What every stream other than an assessment has in common.

use assize_kernel::Event;
use serde::{Serialize, de::DeserializeOwned};

/// The state of one kind of stream. A writer and an audit hold an event to the same
/// [`check`](Self::check).
///
/// A variant named `Recorded` may be frequent. It must carry running totals, so that a load can
/// skip every record but the last, and apply that one after all other changes.
pub trait Fold: Clone + Default + Send + Sync + 'static {
    /// What the name of such a stream begins with.
    const PREFIX: &'static str;

    /// An enum, serialised under the name of its variant.
    type Change: Serialize + DeserializeOwned;

    /// Whether the event may follow those before it. `body` is the text that it cites, unless
    /// that was pruned.
    fn check(&self, event: &Event<Self::Change>, body: Option<&[u8]>) -> Result<(), Refusal>;

    fn apply(&mut self, revision: u64, event: Event<Self::Change>);
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Limit(String),
}

/// A name goes into URLs and the journal as it is. It has no `:`, so it can never pass for an
/// unauthenticated actor.
pub fn check_name(name: &str) -> Result<(), Refusal> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    let begins_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if begins_well && name.len() <= 64 && name.chars().all(allowed) {
        return Ok(());
    }
    let rule =
        "a name is up to 64 letters, digits, `.`, `_` and `-`, and begins with a letter or digit";
    Err(Refusal::Invalid(rule.into()))
}
