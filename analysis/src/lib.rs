//! Freezing a subject, and the built-in policies that read it.

mod freeze;
mod policy;
pub mod secrets;
mod syntax;

pub use freeze::{FreezeError, Frozen, Keep, Source, Survey, Tree, branch, unpack};
pub use policy::{Examination, Finding, Format, POLICIES, Policy, Rule, View, policy};

pub use syntax::{
    excerpt::{Excerpt, SourceText},
    json,
};

/// Whether `path` is `folder` or lies under it.
fn is_within(path: &[u8], folder: &[u8]) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}
