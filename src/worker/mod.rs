//! The worker protocol: what a worker is given, and what it gives back.

mod client;
mod contribution;
mod place;
mod remote;
mod task;
pub(crate) mod transfer;

pub use client::Client;
pub use remote::Work;

pub(crate) use contribution::{MALFORMED, cleaned, output_limit, submission};
pub(crate) use task::write_copy;
pub use task::{Anchor, Candidate, Contract, Task};

use crate::Result;

/// The records in a text of JSON Lines.
pub(crate) fn lines(bytes: &[u8]) -> Result<Vec<String>> {
    let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else {
        return Err(crate::Error::invalid("the records are not UTF-8"));
    };
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect())
}

/// A new fence token, of 256 random bits.
pub(crate) fn new_fence() -> Result<String> {
    Ok(crate::service::random()?.to_string())
}
