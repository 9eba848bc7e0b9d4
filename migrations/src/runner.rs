//! Taking a store from one version to the next, inside a transaction that shuts out other writers.

use std::path::{Path, PathBuf};

use crate::{Database, Error, Progress, Queries, Schema, history, refinery_adapter};

/// A database whose engine has begun such a transaction, and commits it if the runner succeeds.
pub trait Migrating {
    fn database(&self) -> &dyn Database;

    /// Writes and verifies a backup, and gives it the file name that `name` makes of its state digest.
    fn back_up(
        &self,
        name: &dyn Fn(&str) -> String,
        progress: Progress,
    ) -> Result<VerifiedBackup, Error>;

    /// Ends the step to `version`, whose SQL has run, and gives a digest of the rows after it.
    fn finish_step(&self, version: u32) -> Result<String, Error>;
}

/// A backup that was made, synced and compared with its source.
#[derive(Debug)]
pub struct VerifiedBackup {
    path: PathBuf,
    digest: String,
    pub(crate) state: String,
}

impl VerifiedBackup {
    /// `state` is the digest of its rows.
    pub fn new(path: PathBuf, digest: String, state: String) -> Self {
        Self { path, digest, state }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The BLAKE3 digest of the file.
    pub fn digest(&self) -> &str {
        &self.digest
    }
}

/// Takes an empty database to `version` at once, so that a new store never needs a backup.
pub fn create(store: &dyn Migrating, version: u32) -> Result<(), Error> {
    let mut schema = Schema::default();
    while schema.version() < version {
        step(store, &mut schema, None)?;
    }
    Ok(())
}

/// Backs up a store whose structure has been checked, and takes it one version forward.
pub fn migrate(store: &dyn Migrating, mut schema: Schema, progress: Progress) -> Result<(), Error> {
    let from = schema.version();
    let backup = store.back_up(&|state| format!("schema-{from}-{state:.16}.db"), progress)?;

    progress("migrating", 0, 0);
    let journal = journal_digest(store.database())?;
    step(store, &mut schema, Some(&backup))?;
    if journal_digest(store.database())? != journal {
        let why = format!("migration {} would change the journal", from + 1);
        return Err(Error::Corrupt(why.into()));
    }
    tracing::warn!(from, to = from + 1, backup = %backup.path().display(), "migrating the store");
    Ok(())
}

fn step(
    store: &dyn Migrating,
    schema: &mut Schema,
    backup: Option<&VerifiedBackup>,
) -> Result<(), Error> {
    let version = schema.version() + 1;
    refinery_adapter::apply(store.database(), version)?;
    let state = store.finish_step(version)?;
    history::append(store.database(), schema, backup, state)
}

/// A digest of what no migration may change.
fn journal_digest(database: &dyn Database) -> Result<blake3::Hash, Error> {
    database
        .rows_digest("SELECT stream, revision, digest, payload, body FROM journal ORDER BY rowid")
}
