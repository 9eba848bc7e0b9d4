//! Checking what was written: replay, bundles, checkpoints, and the keys that sign them.

mod bundle;
mod checkpoint;
mod entry_line;
mod evidence;
mod extract;
mod key;
mod missions;
mod replay;
mod repositories;
mod reuse;
mod signed;
mod store_history;
mod verify;

pub use bundle::{Bundle, write_bundle};
pub use checkpoint::{Checkpoint, write_checkpoint};
pub(crate) use entry_line::{EntryLine, append};
pub(crate) use evidence::{check_manifests, manifests_of};
pub use extract::read_extract;
pub use key::{NotAKey, PublicKey, SigningKey};
pub(crate) use replay::{Evidence, Replay};
pub(crate) use signed::{Header, SignedReader, SignedWriter};
pub use store_history::{STORE_STREAM, StoreChange, is_erased};
pub(crate) use store_history::{StoreHistory, imported_summary};
pub use verify::{Audit, Fault, verify_assessment, verify_store};
pub(crate) use verify::{faults_that_hide_entries, require_sound_record};
