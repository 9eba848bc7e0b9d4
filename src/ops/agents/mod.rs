//! Agents, their requests and their scores.

pub(crate) mod history;
pub(crate) mod intend;
pub(crate) mod list;
pub(crate) mod register;
pub(crate) mod report;
pub(crate) mod show;
pub(crate) mod try_intent;

use crate::report::{
    redact::verbatim,
    view::{Agent, Intent, Signal},
};

verbatim!(Agent, Intent, Signal, history::AgentEntries, list::Agents);
