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
