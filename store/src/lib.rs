//! The journal, blobs and projections, on SQLite or PostgreSQL.
//!
//! The store decides nothing: it loads, appends at an expected head, and lists. All of a process's
//! writes go through one thread, which commits whatever is queued in one transaction. The queries
//! are written once, over the traits in `engine`, and only a [`Location`] chooses an engine.

// Some of what the traits offer is of use only to an engine that several hosts share.
#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

mod blobs;
mod copy;
mod engine;
mod error;
pub mod files;
mod job;
mod journal;
mod location;
mod outage;
mod owner;
mod parts;
mod pool;
#[cfg(feature = "postgres")]
pub mod postgres;
mod projections;
pub mod sqlite;
mod store;
mod transaction;
mod unit_results;
mod upkeep;
mod watch;
mod workers;

pub use assize_migrations as migrations;
pub use error::Error;
pub use job::{Pending, Scope};
pub use journal::{Head, JournalEntry, NewEntry, Page};
pub use location::Location;
pub use owner::{Owner, Ownership};
pub use projections::{Filter, Summary};
pub use store::{Store, now};
pub use transaction::{Reader, Writer};
pub use unit_results::UnitResult;
pub use upkeep::{IndexFault, Size};
pub use watch::{Moved, Watch};
pub use workers::{Heartbeat, Process, Uptime};
