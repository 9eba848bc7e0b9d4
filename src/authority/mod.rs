//! Task leases and trust: what an agent may do, decided just before each effect.
//!
//! An effect that goes around the guard, the gateway and the broker is not protected.

mod agents;
mod broker;
mod decide;
mod facts;
mod gateway;
mod leases;
mod view;

pub use agents::{Agent, Intent, Registration, Signal};
pub use assize_governance::{
    lease::{Code, Request, Ruling},
    trust::{Light, Observation},
};
pub use broker::{Broker, Executed};
pub use decide::{Checked, Receipt};
pub use facts::Derive;
pub use view::{Fact, Lease, Pending};
