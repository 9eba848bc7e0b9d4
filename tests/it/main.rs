//! End-to-end tests of the `assize` command and library, a module for each subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod assess;
mod examples;
mod library;
