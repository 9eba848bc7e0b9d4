//! Work on a store as a whole, and on what attempts leave outside its journal.

mod needed;
pub mod process;
mod prune;
mod rebuild;
mod restore;
mod transfer;
mod workspace;

pub use prune::{Pruned, prune};
pub use rebuild::rebuild;
pub use restore::{Restored, restore};
pub use transfer::{Transfer, write_transfer};
pub use workspace::{TEMP_LINK, remove_copy};
