//! Assessing files that a client sends. It asks what is missing and sends that, until nothing is,
//! and then starts.

pub(crate) mod missing;
pub(crate) mod send;
pub(crate) mod start;
