//! What commands and outside workers have in common: the task that they are given, and the
//! contribution that they give back.

mod contribution;
mod place;
mod spool;
mod task;

use crate::{Result, system::random};

pub(crate) use contribution::{cleaned, output_limit, submission};
pub(crate) use spool::Records;
pub use task::{Anchor, Candidate, Contract, Task};
pub(crate) use task::{candidates, claims, files_of, write_copy};

/// A new fence token, of 256 random bits.
pub(crate) fn new_fence() -> Result<String> {
    Ok(random()?.to_string())
}
