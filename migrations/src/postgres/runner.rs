//! Opening a store on PostgreSQL, which creates or migrates it first if need be.

use std::{collections::BTreeSet, path::Path};

use super::Link;
use crate::{
    Db, Error, Progress, Schema, VERSION, backup::back_up_rows, check, copy::content_digest,
    history, runner::migrate_with, steps,
};

/// The advisory lock that every write shares, and that a migration holds alone. It is "ASZE".
pub const STORE_LOCK: i64 = check::APPLICATION_ID as i64;

/// Takes the store to the current version. Its backups go under `local`, in the folder with its id.
pub fn open(link: &Link, local: &Path, progress: Progress) -> Result<Schema, Error> {
    open_at(link, VERSION, local, progress)
}

fn open_at(link: &Link, version: u32, local: &Path, progress: Progress) -> Result<Schema, Error> {
    let db = Db::Postgres(link);
    if db.value("SELECT current_setting('fsync') = 'off'")? {
        tracing::warn!("PostgreSQL has `fsync` off, so a crash can lose what was acknowledged");
    }
    let step = |schema: &mut Schema, backup: Option<&_>| {
        steps::apply(db, schema.version() + 1)?;
        history::append(db, schema, backup, content_digest(db, schema.version() + 1)?)
    };
    loop {
        link.script("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        let schema = inspect(link);
        link.roll_back();
        if let Some(current) = Some(schema?).filter(|schema| schema.version() >= version) {
            return Ok(current);
        }
        // Whoever held the lock before may have done the work.
        alone(link, |mut schema| match schema.version() {
            0 => (0..version).try_for_each(|_| step(&mut schema, None)),
            from if from < version => {
                if let Some(fault) = structural_faults(link, from)?.pop() {
                    return Err(Error::Corrupt(fault));
                }
                let folder = local.join(schema.store_id());
                let back_up = |staging: &Path, name: &dyn Fn(&str) -> _| {
                    back_up_rows(db, staging, name, progress)
                };
                migrate_with(db, from, &folder, progress, back_up, |backup| {
                    step(&mut schema, Some(backup))
                })
            }
            _ => Ok(()),
        })?;
    }
}

/// Runs `work` in one transaction, with every other writer shut out.
pub(crate) fn alone(
    link: &Link,
    work: impl FnOnce(Schema) -> Result<(), Error>,
) -> Result<(), Error> {
    let begin =
        format!("BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({STORE_LOCK})");
    let done = link
        .script(&begin)
        .and_then(|()| work(inspect(link)?))
        .and_then(|()| link.script("COMMIT"));
    done.inspect_err(|_| link.roll_back())
}

/// The history of the store in the connection's current schema. It creates and changes nothing.
pub fn inspect(link: &Link) -> Result<Schema, Error> {
    let db = Db::Postgres(link);
    let sql = "SELECT coalesce(relname = 'migrations' AND obj_description(pg_class.oid, 'pg_class') = 'Assize', false)
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE nspname = current_schema() AND relkind IN ('r', 'p')";
    let tables: Vec<bool> = db.all(sql, &[], |row| row.get(0))?;
    if tables.is_empty() {
        return match db.value("SELECT current_setting('server_encoding') = 'UTF8'")? {
            true => Ok(Schema::default()),
            false => Err(Error::Unsupported("the database's encoding must be UTF8".into())),
        };
    }
    if !tables.contains(&true) {
        return Err(Error::Unsupported(
            "this schema of the database has another program's tables".into(),
        ));
    }
    check::known(db, db.value("SELECT coalesce(max(version), 1) FROM migrations")?)
}

/// Tables, indexes and triggers that are gone or switched off, and triggers that were added.
pub fn structural_faults(link: &Link, version: u32) -> Result<Vec<String>, Error> {
    let (db, mut wanted) = (Db::Postgres(link), BTreeSet::new());
    for step in steps::up_to(db, version)? {
        let made =
            step.sql().unwrap_or_default().lines().filter_map(|line| line.strip_prefix("CREATE "));
        let named =
            made.filter(|it| !it.starts_with("FUNCTION")).filter_map(|it| it.split(' ').nth(1));
        wanted.extend(named.map(String::from));
    }
    let sql = "WITH ours AS (
            SELECT pg_class.oid, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE nspname = current_schema()
        )
        SELECT relname, false FROM ours UNION ALL
        SELECT tgname, true FROM pg_trigger JOIN ours ON ours.oid = tgrelid WHERE tgenabled IN ('O', 'A')";
    let found: Vec<(String, bool)> = db.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
    // An operator's own index or view changes no row.
    let found = found.into_iter().filter(|(name, is_trigger)| *is_trigger || wanted.contains(name));
    let found: BTreeSet<_> = found.map(|(name, _)| name).collect();
    Ok(wanted.symmetric_difference(&found).map(|name| check::changed(name)).collect())
}

#[cfg(test)]
mod tests;
