//! What a worker asks for. On the store's own host, its fence is all the permission that it needs.

pub(crate) mod claim;
mod desk;
pub(crate) mod fail;
pub(crate) mod heartbeat;
pub(crate) mod ready;
pub(crate) mod record;
pub(crate) mod subject;
pub(crate) mod submit;

use crate::{Receipt, report::redact::verbatim, roles::worker::Task};

// A worker may read the source, and needs its own records back unchanged.
verbatim!(Task, (Task, crate::roles::worker::Records), Receipt);
