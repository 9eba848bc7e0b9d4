//! The worker protocol: what a worker is given, and what it gives back.

mod contribution;
mod task;

pub(crate) use contribution::{output_limit, submission};
pub(crate) use task::write_copy;
pub use task::{Anchor, Candidate, Contract, Task};

use crate::Result;

/// A new fence token, of 256 random bits.
pub(crate) fn new_fence() -> Result<String> {
    Ok(crate::service::random()?.to_string())
}
