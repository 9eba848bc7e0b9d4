//! The schema as numbered SQL, a store's history of it, and the runner that backs up, applies and
//! verifies a step. It opens no database: the store's engines give it one as a [`Database`].

mod copy;
mod database;
mod error;
mod history;
mod refinery_adapter;
mod runner;
mod steps;

pub use copy::{content_digest, copy_rows};
pub use database::{Columns, Database, Dialect, Params, Queries, Row};
pub use error::{Error, IoContext, Reason, is_passing};
pub use history::{Migration, Schema};
pub use refinery_adapter::apply;
pub use runner::{Migrating, VerifiedBackup, create, migrate};
pub use steps::{VERSION, sql_up_to};

/// Told what long work is doing, and how many of how many units are done (0 of 0: not known).
pub type Progress<'a> = &'a (dyn Fn(&str, u64, u64) + Sync);
