//! The journal, blobs and projections, on SQLite.
//!
//! The store decides nothing: it loads, appends at an expected head, and lists. All writes go
//! through one thread, which commits whatever is queued in one transaction.

mod blobs;
mod error;
mod journal;
mod projections;
mod sql;
mod store;
mod upkeep;
mod watch;
mod workers;
mod writer;

pub use assize_migrations as migrations;
pub use error::Error;
pub use journal::{Entry, Head, NewEntry, Page};
pub use projections::{Filter, Summary};
pub use sql::{Reader, Writer};
pub use store::Store;
pub use upkeep::Size;
pub use watch::{Moved, Watch};
pub use workers::Process;
pub use writer::Pending;
