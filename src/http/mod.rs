//! The HTTP API, and what the workbench shares with it: who is calling, how a request is read, and
//! how it is refused.

mod access;
pub(crate) mod api;
mod events;
mod extract;
mod metrics;
mod middleware;
mod openapi;
mod respond;
mod trust;

use std::sync::Arc;

use axum::Router;
use tokio::sync::Semaphore;

use crate::{Assize, Error, Result, run::Host};

pub(crate) use access::Access;
pub(crate) use extract::{Form, Limited, Params, Permitted, USUAL};
pub(crate) use metrics::Metrics;
pub(crate) use middleware::{Explained, OfWorkbench, guarded, with_caller, without_caller};
pub(crate) use respond::{Answer, status_of};

/// Bodies of more than the usual size that may be in memory at once.
const LARGE_AT_ONCE: usize = 4;

pub(crate) type Routes = Router<Arc<Shared>>;

/// What every request shares.
pub(crate) struct Shared {
    /// It acts as the operator.
    pub(crate) assize: Assize,
    pub(crate) host: Host,
    pub(crate) access: Access,
    pub(crate) metrics: Metrics,
    large_bodies: Arc<Semaphore>,
}

impl Shared {
    pub(crate) fn new(assize: Assize, host: Host) -> Result<Self> {
        Ok(Self {
            assize,
            host,
            access: Access::default(),
            metrics: Metrics::new().map_err(Error::internal)?,
            large_bodies: Semaphore::new(LARGE_AT_ONCE).into(),
        })
    }
}
