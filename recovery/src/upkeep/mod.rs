//! Work on a store as a whole, and on what attempts leave outside its journal.

pub mod process;
mod prune;
mod rebuild;
mod restore;
mod workspace;

pub use prune::{Pruned, prune};
pub use rebuild::rebuild;
pub use restore::{Restored, restore};
pub use workspace::remove_copy;
