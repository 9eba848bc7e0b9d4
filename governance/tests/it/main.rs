//! The pure decisions, a module for each subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod certificates;
mod decisions;
mod leases;
mod trust;
