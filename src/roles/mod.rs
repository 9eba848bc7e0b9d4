//! The work of one attempt, for each kind of role. All of it ends in a contribution or a failure.

mod attempt;
pub(crate) mod builtin;
pub(crate) mod command;
mod failure;
pub(crate) mod kept;
pub(crate) mod model;
pub(crate) mod outside;
pub(crate) mod units;
pub(crate) mod worker;

use std::time::Duration;

pub(crate) use attempt::Local;
pub(crate) use command::job::Environment;
pub(crate) use failure::Failure;

/// How often the journal is read for what other processes have written.
pub(crate) const POLL: Duration = Duration::from_millis(50);
