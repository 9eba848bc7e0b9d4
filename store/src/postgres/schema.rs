//! Opening a store on PostgreSQL, which creates or migrates it first if need be.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use assize_migrations::{
    self as migrations, Database, Dialect, Error, Migrating, Progress, Queries, Schema, VERSION,
    VerifiedBackup, content_digest, copy_rows,
};

use super::{Address, Link, watchdog::Watchdog};
use crate::{
    engine::changed_object,
    files::{BACKUPS, private_folder},
    sqlite,
};

/// Takes the store's advisory lock, as every write shares it. Each schema has its own.
pub(super) const SHARE_STORE: &str =
    "SELECT pg_advisory_xact_lock_shared(hashtext('assize'), hashtext(current_schema()))";
/// Takes that lock alone.
pub(super) const LOCK_STORE: &str =
    "SELECT pg_advisory_xact_lock(hashtext('assize'), hashtext(current_schema()))";

/// The constraints that PostgreSQL names by itself, and that the record rests on.
const KEYS: [&str; 3] = ["journal_stream_revision_key", "blobs_digest_key", "heads_pkey"];

/// How much longer than the tenure a migration or a copy may be silent. Its work is costly to lose,
/// but it must be ended within the patience of those that wait for it.
const GRACE: Duration = Duration::from_secs(10);

/// Takes the store to the current version. Its backups go under `local`, in the folder with its id.
pub(super) fn open(link: &Link, local: &Path, progress: Progress) -> Result<Schema, Error> {
    open_at(link, VERSION, local, progress)
}

fn open_at(link: &Link, version: u32, local: &Path, progress: Progress) -> Result<Schema, Error> {
    if link.value("SELECT current_setting('fsync') = 'off'")? {
        tracing::warn!("PostgreSQL has `fsync` off, so a crash can lose what was acknowledged");
    }
    loop {
        link.script("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        let schema = inspect(link);
        link.roll_back();
        if let Some(current) = Some(schema?).filter(|schema| schema.version() >= version) {
            return Ok(current);
        }
        // Whoever held the lock before may have done the work.
        alone(link, |schema| {
            let store = InTransaction { link, folder: local.join(schema.store_id()) };
            match schema.version() {
                0 => migrations::create(&store, version),
                from if from < version => {
                    if let Some(fault) = structural_faults(link, from)?.pop() {
                        return Err(Error::Corrupt(fault.into()));
                    }
                    migrations::migrate(&store, schema, progress)
                }
                _ => Ok(()),
            }
        })?;
    }
}

struct InTransaction<'a> {
    link: &'a Link,
    /// With this host's files of the store.
    folder: PathBuf,
}

impl Migrating for InTransaction<'_> {
    fn database(&self) -> &dyn Database {
        self.link
    }

    fn back_up(
        &self,
        name: &dyn Fn(&str) -> String,
        progress: Progress,
    ) -> Result<VerifiedBackup, Error> {
        let backups = self.folder.join(BACKUPS);
        private_folder(&backups)?;
        let path = |state: &str| backups.join(name(state));
        sqlite::back_up_rows(self.link, &backups.join("partial"), path, progress)
    }

    fn finish_step(&self, version: u32) -> Result<String, Error> {
        content_digest(self.link, version)
    }
}

/// Copies a snapshot into the store at `address`, which must be absent or have no entry. It
/// commits only if `confirm` then succeeds.
pub(crate) fn fill(
    from: &dyn Database,
    address: &Address,
    progress: Progress,
    confirm: &dyn Fn() -> Result<(), Error>,
) -> Result<(), Error> {
    let link = address.connect()?;
    alone(&link, |schema| {
        copy_rows(from, &link, schema.version(), progress)?;
        confirm()
    })
}

/// Runs `work` in one transaction, with every other writer shut out. It may take any time while its
/// process runs, but a wait for a lock ends in [`Error::Busy`].
fn alone(link: &Link, work: impl FnOnce(Schema) -> Result<(), Error>) -> Result<(), Error> {
    alone_unless_silent(link, link.address.tenure + GRACE, work)
}

