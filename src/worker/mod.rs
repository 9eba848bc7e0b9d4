//! The worker protocol: what a worker is given, and what it gives back.

mod contribution;
mod task;

use assize_kernel::Digest;

pub(crate) use contribution::{output_limit, submission};
pub(crate) use task::write_copy;
pub use task::{Anchor, Candidate, Contract, Task};

use crate::{Error, Result};

/// A new fence token, of 256 random bits.
pub(crate) fn new_fence() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(Digest(bytes).to_string())
}
