//! Governed-execution certificates over CAGE bundles, in NexArt's format.
//!
//! Documents stay JSON values throughout, since what is hashed is what was received.

mod canonical;
mod causal;
mod check;
mod confidential;
mod limits;
mod read;
mod record;
mod report;
mod schema;
mod seal;
mod topology;

pub use check::{check, verify};
pub use confidential::{Selector, disclose};
pub use read::{LARGEST_FILE, read};
pub use record::{Profile, Version};
pub use report::{Checks, Code, Disclosure, Issue, NotClaimed, Outcome, Report};
pub use seal::{Sealing, seal, steps};
