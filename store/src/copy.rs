//! Copies of the store: a backup in a file, or another store.

use std::path::Path;

use assize_migrations::{self as migrations, Progress, VerifiedBackup};

use crate::{Error, Location, Store};

const GREW: &str =
    "the store was written to while it was copied; stop its servers and workers first";

impl Store {
    /// Writes one snapshot to `path` as a SQLite file, and verifies that.
    pub fn back_up(&self, path: &Path, progress: Progress) -> Result<VerifiedBackup, Error> {
        self.read(|reader| reader.without_limit(|| reader.transaction.back_up(path, progress)))
    }

    /// Fills a store that is absent or has no entry. It refuses if this one grows meanwhile, since
    /// what it gained would be left behind.
    pub fn copy_to(&self, target: &Location, progress: Progress) -> Result<(), Error> {
        self.read(|snapshot| {
            let entries = snapshot.size()?.entries;
            let confirm = || match self.read(|reader| reader.size()) {
                Ok(now) if now.entries == entries => Ok(()),
                Err(Error::Database(cause)) => Err(cause),
                _ => Err(migrations::Error::Conflict(GREW.into())),
            };
            snapshot.without_limit(|| {
                let copied = target.fill(snapshot.transaction.database(), progress, &confirm);
                copied.map_err(|error| match error {
                    migrations::Error::Disconnected(_) => Error::OutcomeUnknown(error),
                    other => other.into(),
                })
            })
        })
    }
}
