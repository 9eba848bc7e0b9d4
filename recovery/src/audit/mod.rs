//! Checking what was written: replay, bundles, checkpoints, and the keys that sign them.

mod bundle;
mod checkpoint;
mod evidence;
mod extract;
mod key;
mod missions;
mod replay;
mod signed;
mod store_history;
mod verify;

pub use bundle::{Bundle, write_bundle};
pub use checkpoint::{Checkpoint, write_checkpoint};
pub(crate) use evidence::manifests_of;
pub use extract::read_extract;
pub use key::{NotAKey, PublicKey, SigningKey};
pub(crate) use store_history::StoreHistory;
pub use store_history::{STORE_STREAM, StoreChange};
pub(crate) use verify::require_sound_record;
pub use verify::{Audit, Fault, verify_assessment, verify_store};
