//! The tokens by which callers are known.

pub(crate) mod create;
pub(crate) mod list;
pub(crate) mod revoke;
