//! Task leases: what an agent may do for one task.

pub(crate) mod approvals;
pub(crate) mod approve;
pub(crate) mod check;
pub(crate) mod complete;
pub(crate) mod create;
pub(crate) mod deny;
pub(crate) mod derive;
#[cfg(feature = "http-client")]
pub(crate) mod execute;
pub(crate) mod list;
pub(crate) mod log;
pub(crate) mod report;
pub(crate) mod revoke;
pub(crate) mod show;
pub(crate) mod tools;

use crate::{
    effects::{Checked, Lease},
    report::redact::verbatim,
};

// A path in a lease is the agent's own resource, and must match exactly.
verbatim!(Lease, Checked);
