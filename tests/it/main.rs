//! End-to-end tests of the `assize` command and library, a module for each subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod evidence;
mod scene;
mod support;

mod assess;
mod backup;
mod bundle;
mod command_roles;
mod config;
mod examples;
mod exports;
mod fixtures;
mod faults;
mod library;
mod outside_roles;
mod prune;
mod race;
mod reports;
mod resume;
mod signed_files;
mod tampering;
mod rules_page;
