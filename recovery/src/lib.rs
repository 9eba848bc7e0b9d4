//! Where the kernel meets the store. `ledger` loads, decides and appends, `audit` replays and signs
//! what the ledger wrote, and `upkeep` changes a store as a whole. Each imports only those before it.

mod audit;
mod error;
mod ledger;
mod linux;
mod upkeep;

pub use assize_store::{Owner, Ownership, now};
pub use audit::{
    Audit, Bundle, Checkpoint, Fault, NotAKey, PublicKey, STORE_STREAM, SigningKey, StoreChange,
    is_erased, read_extract, verify_assessment, verify_store, write_bundle, write_checkpoint,
};
pub use error::Error;
pub use ledger::{
    Assessment, Chain, FENCE_VARIABLE, Folded, Ledger, Receipt, Request, Session, body, decode,
    fence_digest, is_assessment, kind, lease_of, names, stream_of,
};
pub use linux::close_if_unread;
pub use upkeep::{
    Pruned, Restored, TEMP_LINK, Transfer, process, prune, rebuild, remove_copy, restore,
    write_transfer,
};
