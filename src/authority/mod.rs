//! Task leases and trust: what an agent may do, decided just before each effect.
//!
//! An effect that goes around the guard, the gateway and the broker is not protected.

mod agents;
mod broker;
mod credential;
mod decide;
mod facts;
mod leases;
mod receipt;
mod view;

pub use agents::{Agent, Intent, Registration, Signal};
pub(crate) use assize_governance::lease::Case;
pub use assize_governance::{
    lease::{Code, Request, Ruling},
    trust::{Light, Observation},
};
pub use broker::{Broker, Executed};
pub use facts::Derive;
pub(crate) use facts::Outcome;
pub use receipt::{Checked, Receipt};
pub use view::{Fact, Lease, Pending};
