//! End-to-end tests of the `assize` command and library, a module for each subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod scene;
mod support;

mod assess;
mod command_roles;
mod config;
mod examples;
mod exports;
mod library;
mod outside_roles;
mod race;
mod resume;
