//! What an auditor is given, and checks.

pub(crate) mod checkpoint;
pub(crate) mod export;
pub(crate) mod export_page;
pub(crate) mod generate_key;
pub(crate) mod public_key;
mod transfer;
mod tree;
pub(crate) mod verify;
