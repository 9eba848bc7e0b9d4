//! The store, through its public interface and against the bundled SQLite.
//!
//! `blobs`, `journal`, `paging`, `projections` and `writers` are the contract of both engines:
//! `.ci/postgres` runs them again, with `ASSIZE_TEST_POSTGRES` set.

#![allow(clippy::unwrap_used, clippy::panic)]

mod backup_traps;
mod blobs;
mod damage;
mod journal;
mod lock_traps;
mod paging;
mod places;
#[cfg(feature = "postgres")]
mod postgres;
mod projections;
mod schema;
mod support;
mod traps;
mod writers;
