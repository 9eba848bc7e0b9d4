//! End-to-end tests of the `assize` command and library, a module for each subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod support;

mod agents;
mod assess;
mod backup;
mod baselines;
mod bundle;
mod certificates;
mod change;
mod command_roles;
mod config;
mod deep;
mod deep_faults;
mod diff;
mod endurance;
mod examples;
mod exceptions;
mod exports;
mod faults;
mod first_steps;
mod fixtures;
mod hosts;
mod identity;
mod init;
mod lease_prune;
mod lease_races;
mod leases;
mod library;
mod missions;
mod outside_roles;
mod postgres;
mod presets;
mod promises;
mod prune;
mod race;
mod random_edits;
mod redaction;
mod remote_workers;
mod reports;
mod resume;
mod review;
mod rules_page;
mod scope;
mod serve;
mod serve_limits;
mod served_gate;
mod shared_folder;
mod signed_files;
mod tampering;
mod tokens;
