//! The journal, blobs and projections, on SQLite or PostgreSQL.
//!
//! The store decides nothing: it loads, appends at an expected head, and lists. All of a process's
//! writes go through one thread, which commits whatever is queued in one transaction. Each query
//! is written once, for both engines.

mod blobs;
mod copy;
mod error;
mod job;
mod journal;
mod outage;
mod owner;
mod pool;
mod postgres;
mod projections;
mod sql;
mod sqlite;
mod store;
mod upkeep;
mod watch;
mod workers;

pub use assize_migrations as migrations;
pub use error::Error;
pub use job::{Pending, Scope};
pub use journal::{Entry, Head, NewEntry, Page};
pub use owner::{Owner, Ownership};
pub use projections::{Filter, Summary};
pub use sql::{Reader, Writer};
pub use store::{Location, Store, now};
pub use upkeep::Size;
pub use watch::{Moved, Watch};
pub use workers::{Heartbeat, Process, Uptime};
