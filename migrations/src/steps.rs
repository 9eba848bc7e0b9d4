//! The numbered SQL, and how refinery applies one version inside a transaction that we own.
//!
//! A file that has been released is never edited: every store holds its digest.

use refinery::{Migration, Runner, Target};
use refinery_core::traits::sync::{Migrate, Query, Transaction};

use crate::{Db, Error};

macro_rules! steps {
    ($($name:literal),+) => {
        &[$((
            $name,
            include_str!(concat!("../sqlite/", $name, ".sql")),
            include_str!(concat!("../postgres/", $name, ".sql")),
        )),+]
    };
}

/// Each version has the same tables and columns on both engines, so that a store can move.
const STEPS: &[(&str, &str, &str)] =
    steps!["V1__journal", "V2__workers", "V3__open_work", "V4__comparisons", "V5__uptime"];

/// The schema version that this build writes.
pub const VERSION: u32 = STEPS.len() as u32;

/// The steps up to and including `version`.
pub(crate) fn up_to(db: Db, version: u32) -> Result<Vec<Migration>, Error> {
    let step = |&(name, sqlite, postgres)| Migration::unapplied(name, db.pick(sqlite, postgres));
    STEPS.iter().take(version as usize).map(step).collect::<Result<_, _>>().map_err(cause)
}

/// The digests of a version's SQL, for SQLite and for PostgreSQL.
pub(crate) fn digests(version: u32) -> [String; 2] {
    let (_, sqlite, postgres) = STEPS[version as usize - 1];
    [sqlite, postgres].map(|sql| blake3::hash(sql.as_bytes()).to_string())
}

/// Takes a database at `version - 1`, whose history has been checked, to `version`.
pub(crate) fn apply(db: Db, version: u32) -> Result<(), Error> {
    let steps = up_to(db, version)?;
    let mut adapter = InTransaction { db, applied: up_to(db, version - 1)? };
    Runner::new(&steps).set_target(Target::Latest).run(&mut adapter).map(drop).map_err(cause)
}

/// Refinery's own drivers would commit the SQL and its history row apart.
struct InTransaction<'a> {
    db: Db<'a>,
    applied: Vec<Migration>,
}

impl Transaction for InTransaction<'_> {
    type Error = Error;

    fn execute<'a, T: Iterator<Item = &'a str>>(&mut self, mut queries: T) -> Result<usize, Error> {
        queries.try_fold(0, |done, sql| self.db.script(sql).map(|()| done + 1))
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
