//! The numbered SQL, and how refinery applies one version inside a transaction that we own.
//!
//! A file that has been released is never edited: every store holds its digest.

use refinery::{Migration, Runner, Target};
use refinery_core::traits::sync::{Migrate, Query, Transaction};
use rusqlite::Connection;

use crate::Error;

const STEPS: &[(&str, &str)] = &[
    ("V1__journal", include_str!("../sqlite/V1__journal.sql")),
    ("V2__workers", include_str!("../sqlite/V2__workers.sql")),
    ("V3__open_work", include_str!("../sqlite/V3__open_work.sql")),
];

/// The schema version that this build writes.
pub const VERSION: u32 = STEPS.len() as u32;

/// The steps up to and including `version`.
pub(crate) fn up_to(version: u32) -> Result<Vec<Migration>, Error> {
    let steps = STEPS.iter().take(version as usize);
    steps.map(|(name, sql)| Migration::unapplied(name, sql).map_err(cause)).collect()
}

/// Takes a database at `version - 1`, whose history has been checked, to `version`.
pub(crate) fn apply(connection: &Connection, version: u32) -> Result<(), Error> {
    let steps = up_to(version)?;
    let mut adapter = InTransaction { connection, applied: up_to(version - 1)? };
    Runner::new(&steps).set_target(Target::Latest).run(&mut adapter).map(drop).map_err(cause)
}

/// Refinery's own driver would commit the SQL and its history row apart.
struct InTransaction<'a> {
    connection: &'a Connection,
    applied: Vec<Migration>,
}

impl Transaction for InTransaction<'_> {
    type Error = Error;

    fn execute<'a, T: Iterator<Item = &'a str>>(&mut self, mut queries: T) -> Result<usize, Error> {
        queries
            .try_fold(0, |done, sql| Ok(self.connection.execute_batch(sql).map(|()| done + 1)?))
    }
}

impl Query<Vec<Migration>> for InTransaction<'_> {
    /// Refinery asks only for its history, which has just been compared with these steps.
    fn query(&mut self, _: &str) -> Result<Vec<Migration>, Error> {
        Ok(self.applied.clone())
    }
}

impl Migrate for InTransaction<'_> {}

/// Unwraps our own error, so that a full disk is still reported as one.
fn cause(error: refinery::Error) -> Error {
    let ours = match error.kind() {
        refinery::error::Kind::Connection(_, source) => source.downcast_ref::<Error>(),
        _ => None,
    };
    ours.cloned().unwrap_or_else(|| Error::Corrupt(error.to_string()))
}
