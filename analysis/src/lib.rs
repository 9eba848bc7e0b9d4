//! Freezing a subject, the built-in policies that read it, and matching their findings.

pub mod content;
mod drained;
mod freeze;
mod identity;
mod policy;
pub mod secrets;
mod syntax;

pub use drained::drained;
pub use freeze::{
    FreezeError, Frozen, GitError, Given, Keep, Source, Survey, Tip, Tree, branch, check_folder,
    fetch, files_at_top, prefix, short_name, tip, unpack,
};
pub use identity::{Gone, Matching, Outline, Outlines, Side, match_findings};
pub use policy::{Advice, Details, Extent, Step, web_link};
pub use policy::{
    Examination, Finding, Format, POLICIES, Policy, Rule, Surroundings, View, policy, same_as,
    speaks_of_secrets,
};
pub use syntax::{
    excerpt::{Excerpt, SourceText},
    json,
};
