//! Stands in for the protocols in a build with no HTTP client, in which no call can be prepared.

use assize_kernel::model::Destination;

use super::provider::{Answer, Prompt};
use crate::{Error, Result};

pub(super) enum Prepared {}

pub(super) fn request(_: &Destination, _: &Prompt) -> Result<Prepared> {
    Err(Error::invalid("this build has no HTTP client"))
}

pub(super) async fn context_tokens(_: &Destination) -> Option<u32> {
    None
}

pub(super) async fn exchange(prepared: Prepared) -> Answer {
    match prepared {}
}
