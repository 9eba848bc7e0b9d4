//! What is shown of the journal: as data, as files and as HTML. Nothing here writes to the store.

pub(crate) mod export;
pub(crate) mod page;
pub(crate) mod paged;
pub(crate) mod redact;
pub(crate) mod view;
