//! What the store keeps beside an assessment's events.

pub(crate) mod fates;
pub(crate) mod manifests;
pub(crate) mod outlines;
pub(crate) mod program;
pub(crate) mod prose;
pub(crate) mod uploads;
