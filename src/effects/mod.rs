//! An agent's effects: judging each one under its lease or its trust, carrying it out, and recording
//! what came of it. An effect that goes around this is not protected.

mod agents;
#[cfg(feature = "http-client")]
mod broker;
#[cfg(feature = "http-client")]
mod credential;
mod facts;
mod judge;
mod log;
mod receipt;
mod view;

#[cfg(feature = "http-client")]
pub use broker::{Broker, Executed};
#[cfg(feature = "http-client")]
pub(crate) use credential::Credential;
pub use facts::Derive;
pub(crate) use facts::{Effect, Witness, add_fact};
pub use log::{LeaseEntry, LoggedDecision};
pub(crate) use receipt::issued;
pub use receipt::{Checked, Receipt};
pub use view::{Fact, Lease, Pending};
