//! Where the kernel meets the store: loading and extending an assessment, ownership, and audit.

mod assessment;
mod bundle;
mod cache;
mod checkpoint;
mod entry;
mod error;
mod evidence;
mod extract;
mod fence;
mod key;
mod ledger;

pub mod process;
mod prune;
mod rebuild;
mod replay;
mod restore;
mod session;
mod signed;
mod stream;
mod ties;
mod upkeep;
mod verify;
mod workspace;

pub use assessment::Assessment;
pub use assize_store::{Ownership, now};
pub use bundle::{Bundle, write_bundle};
pub use checkpoint::{Checkpoint, write_checkpoint};
pub use entry::{body, decode};
pub use error::Error;
pub use extract::read_extract;
pub use fence::{FENCE_VARIABLE, fence_digest};
pub use key::{NotAKey, PublicKey, SigningKey};
pub use ledger::Ledger;
pub use prune::{Pruned, prune};
pub use rebuild::rebuild;
pub use restore::{Restored, restore};
pub use session::{Receipt, Request, Session};
pub use stream::{Folded, is_assessment, kind, names, stream_of};
pub use ties::lease_of;
pub use upkeep::{STORE_STREAM, StoreChange};
pub use verify::{Audit, Fault, verify_assessment, verify_store};
pub use workspace::remove_copy;
