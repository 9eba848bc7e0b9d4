//! Governed-execution certificates over CAGE bundles, in NexArt's format.
//!
//! Documents stay JSON values throughout, since what is hashed is what was received.

mod canonical;
mod causal;
mod confidential;
mod limits;
mod read;
mod record;
mod report;
mod schema;
mod topology;

pub use confidential::{Selector, disclose};
pub use read::{LARGEST_FILE, read};
pub use record::{Profile, Sealing, Version, check, seal, steps, verify};
pub use report::{Checks, Code, Disclosure, Issue, NotClaimed, Outcome, Report};