fn alone_unless_silent(
    link: &Link,
    silence: Duration,
    work: impl FnOnce(Schema) -> Result<(), Error>,
) -> Result<(), Error> {
    link.script("BEGIN")?;
    let _watchdog = Watchdog::start(link, silence).inspect_err(|_| link.roll_back())?;
    let done = link.script(LOCK_STORE).and_then(|()| {
        link.without_limit(|| {
            work(inspect(link)?)?;
            link.script("COMMIT")
        })
    });
    // It waits, since the watchdog would end a session that is still in the transaction.
    done.inspect_err(|_| drop(link.script("ROLLBACK")))
}

/// The history of the store in the connection's current schema. It creates and changes nothing.
pub(crate) fn inspect(link: &Link) -> Result<Schema, Error> {
    // The tables of the current schema, and any store further along the search path.
    let sql = "SELECT nspname, nspname = current_schema(), relpersistence = 'p',
            coalesce(relname = 'migrations' AND obj_description(pg_class.oid, 'pg_class') = 'Assize', false)
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE nspname = ANY(current_schemas(false)) AND relkind IN ('r', 'p')";
    let tables: Vec<(String, bool, bool, bool)> =
        link.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)))?;
    let own = || tables.iter().filter(|(_, is_current, ..)| *is_current);
    match tables
        .iter()
        .filter(|(.., is_store)| *is_store)
        .max_by_key(|(_, is_current, ..)| *is_current)
    {
        Some((_, true, ..)) => {}
        Some((schema, ..)) => {
            let why = format!(
                "the store is in the schema `{schema}`, which is not first in `search_path`"
            );
            return Err(Error::Address(why));
        }
        None if own().next().is_some() => {
            return Err(Error::Unsupported(
                "this schema of the database has another program's tables".into(),
            ));
        }
        None if link.value("SELECT current_setting('server_encoding') = 'UTF8'")? => {
            return Ok(Schema::default());
        }
        None => return Err(Error::Unsupported("the database's encoding must be UTF8".into())),
    }
    if !own().all(|(_, _, is_logged, _)| *is_logged) {
        return Err(Error::Corrupt("a table is UNLOGGED, so a crash would empty it".into()));
    }
    Schema::read(link, link.value("SELECT coalesce(max(version), 1) FROM migrations")?)
}

/// Tables, indexes and triggers that are gone, changed or switched off, and triggers that were added.
pub(super) fn structural_faults(link: &Link, version: u32) -> Result<Vec<String>, Error> {
    let written = migrations::sql_up_to(Dialect::Postgres, version);
    let made = written.lines().filter_map(|line| line.strip_prefix("CREATE "));
    let named = made.filter(|it| !it.starts_with("FUNCTION")).filter_map(|it| it.split(' ').nth(1));
    let wanted: BTreeSet<_> = named.chain(KEYS).map(String::from).collect();
    let sql = "WITH ours AS (
            SELECT pg_class.oid, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE nspname = current_schema()
        )
        SELECT relname, NULL FROM ours UNION ALL
        SELECT tgname, prosrc FROM pg_trigger JOIN ours ON ours.oid = tgrelid JOIN pg_proc ON pg_proc.oid = tgfoid
        WHERE tgenabled IN ('O', 'A')";
    let found: Vec<(String, Option<String>)> =
        link.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
    // An operator's own index or view changes no row.
    let counts = |(name, body): &(String, Option<String>)| match body {
        Some(body) => !wanted.contains(name) || written.contains(&format!("$${body}$$")),
        None => wanted.contains(name),
    };
    let found: BTreeSet<_> = found.into_iter().filter(counts).map(|(name, _)| name).collect();
    Ok(wanted.symmetric_difference(&found).map(|name| changed_object(name)).collect())
}

#[cfg(test)]
mod tests;
