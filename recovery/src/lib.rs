//! Where the kernel meets the store: loading and extending an assessment, ownership, and audit.

mod assessment;
mod cache;
mod entry;
mod error;
mod evidence;
mod fence;
mod ledger;
mod owner;
pub mod process;
mod replay;
mod session;
mod verify;
mod workspace;

pub use assessment::Assessment;
pub use entry::{body, decode, now};
pub use error::Error;
pub use fence::{FENCE_VARIABLE, fence_digest};
pub use ledger::Ledger;
pub use owner::Ownership;
pub use session::{Receipt, Request, Session};
pub use verify::{Audit, Fault, verify_assessment, verify_store};
