//! Refinery, inside a transaction that we own. It compares its stored history with the numbered
//! SQL, and applies what is missing. Its own drivers would commit a step and its history row
//! apart, and panic on a damaged row.

use refinery::{Migration, Runner, error::Kind};
use refinery_core::traits::sync::{Migrate, Query, Transaction};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use crate::{Database, Error, Queries, Reason, Row, history, steps::Step};

const TABLE: &str = "refinery_schema_history";

/// Applies the steps up to `version` that the database lacks. The store's own history is not
/// extended, so this is for a model of the schema, or a copy that brings its history along.
pub fn apply(database: &dyn Database, version: u32) -> Result<(), Error> {
    let runner = Runner::new(&steps(database, version)?);
    runner.run(&mut Adapter { database, may_write: true }).map(drop).map_err(explain)
}

/// Refuses a database whose stored history is not that of the steps up to `version`.
pub(crate) fn verify(database: &dyn Database, version: u32) -> Result<(), Error> {
    let mut adapter = Adapter { database, may_write: false };
    let unapplied = adapter.get_unapplied_migrations(&steps(database, version)?, true, true, TABLE);
    if unapplied.map_err(explain)?.is_empty() { Ok(()) } else { Err(history::wrong_end(version)) }
}

fn steps(database: &dyn Database, version: u32) -> Result<Vec<Migration>, Error> {
    let parse = |step: &Step| Migration::unapplied(step.name, step.sql(database.dialect()));
    Step::up_to(version).map(|step| parse(step).map_err(explain)).collect()
}

struct Adapter<'a> {
    database: &'a dyn Database,
    may_write: bool,
}

impl Transaction for Adapter<'_> {
    type Error = Error;

    fn execute<'a, T: Iterator<Item = &'a str>>(&mut self, queries: T) -> Result<usize, Error> {
        // Even to compare, refinery first creates its table if that is missing.
        if !self.may_write {
            return Ok(0);
        }
        let mut done = 0;
        for sql in queries {
            self.database.script(sql)?;
            done += 1;
        }
        Ok(done)
    }
}

impl Query<Vec<Migration>> for Adapter<'_> {
    fn query(&mut self, sql: &str) -> Result<Vec<Migration>, Error> {
        self.database.all(sql, &[], stored_step)
    }
}

impl Migrate for Adapter<'_> {}

/// Reads `version, name, applied_on, checksum`.
fn stored_step(row: &Row) -> Result<Migration, Error> {
    let version: i32 = row.get(0)?;
    let changed = || history::changed_row(version);
    let applied_on =
        OffsetDateTime::parse(&row.get::<String>(2)?, &Rfc3339).map_err(|_| changed())?;
    let written: String = row.get(3)?;
    let checksum = written.parse::<u64>().ok().filter(|number| number.to_string() == written);
    Ok(Migration::applied(version, row.get(1)?, applied_on, checksum.ok_or_else(changed)?))
}

fn explain(error: refinery::Error) -> Error {
    match error.kind() {
        Kind::DivergentVersion(step, _) | Kind::MissingVersion(step) => {
            history::changed_row(step.version())
        }
        // Our own error is unwrapped, so that a full disk is still reported as one.
        Kind::Connection(_, cause) if let Some(ours) = cause.downcast_ref::<Error>() => {
            ours.clone()
        }
        _ => Error::Corrupt(Reason::caused_by(error.to_string(), error)),
    }
}
